from typing import Annotated

import numpy as np
from msgspec import Meta

from mltool.algorithms.clustering import clusters as shared
from mltool.algorithms.clustering.clusters import ChosenClusters, Clusterer, Count
from mltool.algorithms.clustering.lloyd import best_start, coreset_of, settle
from mltool.algorithms.spatial import sample_of
from mltool.encoders.distances import Distances
from mltool.encoders.points import PointMatrix
from mltool.interfaces.learner import Encoded
from mltool.runtime.run import Run

START_BUDGET = 150_000_000  # Multiplications in one iteration of all the starts together.


class KMeans(Clusterer, frozen=True):
    """Round clusters, each the rows nearest to its mean. Starts by k-means++ (Arthur and Vassilvitskii, 2007)."""

    clusters: Count = None
    starts: Annotated[int, Meta(ge=1, le=1000, description="Random starts; auto is 10, or fewer if costly")] | None = (
        None
    )

    def fit(self, data: Encoded[PointMatrix], run: Run) -> ChosenClusters:
        counts = shared.counts_to_try(data.x, self.clusters)
        coreset, share = coreset_of(data.x, counts[-1], run), 0.4 / len(counts)
        starts = self.starts or min(max(START_BUDGET // (coreset[0].size * sum(counts)), 1), 10)
        found = {count: best_start(*coreset, count, starts, run.child(count, share)) for count in counts}
        count, tried = counts[0], shared.Tried()
        if len(counts) > 1:
            sample = sample_of(data.x, shared.CHOICE_ROWS, run)
            labellings = {count: Distances(centres).nearest(sample) for count, centres in found.items()}
            count, tried = shared.best_silhouette(sample, labellings)
        solution = settle(data.x, np.ones(len(data.x)), found[count], run.child("all rows", 0.6))
        return ChosenClusters(solution.centres[shared.largest_first(solution.sizes)], tried)
