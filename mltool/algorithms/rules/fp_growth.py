"""FP-growth: depth-first mining of frequent itemsets, on conditional prefix trees."""

from mltool.algorithms.rules.itemsets import ItemsetTree
from mltool.algorithms.rules.miner import Miner, MiningProblem, depth_first
from mltool.kernels.fp_growth import fp_growth
from mltool.runtime.run import Run


class FpGrowth(Miner, frozen=True):
    """Finds frequent itemsets in prefix trees, which merge baskets that begin alike (Han, Pei and Yin, 2000)."""

    def mine(self, problem: MiningProblem, run: Run) -> ItemsetTree:
        return depth_first(fp_growth, problem, run)
