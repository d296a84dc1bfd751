from typing import Annotated

import numpy as np
from msgspec import Meta

from mltool.algorithms.clustering.lloyd import best_start
from mltool.algorithms.instances.prototypes import Codebook, Prototypes, calibrated
from mltool.algorithms.spatial import PointLearner
from mltool.core.algorithm import Tune
from mltool.core.arrays import Floats, Ints, spread_sample
from mltool.core.dataset import Task
from mltool.core.learner import Encoded
from mltool.core.run import Run
from mltool.features.distances import Distances
from mltool.features.points import Cloud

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

    def fit(self, data: Encoded[Cloud], run: Run) -> Prototypes:
        points, y = data.x[:], data.y.astype(np.int64)
        # Classes pull equally, or a large one drives the others' prototypes away. Calibration restores the odds.
        weights = data.dataset.row_weights() / np.bincount(y, data.dataset.row_weights())[y]
        weights, lows, highs = weights / weights.mean(), points.min(axis=0), points.max(axis=0)

        def place(rows: Ints, run: Run) -> Codebook:
            starts = [self._start(points, rows[y[rows] == own], run.child(own, 0)) for own in range(data.classes)]
            codebook = Codebook(np.concatenate(starts), np.array(list(map(len, starts))))
            batches = -(-len(rows) // BATCH_ROWS)
            steps = min(20 * batches, MOST_STEPS) if self.epochs is None else self.epochs * batches
            shuffled = np.array_split(run.random().permutation(rows), batches)
            for step in range(steps if np.count_nonzero(codebook.counts) > 1 else 0):
                if run.is_late:
                    break
                run.advance(1 / steps)
                batch, rate = shuffled[step % batches], self.learning_rate * (1 - step / steps)
                _learn(codebook, points.take(batch, axis=0), y[batch], rate * weights[batch])
                codebook.points.clip(lows, highs, out=codebook.points)
            return codebook

        return calibrated(place, points, data, run)

    def _start(self, points: Floats, members: Ints, run: Run) -> Floats:
        if not len(members):
            return points[:0]
        count = min(self.prototypes or min(1 + int(len(members) ** 0.5 / 2), MOST_PROTOTYPES), len(members))
        sample = points[members[spread_sample(len(members), START_ROWS * max(count, MOST_PROTOTYPES))]]
        return best_start(sample, np.ones(len(sample)), count, 1, run)


def _learn(codebook: Codebook, points: Floats, y: Ints, rates: Floats) -> None:
    """One step down the sigmoid of (right - wrong) / (right + wrong), the squared distances to the two nearest."""
    squared, is_own = Distances(codebook.points).squared(points), y[:, None] == codebook.owners
    rows = np.arange(len(points))
    own, rival = np.where(is_own, squared, np.inf).argmin(axis=1), np.where(is_own, np.inf, squared).argmin(axis=1)
    right, wrong = squared[rows, own], squared[rows, rival]
    total = right + wrong + 1e-300
    margins = (right - wrong) / total
    # Margins shrink as dimensions are added, so the sigmoid takes its scale from them.
    sway = rates * (1 - np.tanh(STEEPNESS / 2 * margins / (np.abs(margins).mean() + 1e-9)) ** 2) / total
    pulls = np.zeros(squared.shape)
    pulls[rows, own], pulls[rows, rival] = sway * wrong, -sway * right
    # No prototype goes further than the mean of the rows that move it.
    pulls /= np.maximum(np.abs(pulls).sum(axis=0), max(len(points) / len(codebook.points), 4))
    codebook.points[:] += pulls.T @ points - pulls.sum(axis=0)[:, None] * codebook.points
