"""Generalised learning vector quantisation (GLVQ), by mini-batch gradient descent."""

from functools import cache
from typing import Annotated

import numpy as np
from msgspec import Meta

from mltool.algorithms.clustering.lloyd import kmeans_centres
from mltool.algorithms.instances.prototypes import Codebook, PrototypeClassifier, fit_calibrated
from mltool.algorithms.spatial import PointLearner
from mltool.core.arrays import Floats, Ints, blocks, systematic_sample
from mltool.encoders.distances import Distances
from mltool.encoders.points import LazyPointMatrix, PointMatrix
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.dataset import Task
from mltool.interfaces.learner import Encoded
from mltool.kernels.centres import add_points
from mltool.runtime.run import Run

BATCH_ROWS = 256
MAX_STEPS = 600
MAX_PROTOTYPES = 24
INITIAL_ROWS = 25  # For each prototype, in the k-means that initialises it.
STEEPNESS = 2.0  # Of the sigmoid in the loss.


class VectorQuantisation(PointLearner, frozen=True):
    """Prototypes drawn to their class and pushed from the others: generalised LVQ (Sato and Yamada, 1995)."""

    tasks = {Task.CLASSIFICATION}

    prototypes: (
        Annotated[
            int, Meta(ge=1, le=1000, description="Prototypes for each class; auto grows with its rows"), Tune(1, 50)
        ]
        | None
    ) = None
    epochs: (
        Annotated[int, Meta(ge=0, le=10_000, description="Passes over the rows; auto is 20, or fewer if long")] | None
    ) = None
    learning_rate: Annotated[
        float, Meta(gt=0, le=10, description="Size of the first step; it decays to zero"), Tune(0.02, 1)
    ] = 0.15

    def fit(self, data: Encoded[LazyPointMatrix], run: Run) -> PrototypeClassifier:
        points = data.x.compact()
        y = data.y.astype(np.int64)
        # Classes are balanced, or a large one drives the others' prototypes away. Calibration restores the priors.
        weights = data.dataset.row_weights() / np.bincount(y, data.dataset.row_weights())[y]
        weights = weights / weights.mean()
        lows, highs = _bounding_box(points)

        def fit_codebook(rows: Ints, run: Run) -> Codebook:
            starts = [
                self._initial_prototypes(points, rows[y[rows] == label], run.child(label, 0))
                for label in range(data.classes)
            ]
            codebook = Codebook(np.concatenate(starts), np.array(list(map(len, starts))))
            batches = -(-len(rows) // BATCH_ROWS)
            steps = min(20 * batches, MAX_STEPS) if self.epochs is None else self.epochs * batches
            shuffled = np.array_split(run.random().permutation(rows), batches)

            def lifted(batch: int) -> Floats:
                return Distances(points[:0]).lifted(points[shuffled[batch]])

            lift = cache(lifted) if steps > 2 * batches else lifted
            for step in range(steps if np.count_nonzero(codebook.counts) > 1 else 0):
                if run.is_past_deadline:
                    break
                run.advance(1 / steps)
                batch = shuffled[step % batches]
                rate = self.learning_rate * (1 - step / steps)
                _gradient_step(codebook, lift(step % batches), y[batch], rate * weights[batch])
                codebook.points.clip(lows, highs, out=codebook.points)
            return codebook

        return fit_calibrated(fit_codebook, points, data, run)

    def _initial_prototypes(self, points: PointMatrix, members: Ints, run: Run) -> Floats:
        """A class's first prototypes: the k-means centres of a sample of its rows."""
        if not len(members):
            return points[:0]
        count = min(self.prototypes or min(1 + int(len(members) ** 0.5 / 2), MAX_PROTOTYPES), len(members))
        sample = points[members[systematic_sample(len(members), INITIAL_ROWS * max(count, MAX_PROTOTYPES))]]
        return kmeans_centres(sample, np.ones(len(sample)), count=count, starts=1, run=run)


def _bounding_box(points: PointMatrix) -> tuple[Floats, Floats]:
    """The least and the greatest value of each coordinate."""
    parts = (points[rows] for rows in blocks(len(points), 16 * BATCH_ROWS))
    lows, highs = zip(*((part.min(axis=0), part.max(axis=0)) for part in parts), strict=True)
    return np.min(lows, axis=0), np.max(highs, axis=0)


def _two_nearest(codebook: Codebook, lifted: Floats, y: Ints) -> tuple[Ints, Floats]:
    """Each point's nearest prototype of its own class, then of another; and the squared distances to them."""
    squared = Distances(codebook.points).products(lifted)
    rows = np.arange(len(y))
    own_candidates = np.cumsum(codebook.counts)[y] - np.minimum(
        np.arange(codebook.counts.max(), 0, -1)[:, None], codebook.counts[y]
    )
    own = own_candidates[squared[rows, own_candidates].argmin(axis=0), rows]
    to_own = squared[rows, own]
    squared[rows, own_candidates] = np.inf
    rival = squared.argmin(axis=1)
    return np.array([own, rival]), np.maximum([to_own, squared[rows, rival]], 0)


def _gradient_step(codebook: Codebook, lifted: Floats, y: Ints, rates: Floats) -> None:
    """Take one gradient step on the GLVQ loss, in place.

    The loss is the sigmoid of (own - rival) / (own + rival), the squared distances to a row's nearest prototype of its
    own class and of another.
    """
    nearest, (to_own, to_rival) = _two_nearest(codebook, lifted, y)
    total = to_own + to_rival + 1e-300
    margins = (to_own - to_rival) / total
    # Margins shrink as dimensions are added, so the sigmoid takes its scale from them.
    gradient_scale = rates * (1 - np.tanh(STEEPNESS / 2 * margins / (np.abs(margins).mean() + 1e-9)) ** 2) / total
    steps = np.array([gradient_scale * to_rival, -gradient_scale * to_own])
    count, width = codebook.points.shape
    # No prototype goes further than the mean of the rows that move it.
    steps /= np.maximum(np.bincount(nearest.ravel(), np.abs(steps).ravel()), max(len(y) / count, 4))[nearest]
    totals = np.zeros((count, lifted.shape[1] + 1))
    for prototypes, row_steps in zip(nearest, steps, strict=True):
        add_points(lifted, prototypes, row_steps, totals)
    codebook.points[:] += totals[:, :width] - totals[:, -1:] * codebook.points
