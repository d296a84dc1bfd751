"""Every supervised metric, for many weightings of the rows at once: a bootstrap is only more weightings.

A metric is NaN where it is undefined, and METRICS says why.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from mltool.core.arrays import Floats, Ints
from mltool.core.loss import RegressionLoss
from mltool.interfaces.dataset import Task
from mltool.kernels.tallies import rank_areas, tally
from mltool.runtime import spill

Measure: TypeAlias = Callable[[Floats], dict[str, Floats]]


class Metric(NamedTuple):
    meaning: str
    higher_is_better: bool
    undefined_when: str = ""


_ONE_CLASS = "these rows have only one class"
_NO_POSITIVES = "no row is positive"
METRICS: dict[Task, dict[str, Metric]] = {
    Task.CLASSIFICATION: {
        "accuracy": Metric("rows predicted right", True),
        "error_rate": Metric("rows predicted wrong", False),
        "balanced_accuracy": Metric("accuracy, classes equal", True),
        "precision": Metric("positive calls right", True, "no row is predicted positive"),
        "recall": Metric("positives found", True, _NO_POSITIVES),
        "sensitivity": Metric("positives found", True, _NO_POSITIVES),
        "specificity": Metric("negatives left alone", True, "no row is negative"),
        "f1": Metric("precision with recall", True, "no row is positive or predicted so"),
        "mcc": Metric("correlation with truth", True, "the rows or the predictions have only one class"),
        "auc": Metric("ranking; 0.5 is chance", True, _ONE_CLASS),
        "average_precision": Metric("over all thresholds", True, _ONE_CLASS),
        "log_loss": Metric("probability error", False),
        "brier": Metric("squared prob. error", False),
    },
    Task.REGRESSION: {
        "rmse": Metric("error; big misses weigh more", False),
        "mse": Metric("mean squared error", False),
        "mae": Metric("average miss", False),
        "mape": Metric("average miss, as a share", False, "a target is zero"),
        "rmsle": Metric("error of log(1 + value)", False, "a target or a prediction is -1 or less"),
        "r2": Metric("variation explained", True, "the target is constant"),
        "pinball": Metric("quantile loss", False),
        "poisson_deviance": Metric("error of counts", False, "a target is negative"),
    },
}
# These change when the other of two classes is the positive one.
CLASS_SPECIFIC = frozenset({"precision", "recall", "sensitivity", "specificity", "f1", "average_precision"})


def metrics_for(task: Task, loss: RegressionLoss | None) -> dict[str, Metric]:
    """The metrics of a model. Only one that was fitted to the pinball loss or the Poisson deviance has that."""
    unfitted = {"pinball", "poisson_deviance"} - {loss and loss.metric}
    return {name: metric for name, metric in METRICS[task].items() if name not in unfitted}


def _ratio(top: Floats, bottom: Floats) -> Floats:
    return top / np.where(bottom > 0, bottom, np.nan)


def _unlike_pairs(counts: Floats) -> Floats:
    """Exactly zero where one class has every row, however weights round."""
    return np.asarray((counts * (counts.sum(axis=1, keepdims=True) - counts)).sum(axis=1))


def weighted_means(weights: Floats, terms: dict[str, Floats]) -> dict[str, Floats]:
    totals = weights.sum(axis=1)
    return {name: weights @ term / totals for name, term in terms.items()}


def _kept(**terms: Floats) -> dict[str, Floats]:
    return {name: spill.keep(term) for name, term in terms.items()}


def _mean_of_defined(values: Floats) -> Floats:
    return _ratio(np.nansum(values, axis=1), (~np.isnan(values)).sum(axis=1))


def _poisson_deviances(y: Floats, predicted: Floats) -> Floats:
    rates = np.maximum(predicted, np.finfo(float).eps)
    return np.where(y >= 0, 2 * (y * np.log(np.where(y > 0, y, rates) / rates) - y + rates), np.nan)


def regression_measure(y: Floats, predicted: Floats, loss: RegressionLoss | None = None) -> Measure:
    errors, centred = predicted - y, y - np.median(y)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        log_errors = np.where((y > -1) & (predicted > -1), np.log1p(predicted) - np.log1p(y), np.nan)
        terms = _kept(mse=errors**2, mae=np.abs(errors)) | _kept(mape=_ratio(np.abs(errors), np.abs(y)))
    terms |= _kept(msle=log_errors**2, mean=centred, square=centred**2)
    if loss and loss.metric == "pinball":
        terms |= _kept(pinball=errors * ((errors > 0) - np.float64(loss.quantile)))
    if loss and loss.metric == "poisson_deviance":
        terms |= _kept(poisson_deviance=_poisson_deviances(y, predicted))

    def measure(weights: Floats) -> dict[str, Floats]:
        mean = weighted_means(weights, terms)
        variance = mean["square"] - mean["mean"] ** 2
        r2 = 1 - _ratio(mean["mse"], np.where(variance > 1e-12 * mean["square"], variance, 0))
        return {**mean, "rmse": np.sqrt(mean["mse"]), "rmsle": np.sqrt(mean["msle"]), "r2": r2}

    return measure


def probability_of_truth(y: Ints, probabilities: Floats) -> Floats:
    """Zero for a label past the last column, which is one that the model never saw."""
    known = y < probabilities.shape[1]
    return probabilities[np.arange(len(y)), y * known] * known


def log_losses(chances: Floats) -> Floats:
    return -np.log(np.maximum(chances, np.finfo(float).eps))


def _ranking(is_positive: np.ndarray, scores: Floats) -> Callable[[Floats], Floats]:
    order = spill.keep(np.argsort(-scores))
    positive, ends_tie = spill.keep(is_positive[order]), np.append(np.diff(scores[order]) != 0, True)
    if 10 * np.count_nonzero(positive) < len(positive):  # Negatives in a row may as well tie, which is less work.
        ends = np.flatnonzero(ends_tie)
        has_positive = np.diff(np.cumsum(positive)[ends], prepend=0) > 0
        ends_tie[ends[:-1]] = has_positive[:-1] | has_positive[1:]
    ends_tie = spill.keep(ends_tie)

    def areas(weights: Floats) -> Floats:
        result = np.empty((len(weights), 2))
        rank_areas(weights, order, positive, ends_tie, result)
        return result

    return areas


class ClassCounts(NamedTuple):
    """Each field has a row for each weighting and a column for each class."""

    actual: Floats
    predicted: Floats
    hits: Floats

    @classmethod
    def counter(cls, y: Ints, predicted: Ints, classes: int) -> Callable[[Floats], "ClassCounts"]:
        """From weightings to their counts."""
        outcomes, predicted = spill.keep(2 * y + (y == predicted)), spill.keep(predicted)

        def count(weights: Floats) -> "ClassCounts":
            by_outcome, by_prediction = np.zeros((len(weights), 2 * classes)), np.zeros((len(weights), classes))
            tally(weights, outcomes, by_outcome)
            tally(weights, predicted, by_prediction)
            return cls(by_outcome[:, ::2] + by_outcome[:, 1::2], by_prediction, by_outcome[:, 1::2])

        return count

    def per_class(self) -> dict[str, Floats]:
        negatives = self.actual.sum(axis=1, keepdims=True) - self.actual
        return {
            "precision": _ratio(self.hits, self.predicted),
            "recall": _ratio(self.hits, self.actual),
            "specificity": _ratio(negatives - (self.predicted - self.hits), negatives),
            "f1": _ratio(2 * self.hits, self.actual + self.predicted),
        }

    def areas_of_one_tie(self) -> Floats:
        """Each class's AUC and average precision where all rows score alike, as under the baseline."""
        rows = self.actual.sum(axis=1, keepdims=True)
        areas = [np.full(self.actual.shape, 0.5), _ratio(self.actual, rows)]
        return np.where((self.actual > 0) & (self.actual < rows), areas, np.nan)

    def overall(self, positive: int | None) -> dict[str, Floats]:
        """Without a positive class, means over the classes that occur or are predicted."""
        rows, hits, per_class = self.actual.sum(axis=1), self.hits.sum(axis=1), self.per_class()
        in_play = (self.actual + self.predicted) > 0
        result = {
            name: values[:, positive]
            if positive is not None
            else _mean_of_defined(np.where(in_play, np.nan_to_num(values), np.nan))
            for name, values in per_class.items()
        }
        spread = _unlike_pairs(self.actual) * _unlike_pairs(self.predicted)
        return result | {
            "accuracy": hits / rows,
            "error_rate": (rows - hits) / rows,
            "balanced_accuracy": _mean_of_defined(per_class["recall"]),
            "sensitivity": result["recall"],
            "mcc": _ratio(hits * rows - (self.actual * self.predicted).sum(axis=1), np.sqrt(np.maximum(spread, 0))),
        }


