"""The part of the training report on the decision threshold, and the cost of errors."""

from mltool.jobs.train.result import TrainResult
from mltool.render.page import Page
from mltool.render.text import figure
from mltool.render.verdict import threshold_sentence
from mltool.validation.thresholds import ThresholdRule


def _objective(rule: ThresholdRule) -> str:
    if rule.costs:
        return "the lowest cost"
    return f"the best {rule.metric}" if rule.floor is None else f"{rule.metric}>={rule.floor:g}"


def threshold_json(result: TrainResult) -> dict[str, float]:
    """Return the mean held-out cost of a row, beside that of the cheaper of always yes and always no."""
    costs = result.threshold_rule and result.threshold_rule.costs
    confusion = result.held_out and result.held_out.confusion
    if not costs or not confusion:
        return {}
    yes = confusion.labels.index(str(result.positive))
    positives = confusion.counts[yes]
    negatives = confusion.counts[1 - yes]
    rows = sum(map(sum, confusion.counts))
    return {
        "cost": (costs.fn * positives[1 - yes] + costs.fp * negatives[yes]) / rows,
        "baseline_cost": min(costs.fn * sum(positives), costs.fp * sum(negatives)) / rows,
    }


def draw_threshold(page: Page, result: TrainResult) -> None:
    """Draw the stored decision threshold, how it was chosen, and the cost of errors."""
    if result.threshold is None:
        return
    page.line()
    page.line(threshold_sentence(str(result.positive), result.threshold))
    if result.threshold_rule:
        page.line(f"That threshold gave {_objective(result.threshold_rule)} on held-out rows.")
        page.line("No row above is scored by a threshold that it helped to choose.", "dim")
    if costs := threshold_json(result):
        cost, baseline_cost = map(figure, costs.values())
        page.line(f"Errors cost {cost} a row; predicting one class for every row costs {baseline_cost}.")
