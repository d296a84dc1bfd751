"""k-nearest neighbours, for classification and regression."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self, TypeAlias

import numpy as np
from msgspec import Meta, field
from msgspec.structs import replace

from mltool.algorithms.instances.neighbour_model import (
    Hyperparameters,
    NeighbourModel,
    best_over_folds,
    hyperparameter_grid,
    select_hyperparameters,
    training_fields,
)
from mltool.algorithms.spatial import PointLearner
from mltool.core.arrays import Floats
from mltool.core.errors import require_match
from mltool.encoders.neighbours import NearestPoints
from mltool.encoders.points import LazyPointMatrix
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Encoded, ReportTable
from mltool.runtime.run import Run

Weighting: TypeAlias = Literal["uniform", "distance"]

# Each grid's first value serves a table too small to validate on.
NEIGHBOUR_COUNTS = (5, 1, 2, 3, 8, 12, 18, 27, 40, 64)
WEIGHTINGS: tuple[Weighting, ...] = ("distance", "uniform")
SMOOTHINGS = (0.5, 0.02, 0.1, 2.0)
VALIDATION_ROWS = 2000  # The most rows on which the grid is scored.


class KnnModel(NeighbourModel, frozen=True):
    """A fitted k-nearest-neighbours model: the neighbours' weighted vote, or their weighted mean."""

    weighting: Weighting
    smoothing: float
    class_priors: Floats = field(name="shares")  # Empty for regression.

    def __post_init__(self) -> None:
        super().__post_init__()
        require_match(self.class_priors.ndim == 1, "classes")
        if len(self.class_priors):
            require_match(0 <= self.targets.min() <= self.targets.max() < len(self.class_priors), "targets and classes")

    def predict_from(self, queries: Floats, nearest: NearestPoints) -> Floats:
        indices, distances = nearest.first(self.neighbours)
        votes = self.sample_weights(indices)
        if self.weighting == "distance":  # Exact matches of the query, if there are any, take all the votes.
            votes *= np.divide(distances[:, :1], distances, out=np.ones(distances.shape), where=distances > 0)
        votes /= votes.sum(axis=1, keepdims=True)
        if not (classes := len(self.class_priors)):
            return np.vecdot(votes, self.targets[indices])[:, None]
        cells = np.arange(len(indices))[:, None] * classes + self.targets[indices].astype(np.int64)
        class_votes = np.bincount(cells.ravel(), votes.ravel(), len(indices) * classes).reshape(-1, classes)
        return (self.neighbours * class_votes + self.smoothing * self.class_priors) / (self.neighbours + self.smoothing)

    def describe(self, encoder: Any, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        row: dict[str, str | float | None] = {"neighbours": self.neighbours, "weighting": self.weighting}
        row |= {"smoothing": self.smoothing} if labels else {}
        return [ReportTable("neighbours", f"Predicts from the {len(self.points):,} rows that the model keeps", [row])]


class ValidatedKnn(KnnModel, frozen=True):
    """What a fit on a fold returns, and is never stored: the model, with its predictions for the held-out rows."""

    validation_predictions: Floats

    def held_out_predictions(self) -> Floats:
        return self.validation_predictions


class NearestNeighbours(PointLearner, frozen=True):
    """The vote or the mean of the k most similar training rows (Cover and Hart, 1967). The model keeps its rows."""

    slow_to_predict = True

    neighbours: (
        Annotated[int, Meta(ge=1, le=10_000, description="k, the rows that vote; auto cross-validates"), Tune(1, 200)]
        | None
    ) = None
    weighting: (
        Annotated[Weighting, Meta(description="Equal votes, or one over the distance; auto cross-validates"), Tune()]
        | None
    ) = None
    smoothing: (
        Annotated[float, Meta(ge=0, le=1e6, description="Pseudo-votes, split by the class priors; auto is chosen")]
        | None
    ) = None

    @property
    def needs_validation(self) -> bool:
        return self.neighbours is None or self.weighting is None

    def with_choices(self, trials: Sequence[KnnModel], growth: float) -> Self:
        return replace(self, **best_over_folds(self._grid(), trials))

    def fit(self, data: Encoded[LazyPointMatrix], run: Run) -> KnnModel:
        class_counts = (
            np.bincount(data.y.astype(np.int64), data.weights, data.classes) + 0.1 if data.classes else np.empty(0)
        )
        model = KnnModel(
            **training_fields(self, data, run),
            weighting="uniform",
            smoothing=0.0,
            class_priors=class_counts / class_counts.sum(),
        )
        return select_hyperparameters(
            model, self._grid(), data.held_out, run, max_rows=VALIDATION_ROWS, validated=ValidatedKnn
        )

    def _grid(self) -> list[Hyperparameters]:
        return hyperparameter_grid(self, neighbours=NEIGHBOUR_COUNTS, weighting=WEIGHTINGS, smoothing=SMOOTHINGS)
