from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from msgspec.structs import replace

from mltool.algorithms.discriminants.discriminant import LEAST_SHARE, LEAST_VARIANCE, Discriminant, thinned
from mltool.algorithms.discriminants.profiles import class_report_tables
from mltool.algorithms.linear.hyperplane import Hyperplane
from mltool.algorithms.linear.scatter import Eigendecomposition, Scatter, checked_scatter
from mltool.core.arrays import Floats
from mltool.encoders.linear import DesignMatrix, LinearEncoder
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Encoded, ReportTable
from mltool.runtime.run import Run


class Discriminants(Hyperplane, frozen=True):
    axes: Hyperplane  # Coordinates in which each class has unit variance, from the one that parts them most.
    separations: Floats  # The variance between the classes along each.
    shrinkage: float
    temperature: float = 1.0
    losses: list[float] = []

    def tempered(self, temperature: float) -> Self:
        weights, intercepts = self.weights / temperature, self.intercepts / temperature
        return replace(self, weights=weights, intercepts=intercepts, temperature=temperature)

    def extras(self, x: DesignMatrix) -> dict[str, Floats]:
        return {f"ld{number}": values for number, values in enumerate(self.axes.scores(x), 1)}

    def describe(self, encoder: LinearEncoder, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        return [*self.separation(encoder, dataset, labels), *super().describe(encoder, dataset, labels)]

    def separation(self, encoder: LinearEncoder, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        shares = (self.separations / (self.separations.sum() or 1)).tolist()
        rows: list[Any] = [{"axis": f"ld{number}", "share": share} for number, share in enumerate(shares, 1)]
        axes = ReportTable("axes", "Each axis's share of the separation", rows, 5)
        return [*class_report_tables(encoder, dataset, labels, self.shrinkage, self.temperature), axes]


class Lda(Discriminant, frozen=True):
    """Linear discriminant analysis: classes with one shared covariance. It also projects (Fisher, 1936)."""

    def fit(self, data: Encoded[DesignMatrix], run: Run) -> Discriminants:
        return self.best(thinned(data), run)

    def models(self, data: Encoded[DesignMatrix], values: Sequence[float], run: Run) -> Iterator[Discriminants]:
        scatter = checked_scatter(self, data, run)
        spectrum = scatter.spectrum()
        return (_discriminants(scatter, spectrum, shrinkage) for shrinkage in values)


def _discriminants(scatter: Scatter, spectrum: Eigendecomposition, shrinkage: float) -> Discriminants:
    """By optimal scoring: regress the classes on the terms, and take the leading axes of what that explains."""
    priors, keep = np.maximum(scatter.means, LEAST_SHARE), 1 - shrinkage
    offsets = scatter.cross / (scatter.total * priors[:, None]) * (priors > LEAST_SHARE)[:, None]
    whitening = 1 / np.sqrt(keep * spectrum.squares / scatter.total + shrinkage)
    explained = np.sqrt(priors)[:, None] * offsets @ spectrum.axes.T * whitening
    _, lengths, turns = np.linalg.svd(explained, full_matrices=False)
    lengths, turns = lengths[: len(priors) - 1], turns[: len(priors) - 1]
    within = np.maximum(1 - keep * lengths**2, LEAST_VARIANCE)
    axes = turns * whitening @ spectrum.axes / np.sqrt(within)[:, None]
    axes *= np.where(axes @ offsets[-1] < 0, -1, 1)[:, None]  # The last class is on the positive side of each.
    centroids = offsets @ axes.T
    weights = centroids @ axes
    intercepts = np.log(priors) - np.vecdot(centroids, centroids) / 2 - weights @ scatter.centres
    if len(priors) == 2:
        weights, intercepts = np.diff(weights, axis=0), np.diff(intercepts)
    projection = Hyperplane(axes, -axes @ scatter.centres, "identity")
    return Discriminants(weights, intercepts, "logit", projection, lengths**2 / within, shrinkage)
