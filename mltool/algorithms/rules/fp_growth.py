from mltool.algorithms.rules.itemsets import Tree
from mltool.algorithms.rules.miner import Miner, Search, depth_first
from mltool.kernels.fp_growth import fp_growth
from mltool.runtime.run import Run


class FpGrowth(Miner, frozen=True):
    """Finds frequent itemsets in prefix trees, which merge baskets that begin alike (Han, Pei and Yin, 2000)."""

    def mine(self, search: Search, run: Run) -> Tree:
        return depth_first(fp_growth, search, run)
