"""Eclat: depth-first mining of frequent itemsets, on each item's set of baskets."""

from mltool.algorithms.rules.itemsets import ItemsetTree
from mltool.algorithms.rules.miner import Miner, MiningProblem, depth_first
from mltool.kernels.eclat import eclat
from mltool.runtime.run import Run


class Eclat(Miner, frozen=True):
    """Finds frequent itemsets depth first, by intersecting the sets of baskets that hold each item (Zaki, 2000)."""

    def mine(self, problem: MiningProblem, run: Run) -> ItemsetTree:
        return depth_first(eclat, problem, run)
