from functools import cache
from typing import Annotated

import numpy as np
from msgspec import Meta

from mltool.algorithms.clustering.lloyd import best_start
from mltool.algorithms.instances.prototypes import Codebook, Prototypes, calibrated
from mltool.algorithms.spatial import PointLearner
from mltool.core.arrays import Floats, Ints, blocks, spread_sample
from mltool.encoders.distances import Distances
from mltool.encoders.points import LazyPointMatrix, PointMatrix
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.dataset import Task
from mltool.interfaces.learner import Encoded
from mltool.kernels.centres import add_points
from mltool.runtime.run import Run

BATCH_ROWS = 256
MOST_STEPS = 600
MOST_PROTOTYPES = 24
START_ROWS = 25  # For each prototype, in the k-means that places it first.
STEEPNESS = 2.0


class VectorQuantisation(PointLearner, frozen=True):
    """Prototypes drawn to their class and pushed from the others: generalised LVQ (Sato and Yamada, 1995)."""

    tasks = {Task.CLASSIFICATION}

    prototypes: (
        Annotated[int, Meta(ge=1, le=1000, description="For each class; auto grows with its rows"), Tune(1, 50)] | None
    ) = None
    epochs: (
        Annotated[int, Meta(ge=0, le=10_000, description="Passes over the rows; auto is 20, or fewer if long")] | None
    ) = None
    learning_rate: Annotated[float, Meta(gt=0, le=10, description="Of the first step"), Tune(0.02, 1)] = 0.15

    def fit(self, data: Encoded[LazyPointMatrix], run: Run) -> Prototypes:
        points, y = data.x.compact(), data.y.astype(np.int64)
        # Classes pull equally, or a large one drives the others' prototypes away. Calibration restores the odds.
        weights = data.dataset.row_weights() / np.bincount(y, data.dataset.row_weights())[y]
        weights, (lows, highs) = weights / weights.mean(), _corners(points)

        def place(rows: Ints, run: Run) -> Codebook:
            starts = [self._start(points, rows[y[rows] == own], run.child(own, 0)) for own in range(data.classes)]
            codebook = Codebook(np.concatenate(starts), np.array(list(map(len, starts))))
            batches = -(-len(rows) // BATCH_ROWS)
            steps = min(20 * batches, MOST_STEPS) if self.epochs is None else self.epochs * batches
            shuffled = np.array_split(run.random().permutation(rows), batches)

            def lifted(batch: int) -> Floats:
                return Distances(points[:0]).lifted(points[shuffled[batch]])

            lift = cache(lifted) if steps > 2 * batches else lifted
            for step in range(steps if np.count_nonzero(codebook.counts) > 1 else 0):
                if run.is_late:
                    break
                run.advance(1 / steps)
                batch, rate = shuffled[step % batches], self.learning_rate * (1 - step / steps)
                _learn(codebook, lift(step % batches), y[batch], rate * weights[batch])
                codebook.points.clip(lows, highs, out=codebook.points)
            return codebook

        return calibrated(place, points, data, run)

    def _start(self, points: PointMatrix, members: Ints, run: Run) -> Floats:
        if not len(members):
            return points[:0]
        count = min(self.prototypes or min(1 + int(len(members) ** 0.5 / 2), MOST_PROTOTYPES), len(members))
        sample = points[members[spread_sample(len(members), START_ROWS * max(count, MOST_PROTOTYPES))]]
        return best_start(sample, np.ones(len(sample)), count, 1, run)


def _corners(points: PointMatrix) -> tuple[Floats, Floats]:
    parts = (points[rows] for rows in blocks(len(points), 16 * BATCH_ROWS))
    lows, highs = zip(*((part.min(axis=0), part.max(axis=0)) for part in parts), strict=True)
    return np.min(lows, axis=0), np.max(highs, axis=0)


def _two_nearest(codebook: Codebook, lifted: Floats, y: Ints) -> tuple[Ints, Floats]:
    """Each point's nearest prototype of its own class, then of another; and the squared distances to them."""
    squared, rows = Distances(codebook.points).products(lifted), np.arange(len(y))
    owned = np.cumsum(codebook.counts)[y] - np.minimum(
        np.arange(codebook.counts.max(), 0, -1)[:, None], codebook.counts[y]
    )
    own = owned[squared[rows, owned].argmin(axis=0), rows]
    right = squared[rows, own]
    squared[rows, owned] = np.inf
    rival = squared.argmin(axis=1)
    return np.array([own, rival]), np.maximum([right, squared[rows, rival]], 0)


def _learn(codebook: Codebook, lifted: Floats, y: Ints, rates: Floats) -> None:
    """One step down the sigmoid of (right - wrong) / (right + wrong), the squared distances to the two nearest."""
    nearest, (right, wrong) = _two_nearest(codebook, lifted, y)
    total = right + wrong + 1e-300
    margins = (right - wrong) / total
    # Margins shrink as dimensions are added, so the sigmoid takes its scale from them.
    sway = rates * (1 - np.tanh(STEEPNESS / 2 * margins / (np.abs(margins).mean() + 1e-9)) ** 2) / total
    pulls, (count, width) = np.array([sway * wrong, -sway * right]), codebook.points.shape
    # No prototype goes further than the mean of the rows that move it.
    pulls /= np.maximum(np.bincount(nearest.ravel(), np.abs(pulls).ravel()), max(len(y) / count, 4))[nearest]
    totals = np.zeros((count, lifted.shape[1] + 1))
    for prototypes, strengths in zip(nearest, pulls, strict=True):
        add_points(lifted, prototypes, strengths, totals)
    codebook.points[:] += totals[:, :width] - totals[:, -1:] * codebook.points
