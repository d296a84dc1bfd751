"""Quadratic discriminant analysis."""

from collections.abc import Iterator, Sequence
from typing import Annotated

import numpy as np
from msgspec import Meta

from mltool.algorithms.clustering.mixtures import whitener_of
from mltool.algorithms.discriminants.base import DiscriminantLearner, shrunk_covariance, with_validation_sample
from mltool.algorithms.discriminants.densities import ClassDensities, PrincipalSubspace
from mltool.encoders.linear import DesignMatrix
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.learner import Encoded
from mltool.runtime.run import Run

BASE_POOLING = 20
POOLING_PER_CATEGORY = 4  # A category that one class lacks has no variance there, which would count as certainty.


class Qda(DiscriminantLearner, frozen=True):
    """Quadratic discriminant analysis: a covariance for each class, regularised (Friedman, 1989)."""

    pooling: (
        Annotated[
            float,
            Meta(ge=0, le=1e12, description="Rows of pooled covariance in each class; auto grows with categories"),
            Tune(1, 1e4),
        ]
        | None
    ) = None

    def fit(self, data: Encoded[DesignMatrix], run: Run) -> ClassDensities:
        return self.best(with_validation_sample(data), run)

    def models(self, data: Encoded[DesignMatrix], values: Sequence[float], run: Run) -> Iterator[ClassDensities]:
        space = PrincipalSubspace(self, data, run)
        scatters = np.array([space.class_scatter(index) for index in range(len(space.classes))])
        pooled = scatters.sum(axis=0) / space.total_weight
        pooling = BASE_POOLING + POOLING_PER_CATEGORY * data.x.one_hot.width if self.pooling is None else self.pooling
        covariances = (scatters + pooling * pooled) / (space.class_weights + pooling)[:, None, None]
        for shrinkage in values:
            whiteners = np.array([whitener_of(shrunk_covariance(covariance, shrinkage)) for covariance in covariances])
            yield ClassDensities(
                axes=space.axes,
                mixing_weights=space.class_weights / space.total_weight,
                means=space.means,
                whiteners=whiteners,
                component_classes=space.classes,
                classes=data.classes,
                shrinkage=shrinkage,
            )
