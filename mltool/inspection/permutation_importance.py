"""How much a model relies on each column, found by shuffling it (Breiman, 2001)."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from msgspec import Struct

from mltool.core.arrays import Floats, Ints, spread_sample
from mltool.interfaces.dataset import Dataset
from mltool.modelfile.supervised import SupervisedModel
from mltool.runtime.run import Run
from mltool.validation.held_out_loss import row_losses

MOST_ROWS = 5000
MOST_SHUFFLES = 5
PREDICTIONS = 200_000  # For all the columns together, so a wide table is judged on fewer rows.
MOST_COLUMNS, GROUPS = 500, 128

Measure: TypeAlias = Callable[[Dataset, Floats, Floats], Floats]  # Of rows, their predictions, and the unshuffled ones.


class Importance(Struct, frozen=True):
    name: str
    value: float
    error: float  # The standard error, from the sample of rows.


def permutation_importance(model: SupervisedModel, data: Dataset, run: Run) -> list[Importance]:
    """The rise in log loss or RMSE with each column shuffled, greatest first.

    `data.y` is in the user's units. Rows with no target, or with a label that the model never saw, are left out.
    """
    data = data.take(np.flatnonzero(data.y < (len(model.target.labels) or np.inf)))
    names, found = _shuffled(model, data, lambda rows, predictions, _: row_losses(rows.y, predictions), run)
    before, after = found[0], found[1:]
    rises, errors = (after - before).mean(axis=1), _standard_errors(after - before)
    if not model.target.labels:  # From a difference of squares to a difference of their roots.
        roots = np.maximum(np.sqrt(after.mean(axis=1)) + np.sqrt(before.mean()), 1e-300)
        rises, errors = rises / roots, errors / roots
    return _ranked(names, rises, errors)


def sensitivity(model: SupervisedModel, data: Dataset, run: Run) -> list[Importance]:
    """How far the prediction moves with each column shuffled, which needs no answers."""
    names, found = _shuffled(model, data, _moves, run)
    return _ranked(names, found[1:].mean(axis=1), _standard_errors(found[1:]))


def _moves(_: Dataset, predictions: Floats, unshuffled: Floats) -> Floats:
    return np.asarray(np.abs(predictions - unshuffled).sum(axis=1) / min(2, predictions.shape[1]))


def _shuffled(model: SupervisedModel, data: Dataset, measure: Measure, run: Run) -> tuple[list[str], Floats]:
    """Columns, and the measure of each row in a sample: first as it is, and then with each of them shuffled."""
    most = int(np.clip(PREDICTIONS // len(data.columns), 200, MOST_ROWS))
    data = data.take(spread_sample(len(data), most))
    shuffles, random = min(MOST_SHUFFLES, most // len(data)), run.child("shuffles").random()
    donors = np.concatenate([random.permutation(len(data)) for _ in range(shuffles)])
    data = data.take(np.tile(np.arange(len(data)), shuffles))
    unshuffled = model.predict(data.columns, len(data), run)

    def measured(groups: list[Ints], measure: Measure, share: float) -> Floats:
        def with_shuffled(group: Ints) -> Floats:
            columns = list(data.columns)
            for index in group.tolist():
                columns[index] = columns[index].take(donors)
            run.advance(share / len(groups))
            return measure(data, model.predict(columns, len(data)), unshuffled)

        return np.array(list(run.map(with_shuffled, groups)))

    chosen, share = np.arange(len(data.columns)), 1.0
    if len(chosen) > MOST_COLUMNS:  # To try each one would cost the square of their number.
        chosen, share = _leading(chosen, lambda groups, share: measured(groups, _moves, share / 2).mean(axis=1)), 0.5
        run.listener.note(f"importance is for the {len(chosen)} columns that move the prediction most.")
    found = np.vstack([measure(data, unshuffled, unshuffled), measured(list(chosen[:, None]), measure, share)])
    return [data.columns[index].name for index in chosen], found.reshape(len(found), shuffles, -1).mean(axis=1)


def _leading(columns: Ints, movements: Callable[[list[Ints], float], Floats]) -> Ints:
    """Shuffle them in groups, keep the quarter that matters most, and do so again."""
    share = 1 / math.ceil(math.log(len(columns) / GROUPS, 4))
    while len(columns) > GROUPS:
        groups = [columns[first::GROUPS] for first in range(GROUPS)]
        best = np.argsort(-movements(groups, share), kind="stable")[: max(GROUPS // 4, GROUPS // len(groups[0]))]
        columns = np.sort(np.concatenate([groups[index] for index in best]))
    return columns


def _standard_errors(values: Floats) -> Floats:
    return np.asarray(values.std(axis=1) / np.sqrt(max(1, values.shape[1] - 1)))


def _ranked(names: list[str], values: Floats, errors: Floats) -> list[Importance]:
    order = np.argsort(-values, kind="stable")
    return [Importance(names[index], float(values[index]), float(errors[index])) for index in order]
