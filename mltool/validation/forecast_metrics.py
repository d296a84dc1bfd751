"""Metrics of time series forecasts. MASE and sMAPE are defined as in the M4 competition."""

import numpy as np

from mltool.core.arrays import Floats

FORECAST_METRICS = {
    "mase": "mean absolute scaled error",
    "smape": "symmetric mean percentage error",
    "coverage": "values in the prediction interval",
    "mae": "mean absolute error",
    "rmse": "root mean squared error",
}


def seasonal_scale(history: Floats, period: int) -> float:
    """The denominator of MASE: the mean absolute change from one season to the next, or NaN if that is zero."""
    lag = period if len(history) > period else 1
    return float(np.abs(history[lag:] - history[:-lag]).mean()) or np.nan


def metrics_per_forecast(actual: Floats, mean: Floats, lower: Floats, upper: Floats, scales: Floats) -> Floats:
    """A column for each metric, and a row for each forecast that has an actual value to compare with.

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
    defined = {name: column[~np.isnan(column)] for name, column in zip(FORECAST_METRICS, rows.T, strict=True)}
    return {
        name: float(found.mean() ** (0.5 if name == "rmse" else 1)) if len(found) else None
        for name, found in defined.items()
    }
