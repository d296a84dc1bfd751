"""What each class's rows are like, as statistics of blocks that merge."""

from functools import reduce

import numpy as np
from msgspec import Struct

from mltool.core.arrays import Floats, blocks
from mltool.core.errors import require
from mltool.encoders.discrete import BLOCK_ROWS, DiscreteMatrix
from mltool.kernels.counting import find_moments
from mltool.runtime.run import Run

LEAST_VARIANCE = 1e-9  # As a share of the column's own.


class Moments(Struct, frozen=True):
    """Of the known values, with a row for each class and a column for each number."""

    counts: Floats
    means: Floats
    squares: Floats  # Of the deviations from the mean.

    def __add__(self, other: "Moments") -> "Moments":
        """The update of Chan, Golub and LeVeque, which keeps its digits where the mean is large."""
        counts, shift = self.counts + other.counts, other.means - self.means
        share = ratio(other.counts, counts)
        between = shift**2 * self.counts * share
        return Moments(counts, self.means + shift * share, self.squares + other.squares + between)

    @property
    def variances(self) -> Floats:
        return ratio(self.squares, self.counts)

    def pooled(self) -> "Moments":
        """Of all classes together."""
        return reduce(Moments.__add__, map(Moments, self.counts, self.means, self.squares))

    def normal_curves(self, smoothing: float) -> tuple[Floats, Floats]:
        """Means and deviations, as if each class had `smoothing` more rows that are like the whole table."""
        whole = self.pooled()
        rows = np.where(self.counts > 0, smoothing, 1.0)
        smoothed = self + Moments(rows, whole.means, rows * whole.variances)
        variances = smoothed.variances + LEAST_VARIANCE * whole.variances
        return smoothed.means, np.sqrt(np.where(variances.min(axis=0) > 0, variances, 1))


class Tally(Struct, frozen=True):
    rows: Floats  # Of each class. All counts are weighted.
    tokens: Floats  # A row for each class: how many of its rows have each level and word.
    numbers: Moments

    def __post_init__(self) -> None:
        shapes = {part.shape for part in (self.numbers.counts, self.numbers.means, self.numbers.squares)}
        is_sound = len(shapes) <= 1 and self.rows.shape == self.tokens.shape[:-1] == shapes.pop()[:-1]
        require(is_sound, "its counts do not match its classes")

    @classmethod
    def of_block(cls, x: DiscreteMatrix) -> "Tally":
        classes, labels, weights = x.dataset.classes, x.labels, x.weights
        moments = np.zeros((len(x.numbers), 3, classes))
        if columns := [np.ascontiguousarray(column.values) for column in x.numbers.values()]:
            find_moments(columns, labels, weights, moments)
        rows = np.bincount(labels, weights, classes).astype(float)
        return cls(rows, x.token_counts(), Moments(*moments.transpose(1, 2, 0).copy()))

    @classmethod
    def of(cls, x: DiscreteMatrix, run: Run) -> "Tally":
        return reduce(Tally.__add__, run.spread(lambda rows: cls.of_block(x.block(rows)), blocks(len(x), BLOCK_ROWS)))

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.rows + other.rows, self.tokens + other.tokens, self.numbers + other.numbers)

    @property
    def priors(self) -> Floats:
        rows = np.where(self.rows > 0, self.rows, 0.1)  # A fold may lack a rare class.
        return np.asarray(rows / rows.sum())


def ratio(above: Floats, below: Floats) -> Floats:
    """Zero where there is nothing to divide by."""
    return above / np.where(below > 0, below, np.inf)


def level_chances(counts: Floats, smoothing: float) -> Floats:
    """The chance of each level in each class, by the m-estimate (Cestnik, 1990).

    Classes share the added rows by their size. Adding the same to each would make rare levels speak for rare classes.
    """
    rows = counts.sum(axis=-1, keepdims=True)
    added = smoothing * len(counts) * ratio(rows, rows.sum(axis=0))
    smoothed = counts + np.where(added > 0, added, 1)
    return smoothed / smoothed.sum(axis=-1, keepdims=True)


def log_token_shares(counts: Floats, smoothing: float) -> Floats:
    """Of a multinomial for each class. A token that no training row had is no evidence."""
    seen = counts.any(axis=0)
    totals = counts.sum(axis=1, keepdims=True) + smoothing * max(1, int(seen.sum()))
    return np.log((counts + smoothing) / totals) * seen
