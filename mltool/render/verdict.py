"""How good a model is, in words first and figures second."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from mltool.core.errors import quoted
from mltool.render.page import Page
from mltool.render.text import figure, percent
from mltool.scoring.requirements import RequirementOutcome

if TYPE_CHECKING:
    from mltool.columns.leak import Leak
    from mltool.scoring.assessment import Assessment

_VERDICTS = {
    "better": ("The model is clearly better than guessing.", "bold green"),
    "unclear": ("The model is not clearly better than guessing.", "bold yellow"),
    "worse": ("The model is worse than guessing.", "bold red"),
}


def _in_plain_words(found: "Assessment", positive: str | None) -> list[str]:
    scores, baseline = found.metrics, found.baseline
    if (loss := found.headline[0]) in ("pinball", "poisson_deviance", "mae"):
        return [f"Its {loss} is {figure(scores[loss])}; the best constant's is {figure(baseline[loss])}."]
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


def weighted_by(column: str | None) -> str:
    return f", weighted by {quoted(column)}" if column else ""


def draw_leaks(page: Page, leaks: "Sequence[Leak]") -> None:
    for leak in leaks:
        page.line(f"These scores cannot be trusted, because of target leakage: {leak.reason}.", "bold red")


def draw_verdict(page: Page, found: "Assessment", positive: str | None) -> None:
    if found.verdict != "leak":
        page.line(*_VERDICTS[found.verdict])
    for sentence in _in_plain_words(found, positive):
        page.line(sentence)


def draw_requirements(page: Page, outcomes: Sequence[RequirementOutcome]) -> None:
    for outcome in outcomes:
        page.line(
            f"Requirement {outcome.expression}: {'met' if outcome.met else 'NOT met'}"
            + ", because of the leakage" * bool(outcome.obstacle),
            "green" if outcome.met else "red",
        )
