"""The parts of `evaluate`'s report that options or two classes add: rivals, thresholds and slices."""

from itertools import groupby

from mltool.core.errors import quoted
from mltool.render.charts import Axis, Series, draw_chart
from mltool.render.page import Page
from mltool.render.text import Numeral, figure, span
from mltool.validation.metrics import METRICS
from mltool.workflows.evaluate import EvaluateResult
from mltool.workflows.slices import Slice

MOST_SLICES = 40
_VERDICTS = {
    "better": ("clearly better than", "bold green"),
    "unclear": ("not clearly different from", "bold yellow"),
    "worse": ("clearly worse than", "bold red"),
}


def _leading(result: EvaluateResult) -> list[str]:
    return list(dict.fromkeys([result.judged_by, *result.assessment.headline]))


def draw_contest(page: Page, result: EvaluateResult) -> None:
    if promotion := result.promotion:
        done = "Promoted to" if promotion.promoted else "Not promoted to"
        page.line(f"{done} {promotion.path}: {promotion.reason}.", "bold")
    if old := result.comparison:
        words, style = _VERDICTS[old.verdict]
        page.heading(f"Against {old.model}")
        page.line(f"By {old.metric}, the new model is {words} the old.", style)
        rows = [
            (name, result.assessment.metrics[name], old.metrics[name], old.differences[name], span(old.intervals[name]))
            for name in _leading(result)
        ]
        page.table(["metric", "new", "old", "difference", "95% interval"], rows)
        page.heading("The new model alone")


def draw_curves(page: Page, result: EvaluateResult) -> None:
    if not (curves := result.curves):
        return
    if not page.has_plots:
        page.heading("ROC curve")
        roc = Series(1 - curves.cuts.values("specificity"), curves.cuts.values("recall"))
        draw_chart(page, [roc], Axis("share of negatives flagged", limits=(0, 1)), Axis("recall", limits=(0, 1)))
    page.heading("At other thresholds")
    rows = [
        (
            Numeral(f"{one.threshold:.4g}"),
            one.flagged,
            one.precision,
            one.recall,
            one.specificity,
            one.f1,
            "in use" * one.in_use,
        )
        for one in curves.choices
    ]
    page.table(["threshold", "flagged", "precision", "recall", "specificity", "f1", ""], rows)


def draw_slices(page: Page, result: EvaluateResult) -> None:
    main, *others = _leading(result)[:3]
    for column, group in groupby(result.slices, lambda one: one.column):
        slices = list(group)
        page.heading(f"By {quoted(column)}")
        _name_the_weak(page, result, slices)
        if len(slices) > MOST_SLICES:
            slices.sort(key=lambda one: -one.rows)
        rows = [
            (_label(one), one.rows, one.metrics[main], span(one.interval), *(one.metrics[name] for name in others))
            for one in slices
        ]
        page.table([column, "rows", main, "95% interval", *others], rows, MOST_SLICES)


def _label(one: Slice) -> str:
    return "(gap)" if one.value is None else one.value


def _name_the_weak(page: Page, result: EvaluateResult, slices: list[Slice]) -> None:
    name = result.judged_by
    overall, sign = result.assessment.metrics[name], 1 if METRICS[result.task][name].higher_is_better else -1
    best_cases = {_label(one): max(sign * end for end in one.interval) for one in slices if one.interval}
    weakest = min(best_cases, key=best_cases.__getitem__, default=None)
    if weakest is not None and overall is not None and best_cases[weakest] < sign * overall:
        page.line(f"{quoted(weakest)} falls most clearly short of the overall {name} of {figure(overall)}.", "yellow")
