"""The model of a learner that keeps its training rows, and looks up the nearest ones for each new row."""

from collections.abc import Sequence
from itertools import groupby, product
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from msgspec.structs import replace

from mltool.algorithms.feasibility import refuse_if_hopeless
from mltool.algorithms.instances.stored import StoredRows
from mltool.core.arrays import Floats, Ints, blocks, spread_sample
from mltool.core.errors import require_match
from mltool.encoders.neighbours import QUERY_ROWS, Nearest, leaf_order, search_seconds
from mltool.encoders.points import LazyPointMatrix, PointMatrix
from mltool.interfaces.learner import Encoded, Learner
from mltool.runtime.run import Run
from mltool.validation.held_out_loss import held_out_loss, summed_losses

SCORED_ROWS = 6000  # About as many as are looked up to choose settings and to write the report.

Choice: TypeAlias = dict[str, Any]  # Values for some fields, which the learner and its model name alike.


class NearestCases(NamedTuple):
    """A row for each query, nearest first."""

    rows: Ints  # 1 is the first row of the training table.
    distances: Floats
    targets: Floats  # As the learner saw them: class numbers, or values after any `--log-target`.


class Cases(StoredRows, frozen=True):
    rows: Ints
    targets: Floats
    weights: Floats  # Empty where rows have none.
    neighbours: int
    losses: Floats  # Of each choice of settings, where rows were held out.

    def __post_init__(self) -> None:
        require_match(self.points.ndim == 2 and 1 <= self.neighbours <= len(self.points), "points and neighbours")
        require_match(self.rows.shape == self.targets.shape == (len(self.points),), "points and targets")
        require_match(self.weights.shape in ((0,), self.rows.shape), "points and weights")

    def nearest_cases(self, x: PointMatrix, count: int) -> NearestCases:
        """The explanation of a prediction: the training rows that are most like each row of `x`."""
        places, distances = self.neighbourhood.nearest(x, count)
        return NearestCases(self.rows[places], distances, self.targets[places])

    def predict(self, x: PointMatrix) -> Floats:
        parts = (x[rows] for rows in blocks(len(x), QUERY_ROWS))
        return np.concatenate([self.answer(part, self.neighbourhood.nearest(part, self.neighbours)) for part in parts])

    def answer(self, queries: Floats, nearest: Nearest) -> Floats:
        """The predictions, from the first `neighbours` of each query's nearest points."""
        raise NotImplementedError

    def answers(self, queries: Floats, nearest: Nearest, choices: list[Choice]) -> list[Floats]:
        """`answer` with each of some choices, which agree in their `neighbours`."""
        return [replace(self, **choice).answer(queries, nearest) for choice in choices]

    def held_out_predictions(self) -> Floats | None:
        return vars(self).get("_held_out")

    def weights_at(self, places: Ints) -> Floats:
        return self.weights[places] if len(self.weights) else np.ones(places.shape)


Kind = TypeVar("Kind", bound=Cases)


def cases_of(learner: Learner, data: Encoded[LazyPointMatrix], run: Run) -> dict[str, Any]:
    """The fields of `Cases`, with nothing chosen yet."""
    rows, width = data.x.shape
    refuse_if_hopeless(learner, search_seconds(min(rows, SCORED_ROWS), rows, width), f"{rows:,} rows", "boosting", run)
    order = leaf_order(points := data.x.compact())
    points.reorder(order)
    return {
        "points": points.numbers,
        "marks": points.marks,
        "rows": order + 1 if data.dataset.row_numbers is None else data.dataset.row_numbers[order],
        "targets": data.y[order],
        "weights": np.empty(0) if data.weights is None else data.weights[order],
        "neighbours": 1,
        "losses": np.empty(0),
    }


def choices_of(learner: Learner, **candidates: Sequence[object]) -> list[Choice]:
    """Every combination of candidates, with the learner's own value for each setting that was given."""
    options = (
        values if getattr(learner, name) is None else [getattr(learner, name)] for name, values in candidates.items()
    )
    return [dict(zip(candidates, values, strict=True)) for values in product(*options)]


def tried_on(model: Kind, choices: list[Choice], held_out: Encoded[Any] | None, most_rows: int, run: Run) -> Kind:
    """The model with the best choice, or with the first if nothing is held out. One search serves them all."""
    choices = [choice | {"neighbours": min(choice["neighbours"], len(model.points))} for choice in choices]
    if held_out is None:
        return replace(model, **choices[0])
    queries, count = held_out.x[:], max(choice["neighbours"] for choice in choices)
    block = min(-(-len(queries) // 2), QUERY_ROWS)  # So that two threads share a short search.
    nearest = model.neighbourhood.nearest(queries, count, run, block)
    rows = spread_sample(len(held_out.y), most_rows)
    sample, dataset = (queries[rows], nearest.take(rows)), held_out.dataset.take(rows)

    def answers(alike: list[Choice]) -> list[Floats]:
        run.advance(0)
        return model.answers(*sample, alike)

    groups = [list(alike) for _, alike in groupby(choices, lambda choice: choice["neighbours"])]
    said = [one for found in run.map(answers, groups) for one in found]
    losses = np.array([held_out_loss(dataset, one, run.goal) for one in said])
    best = replace(model, **choices[losses.argmin()], losses=losses)
    vars(best)["_held_out"] = said[losses.argmin()] if len(dataset) == len(queries) else best.answer(queries, nearest)
    return best


def best_of(choices: list[Choice], trials: Sequence[Cases]) -> Choice:
    losses = summed_losses(trial.losses for trial in trials)
    return choices[0 if losses is None else losses.argmin()]
