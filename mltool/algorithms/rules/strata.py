"""The baskets in strata by size. Long baskets make everything go together, so tests and rankings allow for size."""

from collections.abc import Callable

import numpy as np

from mltool.algorithms.rules.itemsets import FrequentItemsets
from mltool.algorithms.rules.miner import VerticalBaskets
from mltool.core.arrays import Array, Codes, Floats, Ints, blocks, sorted_distinct
from mltool.kernels.strata import chance_counts, count_by_stratum
from mltool.runtime.run import Run

CELLS_PER_TASK = 1 << 20  # Rules times strata.


class SizeStrata:
    """A stratum has the baskets of one size."""

    def __init__(self, baskets: VerticalBaskets) -> None:
        self._baskets = baskets
        sizes = np.bincount(baskets.holders.ids, minlength=baskets.baskets)
        counts = np.bincount(sizes)
        self._sizes = np.flatnonzero(counts)
        self._stratum_of_basket = np.searchsorted(self._sizes, sizes).astype(np.int32)
        self._basket_counts = counts[self._sizes]
        self.mean_size = float(sizes.mean())

    def __len__(self) -> int:
        return len(self._sizes)

    def expected_counts(self, itemsets: FrequentItemsets, rules: Codes, run: Run) -> Floats:
        """How many baskets would hold both sides of each rule by chance.

        The antecedent takes up room, so its baskets are compared with those without it that are one item shorter.
        Those of the same size stand in where shorter ones are few, as among the rows of a table.
        """
        totals = self._basket_counts
        has_shorter = np.diff(self._sizes, prepend=-2) == 1
        shorter_weights = np.minimum(has_shorter * np.roll(totals, 1) / totals, 1)

        def expected(counts: Codes, places: Ints) -> Floats:
            return chance_counts(counts, places, totals, shorter_weights)

        return self._summarise(itemsets, rules, expected, run)

    def mean_sizes(self, itemsets: FrequentItemsets, nodes: Codes, run: Run) -> Floats:
        """The mean size of the baskets that hold each itemset."""
        totals = self._summarise(
            itemsets, nodes[:, None], lambda counts, places: (counts @ self._sizes)[places[:, 0]], run
        )
        return totals / itemsets.tree.counts[nodes]

    def _summarise(
        self, itemsets: FrequentItemsets, nodes: Codes, summary: Callable[[Codes, Ints], Array], run: Run
    ) -> Floats:
        """A number for each row of nodes. `summary` gets itemsets' counts by stratum, and each node's place there."""
        summaries = np.empty(len(nodes))
        # In the order of these keys, the nodes that share a rarest item come together, and are counted together.
        keys = itemsets.rarest_items()[nodes].astype(np.int64) << 32 | nodes

        def summarise(rows: Ints) -> None:
            distinct = sorted_distinct(keys[rows].ravel())
            counts = count_by_stratum(
                tuple(itemsets.tree),
                itemsets.members,
                (distinct.astype(np.int32), (distinct >> 32).astype(np.int32)),
                tuple(self._baskets.contents),
                tuple(self._baskets.holders),
                (self._stratum_of_basket, len(self)),
            )
            summaries[rows] = summary(counts, np.searchsorted(distinct, keys[rows]))

        order = np.argsort(keys[:, 0])
        for _ in run.map(summarise, [order[part] for part in blocks(len(order), CELLS_PER_TASK // len(self))]):
            run.advance(0)
        return summaries
