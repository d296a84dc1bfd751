import numpy as np

from mltool.algorithms.rules.itemsets import Tree
from mltool.algorithms.rules.miner import Miner, Search
from mltool.core.arrays import Codes, starts_of
from mltool.kernels.apriori import next_level
from mltool.runtime.run import Run

JOINS_PER_TASK = 1 << 16


class Apriori(Miner, frozen=True):
    """Finds frequent itemsets size by size, counting only those whose subsets are all frequent (Agrawal and
    Srikant, 1994)."""

    def mine(self, search: Search, run: Run) -> Tree:
        width = len(search.members)
        search.check(width)
        nodes = np.zeros((3, width + 1), np.int32)
        nodes[1, 1:], nodes[2, 1:], nodes[2, 0] = np.arange(width), search.counts, search.contents.size
        tree, first = Tree.of(*nodes), 1
        for _ in range(1, search.max_length):
            if first == nodes.shape[1]:
                break
            first, nodes = nodes.shape[1], np.concatenate([nodes, *_children(tree, first, search, run)], axis=1)
            tree = Tree.of(*np.ascontiguousarray(nodes))
        return tree


def _children(tree: Tree, first: int, search: Search, run: Run) -> list[Codes]:
    """The parents, items and counts of the level after the last one, which starts at `first`."""
    total, arrays, found = len(tree.parents), search.arrays, []
    joins = starts_of(np.arange(first, total) - tree.children[tree.parents[first:]])
    edges = [first, *(first + np.flatnonzero(np.diff(joins[:-1] // JOINS_PER_TASK))).tolist(), total]

    def count(task: int) -> Codes:
        return next_level(tuple(tree), *arrays, edges[task], edges[task + 1], search.min_count).reshape(-1, 3).T

    for part in run.map(count, range(len(edges) - 1)):
        found.append(part)
        total += part.shape[1]
        search.check(total - 1)
        run.advance(0)
    return found
