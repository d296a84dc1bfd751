"""The validation loss, by which hyperparameters, blends and early-stopping points are all chosen."""

from collections.abc import Iterable

import numpy as np

from mltool.columns.target import inverse_transformed
from mltool.core.arrays import Floats
from mltool.interfaces.dataset import Dataset
from mltool.runtime.run import Goal
from mltool.validation.metrics import classification_measure, log_losses, probability_of_truth, regression_measure
from mltool.validation.optional_metrics import definition, with_optional
from mltool.validation.quantile_metrics import with_quantiles

MIN_FOR_RMSLE = -1 + 1e-9  # So that a prediction with no logarithm has a large error, and not an undefined one.


def row_losses(y: Floats, predictions: Floats) -> Floats:
    """The log loss or the squared error of each row."""
    if predictions.shape[1] > 1:
        return log_losses(probability_of_truth(y.astype(np.int64), predictions))
    return np.square(predictions[:, 0] - y)


def held_out_loss(dataset: Dataset, predictions: Floats, goal: Goal) -> float:
    """The goal's metric as a loss: lower is better, and it is infinite where the metric is undefined."""
    if goal.metric is None:
        return float(np.average(row_losses(dataset.y, predictions), weights=dataset.weights))
    if dataset.classes:
        truth = dataset.y
        measure = classification_measure(truth.astype(np.int64), predictions, predictions.argmax(axis=1), goal.positive)
    else:
        truth, predictions = (inverse_transformed(one, goal.transform) for one in (dataset.y, predictions))
        predictions = np.maximum(predictions, MIN_FOR_RMSLE) if goal.metric == "rmsle" else predictions
        measure = regression_measure(truth, predictions[:, 0], goal.loss)
        measure = with_quantiles(measure, truth, predictions, goal.loss.levels if goal.loss else ())
    measure = with_optional(measure, [goal.metric], truth, predictions, positive=goal.positive, loss=goal.loss)
    weights = np.ones(len(dataset)) if dataset.weights is None else dataset.weights.copy()
    value = float(measure(weights[None])[goal.metric][0])
    return np.inf if np.isnan(value) else -value if definition(dataset.task, goal.metric).higher_is_better else value


def summed_losses(losses_by_trial: Iterable[Floats]) -> Floats | None:
    """Each candidate's loss over all the trials, without those on whose rows the metric is undefined."""
    defined = [losses for losses in losses_by_trial if np.isfinite(losses).any()]
    return np.sum(defined, axis=0) if defined else None


def metric_of(dataset: Dataset, goal: Goal) -> str:
    """The name of the goal's metric, or of the task's default."""
    return goal.metric or ("log_loss" if dataset.classes else "rmse")


def as_metric(loss: float, dataset: Dataset, goal: Goal) -> tuple[str, float]:
    """The name and the value of the metric that a `held_out_loss` stands for."""
    name = metric_of(dataset, goal)
    if goal.metric is None and not dataset.classes:
        return "rmse of the logarithm" if goal.transform else name, loss**0.5
    return name, -loss if definition(dataset.task, name).higher_is_better else loss
