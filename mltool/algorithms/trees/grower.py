"""Grows trees on the derivatives of a loss, from the histograms that shards of rows report.

Derivatives are scaled to integers so that the whole table's sum just fits in 62 bits. Integer sums are
exact, which makes a tree the same however the rows are sharded.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mltool.algorithms.trees.shard import Shard
from mltool.algorithms.trees.trees import Trees, join_nodes
from mltool.core.arrays import Bytes, Floats, Ints, Mask, starts_of
from mltool.features.binning import Binning
from mltool.kernels import growing, shard_rows
from mltool.kernels.nodes import BIN, FEATURE, FIELDS, GAPS_BOTH, GRADIENT, LEFT, MASS

MOST_PER_ROUND = 16


class Limits(NamedTuple):
    leaves: int
    min_leaf: int
    penalty: float
    subsample: float
    feature_fraction: float
    random_thresholds: bool = False


class Grown(NamedTuple):
    """One tree, still in terms of bins."""

    nodes: Ints
    goes_left: Bytes
    values: Floats
    gains: Floats
    output: int

    def packed(self) -> "Grown":
        """For keeping until `unbinned`: `goes_left` as bits, since its bytes are most of a tree."""
        return self._replace(goes_left=np.packbits(self.goes_left, axis=1, bitorder="little"))


def _unit(total: float, bits: int) -> float:
    """A power of two, so that the rounding of a float sum, which sharding changes, does not show."""
    return math.ldexp(1.0, max(math.frexp(total * 1.37)[1] - bits, -900))


class Grower:
    def __init__(self, binning: Binning, shards: Sequence[Shard], on_shards: Callable[..., Any], limits: Limits):
        """`on_shards(step)` runs `step(index)` for every shard, wherever they are."""
        self.binning, self.shards, self.on_shards, self.limits = binning, shards, on_shards, limits
        self.count_bits = sum(len(shard.y) for shard in shards).bit_length()
        widths = [len(edges) + 2 for edges in binning.edges]
        self.offsets = starts_of(np.array(widths))
        self.layout = (self.offsets, np.array(binning.is_category))
        size, cells = 2 * limits.leaves - 1, 2 * self.offsets[-1]
        self.nodes, self.gains = np.zeros((size, FIELDS), np.int64), np.zeros(size)
        self.goes_left = np.zeros((size, 256), np.uint8)
        self.tree = (self.nodes, self.gains, self.goes_left, np.empty((limits.leaves, cells), np.int64))
        self.parents = np.zeros(MOST_PER_ROUND, np.int64)
        self.partials = np.empty((len(shards), MOST_PER_ROUND, cells), np.int64)

    def twin(self) -> "Grower":
        """For another thread to grow other outputs' trees with. The table must be one shard."""
        return Grower(self.binning, [self.shards[0].twin()], lambda step: [step(0)], self.limits)

    def grow(self, output: int, sizes: Floats, seed: int) -> Grown:
        """One tree whose values are Newton steps. `sizes` bounds the sums of gradients and of hessians."""
        units = (_unit(sizes[0], 62), _unit(sizes[1], 62 - self.count_bits), self.count_bits)
        limits = self.limits
        rules = (limits.min_leaf, limits.penalty, limits.feature_fraction, 4 * seed, limits.random_thresholds)
        sampling = (4 * seed + 1, limits.subsample)
        if len(self.shards) == 1:
            shard = self.shards[0]
            size = growing.grow_alone(
                self.tree, shard.arrays, output, self.partials, self.layout, rules, units, sampling, self.parents
            )
        else:
            size = self._grow_together(output, rules, units, sampling)
        nodes = self.nodes[:size].copy()
        hessians = ((nodes[:, MASS] >> self.count_bits) + 1) * units[1] + self.limits.penalty
        values = nodes[:, GRADIENT] * (-units[0] * self.shards[0].gradient_scale) / hessians
        gains = self.gains[:size] * (units[0] / units[1] * units[0])
        return Grown(nodes, self.goes_left[:size].copy(), values, gains, output)

    def _grow_together(
        self, output: int, rules: tuple[Any, ...], units: tuple[Any, ...], sampling: tuple[Any, ...]
    ) -> int:
        def sum_root(index: int) -> None:
            shard = self.shards[index]
            histogram = self.partials[index, 0]
            shard_rows.sum_root(shard.arrays, shard.first_row, output, units, sampling, self.offsets, histogram)

        def sum_children(index: int) -> None:
            request = self.nodes, self.goes_left, self.parents, asked, size, output, units
            shard_rows.sum_children(self.shards[index].arrays, *request, self.offsets, self.partials[index])

        self.on_shards(sum_root)
        size, asked = 1, growing.plant(self.tree, self.partials, self.layout, rules, units, self.parents)
        while asked:
            size += 2 * asked
            self.on_shards(sum_children)
            asked = growing.extend(self.tree, size, asked, self.partials, self.layout, rules, units, self.parents)
        return size

    def unbinned(self, grown: Sequence[Grown]) -> Trees:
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
        has_gaps: Mask = np.any([shard.has_gaps for shard in self.shards], axis=0)
        return Trees(
            roots=roots,
            outputs=np.array([tree.output for tree in grown], np.int32),
            features=features.astype(np.int32),
            thresholds=upper_edges[(self.offsets[features] + nodes[:, BIN]) * splits],
            lefts=lefts,
            gap_sides=(np.where(has_gaps[features], goes_left[:, 0] & 1, GAPS_BOTH) * splits).astype(np.uint8),
            set_indices=np.where(by_category, np.cumsum(by_category) - 1, -1).astype(np.int32),
            category_sets=np.packbits(np.roll(sets, -1, axis=1), axis=1, bitorder="little"),
            values=np.concatenate([tree.values for tree in grown])[:, None].copy(),
            weights=np.maximum(nodes[:, MASS] & ((1 << self.count_bits) - 1), 1).astype(np.float64),
        )
