from typing import Annotated

import numpy as np
from msgspec import Meta

from mltool.algorithms.projection.axes import principal_axes
from mltool.algorithms.spatial import SpatialLearner, within_limit
from mltool.core.arrays import Floats
from mltool.core.errors import require_match
from mltool.encoders.distances import Distances, squared_lengths
from mltool.encoders.points import PointMatrix
from mltool.interfaces.dataset import Task
from mltool.interfaces.learner import Encoded
from mltool.interfaces.unsupervised import UnsupervisedFit
from mltool.kernels.placing import improve_places
from mltool.runtime.run import Run

STRIDE = 1.8  # Going past each safe step still lowers the stress, and sooner.
TOLERANCE = 1e-4
PLACING_STEPS = 10
SAME = 1e-12  # Squared distances below this share of the points' own squared lengths are rounding.


class SammonMap(UnsupervisedFit, frozen=True):
    """A new row goes where its own stress is least, while the training rows stay where they are."""

    points: Floats
    places: Floats

    def __post_init__(self) -> None:
        require_match(self.points.ndim == self.places.ndim == 2 and len(self.points) == len(self.places), "points")
        require_match(1 <= self.places.shape[1] <= 3, "dimensions")

    def kept_rows(self) -> int:
        return len(self.points)

    def outputs(self) -> dict[str, type]:
        return {f"sammon{index + 1}": float for index in range(self.places.shape[1])}

    def predict(self, x: PointMatrix) -> Floats:
        distances, anchors = Distances(self.points), _in_three_dimensions(self.places)

        def place(points: Floats) -> Floats:
            closeness = _closeness(distances, points)
            is_known = closeness.min(axis=1) == 0
            places = anchors[np.where(is_known, closeness.argmin(axis=1), closeness.argmax(axis=1))]
            closeness[is_known] = 0
            improve_places(places, 0, anchors, closeness, PLACING_STEPS, 1.5)
            return places

        return np.concatenate([place(x[rows]) for rows in distances.blocks(len(x))])[:, : self.places.shape[1]]


class Sammon(SpatialLearner, frozen=True):
    """A map that keeps the distances between rows, the short ones most (Sammon, 1969). The model keeps its rows."""

    tasks = {Task.PROJECTION}
    metrics = ("stress",)

    dimensions: Annotated[int, Meta(ge=1, le=3, description="Coordinates for each row")] = 2
    iterations: Annotated[int, Meta(ge=1, le=100_000, description="The most passes over the rows")] = 300
    max_rows: Annotated[int, Meta(ge=2, le=20_000, description="Past this, learn from a sample")] = 2000

    def fit(self, data: Encoded[PointMatrix], run: Run) -> SammonMap:
        points = np.unique(within_limit(data.x, self.max_rows, "sammon", run), axis=0)
        _, axes, total = principal_axes(points - points.mean(axis=0), run, self.dimensions)
        places = _in_three_dimensions(points @ axes.T)
        # Points that the start puts on one spot would never part.
        places[:, : self.dimensions] += run.random().normal(0, 1e-9 * total**0.5, (len(points), self.dimensions))
        distances = Distances(points)
        parts = [(rows.start, _closeness(distances, points[rows])) for rows in distances.blocks(len(points))]
        lengths, previous = sum((1 / closeness[closeness > 0]).sum() for _, closeness in parts), np.inf
        for _ in range(self.iterations):
            run.advance(1 / self.iterations)
            stress = lengths + sum(improve_places(places, first, places, near, 1, STRIDE) for first, near in parts)
            if previous - stress <= TOLERANCE * stress:
                break
            previous = stress
        return SammonMap(points, places[:, : self.dimensions].copy())


def _closeness(distances: Distances, points: Floats) -> Floats:
    """One over each distance, and zero between twins."""
    squared = distances.squared(points)
    return 1 / np.sqrt(np.where(squared > SAME * squared_lengths(points)[:, None], squared, np.inf))


def _in_three_dimensions(places: Floats) -> Floats:
    return np.ascontiguousarray(np.pad(places, [(0, 0), (0, 3 - places.shape[1])]))
