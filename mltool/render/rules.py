"""The report of `rules`: association rules, or frequent itemsets."""

from typing import Any

from mltool.algorithms.rules.significance import SIGNIFICANCE
from mltool.core.errors import counted, listed, quoted
from mltool.core.option_names import option
from mltool.encoders.basket_layouts import AnyBasketLayout, ListedLayout, LongLayout
from mltool.jobs.rules.job import MiningOutcome, RulesResult
from mltool.options.rules import RulesOptions
from mltool.render.page import Page
from mltool.render.text import Numeral


def draw_rules(
    page: Page, outcome: MiningOutcome, options: RulesOptions, output: str | None, model: str | None
) -> None:
    """Draw how the baskets were read and the top rules. `output` and `model` are the paths that were written."""
    result = outcome.result
    kind = "rule" if not options.itemsets else f"{options.itemsets.replace('all', 'frequent')} itemset"
    count = result.itemsets if options.itemsets else result.rules
    page.heading(
        f"{counted(count, kind)} from {counted(result.transactions, 'basket')} of {counted(result.items, 'item')}"
    )
    page.line(f"Layout: {_layout(outcome.layout)}")
    if result.ignored:
        more = f" and {len(result.ignored) - 8} more" if len(result.ignored) > 8 else ""
        page.line(f"Set aside: {', '.join(f'{one.name} ({one.reason})' for one in result.ignored[:8])}{more}")
    page.line(f"Support: at least {counted(result.min_count, 'basket')} ({_percent(result.min_support)})")
    page.line()
    if not count:
        page.line(_why_nothing(result, options))
    elif options.itemsets:
        rows = [
            (_format_itemset(one["itemset"]), one["count"], Numeral(_percent(one["support"]))) for one in result.top
        ]
        page.table(["itemset", "baskets", "support"], rows)
        page.line()
    else:
        _draw_rule_table(page, result)
    if count > len(result.top):
        rest = "" if output and not options.top else f"; {option('top', 'N')} shows more"
        if not output:
            rest += f", {option('output', 'FILE')} writes all"
        page.line(f"These are the top {len(result.top):,} by {'support' if options.itemsets else 'lift'}{rest}.", "dim")
    if output and output != "-":
        page.line(f"Wrote {counted(outcome.patterns.count, kind)} to {output}")
    if model and model != "-":
        bestsellers = "" if options.consequent else " and the bestsellers"
        page.line(f"Saved {counted(outcome.saved_rules, kind)}{bestsellers} to {model}")


def _draw_rule_table(page: Page, result: RulesResult) -> None:
    rows = [
        (
            _format_rule(rule),
            Numeral(_percent(rule["support"])),
            Numeral(f"{rule['confidence']:.1%}"),
            Numeral(f"{rule['lift']:,.2f}"),
        )
        for rule in result.top
    ]
    page.table(["rule", "support", "confidence", "lift"], rows)
    page.line()
    if insignificant := result.rules - result.rules_beating_chance:
        how_many = "all" if insignificant == result.rules else f"{insignificant:,} of {result.rules:,}"
        page.line(
            f"* Could be chance (not significant) in baskets of the same sizes, "
            f"with {result.rules_tried:,} rules tried: {how_many}."
        )


def _layout(layout: AnyBasketLayout) -> str:
    if isinstance(layout, ListedLayout):
        return "a basket on each line" if layout.file is None else f"a basket in each cell of {quoted(layout.item)}"
    if isinstance(layout, LongLayout):
        return f"long, with baskets by {listed(layout.transaction)} and items in {quoted(layout.item)}"
    return f"a table, with an item for each {'one-hot column' if layout.encoding.is_one_hot else 'column=value'}"


def _percent(fraction: float) -> str:
    return (
        f"{fraction:.1%}" if fraction >= 0.01 else f"{fraction:.2%}" if fraction >= 0.001 else f"{fraction * 100:.2g}%"
    )


def _format_itemset(items: list[str]) -> str:
    return " and ".join(quoted(item, len(item)) if " and " in item else item for item in items)


def _format_rule(rule: dict[str, Any]) -> str:
    unlikely = f" {'is' if len(rule['consequent']) == 1 else 'are'} less likely" * (rule["lift"] < 1)
    footnote_mark = " *" * (rule["p_value"] > SIGNIFICANCE)
    return (
        f"if {_format_itemset(rule['antecedent'])}, then {_format_itemset(rule['consequent'])}{unlikely}{footnote_mark}"
    )


def _why_nothing(result: RulesResult, options: RulesOptions) -> str:
    """Explain an empty result, and name the options that would give one."""
    support = option("min_support")
    count = option("min_count")
    if options.picks_rules:
        return f"No rule is clearly better than chance. To see rules all the same, give {support} or {count}."
    if not result.itemsets:
        return f"No item is in that many baskets. Lower {support} or {count}."
    return f"No rule meets the thresholds. Lower {support}, {option('min_confidence')} or {option('min_lift')}."
