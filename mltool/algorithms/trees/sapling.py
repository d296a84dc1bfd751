"""One tree of binary splits, grown on coded columns. CART, forests and AdaBoost share it."""

import math
from typing import NamedTuple

import numpy as np

from mltool.algorithms.trees.coded import Coded
from mltool.core.arrays import Bytes, Codes, Floats, Ints
from mltool.core.dataset import Dataset
from mltool.kernels import cart
from mltool.kernels.cells import FEATURE, SPLIT_FIELDS, SUMS, WEIGHT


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


class Rules(NamedTuple):
    leaves: int
    features: int  # Tried for each split.
    min_leaf: int = 1
    depth: int = 10**9
    least_impurity: float = 0.0  # A node this pure is a leaf.
    entropy: bool = False
    at_random: bool = False  # One random cut for each feature, instead of its best.


class Sapling(NamedTuple):
    """The k-th split makes the nodes 2k + 1 and 2k + 2. kernels/cells.py names the fields of splits and sums."""

    splits: Codes
    sides: Bytes  # For each split by categories, a bit for each that goes left.
    sums: Floats  # For each node.
    gains: Floats

    @classmethod
    def grown(cls, coded: Coded, targets: Targets, weights: Floats, rules: Rules, seed: int = 0) -> "Sapling":
        """From the rows that have some weight."""
        rows = np.flatnonzero(weights > 0).astype(np.int32)
        most = min(rules.leaves, max(1, len(rows) // rules.min_leaf), 2 ** min(rules.depth, 62)) - 1
        splits, sides = np.zeros((most, SPLIT_FIELDS), np.int32), np.zeros((most, 32), np.uint8)
        sums, gains = np.zeros((2 * most + 1, SUMS + targets.outputs)), np.zeros(most)
        made = cart.grow(coded[:3], (weights, targets.values), rows, (*rules[1:], seed), (splits, sides, sums, gains))
        return cls(splits[:made], sides[:made], sums[: 2 * made + 1], gains[:made])

    def feature_gains(self, features: int) -> Floats:
        return np.bincount(self.splits[:, FEATURE], self.gains, features).astype(np.float64)

    def means(self) -> Floats:
        """Each node's class shares, or its mean target."""
        return self.sums[:, SUMS:] / self.sums[:, WEIGHT, None]

    def leaves_of(self, binned: Coded, rows: Ints) -> tuple[Codes, Ints]:
        """The rows in another order, and the leaf of each."""
        ordered, leaves = rows.astype(np.int32), np.zeros(len(rows), np.int64)
        cart.find_leaves(binned[:3], (self.splits, self.sides), ordered, leaves)
        return ordered, leaves
