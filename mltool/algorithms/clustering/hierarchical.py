"""Agglomerative hierarchical clustering."""

from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta

from mltool.algorithms.clustering import clusters as shared
from mltool.algorithms.clustering.clusters import ClusterCount, Clusterer, SelectedClusters
from mltool.algorithms.spatial import sample_for_pairwise
from mltool.core.arrays import Floats, Ints, systematic_sample
from mltool.core.errors import require_match
from mltool.encoders.distances import Distances
from mltool.encoders.points import PointMatrix
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Encoded, ReportTable
from mltool.runtime.run import Run

DENDROGRAM_LEAVES = 16


class HierarchicalModel(SelectedClusters, frozen=True):
    """A fitted dendrogram, cut into clusters.

    A new row joins the cluster of its nearest training row, which suits clusters of any shape.
    """

    points: Floats
    labels: Ints
    merges: Floats  # SciPy's linkage matrix: two nodes, their distance and their rows. Merges follow the points.

    def __post_init__(self) -> None:
        super().__post_init__()
        require_match(self.points.shape == (*self.labels.shape, self.centres.shape[1]), "points and labels")
        require_match(0 <= self.labels.min() <= self.labels.max() < len(self.centres), "labels and centres")

    def kept_rows(self) -> int:
        return len(self.points)

    def assign(self, x: Floats) -> Ints:
        return self.labels[Distances(self.points).nearest(x)]

    def describe(self, encoder: Any, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        count = len(self.points)
        nodes = list[dict[str, str | float | None]]()
        clusters: list[int | None] = (self.labels + 1).tolist()
        for left, right in self.merges[:, :2].astype(np.int64).tolist():
            clusters.append(clusters[left] if clusters[left] == clusters[right] else None)

        def visit(node: int, parent: int | None) -> None:
            *children, height, rows = self.merges[node - count].tolist() if node >= count else (0.0, 1)
            nodes.append({"node": node, "parent": parent, "height": height, "rows": int(rows)})
            nodes[-1]["cluster"] = clusters[node]
            if node > len(clusters) - DENDROGRAM_LEAVES:
                for child in children:
                    visit(int(child), node)

        visit(len(clusters) - 1, None)
        return [ReportTable("dendrogram", "Top of the dendrogram", nodes), *super().describe(encoder, dataset, labels)]


class Hierarchical(Clusterer, frozen=True):
    """Agglomerative: merges the closest clusters in turn, then cuts the dendrogram. The model keeps its rows."""

    clusters: ClusterCount = None
    linkage: Annotated[
        Literal["ward", "average", "complete", "single", "weighted", "centroid", "median"],
        Meta(description="The distance between two clusters"),
    ] = "ward"
    max_rows: Annotated[int, Meta(ge=2, le=30_000, description="Past this, learn from a sample")] = 5000

    def fit(self, data: Encoded[PointMatrix], run: Run) -> HierarchicalModel:
        from scipy.cluster.hierarchy import linkage
        from scipy.spatial.distance import pdist

        points = sample_for_pairwise(data.x, self.max_rows, "hierarchical", run)
        counts = shared.counts_to_try(points, self.clusters)
        merges = linkage(pdist(points), self.linkage) if len(points) > 1 else np.empty((0, 4))
        count = counts[0]
        tried = shared.CountScores()
        if len(counts) > 1:
            rows = systematic_sample(len(points), shared.SILHOUETTE_ROWS)
            count, tried = shared.best_silhouette(points[rows], {count: _cut(merges, count)[rows] for count in counts})
        labels = _cut(merges, count)
        totals = shared.cluster_totals(points, labels, count)
        return HierarchicalModel(
            centres=totals[:, :-1] / totals[:, -1:], tried=tried, points=points, labels=labels, merges=merges
        )


def _cut(merges: Floats, count: int) -> Ints:
    """Each point's cluster before the last merges. Unlike a cut at a height, this is exact where heights tie."""
    points = len(merges) + 1
    roots = list(range(2 * points - count))
    for merge, (left, right) in reversed(list(enumerate(merges[: points - count, :2].astype(int).tolist(), points))):
        roots[left] = roots[right] = roots[merge]
    _, labels, sizes = np.unique(roots[:points], return_inverse=True, return_counts=True)
    return np.argsort(shared.largest_first(sizes))[labels]
