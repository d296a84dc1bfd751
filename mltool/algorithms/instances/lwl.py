"""Locally weighted regression (LOESS): a weighted ridge regression on each query's nearest rows."""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from mltool.algorithms.feasibility import refuse_if_too_slow
from mltool.algorithms.instances.neighbour_model import (
    SCORED_ROWS,
    Hyperparameters,
    NeighbourModel,
    best_over_folds,
    hyperparameter_grid,
    select_hyperparameters,
    training_fields,
)
from mltool.algorithms.spatial import PointLearner
from mltool.core.arrays import Floats, Ints, blocks
from mltool.encoders.distances import BLOCK_CELLS
from mltool.encoders.neighbours import NearestPoints
from mltool.encoders.points import LazyPointMatrix
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.dataset import Dataset, Task
from mltool.interfaces.learner import Encoded, ReportTable
from mltool.runtime.run import Run

NEIGHBOUR_COUNTS = (60, 25, 150)  # Each grid's first value serves a table too small to validate on.
PENALTIES = (1.0, 0.01, 0.1, 10.0)
VALIDATION_ROWS = 400  # The most rows on which the grid is scored.
BANDWIDTH_FACTOR = 1.2  # The tricube kernel's bandwidth, as a multiple of the farthest neighbour's distance.
ROUNDING = 1e-12  # Added to a Gram matrix's diagonal, so that its rounding cannot undo the penalty.


class _RidgeSystem(NamedTuple):
    """A ridge regression for each query, whose prediction is the targets' mean plus left @ gram⁻¹ @ right."""

    gram: Floats
    left: Floats
    right: Floats


