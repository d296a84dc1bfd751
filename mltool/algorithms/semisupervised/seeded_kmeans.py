"""Seeded and constrained k-means, as a semi-supervised classifier."""

from functools import partial
from typing import Annotated

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from mltool.algorithms.calibration import Calibration, labelled_folds
from mltool.algorithms.clustering.lloyd import run_lloyd
from mltool.algorithms.instances.prototypes import Codebook, PrototypeClassifier, fit_calibrated
from mltool.algorithms.spatial import PointLearner
from mltool.core.arrays import Floats, Ints, blocks
from mltool.encoders.points import LazyPointMatrix, PointMatrix
from mltool.interfaces.dataset import Task
from mltool.interfaces.learner import Encoded
from mltool.runtime.run import Run
from mltool.validation.held_out_loss import held_out_loss

BLOCK_ROWS = 4096
LABEL_WEIGHTS = (1.0, 16.0, 1e6)  # Where classes are not clusters, unlabelled rows draw the centres astray.


class SeededKMeans(PointLearner, frozen=True):
    """k-means with a cluster for each class, started from its labelled rows (Basu, Banerjee and Mooney, 2002)."""

    tasks = {Task.CLASSIFICATION}
    uses_unlabelled = True

    keep_labels: Annotated[bool, Meta(description="Labelled rows stay in their class's cluster")] = True
    label_weight: (
        Annotated[float, Meta(ge=1, le=1e9, description="Rows that a kept label counts for; auto cross-validates")]
        | None
    ) = None

    def fit(self, data: Encoded[LazyPointMatrix], run: Run) -> PrototypeClassifier:
        points = data.x.compact()
        weights = data.dataset.row_weights()
        unlabelled = np.flatnonzero(np.isnan(data.y))

        def fit_codebook(label_weight: float, seeds: Ints, run: Run) -> Codebook:
            class_rows = [seeds[data.y[seeds] == label] for label in range(data.classes)]
            centres = np.array([_mean(points, rows, weights) for rows in class_rows if len(rows)])
            movable = unlabelled if self.keep_labels else np.concatenate([seeds, unlabelled])
            if len(movable):
                sizes = np.array([max(weights[rows].sum(), 1) for rows in class_rows if len(rows)]) * self.keep_labels
                centres = run_lloyd(
                    points.take(movable), weights[movable], centres, run, fixed_weights=label_weight * sizes
                ).centres
            return Codebook(centres, np.array([min(len(rows), 1) for rows in class_rows]))

        def validation_loss(label_weight: float, run: Run) -> float:
            scores = np.hstack(
                [fit_codebook(label_weight, train, run).scores(points[validation]) for train, validation in folds]
            )
            held_out = data.dataset.take(np.concatenate([fold.held_out for fold in folds]))
            goal = replace(run.goal, metric=run.goal.metric or "error_rate")  # These scores are not calibrated.
            return held_out_loss(held_out, Calibration(1.0, np.zeros(data.classes)).probabilities(scores), goal)

        chosen = self.label_weight or 1.0
        folds = labelled_folds(data, run.child("weight folds"))
        if self.label_weight is None and self.keep_labels and len(unlabelled) and folds:
            chosen = LABEL_WEIGHTS[
                np.argmin(run.child("weights", 0.5).within(0.5).each(validation_loss, LABEL_WEIGHTS))
            ]
        return fit_calibrated(partial(fit_codebook, chosen), points, data, run.child("centres", 0.5))


def _mean(points: PointMatrix, rows: Ints, weights: Floats) -> Floats:
    """The weighted mean of these rows, a block at a time."""
    parts = (rows[part] for part in blocks(len(rows), BLOCK_ROWS))
    return np.asarray(sum(weights[part] @ points[part] for part in parts) / weights[rows].sum())
