from typing import Annotated

import numpy as np
from msgspec import Meta

from mltool.algorithms.clustering.lloyd import settle
from mltool.algorithms.instances.prototypes import Codebook, Prototypes, calibrated
from mltool.algorithms.linear.descent import row_weights
from mltool.algorithms.spatial import PointLearner
from mltool.core.arrays import Ints
from mltool.core.dataset import Task
from mltool.core.learner import Encoded
from mltool.core.run import Run
from mltool.features.points import Cloud


class SeededKMeans(PointLearner, frozen=True):
    """k-means with a cluster for each class, started from its labelled rows (Basu, Banerjee and Mooney, 2002)."""

    tasks = {Task.CLASSIFICATION}
    uses_unlabelled = True

    keep_labels: Annotated[bool, Meta(description="Labelled rows stay in their class's cluster")] = True

    def fit(self, data: Encoded[Cloud], run: Run) -> Prototypes:
        points, weights, unlabelled = data.x[:], row_weights(data), np.flatnonzero(np.isnan(data.y))

        def place(seeds: Ints, run: Run) -> Codebook:
            members = [seeds[data.y[seeds] == own] for own in range(data.classes)]
            centres = np.array([np.average(points[rows], 0, weights[rows]) for rows in members if len(rows)])
            free = unlabelled if self.keep_labels else np.concatenate([seeds, unlabelled])
            if len(free):
                sizes = np.array([max(weights[rows].sum(), 1) for rows in members if len(rows)]) * self.keep_labels
                centres = settle(points[free], weights[free], centres, run, held=sizes).centres
            return Codebook(centres, np.array([min(len(rows), 1) for rows in members]))

        return calibrated(place, points, data, run)