class LoessModel(NeighbourModel, frozen=True):
    """A fitted LOESS model. It keeps its rows, and does its regressions when it predicts."""

    penalty: float

    def predict_from(self, queries: Floats, nearest: NearestPoints) -> Floats:
        return self.predict_grid(queries, nearest, [{"neighbours": self.neighbours, "penalty": self.penalty}])[0]

    def predict_grid(self, queries: Floats, nearest: NearestPoints, grid: list[Hyperparameters]) -> list[Floats]:
        indices, distances = nearest.first(grid[0]["neighbours"])
        bandwidth = np.maximum(BANDWIDTH_FACTOR * distances[:, -1:], 1e-300)
        penalties = [combination["penalty"] for combination in grid]
        weights = self.sample_weights(indices) * (1 - (distances / bandwidth) ** 3) ** 3
        cells = indices.shape[1] * (1 + (indices.shape[1] if self._is_wide else queries.shape[1]))
        parts = blocks(len(queries), max(1, BLOCK_CELLS // cells))
        if self._is_wide:
            queries = queries @ self.training_points[:].T
        return list(np.hstack([self._fit_at(queries[rows], indices[rows], weights[rows], penalties) for rows in parts]))

    @property
    def _is_wide(self) -> bool:
        """Whether there are fewer rows than features, so that the rows' Gram matrix is the smaller."""
        return len(self.training_points) < self.training_points.shape[1]

    @cached_property
    def _gram(self) -> Floats:
        points = self.training_points[:]
        return points @ points.T

    def _fit_at(self, queries: Floats, indices: Ints, weights: Floats, penalties: list[float]) -> Floats:
        """The predictions of a weighted ridge regression, for each penalty and query."""
        mean_weights = (weights / weights.sum(axis=1, keepdims=True))[:, None]
        root_weights = np.sqrt(weights)[..., None]
        y = self.targets[indices][..., None]
        means = mean_weights @ y
        build_system = self._from_products if self._is_wide else self._from_points
        gram, left, right = build_system(
            queries, indices=indices, mean_weights=mean_weights, root_weights=root_weights, y=(y - means) * root_weights
        )
        diagonal = np.einsum("qii->qi", gram)
        unpenalised = diagonal + ROUNDING * diagonal.sum(axis=1, keepdims=True)
        predictions = []
        for penalty in penalties:
            diagonal[:] = unpenalised + penalty
            predictions.append((means + left @ np.linalg.solve(gram, right))[:, 0])
        return np.array(predictions)

    def _from_points(
        self, queries: Floats, indices: Ints, mean_weights: Floats, root_weights: Floats, y: Floats
    ) -> _RidgeSystem:
        """The system from the neighbours' coordinates, in its primal or its dual form, whichever is smaller."""
        x = self.training_points[indices.ravel()].reshape(*indices.shape, queries.shape[1])
        centres = mean_weights @ x
        x -= centres
        x *= root_weights
        offsets = queries[:, None] - centres
        if x.shape[2] > x.shape[1]:
            return _RidgeSystem(gram=x @ x.mT, left=offsets @ x.mT, right=y)
        return _RidgeSystem(gram=x.mT @ x, left=offsets, right=x.mT @ y)

    def _from_products(
        self, products: Floats, indices: Ints, mean_weights: Floats, root_weights: Floats, y: Floats
    ) -> _RidgeSystem:
        """The dual system from inner products alone. `products` are those of the queries with every stored row."""
        gram = self._gram.take(indices[..., None] * len(self._gram) + indices[:, None])
        np.einsum("qii->qi", gram)[:] *= 1 + ROUNDING
        column_means = mean_weights @ gram
        gram -= column_means
        gram -= gram @ mean_weights.mT
        gram *= root_weights * root_weights.mT
        left = np.take_along_axis(products, indices, 1)[:, None] - column_means
        return _RidgeSystem(gram=gram, left=(left - left @ mean_weights.mT) * root_weights.mT, right=y)

    def describe(self, encoder: Any, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        title = f"Fits a local linear model to the nearest of the {len(self.points):,} rows that the model keeps"
        return [ReportTable("neighbours", title, [{"neighbours": self.neighbours, "penalty": self.penalty}])]


class ValidatedLoess(LoessModel, frozen=True):
    """What a fit on a fold returns, and is never stored: the model, with its predictions for the held-out rows."""

    validation_predictions: Floats

    def held_out_predictions(self) -> Floats:
        return self.validation_predictions


class LocallyWeighted(PointLearner, frozen=True):
    """LOESS: a linear fit to each row's neighbours, tricube-weighted (Cleveland, 1979). The model keeps its rows."""

    tasks = {Task.REGRESSION}
    slow_to_predict = True

    neighbours: (
        Annotated[int, Meta(ge=1, le=10_000, description="Rows in each fit; auto cross-validates"), Tune(10, 500)]
        | None
    ) = None
    penalty: (
        Annotated[
            float,
            Meta(gt=0, le=1e12, description="L2 penalty on each local fit; auto cross-validates"),
            Tune(1e-3, 100),
        ]
        | None
    ) = None

    @property
    def needs_validation(self) -> bool:
        return self.neighbours is None or self.penalty is None

    def with_choices(self, trials: Sequence[LoessModel], growth: float) -> Self:
        return replace(self, **best_over_folds(self._grid(), trials))

    def fit(self, data: Encoded[LazyPointMatrix], run: Run) -> LoessModel:
        rows, width = data.x.shape
        count = min(self.neighbours or max(NEIGHBOUR_COUNTS), len(data.x))
        seconds = min(rows, SCORED_ROWS) * count * width * min(count, width) * 1e-10
        refuse_if_too_slow(self, seconds, f"{count:,} neighbours in {width:,} dimensions", "knn", run)
        model = LoessModel(**training_fields(self, data, run), penalty=1.0)
        return select_hyperparameters(
            model, self._grid(), data.held_out, run, max_rows=VALIDATION_ROWS, validated=ValidatedLoess
        )

    def _grid(self) -> list[Hyperparameters]:
        return hyperparameter_grid(self, neighbours=NEIGHBOUR_COUNTS, penalty=PENALTIES)
