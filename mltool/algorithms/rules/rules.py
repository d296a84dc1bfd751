"""Association rules from frequent itemsets, with their measures and filters."""

from collections.abc import Iterator
from math import comb

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from mltool.algorithms.rules.itemsets import FrequentItemsets
from mltool.algorithms.rules.miner import TooManyResults
from mltool.algorithms.rules.significance import SIGNIFICANCE, stratified_p_values
from mltool.algorithms.rules.strata import SizeStrata
from mltool.core.arrays import Array, Codes, Floats, Ints, Mask, Rows
from mltool.core.option_names import option
from mltool.interfaces.baskets import ItemSets
from mltool.kernels.rules import confident_rules, mark_redundant
from mltool.runtime.run import Run

MAX_RULES = 10_000_000
RULES_PER_TASK = 1 << 16


class RuleCriteria(Struct, frozen=True):
    """The filters that a rule must pass."""

    min_confidence: float = 0.0
    min_lift: float = 0.0
    max_length: int | None = None
    max_consequent: int = 1
    antecedents: Ints | None = None  # Items of which a rule must have one on that side.
    consequents: Ints | None = None
    beat_chance: bool = False  # Keep only rules that are statistically significant.
    prune: bool = False  # Drop redundant rules.


class AssociationRules(Struct, frozen=True):
    """Association rules, as nodes of the tree of frequent itemsets."""

    itemsets: FrequentItemsets
    nodes: Codes  # A row for each rule: its antecedent, its consequent, and the two together.
    lifts: Floats
    p_values: Floats  # Corrected for multiple testing; 1 for rules that were not tested.
    tried: int  # The number of hypotheses, of all lengths together.

    def __len__(self) -> int:
        return len(self.nodes)

    def take(self, rows: Rows) -> "AssociationRules":
        """The rules at these rows."""
        return replace(self, nodes=self.nodes[rows], lifts=self.lifts[rows], p_values=self.p_values[rows])

    def best(self, most: int | None) -> "AssociationRules":
        """The `most` rules of highest lift. Ties stay in the order of finding: shorter, then commoner consequent."""
        rows = np.arange(len(self))
        if most is not None and 0 < most < len(self):
            rows = rows[self.lifts >= np.partition(self.lifts, -most)[-most]]
        rows = rows[np.argsort(-self.lifts[rows])]  # Two vectorised sorts are much faster than a stable one.
        ranks = np.cumsum(np.diff(self.lifts[rows], prepend=0) != 0)
        return self.take(np.sort(ranks << 32 | rows)[:most] & 0xFFFFFFFF)

    def side(self, which: int) -> ItemSets:
        """The antecedents (0) or the consequents (1)."""
        return self.itemsets.contents(self.nodes[:, which])

    def measures(self) -> dict[str, Array]:
        """Each rule's measures of interest, by their column names."""
        baskets = self.itemsets.baskets
        antecedent, consequent, both = self.itemsets.tree.counts[self.nodes].astype(np.int64).T
        with np.errstate(divide="ignore", invalid="ignore"):
            conviction = np.where(
                both == antecedent, np.inf, antecedent * (baskets - consequent) / (baskets * (antecedent - both))
            )
        return {
            "count": both,
            "support": both / baskets,
            "confidence": both / antecedent,
            "lift": self.lifts,
            "leverage": (both * baskets - antecedent * consequent) / baskets**2,
            "conviction": conviction,
            "p_value": self.p_values,
        }


def rules_tried(itemsets: FrequentItemsets, criteria: RuleCriteria) -> Ints:
    """The number of hypotheses of each length: every frequent antecedent with every consequent.

    Most such pairs fail on support. They count all the same, since those that pass have been picked for luck too.
    """
    sizes = np.array([0, *map(len, itemsets.levels()[1:])])
    return np.convolve(sizes, sizes[: criteria.max_consequent + 1])[: (criteria.max_length or 2 * len(sizes)) + 1]


def find_rules(
    itemsets: FrequentItemsets, criteria: RuleCriteria, run: Run, strata: SizeStrata | None = None
) -> AssociationRules:
    """Every rule that these itemsets give and that passes the criteria. Without `strata`, none is tested."""
    tree = tuple(itemsets.tree)
    sides = enumerate((criteria.antecedents, criteria.consequents))
    wanted = {side: itemsets.holding(items) for side, items in sides if items is not None}

    def rules_of(task: range) -> tuple[Codes, Floats]:
        nodes = confident_rules(tree, task.start, task.stop, criteria.min_confidence, criteria.max_consequent)
        nodes = nodes.reshape(-1, 3)
        for side, holds in wanted.items():
            nodes = nodes[holds[nodes[:, side]]]
        if criteria.prune:
            nodes = nodes[~_redundant(itemsets, nodes)]
        antecedent, consequent, both = itemsets.tree.counts[nodes].astype(np.int64).T
        lifts = both * itemsets.baskets / (antecedent * consequent)
        kept = np.flatnonzero(lifts >= criteria.min_lift)
        return nodes[kept], lifts[kept]

    found = []
    total = 0
    for part in run.map(rules_of, [range(0), *_tasks(itemsets, criteria.max_consequent)]):
        found.append(part)
        run.advance(0)
        if (total := total + len(part[0])) > MAX_RULES:
            raise TooManyResults(
                f"the rules are past the limit of {MAX_RULES:,}. "
                f"Raise {option('min_support')} or {option('min_confidence')}, set a {option('max_length')}, "
                f"or use {option('prune')}."
            )
    nodes, lifts = map(np.concatenate, zip(*found, strict=True))
    found.clear()
    tried = rules_tried(itemsets, criteria)
    p_values = np.ones(len(nodes)) if strata is None else stratified_p_values(itemsets, nodes, strata, tried, run)
    rules = AssociationRules(itemsets, nodes=nodes, lifts=lifts, p_values=p_values, tried=int(tried.sum()))
    return rules.take(np.flatnonzero(p_values <= SIGNIFICANCE)) if criteria.beat_chance else rules


def _tasks(itemsets: FrequentItemsets, max_consequent: int) -> Iterator[range]:
    """Ranges of nodes that each give about RULES_PER_TASK candidate rules."""
    for size, level in list(enumerate(itemsets.levels()))[2:]:
        rules_each = sum(comb(size, moved) for moved in range(1, min(max_consequent + 1, size)))
        step = RULES_PER_TASK // rules_each + 1
        yield from (level[start : start + step] for start in range(0, len(level), step))


def _redundant(itemsets: FrequentItemsets, nodes: Codes) -> Mask:
    """Which of these rules are redundant beside a more general one."""
    is_redundant = np.zeros(len(nodes), bool)
    mark_redundant(tuple(itemsets.tree), nodes, is_redundant)
    return is_redundant
