"""A stretch of binned rows with their running scores. The grower sees only the sums that shards report."""

import numpy as np

from mltool.algorithms.losses import Loss
from mltool.core.arrays import Bytes, Floats, Ints
from mltool.kernels import binning, shard_rows


class Shard:
    def __init__(self, first_row: int, bins: Bytes, y: Floats, weights: Floats | None, start: Floats, nodes: int):
        self.first_row, self.y, self.weights = first_row, y, weights
        self.has_gaps = bins.min(axis=1) == 0
        self.scores = np.repeat(start[:, None], len(y), axis=1)
        words = np.zeros((len(y), -(-len(bins) // 8)), np.uint64)
        binning.interleave(bins, words)
        self._rows, self._spans = np.empty((2, len(y)), np.uint32), np.zeros((nodes, 3), np.int64)
        self.arrays = (words, bins, np.empty((len(y), 2), np.int64), self._rows, self._spans)

    def differentiate(self, loss: Loss) -> Floats:
        """Refresh the derivatives. Returns, for each output, the sums of their sizes."""
        self.gradients, self.hessians = loss.derivatives(self.y, self.scores)
        if self.weights is not None:
            self.gradients *= self.weights
            self.hessians *= self.weights
        sizes = np.empty((len(self.scores), 2))
        shard_rows.sum_sizes(self.gradients, self.hessians, sizes)
        return sizes

    def add_tree(self, nodes: Ints, goes_left: Bytes, values: Floats, output: int, grew_here: bool) -> None:
        shard_rows.add_tree(self.arrays, nodes, goes_left, values, grew_here, self.scores[output])

    def rows_of(self, node: int) -> Ints:
        """The sampled rows in a leaf of the tree that was just grown."""
        start, stop, side = self._spans[node]
        return np.sort(self._rows[side, start:stop]).astype(np.int64)

    def mean_loss(self, loss: Loss) -> float:
        values = loss.values(self.y, self.scores)
        return float(values.sum() if self.weights is None else values @ self.weights) / len(values)
