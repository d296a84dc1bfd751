"""A block of binned rows with their running scores. The grower sees only the sums that shards report."""

from collections.abc import Iterable
from copy import copy
from typing import NamedTuple, TypeAlias

import numpy as np

from mltool.algorithms.losses import Loss
from mltool.core.arrays import Bytes, Floats, Hashes, Ints, Mask, blocks
from mltool.kernels import binning, shard_rows
from mltool.kernels.nodes import NODE_FIELDS
from mltool.runtime import spill

BLOCK_CELLS = 32_768  # Temporaries of this size stay in cache.

# Kernels take plain tuples.
FixedPointUnits: TypeAlias = tuple[float, float, int]  # The gradient's unit, the hessian's, and the bits of a count.
RowSampling: TypeAlias = tuple[int, float]  # The seed, and the fraction of the rows.


def _words(rows: int, features: int) -> Hashes:
    """Zeros for each row's bins, eight to a word, starting on a cache line so that fewer rows straddle two."""
    size = rows * -(-features // 8)
    memory = spill.zeros((size + 8,), np.uint64)
    skipped = -memory.__array_interface__["data"][0] % 64 // 8
    return memory[skipped : skipped + size].reshape(rows, -(-features // 8))


def _layouts(pieces: Iterable[Bytes], rows: int) -> tuple[Hashes, Bytes, Mask]:
    """The bins by row, and by feature only if they came in one piece; and which features have missing values."""
    done = 0
    missing = list[Mask]()
    for bins in pieces:
        if not missing:
            words = _words(rows, len(bins))
        binning.interleave(bins, words[done : done + bins.shape[1]])
        missing.append(bins.min(axis=1) == 0)
        done += bins.shape[1]
    return words, bins if len(missing) == 1 else np.empty((len(bins), 0), np.uint8), np.any(missing, axis=0)


class LeafSplits(NamedTuple):
    """The leaves that one step of growth splits, with their rows of the tree's arrays."""

    parents: Ints
    nodes: Ints
    goes_left: Bytes


class BoostingShard:
    """Some rows of the training table in boosting, with their bins, scores, gradients and hessians."""

    def __init__(
        self,
        first_row: int,
        bins: Iterable[Bytes],
        y: Floats,
        weights: Floats | None,
        start: Floats,
        gradient_scale: float,
        nodes: int,
    ):
        """Gradients are kept divided by `gradient_scale`, so that a target of any size fits in float32."""
        self.first_row = first_row
        self.y = y
        self.weights = weights
        self.gradient_scale = gradient_scale
        words, columns, self.has_missing = _layouts(bins, len(y))
        empty = spill.empty if len(start) > 1 else np.empty  # What every tree rewrites stays in memory if it can.
        self.scores = empty((len(start), len(y)), np.float64)
        self.scores[:] = start[:, None]
        self._derivatives = empty((len(start), 2 * len(y)), np.float32)
        self._rows = np.empty((2, len(y)), np.uint32)
        self._spans = np.zeros((nodes, 3), np.int64)
        self.arrays = (words, columns, self._derivatives, self._rows, self._spans)
        self._nodes = np.zeros((nodes, NODE_FIELDS), np.int64)
        self._goes_left = np.zeros((nodes, 256), np.uint8)
        self._histograms = np.empty((0, 0), np.int64)

    def twin(self) -> "BoostingShard":
        """The same rows and scores, with room of its own for growing a tree."""
        twin = copy(self)
        twin._rows = self._rows.copy()
        twin._spans = self._spans.copy()
        twin._histograms = self._histograms.copy()
        words, columns, derivatives, _, _ = self.arrays
        twin.arrays = (words, columns, derivatives, twin._rows, twin._spans)
        return twin

    def differentiate(self, loss: Loss) -> Floats:
        """Refresh the derivatives. Returns, for each output, the absolute sums of gradients and of hessians."""
        absolute_sums = np.zeros((len(self.scores), 2))
        for rows in blocks(len(self.y), max(1024, BLOCK_CELLS // len(self.scores))):
            gradients, hessians = loss.derivatives(self.y[rows], self.scores[:, rows])
            if self.weights is not None:
                gradients *= self.weights[rows]
                hessians *= self.weights[rows]
            shard_rows.store_derivatives(
                gradients, hessians, 1 / self.gradient_scale, rows.start, self._derivatives, absolute_sums
            )
        return absolute_sums

    def histograms(self, count: int, offsets: Ints) -> Ints:
        """Room for so many, which the next call uses again."""
        if len(self._histograms) < count:
            self._histograms = np.zeros((count, 2 * offsets[-1]), np.int64)
        return self._histograms[:count]

    def sum_root(self, output: int, units: FixedPointUnits, sampling: RowSampling, offsets: Ints) -> Ints:
        """Start a tree, and return the histogram of its root."""
        sums = self.histograms(1, offsets)
        shard_rows.sum_root(self.arrays, self.first_row, output, units, sampling, offsets, sums[0])
        return sums

    def sum_children(self, splits: LeafSplits, size: int, output: int, units: FixedPointUnits, offsets: Ints) -> Ints:
        """The histogram of each split's smaller child. A tree that has reached its full size needs none."""
        parents = splits.parents
        self._nodes[parents] = splits.nodes
        self._goes_left[parents] = splits.goes_left
        sums = self.histograms(len(parents) if size < len(self._nodes) else 0, offsets)
        tree = self._nodes, self._goes_left, parents, len(parents), size
        shard_rows.sum_children(self.arrays, *tree, output, units, offsets, self._histograms)
        return sums

    def add_tree(self, nodes: Ints, goes_left: Bytes, values: Floats, output: int, grew_here: bool) -> None:
        """Add a finished tree's values to the scores of one output."""
        shard_rows.add_tree(self.arrays, nodes, goes_left, values, grew_here, self.scores[output])

    def residuals(self, leaves: list[int]) -> list[Floats]:
        """For each of these leaves of the tree that was just grown: its sampled rows' residuals, over their weights."""
        members = (np.sort(self._rows[side, start:stop]) for start, stop, side in self._spans[leaves])
        weights = np.broadcast_to(1.0, len(self.y)) if self.weights is None else self.weights
        return [np.array([self.y[rows] - self.scores[0, rows], weights[rows]]) for rows in members]
