"""Permutation feature importance (Breiman, 2001): how much a model relies on each feature, found by shuffling it."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from msgspec import Struct

from mltool.columns.target import Target
from mltool.core.arrays import Floats, Ints, systematic_sample
from mltool.interfaces.dataset import Dataset
from mltool.modelfile.supervised import SupervisedModel
from mltool.runtime.run import Run
from mltool.validation.held_out_loss import row_losses
from mltool.validation.metrics import tweedie_deviances
from mltool.validation.quantile_metrics import mean_pinball_losses

MAX_IMPORTANCE_ROWS = 5000
MAX_REPEATS = 5
PREDICTION_BUDGET = 200_000  # For all the columns together, so a wide table is judged on fewer rows.
MAX_COLUMNS = 500  # Past this, columns are first screened in groups.
SCREENING_GROUPS = 128

# A value for each row, from the rows, their predictions, and their predictions before shuffling.
_RowMeasure: TypeAlias = Callable[[Dataset, Floats, Floats], Floats]


class FeatureImportance(Struct, frozen=True):
    """One feature's permutation importance."""

    name: str
    value: float
    error: float  # The standard error, from the sample of rows.


def importance_loss(target: Target) -> str:
    """Return the name of the loss that is measured. RMSE would mislead for a rate, and for quantiles."""
    if target.loss and (target.exposure or target.levels):
        return target.loss.metric
    return "log_loss" if target.labels else "rmse"


def _row_losses(target: Target, rows: Dataset, predictions: Floats) -> Floats:
    if target.levels:
        return mean_pinball_losses(rows.y, predictions, target.levels)
    if target.exposure and target.loss and target.loss.power:
        exposures = rows.row_weights()
        return tweedie_deviances(rows.y, predictions[:, 0], target.loss.power) * exposures / exposures.mean()
    return row_losses(rows.y, predictions)


def permutation_importance(model: SupervisedModel, data: Dataset, run: Run) -> list[FeatureImportance]:
    """Return the rise in `importance_loss` with each feature shuffled, greatest first.

    `data.y` is in the user's units. Rows with no target, or with a label that the model never saw, are left out.
    """
    data = data.take(np.flatnonzero(data.y < (len(model.target.labels) or np.inf)))
    names, measures = _measure_shuffled(
        model, data, lambda rows, predictions, _: _row_losses(model.target, rows, predictions), run
    )
    before = measures[0]
    after = measures[1:]
    rises = (after - before).mean(axis=1)
    errors = _standard_errors(after - before)
    if importance_loss(model.target) == "rmse":  # From a difference of squares to a difference of their roots.
        roots = np.maximum(np.sqrt(after.mean(axis=1)) + np.sqrt(before.mean()), 1e-300)
        rises = rises / roots
        errors = errors / roots
    return _ranked(names, rises, errors)


def prediction_sensitivity(model: SupervisedModel, data: Dataset, run: Run) -> list[FeatureImportance]:
    """Return how far the prediction moves with each feature shuffled, greatest first. It needs no target."""
    names, measures = _measure_shuffled(model, data, _prediction_change, run)
    if (levels := len(model.target.levels)) > 1:  # From half their sum to their mean.
        measures *= 2 / levels
    return _ranked(names, measures[1:].mean(axis=1), _standard_errors(measures[1:]))


def _prediction_change(_: Dataset, predictions: Floats, unshuffled: Floats) -> Floats:
    """Return each row's absolute change in prediction, or for classes the total variation distance."""
    return np.asarray(np.abs(predictions - unshuffled).sum(axis=1) / min(2, predictions.shape[1]))


def _measure_shuffled(
    model: SupervisedModel, data: Dataset, measure: _RowMeasure, run: Run
) -> tuple[list[str], Floats]:
    """Return feature names, and the measure of each sampled row: first unshuffled, then with each feature shuffled."""
    max_rows = int(np.clip(PREDICTION_BUDGET // len(data.columns), 200, MAX_IMPORTANCE_ROWS))
    data = data.take(systematic_sample(len(data), max_rows))
    repeats = min(MAX_REPEATS, max_rows // len(data))
    random = run.child("shuffles").random()
    permutation = np.concatenate([random.permutation(len(data)) for _ in range(repeats)])
    data = data.take(np.tile(np.arange(len(data)), repeats))
    unshuffled = model.predict(data.columns, len(data), run)

    def measure_groups(groups: list[Ints], measure: _RowMeasure, progress: float) -> Floats:
        def with_shuffled(group: Ints) -> Floats:
            columns = list(data.columns)
            for index in group.tolist():
                columns[index] = columns[index].take(permutation)
            run.advance(progress / len(groups))
            return measure(data, model.predict(columns, len(data)), unshuffled)

        return np.array(list(run.map(with_shuffled, groups)))

    chosen = np.arange(len(data.columns))
    progress = 1.0
    if len(chosen) > MAX_COLUMNS:  # To try each one would cost the square of their number.
        chosen = _screen_columns(
            chosen, lambda groups, progress: measure_groups(groups, _prediction_change, progress / 2).mean(axis=1)
        )
        progress = 0.5
        run.listener.note(f"feature importance is for the {len(chosen)} columns that move the prediction most.")
    measures = np.vstack(
        [measure(data, unshuffled, unshuffled), measure_groups(list(chosen[:, None]), measure, progress)]
    )
    return [data.columns[index].name for index in chosen], measures.reshape(len(measures), repeats, -1).mean(axis=1)


def _screen_columns(columns: Ints, changes: Callable[[list[Ints], float], Floats]) -> Ints:
    """Return the columns that matter most, by shuffling them in groups and keeping the top quarter, repeatedly."""
    progress = 1 / math.ceil(math.log(len(columns) / SCREENING_GROUPS, 4))
    while len(columns) > SCREENING_GROUPS:
        groups = [columns[first::SCREENING_GROUPS] for first in range(SCREENING_GROUPS)]
        best = np.argsort(-changes(groups, progress), kind="stable")[
            : max(SCREENING_GROUPS // 4, SCREENING_GROUPS // len(groups[0]))
        ]
        columns = np.sort(np.concatenate([groups[index] for index in best]))
    return columns


def _standard_errors(values: Floats) -> Floats:
    return np.asarray(values.std(axis=1) / np.sqrt(max(1, values.shape[1] - 1)))


def _ranked(names: list[str], values: Floats, errors: Floats) -> list[FeatureImportance]:
    order = np.argsort(-values, kind="stable")
    return [FeatureImportance(names[index], float(values[index]), float(errors[index])) for index in order]
