"""Anomaly detection by the distance to the nearest training rows."""

from functools import cached_property
from typing import Annotated, ClassVar, Self, TypeAlias

import numpy as np
from msgspec import Meta, Struct

from mltool.algorithms.anomalies.detector import Detector, Scorer, StandardisedModel, score_scales
from mltool.core.arrays import Floats
from mltool.core.errors import require_match
from mltool.encoders.anomaly import AnomalyFeatures
from mltool.encoders.distances import Distances
from mltool.encoders.tree import TreeFeature
from mltool.encoders.whitening import Whitening
from mltool.interfaces.learner import Encoded
from mltool.runtime.run import Run

COVARIANCE_CELLS = 2_000_000
SAME_POINT = 1e-9  # A squared distance that only rounding makes.

Neighbours: TypeAlias = Annotated[int, Meta(ge=1, le=1000, description="Nearest rows whose distances are averaged")]
MaxRows: TypeAlias = Annotated[int, Meta(ge=2, le=20_000, description="Training rows to keep and compare with")]


class NeighbourScorer(Struct, frozen=True, forbid_unknown_fields=True, dict=True):
    """Scores a row by its mean distance to the nearest of some training rows."""

    min_spread: ClassVar[float] = 0.15

    whitening: Whitening
    points: Floats
    neighbours: int

    def __post_init__(self) -> None:
        require_match(self.points.ndim == 2 and 1 <= self.neighbours < len(self.points), "points and neighbours")

    @classmethod
    def fit(cls, x: AnomalyFeatures, run: Run, *, neighbours: int, max_rows: int, decorrelate: bool) -> Self:
        """Keep a random sample of the rows. In a short table, at most a tenth of them are a row's neighbours."""
        order = run.child("sample").random().permutation(len(x))
        sample = x.take(order[: max(max_rows, COVARIANCE_CELLS // len(x.features))])
        whitening = Whitening.fit(sample.features, decorrelate=decorrelate)
        points = whitening.points(x.take(np.resize(order, min(max(len(x), 2), max_rows))).features)
        return cls(whitening, points, min(neighbours, max(1, len(points) // 10)))

    @cached_property
    def _distances(self) -> Distances:
        return Distances(self.points)

    def scores(self, features: list[TreeFeature]) -> Floats:
        """Each row's score. A kept row is not its own neighbour, so it scores as a new one would."""
        queries = self._distances.lifted(self.whitening.points(features))
        squares = np.empty((len(queries), self.neighbours + 1))
        for rows in self._distances.blocks(len(queries)):
            products = self._distances.products(queries[rows])
            products.partition(self.neighbours)
            squares[rows] = products[:, : self.neighbours + 1]
        squares[squares < SAME_POINT] = 0
        distances = np.sqrt(squares, out=squares)
        # The farthest of these replaces the row itself, if that is among them.
        return (distances[:, :-1].sum(axis=1) + distances[:, -1] * ~distances.all(axis=1)) / self.neighbours


class KnnDistanceModel(StandardisedModel, frozen=True):
    """A fitted nearest-neighbour detector."""

    neighbours: NeighbourScorer

    @property
    def scorers(self) -> list[Scorer]:
        return [self.neighbours]

    def kept_rows(self) -> int:
        return len(self.neighbours.points)


class KnnDistance(Detector, frozen=True):
    """Flags rows that are far from their nearest neighbours, as odd combinations are (Angiulli and Pizzuti, 2002)."""

    neighbours: Neighbours = 10
    max_rows: MaxRows = 1024

    def fit(self, data: Encoded[AnomalyFeatures], run: Run) -> KnnDistanceModel:
        scorer = NeighbourScorer.fit(data.x, run, neighbours=self.neighbours, max_rows=self.max_rows, decorrelate=True)
        medians, spreads = score_scales([scorer], data.x)
        return self.with_threshold(KnnDistanceModel(scorer, medians=medians, spreads=spreads), data.x, run)
