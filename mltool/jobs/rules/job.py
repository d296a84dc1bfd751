"""`rules`: association rules or frequent itemsets from baskets."""

import os
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from math import ceil, isfinite
from typing import Any, Literal, NamedTuple

import numpy as np
from msgspec import Struct, field

from mltool.algorithms.registry import load
from mltool.algorithms.rules.itemsets import Itemsets
from mltool.algorithms.rules.miner import Catalogue, Miner
from mltool.algorithms.rules.mining import Mining
from mltool.algorithms.rules.recommender import SavedRules
from mltool.algorithms.rules.rules import SIGNIFICANCE, Criteria, Rules, find_rules
from mltool.core.arrays import Ints
from mltool.core.errors import DataError, UsageError, quoted, suggestion
from mltool.core.text import matching_name
from mltool.encoders.basket_layouts import Layout, Wide
from mltool.jobs.rules.findings import Findings, ItemsetFindings, RuleFindings
from mltool.jobs.rules.reading import Reading
from mltool.modelfile.rules import RulesModel
from mltool.preparation.columns import Ignored
from mltool.runtime.run import Run
from mltool.tables.output import Output, refuse_same_file, writing
from mltool.tables.writing import format_for

SHOWN = 20
READABLE_LENGTH = 4
NOTABLE_LIFT = 1.2  # Among thousands of baskets, trifles beat chance too.


class RulesOptions(Struct, frozen=True):
    algorithm: str | None = None
    min_support: Fraction | None = None
    min_count: int | None = None
    min_confidence: float | None = None
    min_lift: float | None = None
    max_length: int | None = None
    max_consequent: int | None = None
    antecedent: list[str] = field(default_factory=list)
    consequent: list[str] = field(default_factory=list)
    itemsets: Literal["all", "closed", "maximal"] | None = None
    prune: bool = False
    top: int | None = None

    def __post_init__(self) -> None:
        if self.algorithm:
            load(self.algorithm, Miner)
        if self.min_support is not None and self.min_count is not None:
            raise UsageError("use --min-support or --min-count, not both")
        if self.min_support == 0:
            raise UsageError("--min-support must be above 0. For whatever occurs at all, use --min-count 1.")
        if self.min_lift is not None and not isfinite(self.min_lift):
            raise UsageError("--min-lift must be a number")
        for name in ("min_confidence", "min_lift", "max_consequent", "antecedent", "consequent", "prune"):
            if self.itemsets and getattr(self, name):
                raise UsageError(f"--{name.replace('_', '-')} is for rules, so it cannot go with --itemsets")
        if self.max_length == 1 and not self.itemsets:
            raise UsageError("--max-length counts both sides of a rule, so it must be at least 2")

    @property
    def picks_support(self) -> bool:
        return self.min_support is None and self.min_count is None

    @property
    def picks_rules(self) -> bool:
        return self.picks_support and self.min_confidence is None and self.min_lift is None and not self.itemsets

    @property
    def longest(self) -> int | None:
        return self.max_length or (READABLE_LENGTH if self.picks_support and not self.itemsets else None)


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
    layout: Layout
    rules: Rules | None  # All of them, whatever --top says.


class Destinations(NamedTuple):
    table: Output | None
    model: Output | None

    @classmethod
    def checked(
        cls, table: str | None, model: str | None, inputs: list[os.stat_result], options: RulesOptions
    ) -> "Destinations":
        if model is not None and options.itemsets:
            raise UsageError("--model saves rules, so it cannot go with --itemsets")
        if table is not None:
            format_for(table)
        both = cls(*(None if path is None else Output(path, inputs) for path in (table, model)))
        refuse_same_file(both)
        return both

    def write(self, outcome: Outcome, run: Run) -> None:
        result, findings, layout, rules = outcome
        if self.table:
            with writing([self.table]) as [file]:
                findings.write(file, format_for(self.table.path), run)
        if self.model and rules is not None:
            about = (result.algorithm, result.transactions, result.min_count)
            RulesModel(*about, layout, findings.items, SavedRules.of(rules.best(None))).save(self.model)


def mine(reading: Reading, options: RulesOptions, run: Run) -> Outcome:
    catalogue, items = Catalogue(reading.baskets), reading.baskets.items
    # Whether the longest itemsets are closed or maximal depends on those that are one longer.
    longest = options.longest and options.longest + (options.itemsets in ("closed", "maximal"))
    mining = Mining(catalogue, options.algorithm, longest, _selection(reading, options, run))
    if options.picks_support:
        mined = mining.readable(run)
        run.listener.note(_choices(options, mined.min_count))
    else:
        mined = mining.at(options.min_count or ceil((options.min_support or 0) * catalogue.baskets), run)
    findings: Findings
    if isinstance(mined.found, Rules):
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


def _selection(reading: Reading, options: RulesOptions, run: Run) -> Callable[[Itemsets], Rules | Ints]:
    if options.itemsets:
        return partial(_wanted_itemsets, options=options, run=run)
    criteria = Criteria(
        options.min_confidence or 0.0,
        options.min_lift or NOTABLE_LIFT * options.picks_rules,
        options.longest,
        options.max_consequent or 1,
        _named_items(options.antecedent, reading),
        _named_items(options.consequent, reading),
        beat_chance=options.picks_rules,
        prune=options.prune or options.picks_rules,
    )
    return partial(find_rules, criteria=criteria, run=run)


def _wanted_itemsets(itemsets: Itemsets, options: RulesOptions, run: Run) -> Ints:
    end = itemsets.levels()[: (options.longest or len(itemsets)) + 1][-1].stop
    if options.itemsets == "all":
        return np.arange(1, end)
    return 1 + np.flatnonzero(~itemsets.absorbed(options.itemsets == "closed", run)[1:end])


def _named_items(names: list[str], reading: Reading) -> Ints | None:
    """A table's column stands for all of its items."""
    if not names:
        return None
    numbers = {item: number for number, item in enumerate(reading.baskets.items)}
    columns = reading.layout.encoding.columns if isinstance(reading.layout, Wide) else []
    meanings = {column.name: column.items for column in columns} | {item: [item] for item in numbers}
    wanted = []
    for name in names:
        if (match := matching_name(name.strip(), meanings)) is None:
            raise DataError(f"no basket has the item {quoted(name)}. {suggestion(name, meanings)}")
        wanted += [numbers[item] for item in meanings[match] if item]
    return np.array(wanted, np.int64)


def _choices(options: RulesOptions, min_count: int) -> str:
    chosen = f"--min-count {min_count}" + f" --max-length {options.longest}" * (options.longest != options.max_length)
    if not options.picks_rules:
        return f"no support was given, so mltool chose {chosen}"
    return (
        f"no threshold was given, so mltool chose {chosen} --min-lift {NOTABLE_LIFT} --prune, "
        "and kept only rules that beat chance"
    )
