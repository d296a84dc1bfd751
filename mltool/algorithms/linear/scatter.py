"""Centred sums of squares and products, which are all that a fit by squared error needs of a table."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mltool.algorithms.feasibility import refuse_if_hopeless
from mltool.algorithms.projection.axes import principal_axes
from mltool.core.arrays import Floats
from mltool.core.errors import DataError
from mltool.encoders.linear import MOST_ONE_HOT_COLUMNS, DesignMatrix
from mltool.interfaces.learner import Encoded, Learner
from mltool.runtime.run import Run

NOISE = 1e-12  # Sums of squares below this share of the largest are rounding.
MOST_CELLS = 300_000_000
MOST_AXES = 6000
OPERATIONS_A_SECOND = 1e10


class Eigendecomposition(NamedTuple):
    """The principal axes along which the centred columns vary."""

    squares: Floats  # The sum of squares along each, the largest first.
    axes: Floats  # A row for each.


class Scatter:
    """The responses are the target, or an indicator of each class."""

    def __init__(self, data: Encoded[DesignMatrix], run: Run) -> None:
        self.x, self.weights, self._run = data.x, data.dataset.row_weights(), run
        self.total = float(self.weights.sum())
        if data.classes:
            self.means = np.bincount(data.y.astype(np.int64), self.weights, data.classes) / self.total
        else:
            self.means = np.array([data.y @ self.weights / self.total])
        self.target_squares = float(np.square(data.y - self.means[0]) @ self.weights)

        def sums(x: DesignMatrix, rows: slice) -> Floats:
            responses = data.y[rows] == np.arange(data.classes)[:, None] if data.classes else data.y[rows]
            centred = np.vstack([np.ones(len(x)), responses - self.means[:, None]])
            return x.column_sums(centred * self.weights[rows])

        found = self._summed(sums, len(self.means))
        self.centres, self.cross = found[0] / self.total, found[1:]

    @property
    def spread(self) -> float:
        """The target's standard deviation."""
        return float(np.sqrt(self.target_squares / self.total)) or 1.0

    @cached_property
    def gram(self) -> Floats:
        gram = self._summed(lambda x, rows: x.gram(self.weights[rows]))
        gram -= np.outer(self.centres, self.total * self.centres)
        return gram

    def times(self, vector: Floats) -> Floats:
        """`gram @ vector`, for a table too wide to have one."""
        values = (self.x.product(vector[None]) - self.centres @ vector) * self.weights
        return self.x.column_sums(values)[0]

    def spectrum(self) -> Eigendecomposition:
        if self.x.width > len(self.x):
            points = (self.x.dense() - self.centres) * np.sqrt(self.weights)[:, None]
            variances, axes, _ = principal_axes(points, self._run)
            squares = variances * max(len(points) - 1, 1)
        else:
            squares, vectors = np.linalg.eigh(self.gram)
            squares, axes = squares[::-1], vectors.T[::-1]
        real = squares > NOISE * squares.max(initial=self.total)
        return Eigendecomposition(squares[real], axes[real])

    def through_the_mean(self, weights: Floats) -> tuple[Floats, Floats]:
        """A hyperplane's weights and intercepts, from the weights on centred columns."""
        return weights[None].copy(), self.means - self.centres @ weights

    def _summed(self, of_block: Callable[[DesignMatrix, slice], Floats], outputs: int = 1) -> Floats:
        """Fixed blocks, summed in order, give the same bits for any number of threads."""

        def work(rows: slice) -> Floats:
            self._run.advance(0)
            return of_block(self.x.block(rows), rows)

        return self._run.total(work, self.x.blocks(outputs))


def checked_scatter(learner: Learner, data: Encoded[DesignMatrix], run: Run) -> Scatter:
    """For a learner that has no way round the spectrum. It is refused where that would not fit in memory or time."""
    rows, width = len(data.x), data.x.width
    side, instead = min(rows, width), "logistic" if data.classes else "ridge"
    shape = f"{rows:,} rows of {width:,} terms"
    if side > MOST_AXES or side * width > MOST_CELLS:
        raise DataError(f"{shape} are too many to compare each term with each other. Use `-a {instead}`.")
    numbers = width - data.x.indicators.width
    refuse_if_hopeless(learner, (rows * numbers * side + 10 * side**3) / OPERATIONS_A_SECOND, shape, instead, run)
    if data.x.left_out:
        run.listener.caution(
            f"only the {MOST_ONE_HOT_COLUMNS:,} commonest categories and words were used; `-a {instead}` uses them all"
        )
    return Scatter(data, run)
