"""One tree of binary splits, grown on coded columns. CART, forests and AdaBoost share it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mltool.algorithms.trees.coded import BinnedFeatures
from mltool.algorithms.trees.trees import Trees, join_nodes
from mltool.core.arrays import Bytes, Codes, Floats, Ints, Mask
from mltool.interfaces.dataset import Dataset
from mltool.kernels import cart
from mltool.kernels.cells import FEATURE, HIGH, NODE, SPLIT_FIELDS, SUMS, WEIGHT


class Targets(NamedTuple):
    """Class numbers, or values brought near zero so that their squares neither overflow nor cancel."""

    values: Floats
    outputs: int
    centre: float = 0.0
    scale: float = 1.0

    @classmethod
    def of(cls, dataset: Dataset) -> "Targets":
        if dataset.classes:
            return cls(np.ascontiguousarray(dataset.y), dataset.classes)
        centre = float(np.partition(dataset.y, len(dataset) // 2)[len(dataset) // 2])
        scale = math.ldexp(1.0, math.frexp(np.abs(dataset.y - centre).max())[1])
        return cls((dataset.y - centre) / scale, 1, centre, scale)


class GrowthLimits(NamedTuple):
    leaves: int
    features: int  # Tried for each split.
    min_leaf: int = 1
    depth: int = 10**9
    least_impurity: float = 0.0  # A node this pure is a leaf.
    entropy: bool = False
    at_random: bool = False  # One random cut for each feature, instead of its best.


class BinaryTree(NamedTuple):
    """The k-th split makes the nodes 2k + 1 and 2k + 2. kernels/cells.py names the fields of splits and sums."""

    splits: Codes
    sides: Bytes  # For each split by categories, a bit for each that goes left.
    sums: Floats  # For each node.
    gains: Floats

    @classmethod
    def grown(
        cls, coded: BinnedFeatures, targets: Targets, weights: Floats, rules: GrowthLimits, seed: int = 0
    ) -> "BinaryTree":
        """From the rows that have some weight."""
        rows = np.flatnonzero(weights > 0).astype(np.int32)
        possible = min(max(1, len(rows) // rules.min_leaf), 2 ** min(rules.depth, 62))
        most = min(rules.leaves, possible) - 1
        splits, sides = np.zeros((most, SPLIT_FIELDS), np.int32), np.zeros((most, 32), np.uint8)
        sums, gains = np.zeros((2 * most + 1, SUMS + targets.outputs)), np.zeros(most)
        source, tree = (weights, targets.values), (splits, sides, sums, gains)
        made = cart.grow(coded[:3], source, rows, (*rules[1:], seed), tree, bool(rules.leaves < possible))
        return cls(splits[:made], sides[:made], sums[: 2 * made + 1], gains[:made])

    def lefts(self) -> Ints:
        lefts = np.zeros(len(self.sums), np.int64)
        lefts[self.splits[:, NODE]] = np.arange(1, len(lefts), 2)
        return lefts

    def levels(self) -> list[Ints]:
        """The splits at each depth."""
        lefts, nodes, levels = self.lefts(), np.zeros(1, np.int64), []
        while len(children := lefts[nodes][lefts[nodes] > 0]):
            levels.append(children // 2)
            nodes = np.concatenate([children, children + 1])
        return levels

    def only(self, kept: Mask) -> "BinaryTree":
        """With some of the splits, which must include their own ancestors."""
        remains, splits = np.append(True, np.repeat(kept, 2)), self.splits[kept]
        splits[:, NODE] = np.cumsum(remains)[splits[:, NODE]] - 1
        return BinaryTree(splits, self.sides[kept], self.sums[remains], self.gains[kept])

    def feature_gains(self, features: int) -> Floats:
        return np.bincount(self.splits[:, FEATURE], self.gains, features).astype(np.float64)

    def means(self) -> Floats:
        """Each node's class shares, or its mean target."""
        return self.sums[:, SUMS:] / self.sums[:, WEIGHT, None]

    def leaves_of(self, binned: BinnedFeatures, rows: Ints) -> tuple[Codes, Ints]:
        """The rows in another order, and the leaf of each."""
        ordered, leaves = rows.astype(np.int32), np.zeros(len(rows), np.int64)
        cart.find_leaves(binned[:3], (self.splits, self.sides), ordered, leaves)
        return ordered, leaves


def as_trees(saplings: Sequence[BinaryTree], coded: BinnedFeatures, values: Floats) -> Trees:
    """In the user's own units. `values` has a row for each node of each tree in turn."""
    roots, lefts = join_nodes([sapling.lefts() for sapling in saplings])
    parts = ((sapling.splits, sapling.sides, sapling.sums[:, WEIGHT]) for sapling in saplings)
    splits, sides, weights = map(np.concatenate, zip(*parts, strict=True))
    parents = splits[:, NODE] + np.repeat(roots, [len(sapling.splits) for sapling in saplings])
    tests = splits[:, FEATURE], coded.thresholds(splits), coded.gap_sides(splits)
    by_set = splits[:, HIGH] == 0
    return Trees.of_splits(roots, parents, lefts[parents], tests, (by_set, sides[by_set]), values, weights)
