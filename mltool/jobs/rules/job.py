"""The `rules` job: association rules or frequent itemsets from baskets."""

from collections.abc import Callable
from functools import partial
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from mltool.algorithms.registry import load
from mltool.algorithms.rules.itemsets import FrequentItemsets
from mltool.algorithms.rules.miner import Miner, VerticalBaskets
from mltool.algorithms.rules.mining import Mined, Mining
from mltool.algorithms.rules.rules import AssociationRules, find_rules
from mltool.algorithms.rules.significance import SIGNIFICANCE
from mltool.algorithms.rules.strata import SizeStrata
from mltool.columns.schema import IgnoredColumn
from mltool.core.arrays import Ints
from mltool.core.option_names import option
from mltool.encoders.basket_layouts import AnyBasketLayout
from mltool.jobs.files import checked_outputs
from mltool.jobs.outcome import JobOutcome
from mltool.jobs.rules.criteria import given_criteria
from mltool.jobs.rules.model import rules_model
from mltool.jobs.rules.patterns import ItemsetTable, PatternTable, RuleTable
from mltool.jobs.rules.reading import BasketData, open_baskets, read_baskets
from mltool.modelfile.provenance import Provenance
from mltool.modelfile.stored import StoredModel
from mltool.options.rules import RulesOptions
from mltool.runtime.run import Run
from mltool.tables.output import writing
from mltool.tables.writing import format_for

DEFAULT_RULES_SHOWN = 20
DEFAULT_MIN_LIFT = 1.2  # Among thousands of baskets, a trivial lift is statistically significant too.


class RulesResult(Struct, frozen=True):
    """The counts of what was read and mined, and the top patterns. Its fields are the keys of the JSON report."""

    algorithm: str
    layout: str
    transactions: int
    items: int
    ignored: list[IgnoredColumn]
    min_count: int
    min_support: float
    itemsets: int
    rules: int
    rules_tried: int  # The number of hypotheses, for the multiple-testing correction.
    rules_beating_chance: int  # Those that are statistically significant.
    top: list[dict[str, Any]]


class MiningOutcome(NamedTuple):
    """The result, with what the report and the output table need besides."""

    result: RulesResult
    patterns: PatternTable
    layout: AnyBasketLayout
    saved_rules: int = 0


def rules(options: RulesOptions, run: Run) -> JobOutcome[MiningOutcome]:
    """Mine baskets for rules or itemsets, and write them as a table and as a model."""
    if options.algorithm:
        load(options.algorithm, Miner)
    outputs = checked_outputs(options)
    format = format_for(options.output or "-")
    source = open_baskets(options.data, options.reading, options.baskets, run)
    data = read_baskets(source, options.baskets, run)
    baskets = VerticalBaskets(data.baskets)
    mined = _mine(data, baskets, options, run)
    outcome = _outcome(data, baskets, mined, options)
    if "output" in outputs:
        with writing([outputs["output"]]) as [file]:
            outcome.patterns.write(file, format, run)
    if "model" in outputs:
        model = rules_model(data, baskets, mined, options, run)
        StoredModel(model, Provenance.of(options, data.checksum())).save(outputs["model"])
        outcome = outcome._replace(saved_rules=len(model.rules.counts))
    return JobOutcome(outcome, table=outcome.patterns.table)


def _mine(data: BasketData, baskets: VerticalBaskets, options: RulesOptions, run: Run) -> Mined:
    """Mine at the given minimum support, or else search for one that gives a readable list."""
    # Whether the longest itemsets are closed or maximal depends on those that are one longer.
    max_length = options.longest and options.longest + (options.itemsets in ("closed", "maximal"))
    mining = Mining(baskets, options.algorithm, max_length, _pattern_selector(data, baskets, options, run))
    if not options.picks_support:
        return mining.at(options.min_count or ceil((options.support or 0) * baskets.baskets), run)
    mined = mining.readable(run)
    run.listener.note(_defaults_note(options, mined.min_count))
    return mined


def _outcome(data: BasketData, baskets: VerticalBaskets, mined: Mined, options: RulesOptions) -> MiningOutcome:
    """Return the counts of what was mined, and the patterns in the order of the report."""
    items = data.baskets.items
    patterns: PatternTable
    if isinstance(mined.found, AssociationRules):
        rules = mined.found
        patterns = RuleTable(items, mined.found.best(options.top))
    else:
        nodes = mined.itemsets.commonest_first(mined.found)[: options.top]
        rules = None
        patterns = ItemsetTable(items, mined.itemsets, nodes)
    result = RulesResult(
        algorithm=mined.algorithm,
        layout=data.layout.name,
        transactions=baskets.baskets,
        items=int(np.count_nonzero(baskets.counts)),
        ignored=data.ignored,
        min_count=mined.min_count,
        min_support=mined.min_count / baskets.baskets,
        itemsets=len(mined.found if rules is None else mined.itemsets),
        rules=0 if rules is None else len(rules),
        rules_tried=0 if rules is None else rules.tried,
        rules_beating_chance=0 if rules is None else int(np.count_nonzero(rules.p_values <= SIGNIFICANCE)),
        top=patterns.records(options.top or DEFAULT_RULES_SHOWN),
    )
    return MiningOutcome(result=result, patterns=patterns, layout=data.layout)


def _pattern_selector(
    data: BasketData, baskets: VerticalBaskets, options: RulesOptions, run: Run
) -> Callable[[FrequentItemsets], AssociationRules | Ints]:
    """Return the function that turns frequent itemsets into the rules, or the itemsets, that the options ask for."""
    if options.itemsets:
        return partial(_select_itemsets, options=options, run=run)
    criteria = given_criteria(options, data)
    if options.picks_rules:
        criteria = replace(criteria, min_lift=DEFAULT_MIN_LIFT, beat_chance=True, prune=True)
    return partial(find_rules, criteria=criteria, run=run, strata=SizeStrata(baskets))


def _select_itemsets(itemsets: FrequentItemsets, options: RulesOptions, run: Run) -> Ints:
    """Return the tree nodes of all, closed or maximal itemsets within the length limit. Node 0 is the empty set."""
    end = itemsets.levels()[: (options.longest or len(itemsets)) + 1][-1].stop
    if options.itemsets == "all":
        return np.arange(1, end)
    return 1 + np.flatnonzero(~itemsets.absorbed(options.itemsets == "closed", run)[1:end])


def _defaults_note(options: RulesOptions, min_count: int) -> str:
    """Return a note that gives the thresholds that mltool chose, as options that would repeat them."""
    chosen = option("min_count", min_count)
    if options.longest != options.max_length:
        chosen += f" {option('max_length', options.longest)}"
    if not options.picks_rules:
        return f"no support was given, so mltool chose {chosen}"
    return (
        f"no threshold was given, so mltool chose {chosen} {option('min_lift', DEFAULT_MIN_LIFT)} "
        f"{option('prune', value=True)}, and kept only statistically significant rules"
    )
