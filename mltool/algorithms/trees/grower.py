"""Grows trees on the derivatives of a loss, from the histograms that shards of rows report.

Derivatives are scaled to integers so that the whole table's sum just fits in 62 bits. Integer sums are
exact, which makes a tree the same however the rows are sharded.
"""

import math
from collections.abc import Sequence
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np

from mltool.algorithms.trees.shard import Shard, Splits
from mltool.algorithms.trees.trees import Trees, join_nodes
from mltool.core.arrays import Bytes, Floats, Ints, starts_of
from mltool.encoders.binning import Binning
from mltool.kernels import growing
from mltool.kernels.nodes import BIN, FEATURE, FIELDS, GAPS_BOTH, GRADIENT, LEFT, MASS
from mltool.runtime.shard_workers import ShardWorkers, SingleWorker

MOST_PER_ROUND = 16


class TreeLimits(NamedTuple):
    leaves: int
    min_leaf: int
    penalty: float
    subsample: float
    feature_fraction: float
    random_thresholds: bool = False


class GrownTree(NamedTuple):
    """One tree, still in terms of bins."""

    nodes: Ints
    goes_left: Bytes
    values: Floats
    gains: Floats
    output: int

    def packed(self) -> "GrownTree":
        """For keeping until `unbinned`: `goes_left` as bits, since its bytes are most of a tree."""
        return self._replace(goes_left=np.packbits(self.goes_left, axis=1, bitorder="little"))


def _unit(total: float, bits: int) -> float:
    """A power of two, so that the rounding of a float sum, which sharding changes, does not show."""
    return math.ldexp(1.0, max(math.frexp(total * 1.37)[1] - bits, -900))


class Grower:
    def __init__(self, binning: Binning, shards: ShardWorkers[Shard], limits: TreeLimits, gradient_scale: float):
        self.binning, self.shards, self.limits, self.gradient_scale = binning, shards, limits, gradient_scale
        rows, gaps = zip(*shards.each(lambda shard: (len(shard.y), shard.has_gaps)), strict=True)
        self.count_bits, self.has_gaps = sum(rows).bit_length(), np.any(gaps, axis=0)
        self._alone = shards.member if isinstance(shards, SingleWorker) else None
        widths = [len(edges) + 2 for edges in binning.edges]
        self.offsets = starts_of(np.array(widths))
        self.layout = (self.offsets, np.array(binning.is_category))
        size, cells = 2 * limits.leaves - 1, 2 * self.offsets[-1]
        self.nodes, self.gains = np.zeros((size, FIELDS), np.int64), np.zeros(size)
        self.goes_left = np.zeros((size, 256), np.uint8)
        self.tree = (self.nodes, self.gains, self.goes_left, np.empty((limits.leaves, cells), np.int64))
        self.parents = np.zeros(MOST_PER_ROUND, np.int64)

    def twins(self, count: int) -> list["Grower"]:
        """For other threads to grow other outputs' trees with. There are none unless the table is one shard."""
        shards = [self._alone.twin() for _ in range(count) if self._alone]
        return [Grower(self.binning, SingleWorker(shard), self.limits, self.gradient_scale) for shard in shards]

    def grow(self, output: int, sizes: Floats, seed: int) -> GrownTree:
        """One tree whose values are Newton steps. `sizes` bounds the sums of gradients and of hessians."""
        units = (_unit(sizes[0], 62), _unit(sizes[1], 62 - self.count_bits), self.count_bits)
        limits = self.limits
        rules = (limits.min_leaf, limits.penalty, limits.feature_fraction, 4 * seed, limits.random_thresholds)
        sampling = (4 * seed + 1, limits.subsample)
        if shard := self._alone:
            root = shard.histograms(1, self.offsets)
            size = growing.grow_alone(
                self.tree, shard.arrays, output, root, self.layout, rules, units, sampling, self.parents
            )
        else:
            size = self._grow_together(output, rules, units, sampling)
        nodes = self.nodes[:size].copy()
        hessians = ((nodes[:, MASS] >> self.count_bits) + 1) * units[1] + self.limits.penalty
        values = nodes[:, GRADIENT] * (-units[0] * self.gradient_scale) / hessians
        gains = self.gains[:size] * (units[0] / units[1] * units[0])
        return GrownTree(nodes, self.goes_left[:size].copy(), values, gains, output)

    def _grow_together(
        self, output: int, rules: tuple[Any, ...], units: tuple[Any, ...], sampling: tuple[Any, ...]
    ) -> int:
        offsets = self.offsets
        sums = self.shards.total(lambda shard: shard.sum_root(output, units, sampling, offsets))
        size, asked = 1, growing.plant(self.tree, sums, self.layout, rules, units, self.parents)
        while asked:
            size += 2 * asked
            splits = Splits(
                self.parents[:asked], self.nodes[self.parents[:asked]], self.goes_left[self.parents[:asked]]
            )
            sums = self.shards.total(methodcaller("sum_children", splits, size, output, units, offsets))
            asked = growing.extend(self.tree, size, asked, sums, self.layout, rules, units, self.parents)
        return size

    def unbinned(self, grown: Sequence[GrownTree]) -> Trees:
        """Packed trees, in the user's own units."""
        nodes = np.concatenate([tree.nodes for tree in grown])
        goes_left = np.concatenate([tree.goes_left for tree in grown])
        roots, lefts = join_nodes([tree.nodes[:, LEFT] for tree in grown])
        splits = lefts > 0
        features = nodes[:, FEATURE] * splits
        by_category = splits & self.layout[1][features]
        sets = np.unpackbits(goes_left[by_category], axis=1, bitorder="little")
        # Each feature's cells are its gaps, a bin below each edge, and a last bin that has no upper edge.
        upper_edges = np.concatenate([[0, *edges, np.finfo(float).max] for edges in self.binning.edges])
        return Trees(
            roots=roots,
            outputs=np.array([tree.output for tree in grown], np.int32),
            features=features.astype(np.int32),
            thresholds=upper_edges[(self.offsets[features] + nodes[:, BIN]) * splits],
            lefts=lefts,
            gap_sides=(np.where(self.has_gaps[features], goes_left[:, 0] & 1, GAPS_BOTH) * splits).astype(np.uint8),
            set_indices=np.where(by_category, np.cumsum(by_category) - 1, -1).astype(np.int32),
            category_sets=np.packbits(np.roll(sets, -1, axis=1), axis=1, bitorder="little"),
            values=np.concatenate([tree.values for tree in grown])[:, None].copy(),
            weights=np.maximum(nodes[:, MASS] & ((1 << self.count_bits) - 1), 1).astype(np.float64),
        )
