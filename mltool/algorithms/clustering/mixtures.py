"""Mixtures of Gaussians, and expectation-maximisation (Dempster, Laird and Rubin, 1977)."""

import math
from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

from mltool.core.arrays import Floats, Ints, blocks
from mltool.encoders.points import PointMatrix
from mltool.runtime.run import Run

MOST_ITERATIONS = 200
BLOCK_ROWS = 4096
RIDGE = 1e-6  # Added to every variance, as a share of the column's own.


class Gaussians(NamedTuple):
    weights: Floats
    means: Floats
    # For each, the inverse of its covariance's Cholesky factor, or only the diagonal of that.
    whiteners: Floats

    @property
    def is_full(self) -> bool:
        return self.whiteners.ndim == 3

    @property
    def parameters(self) -> int:
        count, width = self.means.shape
        return count * (1 + width + (width * (width + 1) // 2 if self.is_full else width)) - 1

    def posterior(self, points: Floats) -> tuple[Floats, Floats]:
        """Each point's log-likelihood, and a row for each Gaussian of the chances that it made the points."""
        diagonals = self.whiteners.diagonal(axis1=1, axis2=2) if self.is_full else self.whiteners
        peaks = np.log(self.weights) + np.log(diagonals / math.sqrt(math.tau)).sum(axis=1)
        logs = peaks[:, None] - self._squared_distances(np.ascontiguousarray(points.T)) / 2
        return normalised(logs)

    def _squared_distances(self, columns: Floats) -> Floats:
        distances = np.empty((len(self.means), columns.shape[1]))
        for mean, whitener, squares in zip(self.means, self.whiteners, distances, strict=True):
            offsets = columns - mean[:, None]
            white = whitener @ offsets if self.is_full else whitener[:, None] * offsets
            np.einsum("ij,ij->j", white, white, out=squares)
        return distances


def normalised(logs: Floats) -> tuple[Floats, Floats]:
    """From a row of log-likelihoods for each Gaussian: their total for each point, and each one's share of it."""
    highest = logs.max(axis=0)
    odds = np.exp(np.maximum(logs - highest, -200))  # Subnormal numbers would slow every product.
    totals = odds.sum(axis=0)
    return highest + np.log(totals), odds / totals


def whitener_of(covariance: Floats) -> Floats:
    return np.linalg.inv(np.linalg.cholesky(covariance))


def converge(
    step: Callable[[Gaussians], tuple[Gaussians, float]], mixture: Gaussians, tolerance: float, run: Run
) -> tuple[Gaussians, float]:
    """The mixture once its mean log-likelihood gains less than `tolerance` in a step, and that log-likelihood."""
    previous = -np.inf
    for _ in range(MOST_ITERATIONS):
        run.advance(1 / MOST_ITERATIONS)
        mixture, likelihood = step(mixture)
        if likelihood - previous < tolerance or run.is_late:
            break
        previous = likelihood
    return mixture, likelihood


class Estimator:
    """Fits mixtures to some points."""

    def __init__(self, points: PointMatrix, full: bool, typical: Floats) -> None:
        """`typical` is a sample of the points, which sets the least variance that a Gaussian may have."""
        self._points, self._full = points, full
        spreads = typical.var(axis=0)
        self._ridge = RIDGE * np.where(spreads > 0, spreads, 1)
        # Counts and rounded values repeat, and a Gaussian could shrink onto one for a likelihood that means nothing.
        # At this variance it gains almost nothing by that.
        steps = [np.diff(np.unique(column)) for column in typical.T]
        self._floor = np.array([np.sort(step)[(len(step) - 1) // 2] ** 2 / 5 if len(step) else 0 for step in steps])

    def start(self, centres: Floats, labels: Ints, run: Run) -> Gaussians:
        members = np.arange(len(centres))[:, None]
        return self._maximise(centres, lambda rows, _: (np.zeros(1), 1.0 * (labels[rows] == members)), run)[0]

    def improve(self, mixture: Gaussians, tolerance: float, run: Run) -> tuple[Gaussians, float]:
        return converge(lambda found: self._step(found, run), mixture, tolerance, run)

    def _step(self, mixture: Gaussians, run: Run) -> tuple[Gaussians, float]:
        return self._maximise(mixture.means, lambda _, points: mixture.posterior(points), run)

    def _maximise(
        self, origins: Floats, expect: Callable[[slice, Floats], tuple[Floats, Floats]], run: Run
    ) -> tuple[Gaussians, float]:
        """Moments are taken about the previous means, so that a tight, distant Gaussian keeps its digits."""

        def moments(rows: slice) -> tuple[Floats, ...]:
            columns = np.ascontiguousarray(self._points[rows].T)
            likelihoods, chances = expect(rows, columns.T)
            firsts, seconds = [], []
            for origin, roots in zip(origins, np.sqrt(chances), strict=True):
                offsets = columns - origin[:, None]
                offsets *= roots
                firsts.append(offsets @ roots)
                seconds.append(offsets @ offsets.T if self._full else np.vecdot(offsets, offsets))
            return likelihoods.sum(), chances.sum(axis=1), np.array(firsts), np.array(seconds)

        likelihood, masses, firsts, seconds = reduce(_added, run.map(moments, blocks(len(self._points), BLOCK_ROWS)))
        masses = masses + 1e-12
        shifts = firsts / masses[:, None]
        whiteners = [self._whitener(*both) for both in zip((seconds.T / masses).T, shifts, strict=True)]
        mixture = Gaussians(masses / masses.sum(), origins + shifts, np.array(whiteners))
        return mixture, float(likelihood) / len(self._points)

    def _whitener(self, second: Floats, shift: Floats) -> Floats:
        variances = (second.diagonal() if self._full else second) - shift**2
        variances = np.maximum(variances, self._floor) + self._ridge
        if not self._full:
            return 1 / np.sqrt(variances)
        covariance = second - np.outer(shift, shift)
        np.fill_diagonal(covariance, variances * (1 + 1e-12))
        return whitener_of(covariance)


def _added(first: tuple[Floats, ...], second: tuple[Floats, ...]) -> tuple[Floats, ...]:
    return tuple(map(np.add, first, second))
