from collections.abc import Iterator, Sequence
from typing import Annotated

import numpy as np
from msgspec import Meta

from mltool.algorithms.clustering.mixtures import whitener_of
from mltool.algorithms.discriminants.densities import Densities, Space
from mltool.algorithms.discriminants.discriminant import Discriminant, shrunk, thinned
from mltool.encoders.linear import DesignMatrix
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.learner import Encoded
from mltool.runtime.run import Run

USUAL_POOLING = 20
POOLING_A_LEVEL = 4  # A level that one class lacks has no variance there, which would count as certainty.


class Qda(Discriminant, frozen=True):
    """Quadratic discriminant analysis: a covariance for each class, regularised (Friedman, 1989)."""

    pooling: (
        Annotated[
            float,
            Meta(ge=0, le=1e12, description="Rows' worth of the shared covariance in each; auto grows with levels"),
            Tune(1, 1e4),
        ]
        | None
    ) = None

    def fit(self, data: Encoded[DesignMatrix], run: Run) -> Densities:
        return self.best(thinned(data), run)

    def models(self, data: Encoded[DesignMatrix], values: Sequence[float], run: Run) -> Iterator[Densities]:
        space = Space(self, data, run)
        scatters = np.array([space.scatter(place) for place in range(len(space.classes))])
        pooled = scatters.sum(axis=0) / space.total
        pooling = USUAL_POOLING + POOLING_A_LEVEL * data.x.indicators.width if self.pooling is None else self.pooling
        covariances = (scatters + pooling * pooled) / (space.masses + pooling)[:, None, None]
        for shrinkage in values:
            whiteners = np.array([whitener_of(shrunk(covariance, shrinkage)) for covariance in covariances])
            gaussians = space.masses / space.total, space.means, whiteners
            yield Densities(space.axes, *gaussians, space.classes, data.classes, shrinkage)
