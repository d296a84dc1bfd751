"""What every clustering shares: numbered clusters with centres, and the choice of how many."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, TypeAlias

import numpy as np
from msgspec import Meta

from mltool.algorithms.spatial import UnsupervisedPointLearner
from mltool.core.arrays import Array, Floats, Ints, blocks
from mltool.core.errors import DataError, counted, require_match
from mltool.core.option_names import option
from mltool.encoders.distances import Distances, squared_lengths
from mltool.encoders.points import PointMatrix
from mltool.interfaces.dataset import Dataset, Task
from mltool.interfaces.learner import ReportTable
from mltool.interfaces.unsupervised import UnsupervisedFit
from mltool.kernels.centres import add_points
from mltool.validation.unsupervised_metrics import silhouettes

MAX_AUTO_CLUSTERS = 10
SILHOUETTE_ROWS = 2000  # Enough to compare silhouettes on.

ClusterCount: TypeAlias = (
    Annotated[int, Meta(ge=1, le=10_000, description=f"Number of clusters; auto tries up to {MAX_AUTO_CLUSTERS}")]
    | None
)
CountScores: TypeAlias = list[dict[str, int | float]]  # Each number of clusters that was considered, with its score.


class Clusterer(UnsupervisedPointLearner, frozen=True):
    """The base of the clustering algorithms."""

    tasks = {Task.CLUSTERING}
    metrics: ClassVar[tuple[str, ...]] = ("silhouette", "inertia")


class ClusterModel(UnsupervisedFit, frozen=True):
    """A fitted clustering, with a centre for each cluster. Arrays number the clusters from 0, and outputs from 1."""

    centres: Floats

    def __post_init__(self) -> None:
        require_match(self.centres.ndim == 2 and len(self.centres), "centres")

    def outputs(self) -> dict[str, type]:
        return {"prediction": int}

    def assign(self, x: Floats) -> Ints:
        """The cluster of each row."""
        return Distances(self.centres).nearest(x)

    def predict(self, x: PointMatrix) -> Floats:
        return (self.assign(x[:])[:, None] + 1).astype(np.float64)

    def row_metrics(self, x: Floats, outputs: Floats) -> dict[str, Floats]:
        return {"inertia": squared_lengths(x - self.centres[outputs[:, 0].astype(np.int64) - 1])}


class SelectedClusters(ClusterModel, frozen=True):
    """A clustering with the scores by which its number of clusters was selected."""

    tried: CountScores

    def describe(self, encoder: Any, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        title = f"Chose {len(self.centres)} of these; {option('settings', {'clusters': 'N'})} sets the number"
        return [ReportTable("tried", title, [dict(row) for row in self.tried])]


def counts_to_try(points: PointMatrix, given: int | None, fewest: int = 2) -> Sequence[int]:
    """The numbers of clusters to compare, or just the given one. None is above the number of distinct rows."""
    distinct = set()
    for point in (point for rows in blocks(len(points), 1024) for point in points[rows]):
        distinct.add((point + 0.0).tobytes())
        if len(distinct) == (given or MAX_AUTO_CLUSTERS):
            break
    if given and len(distinct) < given:
        raise DataError(f"{given:,} clusters are too many for {counted(len(distinct), 'different row')}")
    return [given] if given else range(fewest, min(len(distinct), len(points) - 1) + 1) or [len(distinct)]


def best_silhouette(points: Floats, labellings: dict[int, Ints]) -> tuple[int, CountScores]:
    """The number of clusters with the highest mean silhouette, and the score of each number."""
    scores = {count: float(np.nan_to_num(silhouettes(points, labels).mean())) for count, labels in labellings.items()}
    return max(scores, key=scores.__getitem__), [{"clusters": count, "silhouette": scores[count]} for count in scores]


def cluster_totals(points: Floats, labels: Ints, count: int) -> Floats:
    """For each cluster, the sum of its points and then their number."""
    totals = np.zeros((count, points.shape[1] + 1))
    add_points(points, labels, np.ones(len(points)), totals)
    return totals


def largest_first(sizes: Array) -> Ints:
    """The clusters' indices in order of falling size."""
    return np.argsort(-sizes, kind="stable")
