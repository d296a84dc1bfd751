"""A classifier that is a few typical points of each class: a row goes with the nearest."""

from collections.abc import Callable

import numpy as np
from msgspec import Struct

from mltool.algorithms.calibration import Calibration, calibrate
from mltool.core.arrays import Floats, Ints, spread_sample
from mltool.core.errors import require_match
from mltool.encoders.distances import Distances, squared_lengths
from mltool.encoders.points import LazyPointMatrix, PointEncoder, PointMatrix
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Encoded, Model, ReportTable
from mltool.runtime.run import Run
from mltool.validation.folds import Fold

SAMPLE_ROWS = 5000
TRAITS = 3


class Codebook(Struct, frozen=True, forbid_unknown_fields=True):
    points: Floats  # In order of class.
    counts: Ints  # For each class.

    def __post_init__(self) -> None:
        require_match(self.points.ndim == 2 and 0 < len(self.points) == len(self.owners), "prototypes and classes")

    @property
    def owners(self) -> Ints:
        return np.repeat(np.arange(len(self.counts)), self.counts)

    def scores(self, x: PointMatrix) -> Floats:
        """A row for each class: minus the squared distance to its nearest point."""
        distances, scores = Distances(self.points), np.full((len(self.counts), len(x)), -np.inf)
        firsts = (np.cumsum(self.counts) - self.counts)[self.counts > 0]
        for rows in distances.blocks(len(x)):
            scores[self.counts > 0, rows] = -np.minimum.reduceat(distances.squared(x[rows]), firsts, axis=1).T
        return scores


class Prototypes(Model, frozen=True):
    codebook: Codebook
    calibration: Calibration

    def predict(self, x: PointMatrix) -> Floats:
        return self.calibration.probabilities(self.codebook.scores(x))

    def describe(self, encoder: PointEncoder, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        points, owners = self.codebook.points, self.codebook.owners
        cloud = encoder.encode(dataset.with_unlabelled())
        nearest = Distances(points).nearest(cloud[spread_sample(len(cloud), SAMPLE_ROWS)])
        shares = np.bincount(nearest, minlength=len(points)) / len(nearest)
        rows = [
            {"class": labels[owners[one]], "share_of_rows": float(shares[one]), "stands_out_by": traits}
            for one in np.argsort(-shares, kind="stable")
            for traits in [", ".join(encoder.traits(points[one], dataset, TRAITS))]
        ]
        return [ReportTable("prototypes", "Prototypes", rows)]


def calibrated(
    place: Callable[[Ints, Run], Codebook], points: PointMatrix, data: Encoded[LazyPointMatrix], run: Run
) -> Prototypes:
    """`place` learns from the labels of the rows that it is given."""
    codebook = place(np.flatnonzero(~np.isnan(data.y)), run.child("all rows", 0.5).within(0.5))
    sample = points[spread_sample(len(points), SAMPLE_ROWS)]
    scatter = -codebook.scores(sample).max(axis=0).mean() + 0.01 * squared_lengths(sample).mean()
    guess = (1 + points.shape[1]) ** 0.5 / 2 / max(float(scatter), 1e-100)

    def score_held_out(fold: Fold, run: Run) -> Floats:
        return place(fold.train, run).scores(points[fold.held_out])

    return Prototypes(codebook, calibrate(score_held_out, data, guess, run.child("folds", 0.5)))
