"""From the options of `rules` to the filters that a rule must pass."""

import numpy as np

from mltool.algorithms.rules.rules import RuleCriteria
from mltool.core.arrays import Ints
from mltool.core.errors import DataError, quoted, suggestion
from mltool.core.text import matching_name
from mltool.encoders.basket_layouts import WideLayout
from mltool.jobs.rules.reading import BasketData
from mltool.options.rules import RulesOptions


def given_criteria(options: RulesOptions, data: BasketData) -> RuleCriteria:
    """Return the filters that the options give, with no default thresholds."""
    return RuleCriteria(
        min_confidence=options.confidence,
        min_lift=options.min_lift or 0.0,
        max_length=options.longest,
        max_consequent=options.max_consequent or 1,
        antecedents=_named_items(options.antecedent, data),
        consequents=_named_items(options.consequent, data),
        prune=options.prune,
    )


def _named_items(names: list[str], data: BasketData) -> Ints | None:
    """Return the ids of the items with these names. The name of a table's column stands for all of its items."""
    if not names:
        return None
    item_ids = {item: number for number, item in enumerate(data.baskets.items)}
    columns = data.layout.encoding.columns if isinstance(data.layout, WideLayout) else []
    items_by_name = {column.name: column.items for column in columns} | {item: [item] for item in item_ids}
    wanted = []
    for name in names:
        if (match := matching_name(name.strip(), items_by_name)) is None:
            raise DataError(f"no basket has the item {quoted(name)}. {suggestion(name, items_by_name)}")
        wanted += [item_ids[item] for item in items_by_name[match] if item]
    return np.array(wanted, np.int64)
