"""Grows a tree one node at a time, by a rule that the learner gives. A multiway split is a chain of binary splits."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mltool.algorithms.trees.binary_tree import BinaryTree, GrowthLimits, TreeTargets, as_trees
from mltool.algorithms.trees.binned_features import BinnedFeatures
from mltool.algorithms.trees.single import predictions_at
from mltool.algorithms.trees.trees import Trees
from mltool.core.arrays import Array, Bytes, Codes, Mask
from mltool.interfaces.dataset import Dataset
from mltool.kernels import branching
from mltool.kernels.cells import (
    COUNT,
    SPLIT_FEATURE,
    SPLIT_FIELDS,
    SPLIT_HIGH,
    SPLIT_LOW,
    SPLIT_MISSING_LEFT,
    SPLIT_NODE,
    SUMS,
    WEIGHT,
)
from mltool.runtime.run import Run


class Branch(NamedTuple):
    """One branch of a multiway split: a binary split that leaves the other rows to the next branch."""

    split: Codes
    side: Bytes

    @classmethod
    def of(cls, feature: int = 0, low: int = 0, high: int = 0, missing_left: bool = False) -> "Branch":
        """A branch for the codes of an ordered feature up to `low`. The other side starts at `high`."""
        split = np.zeros(SPLIT_FIELDS, np.int32)
        split[SPLIT_FEATURE] = feature
        split[SPLIT_LOW] = low
        split[SPLIT_HIGH] = high
        split[SPLIT_MISSING_LEFT] = missing_left
        return cls(split, np.zeros(32, np.uint8))

    @classmethod
    def of_categories(cls, feature: int, codes: Sequence[int]) -> "Branch":
        """A branch for some codes of a categorical feature."""
        bits = sum(1 << (code - 1) % 256 for code in codes)
        return cls(cls.of(feature, missing_left=0 in codes).split, np.frombuffer(bits.to_bytes(32, "little"), np.uint8))


class MultiwayGrower:
    """Grows multiway trees on one dataset."""

    def __init__(self, binned: BinnedFeatures, dataset: Dataset) -> None:
        self.binned = binned
        self.targets = TreeTargets.of(dataset)
        self.weights = dataset.row_weights()
        table = branching.empty_table(int(binned.code_counts.max()), SUMS + self.targets.outputs)
        self.arrays = (binned.kernel_arrays, (self.weights, self.targets.values), table)

    def counts(self, feature: int, rows: Codes) -> Array:
        """How many of these rows have each code."""
        return np.bincount(self.binned.codes[feature * len(self.weights) :].take(rows))

    def tree(
        self, choose: Callable[[Codes], list[Branch]], min_rows: int, depth: int, run: Run
    ) -> tuple[BinaryTree, Mask]:
        """Grow a tree breadth first. Returns it, and which of its binary splits continue a multiway split.

        `choose` gives the branches for a node's rows, but for the last, and none for a leaf.
        """
        rows = np.flatnonzero(self.weights > 0).astype(np.int32)
        root = BinaryTree.grown(self.binned, self.targets, self.weights, GrowthLimits(leaves=1, features=0))
        branches: list[Branch] = []
        sums = [root.sums[0]]
        continues_split = []
        pending = deque([(0, rows, 0)])
        while pending and not (branches and run.is_past_deadline):
            node, rows, node_depth = pending.popleft()
            is_pure = self.targets.outputs > 1 and sums[node][SUMS:].max() == sums[node][WEIGHT]
            chain = [] if is_pure or node_depth == depth or sums[node][COUNT] < min_rows else choose(rows)
            for index, branch in enumerate(chain):
                halves = np.zeros((2, len(sums[0])))
                middle = branching.branch_off(self.arrays, rows, branch.split, branch.side, halves)
                branch.split[SPLIT_NODE] = node
                branches.append(branch)
                continues_split.append(index > 0)
                pending.append((len(sums), rows[:middle], node_depth + 1))
                node = len(sums) + 1
                rows = rows[middle:]
                sums += list(halves)
            if chain:
                pending.append((node, rows, node_depth + 1))
            else:
                run.advance(len(rows) / len(self.weights))
        if not branches:
            return root, np.zeros(0, bool)
        splits, sides = map(np.array, zip(*branches, strict=True))
        return BinaryTree(splits, sides, np.array(sums), np.zeros(len(branches))), np.array(continues_split)

    def finished(self, tree: BinaryTree) -> Trees:
        """The tree with its predictions, and with thresholds in original units."""
        return as_trees([tree], self.binned, predictions_at(tree, self.targets))
