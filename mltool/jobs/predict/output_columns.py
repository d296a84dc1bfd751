"""How a model's array of predictions becomes named columns: labels, probabilities, intervals and quantiles."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mltool.algorithms.registry import name_of
from mltool.core.arrays import Floats
from mltool.core.errors import DataError, UsageError, counted
from mltool.core.option_names import option
from mltool.interfaces.dataset import Task
from mltool.modelfile.supervised import SupervisedModel
from mltool.modelfile.trained import TrainedModel
from mltool.modelfile.unsupervised import UnsupervisedModel
from mltool.options.predict import PredictionColumns
from mltool.tables import arrow
from mltool.validation.prediction_intervals import Residuals
from mltool.validation.quantile_metrics import quantile_name


class OutputColumns(NamedTuple):
    """The names of a model's columns, and the function that makes their values."""

    names: list[str]
    values: Callable[[Floats, bool], Iterable[arrow.Values]]  # Of predictions, and whether the file keeps types.


def supervised_columns(model: SupervisedModel, options: PredictionColumns) -> OutputColumns:
    """Return the predicted class or number, and then any probabilities or the bounds of a prediction interval."""
    target = model.target
    target.check_threshold(options.threshold)
    if options.probabilities and not target.labels:
        raise UsageError(f"{option('probabilities')} needs a classification model, and this one predicts a number")
    residuals = None if options.interval is None else _residuals_for(model, options.interval)
    if target.levels:
        return _quantile_columns(target.levels, options.name)

    def values(predictions: Floats, typed: bool) -> Iterator[arrow.Values]:
        if target.labels:
            yield target.spell(target.decide(predictions, options.threshold), typed)
        if options.probabilities or not target.labels:
            yield from map(arrow.from_numpy, predictions.T)
        if residuals and options.interval:
            with np.errstate(divide="ignore"):
                bounds = residuals.bounds(target.transform_y(predictions[:, 0]), options.interval)
            if target.exposure:  # With no exposure, nothing can happen.
                bounds = bounds[0], np.where(predictions[:, 0] == 0, 0, bounds[1])
            yield from (arrow.from_numpy(target.inverse_transform_y(bound)) for bound in bounds)

    names = [options.name]
    if options.probabilities:
        names += [f"probability_{label}" for label in target.labels]
    if residuals:
        names += ["lower", "upper"]
    return OutputColumns(names, values)


def _quantile_columns(levels: Sequence[float], name: str) -> OutputColumns:
    """Return a column for each quantile, from the lowest up. The `name` option is their prefix."""
    order = np.argsort(levels).tolist()
    names = [quantile_name("quantile" if name == "prediction" else name, levels[index]) for index in order]
    return OutputColumns(names, lambda predictions, _: (arrow.from_numpy(predictions[:, index]) for index in order))


def _residuals_for(model: SupervisedModel, coverage: float) -> Residuals:
    """Return the model's held-out residuals, or say why they cannot give a prediction interval of this coverage."""
    if not 0 < coverage < 1:
        raise UsageError(f"{option('interval')} takes the share of rows to cover, between 0 and 1, as in 0.9")
    if model.target.labels:
        raise UsageError(f"{option('interval')} needs a regression model. For classes, use {option('probabilities')}.")
    if model.target.levels:
        raise UsageError(f"this model's quantiles are its prediction intervals. Leave out {option('interval')}.")
    if model.residuals is None:
        raise DataError(
            f"{option('interval')} needs held-out errors, which this model lacks. "
            f"Train it again with {option('cv', 5)} or {option('validation', 'FILE')}."
        )
    if coverage > (highest := model.residuals.highest_coverage):
        raise DataError(
            f"{option('interval')} can be at most {math.floor(highest * 1000) / 1000:g} for this model, "
            f"which has errors from {counted(model.residuals.rows, 'held-out row')}"
        )
    return model.residuals


def unsupervised_columns(model: UnsupervisedModel, options: PredictionColumns) -> OutputColumns:
    """Return the columns that the model declares, such as a cluster, an anomaly score or coordinates."""
    options.refuse_explanations(has_reasons=model.task == Task.ANOMALY)
    dtypes = model.structure.outputs()
    probabilities = [name for name in dtypes if name.startswith("probability_")]
    if options.probabilities and not probabilities:
        raise UsageError(f"{option('probabilities')} needs a classification model or a gaussian-mixture")
    shown = {name: index for index, name in enumerate(dtypes) if options.probabilities or name not in probabilities}

    def values(outputs: Floats, typed: bool) -> Iterator[arrow.Values]:
        return (arrow.from_numpy(outputs[:, index].astype(dtypes[name])) for name, index in shown.items())

    if options.name != "prediction" and model.task == Task.PROJECTION:  # The `name` option is the coordinates' prefix.
        return OutputColumns([f"{options.name}{index + 1}" for index in shown.values()], values)
    return OutputColumns([options.name if name == "prediction" else name for name in shown], values)


def extra_column_names(model: TrainedModel) -> list[str]:
    """Return the names of the algorithm's own columns, such as a standard deviation, for the `extras` option."""
    if not (names := list(model.extras(model.blank_row(), 1))):
        raise UsageError(f"{name_of(model.fitted.learner)} has no extra columns. Leave out {option('extras')}.")
    has_log_target = isinstance(model, SupervisedModel) and model.target.transform
    return ["std_of_log" if name == "std" and has_log_target else name for name in names]
