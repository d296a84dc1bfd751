"""Mixtures of Gaussians, and expectation-maximisation (Dempster, Laird and Rubin, 1977)."""

import math
from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

from mltool.core.arrays import Floats, Ints, blocks
from mltool.encoders.points import PointMatrix
from mltool.runtime.run import Run

MAX_ITERATIONS = 200
BLOCK_ROWS = 4096
RIDGE = 1e-6  # Added to every variance, as a fraction of the column's own.


class Gaussians(NamedTuple):
    """The components of a Gaussian mixture."""

    weights: Floats
    means: Floats
    # For each, the Cholesky factor of its precision: the inverse of its covariance's, or only the diagonal of that.
    whiteners: Floats

    @property
    def is_full(self) -> bool:
        """Whether the covariances are full matrices, and not diagonal."""
        return self.whiteners.ndim == 3

    @property
    def parameters(self) -> int:
        """The number of free parameters, for BIC."""
        count, width = self.means.shape
        return count * (1 + width + (width * (width + 1) // 2 if self.is_full else width)) - 1

    def posterior(self, points: Floats) -> tuple[Floats, Floats]:
        """Each point's log-likelihood, and a row of responsibilities (posterior probabilities) for each component."""
        diagonals = self.whiteners.diagonal(axis1=1, axis2=2) if self.is_full else self.whiteners
        log_peaks = np.log(self.weights) + np.log(diagonals / math.sqrt(math.tau)).sum(axis=1)
        logs = log_peaks[:, None] - self._squared_distances(np.ascontiguousarray(points.T)) / 2
        return logsumexp_and_softmax(logs)

    def _squared_distances(self, columns: Floats) -> Floats:
        """The squared Mahalanobis distance from each component to each point."""
        distances = np.empty((len(self.means), columns.shape[1]))
        for mean, whitener, squares in zip(self.means, self.whiteners, distances, strict=True):
            offsets = columns - mean[:, None]
            whitened = whitener @ offsets if self.is_full else whitener[:, None] * offsets
            np.einsum("ij,ij->j", whitened, whitened, out=squares)
        return distances


def logsumexp_and_softmax(logs: Floats) -> tuple[Floats, Floats]:
    """The log-sum-exp and the softmax of each column, given a row of log-likelihoods for each component."""
    highest = logs.max(axis=0)
    unnormalised = np.exp(np.maximum(logs - highest, -200))  # Subnormal numbers would slow every product.
    totals = unnormalised.sum(axis=0)
    return highest + np.log(totals), unnormalised / totals


def whitener_of(covariance: Floats) -> Floats:
    """The inverse of a covariance's Cholesky factor, which gives its points unit covariance."""
    return np.linalg.inv(np.linalg.cholesky(covariance))


def run_em(
    step: Callable[[Gaussians], tuple[Gaussians, float]], mixture: Gaussians, tolerance: float, run: Run
) -> tuple[Gaussians, float]:
    """The mixture and its mean log-likelihood, once an EM step gains less than `tolerance`."""
    previous = -np.inf
    for _ in range(MAX_ITERATIONS):
        run.advance(1 / MAX_ITERATIONS)
        mixture, likelihood = step(mixture)
        if likelihood - previous < tolerance or run.is_past_deadline:
            break
        previous = likelihood
    return mixture, likelihood


class MixtureEstimator:
    """Fits Gaussian mixtures to some points by expectation-maximisation."""

    def __init__(self, points: PointMatrix, *, full: bool, typical: Floats) -> None:
        """`typical` is a sample of the points, which sets the least variance that a Gaussian may have."""
        self._points = points
        self._full = full
        variances = typical.var(axis=0)
        self._ridge = RIDGE * np.where(variances > 0, variances, 1)
        # Counts and rounded values repeat, and a Gaussian could shrink onto one for a likelihood that means nothing.
        # At this variance it gains almost nothing by that.
        steps = [np.diff(np.unique(column)) for column in typical.T]
        self._min_variances = np.array(
            [np.sort(step)[(len(step) - 1) // 2] ** 2 / 5 if len(step) else 0 for step in steps]
        )

    def start(self, centres: Floats, labels: Ints, run: Run) -> Gaussians:
        """The initial mixture, from a hard assignment of the points to these centres."""
        members = np.arange(len(centres))[:, None]
        mixture, _ = self._maximise(centres, lambda rows, _: (np.zeros(1), 1.0 * (labels[rows] == members)), run)
        return mixture

    def improve(self, mixture: Gaussians, tolerance: float, run: Run) -> tuple[Gaussians, float]:
        """Run EM to convergence. Returns the mixture and its mean log-likelihood."""
        return run_em(lambda found: self._step(found, run), mixture, tolerance, run)

    def _step(self, mixture: Gaussians, run: Run) -> tuple[Gaussians, float]:
        return self._maximise(mixture.means, lambda _, points: mixture.posterior(points), run)

    def _maximise(
        self, origins: Floats, expect: Callable[[slice, Floats], tuple[Floats, Floats]], run: Run
    ) -> tuple[Gaussians, float]:
        """One EM iteration, with `expect` as its E-step. Returns the new mixture and the old one's mean log-likelihood.

        Moments are taken about the previous means, so that a tight, distant Gaussian keeps its digits.
        """

        def moments(rows: slice) -> tuple[Floats, ...]:
            columns = np.ascontiguousarray(self._points[rows].T)
            likelihoods, responsibilities = expect(rows, columns.T)
            first_moments = []
            second_moments = []
            for origin, roots in zip(origins, np.sqrt(responsibilities), strict=True):
                offsets = columns - origin[:, None]
                offsets *= roots
                first_moments.append(offsets @ roots)
                second_moments.append(offsets @ offsets.T if self._full else np.vecdot(offsets, offsets))
            return likelihoods.sum(), responsibilities.sum(axis=1), np.array(first_moments), np.array(second_moments)

        likelihood, sizes, first_moments, second_moments = reduce(
            _added, run.map(moments, blocks(len(self._points), BLOCK_ROWS))
        )
        sizes = sizes + 1e-12
        shifts = first_moments / sizes[:, None]
        whiteners = [
            self._whitener(second, shift) for second, shift in zip((second_moments.T / sizes).T, shifts, strict=True)
        ]
        mixture = Gaussians(sizes / sizes.sum(), origins + shifts, np.array(whiteners))
        return mixture, float(likelihood) / len(self._points)

    def _whitener(self, second: Floats, shift: Floats) -> Floats:
        variances = (second.diagonal() if self._full else second) - shift**2
        variances = np.maximum(variances, self._min_variances) + self._ridge
        if not self._full:
            return 1 / np.sqrt(variances)
        covariance = second - np.outer(shift, shift)
        np.fill_diagonal(covariance, variances * (1 + 1e-12))
        return whitener_of(covariance)


def _added(first: tuple[Floats, ...], second: tuple[Floats, ...]) -> tuple[Floats, ...]:
    return tuple(map(np.add, first, second))
