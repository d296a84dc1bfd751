"""The report of `inspect` on a model file."""

from os.path import basename

from mltool.core.errors import counted, listed, quoted
from mltool.core.option_names import option
from mltool.jobs.inspect.model import ModelInputColumn, ModelInspection
from mltool.modelfile.provenance import Provenance
from mltool.render.page import Page
from mltool.render.promises import draw_promises
from mltool.render.report_tables import draw_report_tables
from mltool.render.text import brief, figure, percent
from mltool.render.verdict import HELD_OUT_OPTIONS

MAX_COLUMNS = 100


def draw_model(page: Page, model: ModelInspection) -> None:
    """Draw a model's task, the columns that it needs, its hyperparameters and its stored scores."""
    target = f" to predict {quoted(model.target)}" if model.target else ""
    rows = (
        ""
        if model.rows is None
        else f", trained on {counted(model.rows, 'basket' if model.kind == 'rules' else 'row')}"
    )
    page.heading(f"{basename(model.path)}: {model.algorithm}{rows}{target}")
    positive = f"; {quoted(model.positive)} is positive" if model.positive is not None else ""
    page.line(f"Task: {model.task}" + f" into {listed(model.labels, 5)}" * bool(model.labels) + positive)
    draw_promises(page, model)
    for finding in model.findings:
        page.line(f"{finding.message} Share the file as you would the data.", "yellow")
    if model.columns:
        page.heading("Input columns")
        columns = [
            (
                one.name,
                one.kind,
                percent(one.gaps / model.rows if one.gaps and model.rows else None),
                _training_values(one),
            )
            for one in model.columns
        ]
        page.table(["column", "kind", "missing", "in training"], columns, MAX_COLUMNS)
    if facts := model.settings | model.details:
        page.heading("Hyperparameters and training details")
        page.table(["name", "value"], [(name, _spelled(value)) for name, value in facts.items()])
    if model.metrics:
        page.heading("Scores on held-out rows")
        page.table(["metric", "value"], [pair for pair in model.metrics.items() if pair[0] != "sensitivity"])
    elif model.kind == "supervised":
        page.heading("It has no held-out scores")
        page.line(f"Train with {HELD_OUT_OPTIONS} to store some, or run `mltool evaluate`.")
    draw_report_tables(page, model.report_tables)
    if model.provenance:
        _draw_provenance(page, model.provenance)


def _draw_provenance(page: Page, provenance: Provenance) -> None:
    page.heading("Provenance (how it was made)")
    page.line(f"Version: mltool {provenance.version}")
    page.line(f"Data checksum: {provenance.data_checksum}")
    page.line("Options: " + " ".join(option(name, value) for name, value in provenance.options.items()))


def _training_values(column: ModelInputColumn) -> str:
    """Describe a column's values in training: its categories, the size of its vocabulary, or its range."""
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
