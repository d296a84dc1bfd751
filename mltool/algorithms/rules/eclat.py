from mltool.algorithms.rules.itemsets import Tree
from mltool.algorithms.rules.miner import Miner, Search, depth_first
from mltool.kernels.eclat import eclat
from mltool.runtime.run import Run


class Eclat(Miner, frozen=True):
    """Finds frequent itemsets depth first, by intersecting the sets of baskets that hold each item (Zaki, 2000)."""

    def mine(self, search: Search, run: Run) -> Tree:
        return depth_first(eclat, search, run)
