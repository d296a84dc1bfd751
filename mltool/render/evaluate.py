"""The report of `evaluate`: the scores, and then what options or two classes add."""

from itertools import groupby
from typing import Any

from msgspec.structs import asdict

from mltool.core.errors import quoted
from mltool.interfaces.dataset import Task
from mltool.jobs.evaluate.supervised import EvaluateResult
from mltool.render.charts import Axis, Series, draw_chart
from mltool.render.page import Page
from mltool.render.text import Numeral, figure, span
from mltool.render.verdict import draw_leaks, draw_requirements, draw_verdict, weighted_by
from mltool.scoring.slices import Slice
from mltool.validation.metrics import METRICS

MOST_CLASSES_IN_MATRIX = 12

MOST_SLICES = 40
_VERDICTS = {
    "better": ("clearly better than", "bold green"),
    "unclear": ("not clearly different from", "bold yellow"),
    "worse": ("clearly worse than", "bold red"),
    "leak": ("flattered by its leakage, and cannot be ranked against", "bold red"),
}


def draw_evaluation(page: Page, result: EvaluateResult) -> None:
    found, about = result.assessment, METRICS[Task(result.task)]
    positive = f", with {quoted(result.positive)} as positive" if result.positive is not None else ""
    page.heading(f"Predicting {quoted(result.target)} on {found.rows:,} rows{positive}{weighted_by(result.weight)}")
    draw_leaks(page, result.leaks)
    draw_verdict(page, found, result.positive)
    if result.threshold is not None:
        page.line(f"It says {quoted(str(result.positive))} from a probability of {figure(result.threshold)} up.")
    draw_requirements(page, result.requirements)
    _draw_contest(page, result)
    if not result.comparison:
        page.line()
    names = [*found.headline, *(name for name in found.metrics if name not in (*found.headline, "sensitivity"))]
    rows = [
        (name, found.metrics[name], span(found.intervals[name]), found.baseline[name], about[name].meaning)
        for name in names
    ]
    page.table(["metric", "model", "95% interval", "baseline", "meaning"], rows)
    for name in (name for name in names if name in found.undefined):
        page.line(f"{name} is undefined: {found.undefined[name]}.", "dim")
    if found.confusion:
        page.heading("By class" + " (the metrics above are their means)" * (result.positive is None))
        page.table(
            ["class", "rows", "precision", "recall", "f1"],
            [list(asdict(row).values()) for row in found.classes],
            most=50,
        )
        _draw_confusion(page, found.confusion.labels, found.confusion.counts)
    _draw_curves(page, result)
    _draw_slices(page, result)


def _draw_confusion(page: Page, labels: list[str], counts: list[list[float]]) -> None:
    widths = [max(len(label), *(len(figure(row[index])) for row in counts)) + 2 for index, label in enumerate(labels)]
    if len(labels) <= MOST_CLASSES_IN_MATRIX and sum(widths) + max(18, *widths) <= page.width:
        page.heading("Confusion matrix")
        page.table(["actual \\ predicted", *labels], [[label, *row] for label, row in zip(labels, counts, strict=True)])
        return
    mistakes = [
        (labels[actual], labels[said], count)
        for actual, row in enumerate(counts)
        for said, count in enumerate(row)
        if count and said != actual
    ]
    page.heading("Commonest confusions")
    page.table(["actual", "predicted", "rows"], sorted(mistakes, key=lambda mistake: -mistake[2]), most=10)


def evaluation_json(result: EvaluateResult) -> dict[str, Any]:
    content = asdict(result)
    content.pop("diagnostics", None)
    if curves := content.pop("curves", None):
        content["thresholds"] = curves.choices
    return {**asdict(content.pop("assessment")), **content}


def _leading(result: EvaluateResult) -> list[str]:
    return list(dict.fromkeys([result.judged_by, *result.assessment.headline]))


def _draw_contest(page: Page, result: EvaluateResult) -> None:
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


def _draw_curves(page: Page, result: EvaluateResult) -> None:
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


def _draw_slices(page: Page, result: EvaluateResult) -> None:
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
