"""Grows trees on the derivatives of a loss, from the histograms that shards of rows report.

Derivatives are scaled to integers so that the whole table's sum just fits in 62 bits. Integer sums are
exact, which makes a tree the same however the rows are sharded.
"""

import math
from collections.abc import Sequence
from operator import methodcaller
from typing import NamedTuple, TypeAlias

import numpy as np

from mltool.algorithms.trees.shard import BoostingShard, FixedPointUnits, LeafSplits, RowSampling
from mltool.algorithms.trees.trees import Trees, join_nodes
from mltool.core.arrays import Bytes, Floats, Ints, starts_of
from mltool.encoders.binning import Binning
from mltool.kernels import growing
from mltool.kernels.nodes import BIN, FEATURE, GRADIENT, HESSIAN_AND_COUNT, LEFT, MISSING_BOTH, NODE_FIELDS
from mltool.runtime.shard_workers import ShardWorkers, SingleWorker

MAX_SPLITS_PER_STEP = 16  # Leaves that are split together, in one round trip to the shards.

# As the kernels take them: `min_leaf`, `penalty`, `feature_fraction`, a seed, and `random_thresholds`.
SplitRules: TypeAlias = tuple[int, float, float, int, bool]


class TreeHyperparameters(NamedTuple):
    """The hyperparameters of one boosted tree."""

    leaves: int
    min_leaf: int
    penalty: float
    subsample: float
    feature_fraction: float
    random_thresholds: bool = False


class GrownTree(NamedTuple):
    """One tree, still in terms of bins. Each array has a row for each node."""

    nodes: Ints  # As kernels/nodes.py lays them out.
    goes_left: Bytes  # For each bin of the split's feature. Bin 0 holds the missing values.
    values: Floats
    gains: Floats
    output: int  # Which raw score it adds to.

    def packed(self) -> "GrownTree":
        """The tree with `goes_left` as bits, for keeping until `unbinned`, since its bytes are most of a tree."""
        return self._replace(goes_left=np.packbits(self.goes_left, axis=1, bitorder="little"))


def _fixed_point_unit(total: float, bits: int) -> float:
    """The step in which `total` is an integer of at most `bits` bits, with room to spare.

    It is a power of two, so that the rounding of a float sum, which sharding changes, does not show. The uneven
    factor keeps round totals, such as 1,024 hessians of 1, away from where the power changes.
    """
    return math.ldexp(1.0, max(math.frexp(total * 1.37)[1] - bits, -900))


