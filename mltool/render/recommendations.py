"""The report of `evaluate` for rules: how often they offer a hidden item, beside the bestsellers."""

from mltool.core.errors import counted
from mltool.jobs.rules.evaluation import RulesEvaluateResult
from mltool.render.page import Page
from mltool.render.text import percent, span
from mltool.render.verdict import INTERVAL_HEADER, draw_requirements

_VERDICTS = {
    "better": ("The rules are clearly better than offering the bestsellers.", "bold green"),
    "unclear": ("The rules are not clearly better than offering the bestsellers.", "bold yellow"),
    "worse": ("The rules are worse than offering the bestsellers.", "bold red"),
}
_MEANINGS = {
    "hit_rate_at_1": "the hidden item is the prediction",
    "hit_rate_at_3": "it is among the first 3 offers",
    "hit_rate_at_5": "it is among all 5",
    "coverage": "share of the items ever offered",
    "gain": "hit_rate_at_5 less the bestsellers'",
}


def draw_recommendations(page: Page, result: RulesEvaluateResult) -> None:
    """Draw the verdict, and each metric beside the bestsellers'."""
    page.heading(f"Recommending a hidden item for {counted(result.rows, 'basket')}")
    page.line(*_VERDICTS[result.verdict])
    page.line(
        f"It is among the offers for {percent(result.metrics['hit_rate_at_5'])} of baskets, "
        f"and among the bestsellers for {percent(result.baseline['hit_rate_at_5'])}."
    )
    draw_requirements(page, result.requirements)
    page.line()
    rows = [
        (name, value, span(result.intervals[name]), result.baseline[name], _MEANINGS[name])
        for name, value in result.metrics.items()
    ]
    page.table(["metric", "model", INTERVAL_HEADER, "bestsellers", "meaning"], rows)
    page.line("CI is the confidence interval. No item is offered to a basket that shows it.", "dim")
    if result.skipped:
        page.line(f"Left out: {counted(result.skipped, 'basket')} of fewer than two items.", "dim")
    if result.unknown:
        page.line(f"Counted as misses: {counted(result.unknown, 'hidden item')} that the model has never seen.", "dim")
