"""`rules`: association rules or frequent itemsets from baskets."""

from collections.abc import Callable
from functools import partial
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from mltool.algorithms.registry import load
from mltool.algorithms.rules.itemsets import FrequentItemsets
from mltool.algorithms.rules.miner import Miner, VerticalBaskets
from mltool.algorithms.rules.mining import Mining
from mltool.algorithms.rules.recommender import SavedRules
from mltool.algorithms.rules.rules import SIGNIFICANCE, AssociationRules, RuleCriteria, find_rules
from mltool.core.arrays import Ints
from mltool.core.errors import DataError, quoted, suggestion
from mltool.core.option_names import option
from mltool.core.text import matching_name
from mltool.encoders.basket_layouts import AnyBasketLayout, WideLayout
from mltool.jobs.files import checked_outputs
from mltool.jobs.outcome import JobOutcome
from mltool.jobs.rules.findings import Findings, ItemsetFindings, RuleFindings
from mltool.jobs.rules.reading import Reading, open_baskets, read_baskets
from mltool.modelfile.provenance import Provenance, checksum_of_data
from mltool.modelfile.rules import RulesModel
from mltool.modelfile.stored import StoredModel
from mltool.options.rules import RulesOptions
from mltool.preparation.columns import Ignored
from mltool.runtime.run import Run
from mltool.tables.output import writing
from mltool.tables.writing import format_for

SHOWN = 20
NOTABLE_LIFT = 1.2  # Among thousands of baskets, trifles beat chance too.


class RulesResult(Struct, frozen=True):
    algorithm: str
    layout: str
    transactions: int
    items: int
    ignored: list[Ignored]
    min_count: int
    min_support: float
    itemsets: int
    rules: int
    rules_tried: int
    rules_beating_chance: int
    top: list[dict[str, Any]]


class Outcome(NamedTuple):
    result: RulesResult
    findings: Findings
    layout: AnyBasketLayout
    rules: AssociationRules | None  # All of them, whatever --top says.


def rules(options: RulesOptions, run: Run) -> JobOutcome[Outcome]:
    """Mine baskets for rules or itemsets, and write them as a table and as a model."""
    if options.algorithm:
        load(options.algorithm, Miner)
    outputs, format = checked_outputs(options), format_for(options.output or "-")
    reading = read_baskets(open_baskets(options.data, options.reading, options.baskets, run), options.baskets, run)
    mined = mine(reading, options, run)
    if "output" in outputs:
        with writing([outputs["output"]]) as [file]:
            mined.findings.write(file, format, run)
    if "model" in outputs and mined.rules is not None:
        model = RulesModel(
            mined.result.algorithm,
            mined.result.transactions,
            mined.result.min_count,
            layout=mined.layout,
            items=mined.findings.items,
            rules=SavedRules.of(mined.rules.best(None)),
        )
        checksum = checksum_of_data(reading.baskets.items, *reading.baskets.contents)
        StoredModel(model, Provenance.of(options, checksum)).save(outputs["model"])
    return JobOutcome(mined, table=mined.findings.table)


def mine(reading: Reading, options: RulesOptions, run: Run) -> Outcome:
    catalogue, items = VerticalBaskets(reading.baskets), reading.baskets.items
    # Whether the longest itemsets are closed or maximal depends on those that are one longer.
    longest = options.longest and options.longest + (options.itemsets in ("closed", "maximal"))
    mining = Mining(catalogue, options.algorithm, longest, _selection(reading, options, run))
    if options.picks_support:
        mined = mining.readable(run)
        run.listener.note(_choices(options, mined.min_count))
    else:
        mined = mining.at(options.min_count or ceil((options.support or 0) * catalogue.baskets), run)
    findings: Findings
    if isinstance(mined.found, AssociationRules):
        rules, findings = mined.found, RuleFindings(items, mined.found.best(options.top))
    else:
        nodes = mined.itemsets.commonest_first(mined.found)[: options.top]
        rules, findings = None, ItemsetFindings(items, mined.itemsets, nodes)
    result = RulesResult(
        algorithm=mined.algorithm,
        layout=reading.layout.name,
        transactions=catalogue.baskets,
        items=int(np.count_nonzero(catalogue.counts)),
        ignored=reading.ignored,
        min_count=mined.min_count,
        min_support=mined.min_count / catalogue.baskets,
        itemsets=len(mined.found if rules is None else mined.itemsets),
        rules=0 if rules is None else len(rules),
        rules_tried=0 if rules is None else rules.tried,
        rules_beating_chance=0 if rules is None else int(np.count_nonzero(rules.p_values <= SIGNIFICANCE)),
        top=findings.records(options.top or SHOWN),
    )
    return Outcome(result, findings, reading.layout, rules)


def _selection(
    reading: Reading, options: RulesOptions, run: Run
) -> Callable[[FrequentItemsets], AssociationRules | Ints]:
    if options.itemsets:
        return partial(_wanted_itemsets, options=options, run=run)
    criteria = RuleCriteria(
        options.confidence,
        options.min_lift or NOTABLE_LIFT * options.picks_rules,
        options.longest,
        options.max_consequent or 1,
        _named_items(options.antecedent, reading),
        _named_items(options.consequent, reading),
        beat_chance=options.picks_rules,
        prune=options.prune or options.picks_rules,
    )
    return partial(find_rules, criteria=criteria, run=run)


def _wanted_itemsets(itemsets: FrequentItemsets, options: RulesOptions, run: Run) -> Ints:
    end = itemsets.levels()[: (options.longest or len(itemsets)) + 1][-1].stop
    if options.itemsets == "all":
        return np.arange(1, end)
    return 1 + np.flatnonzero(~itemsets.absorbed(options.itemsets == "closed", run)[1:end])


def _named_items(names: list[str], reading: Reading) -> Ints | None:
    """A table's column stands for all of its items."""
    if not names:
        return None
    numbers = {item: number for number, item in enumerate(reading.baskets.items)}
    columns = reading.layout.encoding.columns if isinstance(reading.layout, WideLayout) else []
    meanings = {column.name: column.items for column in columns} | {item: [item] for item in numbers}
    wanted = []
    for name in names:
        if (match := matching_name(name.strip(), meanings)) is None:
            raise DataError(f"no basket has the item {quoted(name)}. {suggestion(name, meanings)}")
        wanted += [numbers[item] for item in meanings[match] if item]
    return np.array(wanted, np.int64)


def _choices(options: RulesOptions, min_count: int) -> str:
    chosen = option("min_count", min_count)
    if options.longest != options.max_length:
        chosen += f" {option('max_length', options.longest)}"
    if not options.picks_rules:
        return f"no support was given, so mltool chose {chosen}"
    return (
        f"no threshold was given, so mltool chose {chosen} {option('min_lift', NOTABLE_LIFT)} "
        f"{option('prune', value=True)}, and kept only rules that beat chance"
    )
