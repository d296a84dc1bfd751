"""How good a model is, in words first and figures second."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict

from mltool.core.dataset import Task
from mltool.core.errors import quoted
from mltool.render.evaluation import draw_contest, draw_curves, draw_slices
from mltool.render.page import Page
from mltool.render.text import figure, percent, span
from mltool.validation.metrics import METRICS
from mltool.workflows.assessment import Assessment
from mltool.workflows.evaluate import EvaluateResult
from mltool.workflows.requirements import Outcome

if TYPE_CHECKING:
    from mltool.workflows.unsupervised.survey import Measured

MOST_CLASSES_IN_MATRIX = 12
_VERDICTS = {
    "better": ("The model is clearly better than guessing.", "bold green"),
    "unclear": ("The model is not clearly better than guessing.", "bold yellow"),
    "worse": ("The model is worse than guessing.", "bold red"),
}


def _in_plain_words(found: Assessment, positive: str | None) -> list[str]:
    scores, baseline = found.metrics, found.baseline
    if "mae" in scores:
        miss, idle_miss = figure(scores["mae"]), figure(baseline["mae"])
        return [f"It misses by {miss} on average; always saying the mean misses by {idle_miss}."]
    accuracy, idle_accuracy = percent(scores["accuracy"]), percent(baseline["accuracy"])
    right = f"It gets {accuracy} of rows right; always saying the commonest class gets {idle_accuracy}."
    if positive is None or scores["recall"] is None:
        return [right]
    finds = f"It finds {percent(scores['recall'])} of the {quoted(positive)} rows"
    finds += (
        "."
        if scores["precision"] is None
        else f", and {percent(scores['precision'])} of those it calls {quoted(positive)} are."
    )
    if found.headline[0] == "average_precision":
        area, idle_area = figure(scores["average_precision"]), figure(baseline["average_precision"])
        return [f"Its average precision is {area}, where guessing has {idle_area}.", finds]
    return [right, finds]


def draw_verdict(page: Page, found: Assessment, positive: str | None) -> None:
    page.line(*_VERDICTS[found.verdict])
    for sentence in _in_plain_words(found, positive):
        page.line(sentence)


def interval(found: "Assessment | Measured", name: str) -> str:
    return span(found.intervals[name])


def draw_requirements(page: Page, outcomes: Sequence[Outcome]) -> None:
    for outcome in outcomes:
        page.line(
            f"Requirement {outcome.expression}: {'met' if outcome.met else 'NOT met'}",
            "green" if outcome.met else "red",
        )


def draw_evaluation(page: Page, result: EvaluateResult) -> None:
    found, about = result.assessment, METRICS[Task(result.task)]
    positive = f", with {quoted(result.positive)} as positive" if result.positive is not None else ""
    page.heading(f"Predicting {quoted(result.target)} on {found.rows:,} rows{positive}")
    draw_verdict(page, found, result.positive)
    if result.threshold is not None:
        page.line(f"It says {quoted(str(result.positive))} from a probability of {figure(result.threshold)} up.")
    draw_requirements(page, result.requirements)
    draw_contest(page, result)
    if not result.comparison:
        page.line()
    names = [*found.headline, *(name for name in about if name not in (*found.headline, "sensitivity"))]
    rows = [
        (name, found.metrics[name], interval(found, name), found.baseline[name], about[name].meaning) for name in names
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
    draw_curves(page, result)
    draw_slices(page, result)


def _draw_confusion(page: Page, labels: list[str], counts: list[list[int]]) -> None:
    widths = [max(len(label), *(len(f"{row[index]:,}") for row in counts)) + 2 for index, label in enumerate(labels)]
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
