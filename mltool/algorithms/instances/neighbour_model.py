"""What k-nearest neighbours and locally weighted regression share: the model, and hyperparameter selection."""

from collections.abc import Callable, Sequence
from itertools import groupby, product
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from msgspec.structs import asdict, replace

from mltool.algorithms.feasibility import refuse_if_too_slow
from mltool.algorithms.instances.stored import StoredRows
from mltool.core.arrays import Floats, Ints, blocks, systematic_sample
from mltool.core.errors import require_match
from mltool.encoders.neighbours import QUERY_ROWS, NearestPoints, leaf_order, search_seconds
from mltool.encoders.points import LazyPointMatrix, PointMatrix
from mltool.interfaces.learner import Encoded, Learner
from mltool.runtime.run import Run
from mltool.validation.held_out_loss import held_out_loss, summed_losses

SCORED_ROWS = 6000  # About as many as are looked up to select hyperparameters and to write the report.

Hyperparameters: TypeAlias = dict[str, Any]  # By field name, which the learner and its model name alike.


class NearestRows(NamedTuple):
    """The nearest training rows: each array has a row for each query, nearest first."""

    rows: Ints  # 1 is the first row of the training table.
    distances: Floats
    targets: Floats  # As the learner saw them: class numbers, or values after the `log_target` option's transform.


class NeighbourModel(StoredRows, frozen=True):
    """A model that predicts each row from its nearest training rows."""

    rows: Ints  # Each point's row number in the training table.
    targets: Floats
    weights: Floats  # Empty where rows have none.
    neighbours: int
    losses: Floats  # The validation loss of each hyperparameter combination; empty if no rows were held out.

    def __post_init__(self) -> None:
        require_match(self.points.ndim == 2 and 1 <= self.neighbours <= len(self.points), "points and neighbours")
        require_match(self.rows.shape == self.targets.shape == (len(self.points),), "points and targets")
        require_match(self.weights.shape in ((0,), self.rows.shape), "points and weights")

    def nearest_rows(self, x: PointMatrix, count: int) -> NearestRows:
        """The `count` training rows nearest to each row of `x`, which explain its prediction."""
        indices, distances = self.neighbourhood.nearest(x, count)
        return NearestRows(self.rows[indices], distances, self.targets[indices])

    def predict(self, x: PointMatrix) -> Floats:
        parts = (x[rows] for rows in blocks(len(x), QUERY_ROWS))
        return np.concatenate(
            [self.predict_from(part, self.neighbourhood.nearest(part, self.neighbours)) for part in parts]
        )

    def predict_from(self, queries: Floats, nearest: NearestPoints) -> Floats:
        """The predictions, from the first `neighbours` of each query's nearest points."""
        raise NotImplementedError

    def predict_grid(self, queries: Floats, nearest: NearestPoints, grid: list[Hyperparameters]) -> list[Floats]:
        """The predictions under each hyperparameter combination. All of them have the same `neighbours`."""
        return [replace(self, **combination).predict_from(queries, nearest) for combination in grid]

    def sample_weights(self, indices: Ints) -> Floats:
        """The sample weights of these stored rows."""
        return self.weights[indices] if len(self.weights) else np.ones(indices.shape)


Kind = TypeVar("Kind", bound=NeighbourModel)


def training_fields(learner: Learner, data: Encoded[LazyPointMatrix], run: Run) -> dict[str, Any]:
    """The fields of `NeighbourModel` for these training rows, before any hyperparameter is selected."""
    rows, width = data.x.shape
    refuse_if_too_slow(learner, search_seconds(min(rows, SCORED_ROWS), rows, width), f"{rows:,} rows", "boosting", run)
    points = data.x.compact()
    order = leaf_order(points)
    points.reorder(order)
    return {
        "points": points.numbers,
        "sparse_columns": points.sparse_columns,
        "rows": order + 1 if data.dataset.row_numbers is None else data.dataset.row_numbers[order],
        "targets": data.y[order],
        "weights": np.empty(0) if data.weights is None else data.weights[order],
        "neighbours": 1,
        "losses": np.empty(0),
    }


def hyperparameter_grid(learner: Learner, **candidates: Sequence[object]) -> list[Hyperparameters]:
    """Every combination of the candidate values. A setting that the user gave keeps its value."""
    options = (
        values if getattr(learner, name) is None else [getattr(learner, name)] for name, values in candidates.items()
    )
    return [dict(zip(candidates, values, strict=True)) for values in product(*options)]


def select_hyperparameters(
    model: Kind,
    grid: list[Hyperparameters],
    held_out: Encoded[Any] | None,
    run: Run,
    *,
    max_rows: int,
    validated: Callable[..., Kind],
) -> Kind:
    """The model with the combination of least validation loss, or with the first if no rows are held out.

    One neighbour search serves every combination. At most `max_rows` validation rows are scored.
    `validated` is the subclass of the model that also holds its predictions for the held-out rows.
    """
    grid = [combination | {"neighbours": min(combination["neighbours"], len(model.points))} for combination in grid]
    if held_out is None:
        return replace(model, **grid[0])
    queries = held_out.x[:]
    count = max(combination["neighbours"] for combination in grid)
    block = min(-(-len(queries) // 2), QUERY_ROWS)  # So that two threads share a short search.
    nearest = model.neighbourhood.nearest(queries, count, run, block)
    rows = systematic_sample(len(held_out.y), max_rows)
    sample_queries = queries[rows]
    sample_nearest = nearest.take(rows)
    dataset = held_out.dataset.take(rows)

    def predict_group(group: list[Hyperparameters]) -> list[Floats]:
        run.advance(0)
        return model.predict_grid(sample_queries, sample_nearest, group)

    groups = [list(group) for _, group in groupby(grid, lambda combination: combination["neighbours"])]
    predictions = [one for found in run.map(predict_group, groups) for one in found]
    losses = np.array([held_out_loss(dataset, one, run.goal) for one in predictions])
    best = replace(model, **grid[losses.argmin()], losses=losses)
    best_predictions = (
        predictions[losses.argmin()] if len(dataset) == len(queries) else best.predict_from(queries, nearest)
    )
    return validated(**asdict(best), validation_predictions=best_predictions)


def best_over_folds(grid: list[Hyperparameters], trials: Sequence[NeighbourModel]) -> Hyperparameters:
    """The combination with the least loss over the folds, or the first if there are no folds."""
    losses = summed_losses(trial.losses for trial in trials)
    return grid[0 if losses is None else losses.argmin()]
