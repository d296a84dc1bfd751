"""A stretch of binned rows with their running scores. The grower sees only the sums that shards report."""

import numpy as np

from mltool.algorithms.losses import Loss
from mltool.core.arrays import Bytes, Floats, Hashes, Ints, blocks
from mltool.kernels import binning, shard_rows

BLOCK_CELLS = 32_768  # Temporaries of this size stay in cache.


def _packed(bins: Bytes) -> Hashes:
    """Each row's bins in words, starting on a cache line so that fewer rows straddle two."""
    shape = bins.shape[1], -(-len(bins) // 8)
    memory = np.zeros(shape[0] * shape[1] + 8, np.uint64)
    skipped = -memory.__array_interface__["data"][0] % 64 // 8
    words = memory[skipped : skipped + shape[0] * shape[1]].reshape(shape)
    binning.interleave(bins, words)
    return words


class Shard:
    def __init__(
        self,
        first_row: int,
        bins: Bytes,
        y: Floats,
        weights: Floats | None,
        start: Floats,
        gradient_scale: float,
        nodes: int,
    ):
        """Gradients are kept divided by `gradient_scale`, so that a target of any size fits in float32."""
        self.first_row, self.y, self.weights, self.gradient_scale = first_row, y, weights, gradient_scale
        self.has_gaps = bins.min(axis=1) == 0
        self.scores = np.repeat(start[:, None], len(y), axis=1)
        self._derivatives = np.empty((len(start), 2 * len(y)), np.float32)
        self._rows, self._spans = np.empty((2, len(y)), np.uint32), np.zeros((nodes, 3), np.int64)
        self.arrays = (_packed(bins), bins, self._derivatives, self._rows, self._spans)

    def differentiate(self, loss: Loss) -> Floats:
        """Refresh the derivatives. Returns, for each output, the sums of their sizes."""
        sizes = np.zeros((len(self.scores), 2))
        for rows in blocks(len(self.y), max(1024, BLOCK_CELLS // len(self.scores))):
            gradients, hessians = loss.derivatives(self.y[rows], self.scores[:, rows])
            if self.weights is not None:
                gradients *= self.weights[rows]
                hessians *= self.weights[rows]
            shard_rows.store_derivatives(
                gradients, hessians, 1 / self.gradient_scale, rows.start, self._derivatives, sizes
            )
        return sizes

    def add_tree(self, nodes: Ints, goes_left: Bytes, values: Floats, output: int, grew_here: bool) -> None:
        shard_rows.add_tree(self.arrays, nodes, goes_left, values, grew_here, self.scores[output])

    def rows_of(self, node: int) -> Ints:
        """The sampled rows in a leaf of the tree that was just grown."""
        start, stop, side = self._spans[node]
        return np.sort(self._rows[side, start:stop]).astype(np.int64)
