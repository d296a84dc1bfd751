"""A self-organising map, trained by the batch algorithm."""

from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from mltool.algorithms.clustering.clusters import Clusterer, ClusterModel, cluster_totals
from mltool.algorithms.projection.axes import principal_axes
from mltool.algorithms.spatial import sample_points
from mltool.core.arrays import Floats, blocks
from mltool.core.errors import require_match
from mltool.encoders.distances import Distances
from mltool.encoders.points import PointMatrix
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Encoded, ReportTable
from mltool.runtime.run import Run

ORDERING_ROWS = 50_000  # While the neighbourhood shrinks, a sample is enough.
FINAL_EPOCHS = 3
BLOCK_ROWS = 16_384

Side = Annotated[int, Meta(ge=1, le=100, description="Units along this side of the map; auto grows with the rows")]


class SomModel(ClusterModel, frozen=True):
    """A fitted self-organising map. Each unit is a cluster, and they are numbered along the rows of the map."""

    width: int

    def __post_init__(self) -> None:
        super().__post_init__()
        require_match(self.width > 0 and len(self.centres) % self.width == 0, "units and width")

    def outputs(self) -> dict[str, type]:
        return super().outputs() | {"map_row": int, "map_column": int}

    def predict(self, x: PointMatrix) -> Floats:
        units = self.assign(x[:])
        return np.column_stack([units, *np.divmod(units, self.width)]) + 1.0

    def row_metrics(self, x: Floats, outputs: Floats) -> dict[str, Floats]:
        distances = Distances(self.centres)
        second_best = np.empty(len(x), np.int64)
        for rows in distances.blocks(len(x)):
            squared = distances.squared(x[rows])
            squared[np.arange(len(squared)), outputs[rows, 0].astype(np.int64) - 1] = np.inf
            second_best[rows] = squared.argmin(axis=1)
        grid_distances = np.abs(np.column_stack(np.divmod(second_best, self.width)) + 1 - outputs[:, 1:]).max(axis=1)
        metrics = super().row_metrics(x, outputs)
        return metrics | {
            "quantisation_error": np.sqrt(metrics["inertia"]),
            "topographic_error": 1.0 * (grid_distances > 1),
        }

    def describe(self, encoder: Any, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        positions = (divmod(unit, self.width) for unit in range(len(self.centres)))
        units = [
            {"cluster": unit, "row": row + 1, "column": column + 1} for unit, (row, column) in enumerate(positions, 1)
        ]
        return [ReportTable("map", "Rows in each unit of the map", units)]


class SelfOrganisingMap(Clusterer, frozen=True):
    """A self-organising map: a grid of clusters in which neighbours are alike, by Kohonen's batch rule."""

    metrics = ("quantisation_error", "topographic_error", *Clusterer.metrics)

    width: Side | None = None
    height: Side | None = None
    epochs: Annotated[int, Meta(ge=1, le=10_000, description="Passes while the neighbourhood shrinks")] = 30
    radius: Annotated[
        float, Meta(ge=0.1, le=100, description="The final neighbourhood radius, in units of the map")
    ] = 0.7

    def fit(self, data: Encoded[PointMatrix], run: Run) -> SomModel:
        side = min(max(round(len(data.x) ** 0.25), 2), 10)
        width = self.width or side
        height = self.height or side
        sample = sample_points(data.x, ORDERING_ROWS, run)
        centres = _pca_grid(sample, width, height, run)
        radii = np.geomspace(max(width / 3, height / 3, self.radius), self.radius, self.epochs)
        epochs: list[tuple[PointMatrix, float]] = [
            *((sample, radius) for radius in radii),
            *[(data.x, self.radius)] * FINAL_EPOCHS,
        ]
        for points, radius in epochs:
            totals = _unit_totals(points, centres, run).reshape(height, width, -1)
            # A Gaussian neighbourhood is a blur down the map and then one across it.
            totals = _neighbourhood_weights(width, radius) @ np.tensordot(
                _neighbourhood_weights(height, radius), totals, 1
            )
            centres = (totals[..., :-1] / totals[..., -1:]).reshape(centres.shape)
            run.advance(1 / len(epochs))
        return SomModel(centres, width)


def _pca_grid(points: Floats, width: int, height: int, run: Run) -> Floats:
    """The initial units: a grid on the plane of the first two principal components, its longer side along the first."""
    variances, axes, _ = principal_axes(points, run, 2)
    grid = np.stack(np.meshgrid(np.linspace(-1, 1, width), np.linspace(-1, 1, height)), axis=-1).reshape(-1, 2)
    spans = np.sqrt(variances[:2, None]) * axes
    return (grid if width >= height else grid[:, ::-1])[:, : len(spans)] @ spans


def _unit_totals(points: PointMatrix, centres: Floats, run: Run) -> Floats:
    """For each unit, the sum of the points that it matches best, and then their number."""
    distances = Distances(centres)

    def totals(rows: slice) -> Floats:
        block = points[rows]
        return cluster_totals(block, distances.nearest(block), len(centres))

    return np.asarray(sum(run.map(totals, blocks(len(points), BLOCK_ROWS))))


def _neighbourhood_weights(length: int, radius: float) -> Floats:
    """The Gaussian neighbourhood weights along one side of the map.

    They are never quite zero, so that a unit far from every row still has a mean.
    """
    steps = np.subtract.outer(np.arange(length), np.arange(length)) / radius
    return np.exp(-np.minimum(steps**2 / 2, 100))
