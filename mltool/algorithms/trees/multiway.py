"""Grows a tree one node at a time, by a rule that the learner gives. A multiway split is a chain of binary links."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mltool.algorithms.trees.binary_tree import BinaryTree, GrowthLimits, Targets, as_trees
from mltool.algorithms.trees.coded import BinnedFeatures
from mltool.algorithms.trees.single import predictions_at
from mltool.algorithms.trees.trees import Trees
from mltool.core.arrays import Array, Bytes, Codes, Mask
from mltool.interfaces.dataset import Dataset
from mltool.kernels import branching
from mltool.kernels.cells import COUNT, FEATURE, GAP_LEFT, HIGH, LOW, NODE, SPLIT_FIELDS, SUMS, WEIGHT
from mltool.runtime.run import Run


class Link(NamedTuple):
    """Sends some rows down a branch, and leaves the others to the next link or the last branch."""

    split: Codes
    side: Bytes

    @classmethod
    def of(cls, feature: int = 0, low: int = 0, high: int = 0, gap_left: bool = False) -> "Link":
        split = np.zeros(SPLIT_FIELDS, np.int32)
        split[FEATURE], split[LOW], split[HIGH], split[GAP_LEFT] = feature, low, high, gap_left
        return cls(split, np.zeros(32, np.uint8))

    @classmethod
    def of_categories(cls, feature: int, codes: Sequence[int]) -> "Link":
        bits = sum(1 << (code - 1) % 256 for code in codes)
        return cls(cls.of(feature, gap_left=0 in codes).split, np.frombuffer(bits.to_bytes(32, "little"), np.uint8))


class Growth:
    def __init__(self, coded: BinnedFeatures, dataset: Dataset) -> None:
        self.coded, self.targets, self.weights = coded, Targets.of(dataset), dataset.row_weights()
        table = branching.empty_table(int(coded.levels.max()), SUMS + self.targets.outputs)
        self.arrays = (coded[:3], (self.weights, self.targets.values), table)

    def counts(self, feature: int, rows: Codes) -> Array:
        """How many of these rows have each code."""
        return np.bincount(self.coded.codes[feature * len(self.weights) :].take(rows))

    def tree(
        self, choose: Callable[[Codes], list[Link]], least_rows: int, depth: int, run: Run
    ) -> tuple[BinaryTree, Mask]:
        """A tree, level by level, and which of its splits carry on a chain. `choose` gives no links for a leaf."""
        rows = np.flatnonzero(self.weights > 0).astype(np.int32)
        root = BinaryTree.grown(self.coded, self.targets, self.weights, GrowthLimits(leaves=1, features=0))
        links: list[Link] = []
        sums, is_link, pending = [root.sums[0]], [], deque([(0, rows, 0)])
        while pending and not (links and run.is_late):
            node, rows, level = pending.popleft()
            is_pure = self.targets.outputs > 1 and sums[node][SUMS:].max() == sums[node][WEIGHT]
            chain = [] if is_pure or level == depth or sums[node][COUNT] < least_rows else choose(rows)
            for place, link in enumerate(chain):
                halves = np.zeros((2, len(sums[0])))
                middle = branching.branch_off(self.arrays, rows, link.split, link.side, halves)
                link.split[NODE] = node
                links.append(link)
                is_link.append(place > 0)
                pending.append((len(sums), rows[:middle], level + 1))
                node, rows = len(sums) + 1, rows[middle:]
                sums += list(halves)
            if chain:
                pending.append((node, rows, level + 1))
            else:
                run.advance(len(rows) / len(self.weights))
        if not links:
            return root, np.zeros(0, bool)
        splits, sides = map(np.array, zip(*links, strict=True))
        return BinaryTree(splits, sides, np.array(sums), np.zeros(len(links))), np.array(is_link)

    def finished(self, tree: BinaryTree) -> Trees:
        return as_trees([tree], self.coded, predictions_at(tree, self.targets))
