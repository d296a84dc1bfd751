"""The threshold that training stored, and what it costs."""

from mltool.core.errors import quoted
from mltool.jobs.train.result import TrainResult
from mltool.render.page import Page
from mltool.render.text import figure
from mltool.validation.thresholds import ThresholdRule


def _aim(rule: ThresholdRule) -> str:
    if rule.costs:
        return "the lowest cost"
    return f"the best {rule.metric}" if rule.floor is None else f"{rule.metric}>={rule.floor:g}"


def threshold_json(result: TrainResult) -> dict[str, float]:
    """The held-out cost for each row, beside that of the cheaper of always yes and always no."""
    costs, confusion = (
        result.threshold_rule and result.threshold_rule.costs,
        result.held_out and result.held_out.confusion,
    )
    if not costs or not confusion:
        return {}
    yes = confusion.labels.index(str(result.positive))
    positives, negatives, rows = confusion.counts[yes], confusion.counts[1 - yes], sum(map(sum, confusion.counts))
    return {
        "cost": (costs.fn * positives[1 - yes] + costs.fp * negatives[yes]) / rows,
        "baseline_cost": min(costs.fn * sum(positives), costs.fp * sum(negatives)) / rows,
    }


def draw_threshold(page: Page, result: TrainResult) -> None:
    if result.threshold is None:
        return
    page.line()
    page.line(f"It says {quoted(str(result.positive))} from a probability of {figure(result.threshold)} up.")
    if result.threshold_rule:
        page.line(f"That threshold gave {_aim(result.threshold_rule)} on held-out rows.")
        page.line("No row above is scored by a threshold that it helped to choose.", "dim")
    if costs := threshold_json(result):
        cost, idle_cost = map(figure, costs.values())
        page.line(f"Mistakes cost {cost} a row; giving every row the same answer costs {idle_cost}.")
