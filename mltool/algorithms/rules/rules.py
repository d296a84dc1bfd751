"""Association rules from frequent itemsets, with their measures and filters."""

from collections.abc import Iterator
from math import comb

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from mltool.algorithms.rules.itemsets import Itemsets
from mltool.algorithms.rules.miner import TooMany
from mltool.core.arrays import Array, Codes, Floats, Ints, Mask, Rows
from mltool.interfaces.baskets import ItemSets
from mltool.kernels.rules import confident_rules, fisher_tests, mark_redundant
from mltool.runtime.run import Run

MAX_RULES = 10_000_000
SIGNIFICANCE = 0.05
RULES_PER_TASK = 1 << 16


class Criteria(Struct, frozen=True):
    min_confidence: float = 0.0
    min_lift: float = 0.0
    max_length: int | None = None
    max_consequent: int = 1
    antecedents: Ints | None = None  # Items of which a rule must have one on that side.
    consequents: Ints | None = None
    beat_chance: bool = False
    prune: bool = False


class Rules(Struct, frozen=True):
    itemsets: Itemsets
    nodes: Codes  # A row for each rule: its antecedent, its consequent, and the two together.
    lifts: Floats
    p_values: Floats
    tried: int

    def __len__(self) -> int:
        return len(self.nodes)

    def take(self, rows: Rows) -> "Rules":
        return replace(self, nodes=self.nodes[rows], lifts=self.lifts[rows], p_values=self.p_values[rows])

    def best(self, most: int | None) -> "Rules":
        """By lift. Equals stay in the order of finding: shorter first, then the commoner consequent."""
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
        baskets = self.itemsets.baskets
        left, right, both = self.itemsets.tree.counts[self.nodes].astype(np.int64).T
        with np.errstate(divide="ignore", invalid="ignore"):
            conviction = np.where(both == left, np.inf, left * (baskets - right) / (baskets * (left - both)))
        return {
            "count": both,
            "support": both / baskets,
            "confidence": both / left,
            "lift": self.lifts,
            "leverage": (both * baskets - left * right) / baskets**2,
            "conviction": conviction,
            "p_value": self.p_values,
        }


def rules_tried(itemsets: Itemsets, criteria: Criteria) -> int:
    """Every frequent antecedent with every frequent consequent.

    Most such pairs fail on support. They count all the same, since those that pass have been picked for luck too.
    """
    sizes = [len(level) for level in itemsets.levels()]
    return sum(
        sizes[left] * sizes[right]
        for left in range(1, len(sizes))
        for right in range(1, min(len(sizes), criteria.max_consequent + 1))
        if criteria.max_length is None or left + right <= criteria.max_length
    )


def find_rules(itemsets: Itemsets, criteria: Criteria, run: Run) -> Rules:
    tree, tried = tuple(itemsets.tree), rules_tried(itemsets, criteria)
    log_factorials = np.cumsum(np.log(np.arange(itemsets.baskets + 1).clip(1)), dtype=np.longdouble).astype(float)
    sides = enumerate((criteria.antecedents, criteria.consequents))
    wanted = {side: itemsets.holding(items) for side, items in sides if items is not None}

    def work(task: range) -> Rules:
        nodes = confident_rules(tree, task.start, task.stop, criteria.min_confidence, criteria.max_consequent)
        nodes = nodes.reshape(-1, 3)
        for side, holds in wanted.items():
            nodes = nodes[holds[nodes[:, side]]]
        if criteria.prune:
            nodes = nodes[~_redundant(itemsets, nodes)]
        counts, p_values = itemsets.tree.counts[nodes], np.empty(len(nodes))
        left, right, both = counts.astype(np.int64).T
        lifts = both * itemsets.baskets / (left * right)
        fisher_tests(counts, log_factorials, float(tried), p_values)
        kept = (lifts >= criteria.min_lift) & (p_values <= (SIGNIFICANCE if criteria.beat_chance else 1))
        return Rules(itemsets, nodes, lifts, p_values, tried).take(np.flatnonzero(kept))

    found, total = [], 0
    for part in run.map(work, [range(0), *_tasks(itemsets, criteria.max_consequent)]):
        found.append((part.nodes, part.lifts, part.p_values))
        run.advance(0)
        if (total := total + len(part)) > MAX_RULES:
            raise TooMany(
                f"the rules are past the limit of {MAX_RULES:,}. "
                "Raise --min-support or --min-confidence, set a --max-length, or use --prune."
            )
    nodes, lifts, p_values = map(np.concatenate, zip(*found, strict=True))
    return Rules(itemsets, nodes, lifts, p_values, tried)


def _tasks(itemsets: Itemsets, max_consequent: int) -> Iterator[range]:
    for size, level in list(enumerate(itemsets.levels()))[2:]:
        rules_each = sum(comb(size, moved) for moved in range(1, min(max_consequent + 1, size)))
        step = RULES_PER_TASK // rules_each + 1
        yield from (level[start : start + step] for start in range(0, len(level), step))


def _redundant(itemsets: Itemsets, nodes: Codes) -> Mask:
    marks = np.zeros(len(nodes), bool)
    mark_redundant(tuple(itemsets.tree), nodes, marks)
    return marks
