"""Linear discriminant analysis."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from msgspec.structs import replace

from mltool.algorithms.discriminants.base import MIN_PRIOR, MIN_VARIANCE, DiscriminantLearner, with_validation_sample
from mltool.algorithms.discriminants.profiles import class_report_tables
from mltool.algorithms.linear.linear_model import LinearModel
from mltool.algorithms.linear.sufficient_statistics import Eigendecomposition, SufficientStatistics, checked_statistics
from mltool.core.arrays import Floats
from mltool.encoders.linear import DesignMatrix, LinearEncoder
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Encoded, ReportTable
from mltool.runtime.run import Run


class LinearDiscriminants(LinearModel, frozen=True):
    """A linear classifier, with the discriminant axes on which it projects rows."""

    axes: LinearModel  # Coordinates in which each class has unit variance, from the one that parts them most.
    separations: Floats  # The variance between the classes along each.
    shrinkage: float
    temperature: float = 1.0
    losses: list[float] = []

    def tempered(self, temperature: float) -> Self:
        """The model with its log odds divided by `temperature`."""
        weights = self.weights / temperature
        intercepts = self.intercepts / temperature
        return replace(self, weights=weights, intercepts=intercepts, temperature=temperature)

    def extras(self, x: DesignMatrix) -> dict[str, Floats]:
        return {f"ld{number}": values for number, values in enumerate(self.axes.scores(x), 1)}

    def describe(self, encoder: LinearEncoder, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        return [*self.separation(encoder, dataset, labels), *super().describe(encoder, dataset, labels)]

    def separation(self, encoder: LinearEncoder, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        """Report tables of the classes, and of each axis's explained variance ratio."""
        ratios = (self.separations / (self.separations.sum() or 1)).tolist()
        rows: list[Any] = [{"axis": f"ld{number}", "share": ratio} for number, ratio in enumerate(ratios, 1)]
        axes = ReportTable("axes", "Between-class variance explained by each axis", rows, 5)
        return [
            *class_report_tables(
                encoder=encoder, dataset=dataset, labels=labels, shrinkage=self.shrinkage, temperature=self.temperature
            ),
            axes,
        ]


class Lda(DiscriminantLearner, frozen=True):
    """Linear discriminant analysis: classes with one shared covariance. It also projects (Fisher, 1936)."""

    def fit(self, data: Encoded[DesignMatrix], run: Run) -> LinearDiscriminants:
        return self.best(with_validation_sample(data), run)

    def models(self, data: Encoded[DesignMatrix], values: Sequence[float], run: Run) -> Iterator[LinearDiscriminants]:
        statistics = checked_statistics(self, data, run)
        eigendecomposition = statistics.eigendecomposition()
        return (_discriminants(statistics, eigendecomposition, shrinkage) for shrinkage in values)


def _discriminants(
    statistics: SufficientStatistics, eigendecomposition: Eigendecomposition, shrinkage: float
) -> LinearDiscriminants:
    """By optimal scoring: regress the classes on the terms, and take the leading axes of what that explains."""
    priors = np.maximum(statistics.means, MIN_PRIOR)
    keep = 1 - shrinkage
    offsets = statistics.cross_products / (statistics.total_weight * priors[:, None]) * (priors > MIN_PRIOR)[:, None]
    whitening = 1 / np.sqrt(keep * eigendecomposition.squares / statistics.total_weight + shrinkage)
    explained = np.sqrt(priors)[:, None] * offsets @ eigendecomposition.axes.T * whitening
    _, singular_values, rotation = np.linalg.svd(explained, full_matrices=False)
    singular_values = singular_values[: len(priors) - 1]
    rotation = rotation[: len(priors) - 1]
    within = np.maximum(1 - keep * singular_values**2, MIN_VARIANCE)
    axes = rotation * whitening @ eigendecomposition.axes / np.sqrt(within)[:, None]
    axes *= np.where(axes @ offsets[-1] < 0, -1, 1)[:, None]  # The last class is on the positive side of each.
    centroids = offsets @ axes.T
    weights = centroids @ axes
    intercepts = np.log(priors) - np.vecdot(centroids, centroids) / 2 - weights @ statistics.centres
    if len(priors) == 2:
        weights = np.diff(weights, axis=0)
        intercepts = np.diff(intercepts)
    projection = LinearModel(axes, -axes @ statistics.centres, "identity")
    return LinearDiscriminants(
        weights=weights,
        intercepts=intercepts,
        link="logit",
        axes=projection,
        separations=singular_values**2 / within,
        shrinkage=shrinkage,
    )