class HistogramTreeGrower:
    """A histogram-based, leaf-wise tree grower, as in LightGBM."""

    def __init__(
        self,
        binning: Binning,
        shards: ShardWorkers[BoostingShard],
        hyperparameters: TreeHyperparameters,
        gradient_scale: float,
    ):
        self.binning = binning
        self.shards = shards
        self.hyperparameters = hyperparameters
        self.gradient_scale = gradient_scale
        rows, missing = zip(*shards.each(lambda shard: (len(shard.y), shard.has_missing)), strict=True)
        self.count_bits = sum(rows).bit_length()
        self.has_missing = np.any(missing, axis=0)
        self._only_shard = shards.state if isinstance(shards, SingleWorker) else None
        bin_counts = [len(edges) + 2 for edges in binning.edges]  # With one past the last edge, and one for missing.
        self.offsets = starts_of(np.array(bin_counts))
        self.is_category = np.array(binning.is_category)
        max_nodes = 2 * hyperparameters.leaves - 1
        cells = 2 * self.offsets[-1]
        self.nodes = np.zeros((max_nodes, NODE_FIELDS), np.int64)
        self.gains = np.zeros(max_nodes)
        self.goes_left = np.zeros((max_nodes, 256), np.uint8)
        # The tuples that kernels/growing.py describes. The arrays are used again for every tree.
        self.layout = (self.offsets, self.is_category)
        self.tree = (self.nodes, self.gains, self.goes_left, np.empty((hyperparameters.leaves, cells), np.int64))
        self.parents = np.zeros(MAX_SPLITS_PER_STEP, np.int64)

    def twins(self, count: int) -> list["HistogramTreeGrower"]:
        """Growers with which other threads grow other outputs' trees. There are none unless the table is one shard."""
        shards = [self._only_shard.twin() for _ in range(count) if self._only_shard]
        return [
            HistogramTreeGrower(self.binning, SingleWorker(shard), self.hyperparameters, self.gradient_scale)
            for shard in shards
        ]

    def grow(self, output: int, absolute_sums: Floats, seed: int) -> GrownTree:
        """Grow one tree whose values are Newton steps. `absolute_sums` are of all gradients, and of all hessians."""
        gradient_unit = _fixed_point_unit(absolute_sums[0], 62)
        hessian_unit = _fixed_point_unit(absolute_sums[1], 62 - self.count_bits)
        units = (gradient_unit, hessian_unit, self.count_bits)
        hyperparameters = self.hyperparameters
        # Each tree has four seeds of its own. The first three draw its features, its rows and its random thresholds.
        rules = (
            hyperparameters.min_leaf,
            hyperparameters.penalty,
            hyperparameters.feature_fraction,
            4 * seed,
            hyperparameters.random_thresholds,
        )
        sampling = (4 * seed + 1, hyperparameters.subsample)
        if shard := self._only_shard:  # With no sums to gather, one kernel call grows the whole tree.
            root = shard.histograms(1, self.offsets)
            node_count = growing.grow_alone(
                self.tree, shard.arrays, output, root, self.layout, rules, units, sampling, self.parents
            )
        else:
            node_count = self._grow_sharded(output, rules, units, sampling)
        nodes = self.nodes[:node_count].copy()
        hessians = ((nodes[:, HESSIAN_AND_COUNT] >> self.count_bits) + 1) * hessian_unit + hyperparameters.penalty
        values = nodes[:, GRADIENT] * (-gradient_unit * self.gradient_scale) / hessians
        gains = self.gains[:node_count] * (gradient_unit / hessian_unit * gradient_unit)
        return GrownTree(
            nodes=nodes, goes_left=self.goes_left[:node_count].copy(), values=values, gains=gains, output=output
        )

    def _grow_sharded(self, output: int, rules: SplitRules, units: FixedPointUnits, sampling: RowSampling) -> int:
        """Grow the tree in steps, between which the shards' histograms are summed. Return its number of nodes."""
        offsets = self.offsets
        sums = self.shards.total(lambda shard: shard.sum_root(output, units, sampling, offsets))
        node_count = 1
        split_count = growing.plant(self.tree, sums, self.layout, rules, units, self.parents)
        while split_count:
            node_count += 2 * split_count
            splits = LeafSplits(
                self.parents[:split_count],
                self.nodes[self.parents[:split_count]],
                self.goes_left[self.parents[:split_count]],
            )
            sums = self.shards.total(methodcaller("sum_children", splits, node_count, output, units, offsets))
            split_count = growing.extend(
                self.tree, node_count, split_count, sums, self.layout, rules, units, self.parents
            )
        return node_count

    def unbinned(self, grown: Sequence[GrownTree]) -> Trees:
        """Join packed trees into `Trees`, with thresholds in original units."""
        nodes = np.concatenate([tree.nodes for tree in grown])
        goes_left = np.concatenate([tree.goes_left for tree in grown])
        roots, lefts = join_nodes([tree.nodes[:, LEFT] for tree in grown])
        splits = lefts > 0
        features = nodes[:, FEATURE] * splits
        by_category = splits & self.is_category[features]
        sets = np.unpackbits(goes_left[by_category], axis=1, bitorder="little")
        # Each feature's cells are its missing values, a bin below each edge, and a last bin that has no upper edge.
        upper_edges = np.concatenate([[0, *edges, np.finfo(float).max] for edges in self.binning.edges])
        return Trees(
            roots=roots,
            outputs=np.array([tree.output for tree in grown], np.int32),
            features=features.astype(np.int32),
            thresholds=upper_edges[(self.offsets[features] + nodes[:, BIN]) * splits],
            lefts=lefts,
            missing_sides=(np.where(self.has_missing[features], goes_left[:, 0] & 1, MISSING_BOTH) * splits).astype(
                np.uint8
            ),
            set_indices=np.where(by_category, np.cumsum(by_category) - 1, -1).astype(np.int32),
            category_sets=np.packbits(np.roll(sets, -1, axis=1), axis=1, bitorder="little"),
            values=np.concatenate([tree.values for tree in grown])[:, None].copy(),
            weights=np.maximum(nodes[:, HESSIAN_AND_COUNT] & ((1 << self.count_bits) - 1), 1).astype(np.float64),
        )
