"""Metrics of time series forecasts. MASE and sMAPE are defined as in the M4 competition."""

from typing import NamedTuple

import numpy as np

from mltool.core.arrays import Floats, Ints

_POOLED_METRICS = {"wape": "weighted absolute percentage error", "bias": "forecast minus actual, over actual"}
_MEAN_METRICS = {
    "mase": "mean absolute scaled error",
    "smape": "symmetric mean percentage error",
    "coverage": "values in the prediction interval",
    "mae": "mean absolute error",
    "rmse": "root mean squared error",
}
FORECAST_METRICS = _POOLED_METRICS | _MEAN_METRICS


class ErrorSums(NamedTuple):
    """Sums over the steps that have an actual value, for each of some groups of them, such as series."""

    actual: Floats  # Of the absolute values.
    error: Floats  # Forecast minus actual.
    absolute_error: Floats

    @classmethod
    def of(cls, actual: Floats, mean: Floats, groups: Ints, count: int) -> "ErrorSums":
        """Sum by `groups`, which is broadcast to give each step a number below `count`."""
        known = ~np.isnan(actual)
        groups = np.broadcast_to(groups, actual.shape)[known]
        errors = (mean - actual)[known]
        sums = [np.bincount(groups, part, count) for part in (np.abs(actual[known]), errors, np.abs(errors))]
        return cls(*np.array(sums, float))

    def metrics(self) -> list[dict[str, float | None]]:
        """Each group's WAPE and bias, as shares of its actual values; None if those are all zero."""
        return [
            {"wape": absolute_error / actual if actual else None, "bias": error / actual if actual else None}
            for actual, error, absolute_error in zip(*(sums.tolist() for sums in self), strict=True)
        ]


def seasonal_scale(history: Floats, period: int) -> float:
    """The denominator of MASE: the mean absolute change from one season to the next, or NaN if that is zero."""
    lag = period if len(history) > period else 1
    return float(np.abs(history[lag:] - history[:-lag]).mean()) or np.nan


def metrics_per_forecast(actual: Floats, mean: Floats, lower: Floats, upper: Floats, scales: Floats) -> Floats:
    """A column for each metric but WAPE and bias, and a row for each forecast that has an actual value.

    Steps with no actual value are left out, and rmse is still squared.
    """
    errors = np.abs(actual - mean)
    sizes = np.abs(actual) + np.abs(mean)
    known = ~np.isnan(actual)
    slack = 1e-12 * sizes  # An interval of no width round an exact forecast has covered it.
    inside = (lower - slack <= actual) & (actual <= upper + slack)
    by_step = [errors / scales[:, None], 200 * errors / np.where(sizes > 0, sizes, 1), inside, errors, errors**2]
    counts = known.sum(axis=1)
    return np.where(known, by_step, 0).sum(axis=2).T[counts > 0] / counts[counts > 0, None]


def mean_metrics(rows: Floats) -> dict[str, float | None]:
    """Each metric's mean over the forecasts for which it is defined, or None if there are none."""
    defined = {name: column[~np.isnan(column)] for name, column in zip(_MEAN_METRICS, rows.T, strict=True)}
    return {
        name: float(found.mean() ** (0.5 if name == "rmse" else 1)) if len(found) else None
        for name, found in defined.items()
    }
