"""The verdict on a supervised model, in words first, and the phrases that several reports share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from mltool.core.errors import listed, quoted
from mltool.core.option_names import option
from mltool.render.page import Page
from mltool.render.text import figure, percent
from mltool.scoring.requirements import RequirementOutcome

if TYPE_CHECKING:
    from mltool.columns.leak import Leak
    from mltool.scoring.assessment import Assessment

MAX_SKIPPED = 20
INTERVAL_HEADER = "95% CI"
INTERVAL_NOTE = "CI is the bootstrap confidence interval. The baseline ignores every feature."
HELD_OUT_OPTIONS = f"{option('cv', 5)} or {option('validation', 'FILE')}"
_VERDICTS = {
    "better": ("The model is clearly better than guessing.", "bold green"),
    "unclear": ("The model is not clearly better than guessing.", "bold yellow"),
    "worse": ("The model is worse than guessing.", "bold red"),
}


def _in_plain_words(assessment: "Assessment", positive: str | None) -> list[str]:
    """Return sentences that set the main metrics beside the baseline's."""
    scores = assessment.metrics
    baseline = assessment.baseline
    if (loss := assessment.headline[0]) in ("pinball", "mae") or loss.endswith("_deviance"):
        return [f"Its {loss} is {figure(scores[loss])}; the best constant's is {figure(baseline[loss])}."]
    if "mae" in scores:
        error = figure(scores["mae"])
        baseline_error = figure(baseline["mae"])
        return [f"Its mean absolute error is {error}; always predicting the mean gives {baseline_error}."]
    accuracy = percent(scores["accuracy"])
    baseline_accuracy = percent(baseline["accuracy"])
    right = f"It gets {accuracy} of rows right; always predicting the majority class gets {baseline_accuracy}."
    if positive is None or scores["recall"] is None:
        return [right]
    finds = f"It finds {percent(scores['recall'])} of the {quoted(positive)} rows (recall)"
    if scores["precision"] is not None:
        finds += f", and {percent(scores['precision'])} of its {quoted(positive)} predictions are right (precision)"
    finds += "."
    if assessment.headline[0] == "average_precision":
        area = figure(scores["average_precision"])
        baseline_area = figure(baseline["average_precision"])
        return [f"Its average precision is {area}, where guessing has {baseline_area}.", finds]
    return [right, finds]


def threshold_sentence(positive: str, threshold: float) -> str:
    """Return the sentence that states a binary classifier's decision threshold."""
    return f"Decision threshold: it predicts {quoted(positive)} from a probability of {figure(threshold)} up."


def weighted_by(column: str | None) -> str:
    """Return a clause that names the column of sample weights, or nothing."""
    return f", weighted by {quoted(column)}" if column else ""


def draw_leaks(page: Page, leaks: "Sequence[Leak]") -> None:
    """Draw a warning for each case of target leakage."""
    for leak in leaks:
        page.line(f"These scores cannot be trusted, because of target leakage: {leak.reason}.", "bold red")


def draw_verdict(page: Page, assessment: "Assessment", positive: str | None) -> None:
    """Draw whether the model beats the baseline, and by how much. `positive` is the positive class."""
    if assessment.verdict != "leak":
        page.line(*_VERDICTS[assessment.verdict])
    for sentence in _in_plain_words(assessment, positive):
        page.line(sentence)


def draw_requirements(page: Page, outcomes: Sequence[RequirementOutcome]) -> None:
    """Draw whether each requirement was met."""
    for outcome in outcomes:
        page.line(
            f"Requirement {outcome.title}: {'met' if outcome.met else 'NOT met'}"
            + ", because of the leakage" * bool(outcome.obstacle),
            "green" if outcome.met else "red",
        )
        if outcome.by is not None:
            page.line(f"  {outcome.detail}")
        if outcome.skipped:
            page.line(f"  skipped as too small to judge: {listed(outcome.skipped, MAX_SKIPPED)}", "yellow")
