"""Mining at the support that was asked for, at one that gives a readable list, or as low as is practical."""

from collections.abc import Callable, Iterator
from fractions import Fraction
from math import ceil
from typing import NamedTuple

import numpy as np

from mltool.algorithms.registry import load
from mltool.algorithms.rules.fastest import fastest_miner
from mltool.algorithms.rules.itemsets import FrequentItemsets
from mltool.algorithms.rules.miner import Miner, TooManyResults, VerticalBaskets
from mltool.algorithms.rules.rules import AssociationRules
from mltool.core.arrays import Ints
from mltool.runtime.run import Run

READABLE = range(50, 1000)  # The numbers of results that make a useful list.
FEW = 10  # With fewer results, even too long a list is better.
TRIAL_ITEMSETS = 1_000_000
PRACTICAL_ITEMSETS = 250_000  # More make a model slow to load, and hardly better.
_TRIAL_SUPPORTS = [
    Fraction(9, 10),
    Fraction(7, 10),
    *(Fraction(n, 10**power) for power in range(1, 10) for n in (5, 3, 2, 1)),
]


class Mined(NamedTuple):
    """The result of mining at one minimum support."""

    algorithm: str
    min_count: int
    itemsets: FrequentItemsets
    found: AssociationRules | Ints  # The rules, or the nodes of the itemsets that were asked for.


class Mining(NamedTuple):
    """Mines one set of baskets. `select` turns the frequent itemsets into the results that were asked for."""

    catalogue: VerticalBaskets
    algorithm: str | None
    max_length: int | None
    select: Callable[[FrequentItemsets], AssociationRules | Ints]

    def at(self, min_count: int, run: Run, limit: int | None = None) -> Mined:
        """Mine at this minimum support count."""
        problem = self.catalogue.search(min_count, self.max_length, limit)
        name = self.algorithm or fastest_miner(problem)
        itemsets = load(name, Miner)().itemsets(problem, run)
        return Mined(name, min_count, itemsets, self.select(itemsets))

    def readable(self, run: Run) -> Mined:
        """Lower the support until there is enough to read, or else settle for the most there was."""
        best = None
        for min_count in self._trial_counts():
            try:
                mined = self.at(min_count, run.child("trial", share=0), TRIAL_ITEMSETS if best else None)
            except TooManyResults:
                if best is None:
                    raise
                break
            if best and len(mined.found) >= READABLE.stop and len(best.found) >= FEW:
                break
            if best is None or len(mined.found) > len(best.found) or not len(best.found):
                best = mined
            if len(mined.found) >= READABLE.start:
                break
        assert best
        return best

    def deepest(self, lowest: int, highest: int, run: Run) -> Mined:
        """Mine at the `lowest` support count, doubled while the itemsets are too many, up to `highest`."""
        run = run.child("trial", share=0)
        min_count = lowest
        while min_count < highest:
            try:
                return self.at(min_count, run, PRACTICAL_ITEMSETS)
            except TooManyResults:
                min_count *= 2
        return self.at(highest, run)

    def _trial_counts(self) -> Iterator[int]:
        """The minimum support counts to try, the highest first."""
        counts = sorted({max(2, ceil(support * self.catalogue.baskets)) for support in _TRIAL_SUPPORTS}, reverse=True)
        return (count for count in counts if count == 2 or np.count_nonzero(self.catalogue.counts >= count) > 1)
