from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Annotated, Self

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from mltool.algorithms.linear.descent import BLOCK_ROWS, MAX_GRAM_WIDTH, descend, row_weights
from mltool.algorithms.linear.hyperplane import Hyperplane
from mltool.algorithms.losses import SquaredLoss
from mltool.core.arrays import Floats, blocks
from mltool.core.dataset import Task
from mltool.core.learner import Encoded, Learner
from mltool.core.run import Run
from mltool.features.standardized import Design, Standardized

PATH = [10 ** (half / 2) for half in range(10, -7, -1)]
PATIENCE = 2


class ShrunkHyperplane(Hyperplane, frozen=True):
    penalty: float


class Ridge(Learner, frozen=True):
    """Least squares with the weights shrunk towards zero (Hoerl and Kennard, 1970)."""

    tasks = {Task.REGRESSION}
    view = Standardized

    penalty: (
        Annotated[float, Meta(gt=0, le=1e12, description="Strength of the L2 penalty; auto cross-validates")] | None
    ) = None

    @property
    def undecided(self) -> bool:
        return self.penalty is None

    def settled(self, trials: Sequence[ShrunkHyperplane], growth: float) -> Self:
        chosen = float(np.exp(np.mean(np.log([trial.penalty for trial in trials] or [1.0]))))
        return replace(self, penalty=self.penalty or chosen)

    def fit(self, data: Encoded[Design], run: Run) -> ShrunkHyperplane:
        solve = _solve_exactly if data.x.width <= MAX_GRAM_WIDTH else _solve_by_descent
        path = solve(data, [self.penalty] if self.penalty else PATH, run)
        if data.held_out is None:
            return next(path)
        tried, errors = [], []
        for model in path:
            misses = model.scores(data.held_out.x)[0] - data.held_out.y
            tried.append(model)
            errors.append(misses**2 @ row_weights(data.held_out))
            if len(errors) - np.argmin(errors) > PATIENCE and model.penalty < 100:
                break
        return tried[np.argmin(errors)]


def _solve_exactly(data: Encoded[Design], penalties: list[float], run: Run) -> Iterator[ShrunkHyperplane]:
    """One eigendecomposition serves every penalty."""
    weights = row_weights(data)
    mean = np.average(data.y, weights=weights)

    def sums_of(rows: slice) -> Floats:
        x, own = data.x.block(rows), weights[rows]
        return np.vstack([x.column_sums(np.vstack([own, own * (data.y[rows] - mean)])), x.gram(own)])

    sums = reduce(np.add, run.map(sums_of, blocks(len(weights), BLOCK_ROWS)))
    totals, moments, gram = sums[0], sums[1], sums[2:]
    centres = totals / weights.sum()
    spreads, axes = np.linalg.eigh(gram - np.outer(centres, totals))
    for penalty in penalties:
        solution = axes @ (axes.T @ moments / (np.maximum(spreads, 0) + penalty))
        yield ShrunkHyperplane(solution[None], np.array([mean - centres @ solution]), "identity", penalty)


def _solve_by_descent(data: Encoded[Design], penalties: list[float], run: Run) -> Iterator[ShrunkHyperplane]:
    model = None
    for penalty in penalties:
        model = descend(data, SquaredLoss(), penalty, run, start=model)
        yield ShrunkHyperplane(model.weights, model.intercepts, model.link, penalty)
