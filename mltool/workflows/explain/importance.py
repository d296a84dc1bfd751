"""How much a model relies on each column, found by shuffling it (Breiman, 2001)."""

from collections.abc import Callable

import numpy as np
from msgspec import Struct

from mltool.core.arrays import Floats, spread_sample
from mltool.core.dataset import Dataset
from mltool.core.run import Run
from mltool.models.supervised import SupervisedModel
from mltool.validation.choosing import row_losses

MOST_ROWS = 5000
MOST_SHUFFLES = 5
PREDICTIONS = 200_000  # For all the columns together, so a wide table is judged on fewer rows.


class Importance(Struct, frozen=True):
    name: str
    value: float
    error: float  # The standard error, from the sample of rows.


def permutation_importance(model: SupervisedModel, data: Dataset, run: Run) -> list[Importance]:
    """The rise in log loss or RMSE with each column shuffled, greatest first.

    `data.y` is in the user's units. Rows with no target, or with a label that the model never saw, are left out.
    """
    data = data.take(np.flatnonzero(data.y < (len(model.target.labels) or np.inf)))
    found = _shuffled(model, data, lambda rows, predictions, _: row_losses(rows.y, predictions), run)
    before, after = found[0], found[1:]
    rises, errors = (after - before).mean(axis=1), _standard_errors(after - before)
    if not model.target.labels:  # From a difference of squares to a difference of their roots.
        roots = np.maximum(np.sqrt(after.mean(axis=1)) + np.sqrt(before.mean()), 1e-300)
        rises, errors = rises / roots, errors / roots
    return _ranked(data, rises, errors)


def sensitivity(model: SupervisedModel, data: Dataset, run: Run) -> list[Importance]:
    """How far the prediction moves with each column shuffled, which needs no answers."""

    def moves(_: Dataset, predictions: Floats, unshuffled: Floats) -> Floats:
        return np.asarray(np.abs(predictions - unshuffled).sum(axis=1) / min(2, model.width))

    found = _shuffled(model, data, moves, run)[1:]
    return _ranked(data, found.mean(axis=1), _standard_errors(found))


def _shuffled(
    model: SupervisedModel, data: Dataset, measure: Callable[[Dataset, Floats, Floats], Floats], run: Run
) -> Floats:
    """The measure of each row in a sample: first as it is, and then with each column shuffled in turn."""
    most = int(np.clip(PREDICTIONS // len(data.columns), 200, MOST_ROWS))
    data = data.take(spread_sample(len(data), most))
    shuffles, random = min(MOST_SHUFFLES, most // len(data)), run.child("shuffles").random()
    donors = np.concatenate([random.permutation(len(data)) for _ in range(shuffles)])
    data = data.take(np.tile(np.arange(len(data)), shuffles))
    unshuffled = model.predict(data.columns, len(data), run)

    def with_shuffled(index: int) -> Floats:
        columns = [column.take(donors) if at == index else column for at, column in enumerate(data.columns)]
        run.advance(1 / len(columns))
        return measure(data, model.predict(columns, len(data)), unshuffled)

    found = np.array([measure(data, unshuffled, unshuffled), *run.map(with_shuffled, range(len(data.columns)))])
    return np.asarray(found.reshape(len(found), shuffles, -1).mean(axis=1))


def _standard_errors(values: Floats) -> Floats:
    return np.asarray(values.std(axis=1) / np.sqrt(max(1, values.shape[1] - 1)))


def _ranked(data: Dataset, values: Floats, errors: Floats) -> list[Importance]:
    order = np.argsort(-values, kind="stable")
    return [Importance(data.columns[index].name, float(values[index]), float(errors[index])) for index in order]
