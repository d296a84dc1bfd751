"""Sammon mapping: multidimensional scaling that weights short distances most."""

from typing import Annotated

import numpy as np
from msgspec import Meta, field

from mltool.algorithms.projection.axes import principal_axes
from mltool.algorithms.spatial import UnsupervisedPointLearner, sample_for_pairwise
from mltool.core.arrays import Floats
from mltool.core.errors import require_match
from mltool.encoders.distances import Distances, squared_lengths
from mltool.encoders.points import PointMatrix
from mltool.interfaces.dataset import Task
from mltool.interfaces.learner import Encoded
from mltool.interfaces.unsupervised import UnsupervisedFit
from mltool.kernels.placing import improve_places
from mltool.runtime.run import Run

OVER_RELAXATION = 1.8  # Going past each majorisation step still lowers the stress, and sooner.
TOLERANCE = 1e-4
TRANSFORM_STEPS = 10  # To embed a new row.
ROUNDING = 1e-12  # Squared distances below this fraction of the points' own squared lengths are rounding.


class SammonMap(UnsupervisedFit, frozen=True):
    """The training rows with their embedding. A new row goes where its own stress is least, while they stay put."""

    points: Floats
    embedding: Floats = field(name="places")

    def __post_init__(self) -> None:
        require_match(
            self.points.ndim == self.embedding.ndim == 2 and len(self.points) == len(self.embedding), "points"
        )
        require_match(1 <= self.embedding.shape[1] <= 3, "dimensions")

    def kept_rows(self) -> int:
        return len(self.points)

    def outputs(self) -> dict[str, type]:
        return {f"sammon{index + 1}": float for index in range(self.embedding.shape[1])}

    def predict(self, x: PointMatrix) -> Floats:
        distances = Distances(self.points)
        anchors = _in_three_dimensions(self.embedding)

        def embed(points: Floats) -> Floats:
            weights = _inverse_distances(distances, points)
            is_known = weights.min(axis=1) == 0
            embedding = anchors[np.where(is_known, weights.argmin(axis=1), weights.argmax(axis=1))]
            weights[is_known] = 0
            improve_places(embedding, 0, anchors, weights, TRANSFORM_STEPS, 1.5)
            return embedding

        return np.concatenate([embed(x[rows]) for rows in distances.blocks(len(x))])[:, : self.embedding.shape[1]]


class Sammon(UnsupervisedPointLearner, frozen=True):
    """An embedding that keeps distances between rows, the short ones most (Sammon, 1969). The model keeps its rows."""

    tasks = {Task.PROJECTION}
    metrics = ("stress",)

    dimensions: Annotated[int, Meta(ge=1, le=3, description="Coordinates for each row")] = 2
    iterations: Annotated[int, Meta(ge=1, le=100_000, description="The most passes over the rows")] = 300
    max_rows: Annotated[int, Meta(ge=2, le=20_000, description="Past this, learn from a sample")] = 2000

    def fit(self, data: Encoded[PointMatrix], run: Run) -> SammonMap:
        points = np.unique(sample_for_pairwise(data.x, self.max_rows, "sammon", run), axis=0)
        _, axes, total = principal_axes(points - points.mean(axis=0), run, self.dimensions)
        embedding = _in_three_dimensions(points @ axes.T)
        # Points that the start puts on one spot would never part.
        embedding[:, : self.dimensions] += run.random().normal(0, 1e-9 * total**0.5, (len(points), self.dimensions))
        distances = Distances(points)
        parts = [(rows.start, _inverse_distances(distances, points[rows])) for rows in distances.blocks(len(points))]
        total_distance = sum((1 / weights[weights > 0]).sum() for _, weights in parts)
        previous = np.inf
        for _ in range(self.iterations):
            run.advance(1 / self.iterations)
            stress = total_distance + sum(
                improve_places(embedding, first, embedding, weights, 1, OVER_RELAXATION) for first, weights in parts
            )
            if previous - stress <= TOLERANCE * stress:
                break
            previous = stress
        return SammonMap(points, embedding[:, : self.dimensions].copy())


def _inverse_distances(distances: Distances, points: Floats) -> Floats:
    """Sammon's weights: one over each distance, and zero between duplicates."""
    squared = distances.squared(points)
    return 1 / np.sqrt(np.where(squared > ROUNDING * squared_lengths(points)[:, None], squared, np.inf))


def _in_three_dimensions(embedding: Floats) -> Floats:
    """The embedding padded with zeros, since the compiled kernel works in three dimensions."""
    return np.ascontiguousarray(np.pad(embedding, [(0, 0), (0, 3 - embedding.shape[1])]))
