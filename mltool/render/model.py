"""What a model file holds."""

from os.path import basename

from mltool.core.errors import counted, listed, quoted
from mltool.jobs.inspect.model import ModelInspection, Needed
from mltool.render.page import Page
from mltool.render.report_tables import draw_report_tables
from mltool.render.text import brief, figure, percent

MOST_COLUMNS = 100


def draw_model(page: Page, found: ModelInspection) -> None:
    target = f" to predict {quoted(found.target)}" if found.target else ""
    rows = (
        ""
        if found.rows is None
        else f", trained on {counted(found.rows, 'basket' if found.kind == 'rules' else 'row')}"
    )
    page.heading(f"{basename(found.path)}: {found.algorithm}{rows}{target}")
    positive = f"; {quoted(found.positive)} is positive" if found.positive is not None else ""
    page.line(f"Task: {found.task}" + f" into {listed(found.labels, 5)}" * bool(found.labels) + positive)
    for kept in found.findings:
        page.line(f"{kept.message} Share the file as you would the data.", "yellow")
    if found.columns:
        page.heading("It needs")
        columns = [
            (one.name, one.kind, percent(one.gaps / found.rows if one.gaps and found.rows else None), _seen(one))
            for one in found.columns
        ]
        page.table(["column", "kind", "gaps", "in training"], columns, MOST_COLUMNS)
    if facts := found.settings | found.details:
        page.heading("How it was made")
        page.table(["setting", "value"], [(name, _spelled(value)) for name, value in facts.items()])
    if found.metrics:
        page.heading("Scores on held-out rows")
        page.table(["metric", "value"], [pair for pair in found.metrics.items() if pair[0] != "sensitivity"])
    elif found.kind == "supervised":
        page.heading("It has no held-out scores")
        page.line("Train with --cv 5 or --validation FILE to store some, or run `mltool evaluate`.")
    draw_report_tables(page, found.report_tables)


def _seen(column: Needed) -> str:
    if column.levels is not None:
        return listed(column.levels, 4)
    if column.words is not None:
        return counted(column.words, "word")
    return "" if column.min is None else f"{brief(column.min)} to {brief(column.max)}"


def _spelled(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name}={_spelled(inner)}" for name, inner in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(_spelled, value[:12])) + ", ..." * (len(value) > 12)
    if value is None or isinstance(value, bool):
        return "not set" if value is None else str(value).lower()
    return brief(value) if isinstance(value, float) else figure(value)