def classification_measure(y: Ints, probabilities: Floats, predicted: Ints, positive: int | None) -> Measure:
    classes = probabilities.shape[1]
    count = ClassCounts.counter(y, predicted, max(classes, int(y.max()) + 1))
    truth = probability_of_truth(y, probabilities)
    squared_error = np.einsum("ij,ij->i", probabilities, probabilities) - truth**2 + (1 - truth) ** 2
    terms = _kept(log_loss=log_losses(truth), brier=squared_error / (2 if classes == 2 else 1))
    del truth, squared_error
    ranked = list(range(classes)) if positive is None else [positive]
    is_constant = all((column == column[0]).all() for column in probabilities.T)
    rankings = [] if is_constant else [_ranking(y == label, probabilities[:, label]) for label in ranked]

    def measure(weights: Floats) -> dict[str, Floats]:
        counts = count(weights)
        if is_constant:
            auc, precision = counts.areas_of_one_tie()[:, :, ranked]
        else:
            auc, precision = np.stack([areas(weights) for areas in rankings], axis=1).transpose(2, 0, 1)
        areas = {"auc": _mean_of_defined(auc), "average_precision": _mean_of_defined(precision)}
        return counts.overall(positive) | areas | weighted_means(weights, terms)

    return measure


def weighted(measure: Measure, row_weights: Floats | None) -> Measure:
    """The same measure, in which each row counts by its own weight as well."""
    if row_weights is None:
        return measure
    scaled = spill.keep(row_weights / row_weights.mean())
    return lambda weights: measure(weights * scaled)


def point_estimates(measure: Measure, rows: int) -> dict[str, float]:
    """Each metric on the rows as they are, with no resampling."""
    return {name: float(values[0]) for name, values in measure(np.ones((1, rows))).items()}
