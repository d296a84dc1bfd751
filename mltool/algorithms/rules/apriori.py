"""Apriori: breadth-first mining of frequent itemsets."""

import numpy as np

from mltool.algorithms.rules.itemsets import ItemsetTree
from mltool.algorithms.rules.miner import Miner, MiningProblem
from mltool.core.arrays import Codes, starts_of
from mltool.kernels.apriori import next_level
from mltool.runtime.run import Run

JOINS_PER_TASK = 1 << 16


class Apriori(Miner, frozen=True):
    """Finds frequent itemsets size by size, counting only those whose subsets are all frequent (Agrawal and
    Srikant, 1994)."""

    def mine(self, problem: MiningProblem, run: Run) -> ItemsetTree:
        width = len(problem.members)
        problem.check(width)
        nodes = np.zeros((3, width + 1), np.int32)  # The root, which is the empty itemset, and each single item.
        _, items, counts = nodes
        items[1:] = np.arange(width)
        counts[0] = problem.contents.size
        counts[1:] = problem.counts
        tree = ItemsetTree.of(*nodes)
        first = 1
        for _ in range(1, problem.max_length):
            if first == nodes.shape[1]:
                break
            children = _children(tree, first, problem, run)
            first = nodes.shape[1]
            nodes = np.concatenate([nodes, *children], axis=1)
            tree = ItemsetTree.of(*np.ascontiguousarray(nodes))
        return tree


def _children(tree: ItemsetTree, first: int, problem: MiningProblem, run: Run) -> list[Codes]:
    """The parents, items and counts of the level after the last one, which starts at `first`."""
    total = len(tree.parents)
    arrays = problem.arrays
    found = []
    joins = starts_of(np.arange(first, total) - tree.children[tree.parents[first:]])
    edges = [first, *(first + np.flatnonzero(np.diff(joins[:-1] // JOINS_PER_TASK))).tolist(), total]

    def count(task: int) -> Codes:
        return next_level(tuple(tree), *arrays, edges[task], edges[task + 1], problem.min_count).reshape(-1, 3).T

    for part in run.map(count, range(len(edges) - 1)):
        found.append(part)
        total += part.shape[1]
        problem.check(total - 1)
        run.advance(0)
    return found
