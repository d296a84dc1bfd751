"""What a model relies on, and how its prediction moves."""

from typing import Any

import numpy as np
from msgspec.structs import asdict, replace

from mltool.core.errors import counted, quoted
from mltool.inspection.partial_dependence import Dependence
from mltool.jobs.explain.job import Explanation
from mltool.render.charts import Axis, Series, draw_chart
from mltool.render.diagrams import bars
from mltool.render.page import Page
from mltool.render.report_tables import draw_report_tables

MOST_COLUMNS = 20
MOST_VALUES = 12
MOST_EXHIBIT_ROWS = 60
MARKS = "ox+#"  # One for each class that is shown.


def draw_explanation(page: Page, found: Explanation) -> None:
    page.heading(f"What {found.algorithm} relies on to predict {quoted(found.target)}")
    _draw_importance(page, found)
    for effect in found.effects:
        _draw_effect(page, effect, found)
    draw_report_tables(
        page, [replace(one, shown=one.shown and max(one.shown, MOST_EXHIBIT_ROWS)) for one in found.report_tables]
    )


def _draw_importance(page: Page, found: Explanation) -> None:
    if found.measure != "movement":
        page.line(f"How much {found.measure} rises when a column is shuffled, on {counted(found.rows or 0, 'row')}.")
    else:
        page.line(f"How far the {'probability' if found.labels else 'prediction'} moves when a column is shuffled.")
    if found.rows is None:
        page.line("The rows are made up from the training ranges. Add DATA to use real ones.", "dim")
    page.line()
    lengths = bars(page, [max(one.value, 0) for one in found.importance])
    rows = [(one.name, one.value, 2 * one.error, bar) for one, bar in zip(found.importance, lengths, strict=True)]
    page.table(["column", "importance", "+/-", ""], rows, MOST_COLUMNS)


def _draw_effect(page: Page, effect: Dependence, found: Explanation) -> None:
    if not effect.values:
        return
    moving = sorted(effect.predictions, key=lambda name: -np.ptp(effect.predictions[name]))[: len(MARKS)]
    lines = {name: np.array(line) for name, line in effect.predictions.items() if name in moving}
    subject = "probability" + f" of {quoted(moving[0])}" * (len(lines) == 1) if found.labels else quoted(found.target)
    page.heading(f"Mean predicted {subject}, by {'word in ' * (effect.kind == 'text')}{quoted(effect.name)}")
    if effect.kind == "number" and len(effect.values) > 6:
        marks = MARKS if len(lines) > 1 else [None]
        series = [
            Series(np.array(effect.values), line, True, mark, name if mark else "")
            for (name, line), mark in zip(lines.items(), marks, strict=False)
        ]
        draw_chart(page, series, Axis(effect.name), Axis(), height=7)
        return
    order, lead = np.arange(len(effect.values)), lines[moving[0]]
    if effect.kind in ("category", "text"):
        order = np.argsort(-lead, kind="stable")
        if len(order) > 2 * MOST_VALUES:
            order = np.delete(order, slice(MOST_VALUES // 2, -MOST_VALUES // 2))
    cells: list[list[Any]] = [
        [_label(effect.values[index]) for index in order],
        *(line[order].tolist() for line in lines.values()),
    ]
    if len(lines) == 1:
        cells.append(bars(page, (lead[order] - min(0, lead.min())).tolist()))
    page.table([effect.name, *(lines if len(lines) > 1 else ["mean", ""])], zip(*cells, strict=True))


def _label(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:,.10g}"


def explanation_json(found: Explanation) -> dict[str, Any]:
    content = asdict(found)
    report_tables = {report_table.key: report_table.rows for report_table in content.pop("report_tables")}
    return content | {key: rows for key, rows in report_tables.items() if key not in content}
