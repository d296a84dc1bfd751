"""Mini-batches: how the training loop gets its rows."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from mltool.algorithms.neural.layers.layer import Random
from mltool.core.arrays import Array, Floats, Ints, blocks, shuffled_order
from mltool.encoders.points import PointMatrix

CHUNK_CELLS = 1 << 18  # Rows are gathered many batches at a time.


class MiniBatch(NamedTuple):
    """The inputs, targets and sample weights of one gradient step."""

    x: Array  # A column for each row.
    y: Array  # The inputs again, where there is no target.
    weights: Array

    def part(self, rows: slice) -> "MiniBatch":
        """Return some of the batch's rows, with contiguous inputs."""
        x = np.ascontiguousarray(self.x[:, rows])
        return MiniBatch(x, x if self.y is self.x else self.y[rows], self.weights[rows])


class BatchSource(Protocol):
    """Gives mini-batches. It is all that the loop asks of a table, so the table need not be in memory."""

    def __len__(self) -> int: ...

    def epoch(self, size: int, random: Random) -> Iterator[MiniBatch]:
        """Yield every row once, in a new order, in batches of at most `size`."""


class ShuffledBatches:
    """A `BatchSource` of some rows of a table, or of all of them, which it shuffles for every epoch."""

    def __init__(
        self, x: PointMatrix, rows: Ints | None = None, y: Floats | None = None, weights: Floats | None = None
    ) -> None:
        self._x = x
        self._rows = np.arange(len(x)) if rows is None else rows
        self._y = None if y is None else y.astype(np.float32)
        weights = np.ones(len(x)) if weights is None else weights / weights[self._rows].mean()
        self._weights = weights.astype(np.float32)

    def __len__(self) -> int:
        return len(self._rows)

    def epoch(self, size: int, random: Random) -> Iterator[MiniBatch]:
        order = self._rows[shuffled_order(len(self._rows), random)]
        size = -(-len(order) // -(-len(order) // size))  # Even sizes, since a small last batch is noisy.
        for chunk in blocks(len(order), size * max(1, CHUNK_CELLS // (size * max(self._x.shape[1], 1)))):
            rows = order[chunk]
            x = self._x[rows].astype(np.float32, copy=False).T
            whole = MiniBatch(x, x if self._y is None else self._y[rows], self._weights[rows])
            yield from map(whole.part, blocks(len(rows), size))
