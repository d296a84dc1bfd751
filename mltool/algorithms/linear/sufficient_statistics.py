"""Centred sums of squares and products, which are all that a fit by squared error needs of a table."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mltool.algorithms.feasibility import refuse_if_too_slow
from mltool.algorithms.projection.axes import principal_axes
from mltool.core.arrays import Floats
from mltool.core.errors import DataError
from mltool.core.option_names import option
from mltool.encoders.linear import MAX_ONE_HOT_FEATURES, DesignMatrix
from mltool.interfaces.learner import Encoded, Learner
from mltool.runtime.run import Run

ROUNDING_ERROR = 1e-12  # Sums of squares below this fraction of the largest are rounding.
MAX_CELLS = 300_000_000
MAX_COMPONENTS = 6000
OPERATIONS_PER_SECOND = 1e10


class Eigendecomposition(NamedTuple):
    """The principal axes along which the centred columns vary."""

    squares: Floats  # The sum of squares along each, the largest first.
    axes: Floats  # A row for each.


class SufficientStatistics:
    """The sufficient statistics of least squares: weighted means, the Gram matrix and cross-products.

    The responses are the target, or the one-hot encoding of the class.
    """

    def __init__(self, data: Encoded[DesignMatrix], run: Run) -> None:
        self.x = data.x
        self.weights = data.dataset.row_weights()
        self._run = run
        self.total_weight = float(self.weights.sum())
        if data.classes:
            self.means = np.bincount(data.y.astype(np.int64), self.weights, data.classes) / self.total_weight
        else:
            self.means = np.array([data.y @ self.weights / self.total_weight])
        self.target_squares = float(np.square(data.y - self.means[0]) @ self.weights)

        def sums(x: DesignMatrix, rows: slice) -> Floats:
            responses = data.y[rows] == np.arange(data.classes)[:, None] if data.classes else data.y[rows]
            centred = np.vstack([np.ones(len(x)), responses - self.means[:, None]])
            return x.column_sums(centred * self.weights[rows])

        found = self._summed(sums, len(self.means))
        self.centres = found[0] / self.total_weight
        self.cross_products = found[1:]

    @property
    def target_std(self) -> float:
        """The target's standard deviation."""
        return float(np.sqrt(self.target_squares / self.total_weight)) or 1.0

    @cached_property
    def gram(self) -> Floats:
        """The weighted Gram matrix of the centred features."""
        gram = self._summed(lambda x, rows: x.gram(self.weights[rows]))
        gram -= np.outer(self.centres, self.total_weight * self.centres)
        return gram

    def times(self, vector: Floats) -> Floats:
        """`gram @ vector`, for a table too wide to have one."""
        values = (self.x.product(vector[None]) - self.centres @ vector) * self.weights
        return self.x.column_sums(values)[0]

    def eigendecomposition(self) -> Eigendecomposition:
        """The eigenvalues and eigenvectors of `gram`, without its null space."""
        if self.x.width > len(self.x):
            points = (self.x.dense() - self.centres) * np.sqrt(self.weights)[:, None]
            variances, axes, _ = principal_axes(points, self._run)
            squares = variances * max(len(points) - 1, 1)
        else:
            squares, vectors = np.linalg.eigh(self.gram)
            squares = squares[::-1]
            axes = vectors.T[::-1]
        real = squares > ROUNDING_ERROR * squares.max(initial=self.total_weight)
        return Eigendecomposition(squares[real], axes[real])

    def with_intercept(self, weights: Floats) -> tuple[Floats, Floats]:
        """A hyperplane's weights and intercepts, from the weights on centred columns."""
        return weights[None].copy(), self.means - self.centres @ weights

    def _summed(self, of_block: Callable[[DesignMatrix, slice], Floats], outputs: int = 1) -> Floats:
        """The sum over blocks of rows. Fixed blocks, summed in order, give the same bits for any number of threads."""

        def work(rows: slice) -> Floats:
            self._run.advance(0)
            return of_block(self.x.block(rows), rows)

        return self._run.total(work, self.x.blocks(outputs))


def checked_statistics(learner: Learner, data: Encoded[DesignMatrix], run: Run) -> SufficientStatistics:
    """The statistics for a learner that needs their eigendecomposition, unless that would not fit in memory or time."""
    rows = len(data.x)
    width = data.x.width
    side = min(rows, width)
    instead = "logistic" if data.classes else "ridge"
    shape = f"{rows:,} rows of {width:,} terms"
    if side > MAX_COMPONENTS or side * width > MAX_CELLS:
        raise DataError(
            f"{shape} are too many to compare each term with each other. Use `{option('algorithm', instead)}`."
        )
    numbers = width - data.x.one_hot.width
    seconds = (rows * numbers * side + 10 * side**3) / OPERATIONS_PER_SECOND
    refuse_if_too_slow(learner, seconds, shape, instead, run)
    if data.x.left_out:
        run.listener.caution(
            f"only the {MAX_ONE_HOT_FEATURES:,} commonest categories and words were used; "
            f"`{option('algorithm', instead)}` uses them all"
        )
    return SufficientStatistics(data, run)
