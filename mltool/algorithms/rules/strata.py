"""The baskets in strata by size. Long baskets make everything go together, so tests and rankings allow for size."""

from collections.abc import Callable

import numpy as np

from mltool.algorithms.rules.itemsets import FrequentItemsets
from mltool.algorithms.rules.miner import VerticalBaskets
from mltool.core.arrays import Codes, Floats, Ints, blocks, sorted_distinct
from mltool.kernels.strata import count_by_stratum
from mltool.runtime.run import Run

CELLS_PER_TASK = 1 << 20  # Rules times strata.


class SizeStrata:
    """A stratum has the baskets of two adjacent sizes: 1 and 2, 3 and 4, and so on.

    That is too narrow to make independent items go together, yet it leaves something to compare with where one pair
    makes up all the baskets of two.
    """

    def __init__(self, baskets: VerticalBaskets) -> None:
        self._baskets = baskets
        sizes = np.bincount(baskets.holders.ids, minlength=baskets.baskets)
        bands = (sizes + 1) // 2
        self._stratum_of_basket = np.searchsorted(np.flatnonzero(np.bincount(bands)), bands).astype(np.int32)
        self._basket_counts = np.bincount(self._stratum_of_basket)
        self._mean_sizes = np.bincount(self._stratum_of_basket, sizes) / self._basket_counts
        self.mean_size = float(sizes.mean())

    def __len__(self) -> int:
        return len(self._basket_counts)

    def expected_counts(self, itemsets: FrequentItemsets, rules: Codes, run: Run) -> Floats:
        """How many baskets would hold both sides of each rule, if they were independent within each stratum."""

        def expected(counts: Codes) -> Floats:
            antecedents, consequents = counts
            return np.einsum("rs,rs,s->r", antecedents, consequents, 1 / self._basket_counts)

        return self._summarise(itemsets, rules[:, :2], expected, run)

    def mean_sizes(self, itemsets: FrequentItemsets, nodes: Codes, run: Run) -> Floats:
        """The mean size of the baskets that hold each itemset, each taken to have the mean size of its stratum."""
        totals = self._summarise(
            itemsets, nodes[:, None], lambda counts: np.einsum("rs,s->r", counts[0], self._mean_sizes), run
        )
        return totals / itemsets.tree.counts[nodes]

    def _summarise(
        self, itemsets: FrequentItemsets, nodes: Codes, summary: Callable[[Codes], Floats], run: Run
    ) -> Floats:
        """A number for each row of nodes, which `summary` makes of their support counts: (columns, rows, strata)."""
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
            summaries[rows] = summary(counts[np.searchsorted(distinct, keys[rows].T)])

        order = np.argsort(keys[:, 0])
        for _ in run.map(summarise, [order[part] for part in blocks(len(order), CELLS_PER_TASK // len(self))]):
            run.advance(0)
        return summaries
