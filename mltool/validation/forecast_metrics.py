"""How good forecasts were. MASE and sMAPE are defined as in the M4 competition."""

import numpy as np

from mltool.core.arrays import Floats

MEASURES = {
    "mase": "mean miss over the usual seasonal change",
    "smape": "mean miss in per cent of the size",
    "coverage": "share of values within the band",
    "mae": "mean miss",
    "rmse": "root of the mean squared miss",
}


def seasonal_scale(history: Floats, period: int) -> float:
    """The mean change from one season to the next; NaN if there is none, since nothing can be divided by it."""
    lag = period if len(history) > period else 1
    return float(np.abs(history[lag:] - history[:-lag]).mean()) or np.nan


def measures_of(actual: Floats, mean: Floats, lower: Floats, upper: Floats, scales: Floats) -> Floats:
    """A row for each forecast that has an actual value to go by, with rmse still squared. NaN steps are left out."""
    misses, sizes, known = np.abs(actual - mean), np.abs(actual) + np.abs(mean), ~np.isnan(actual)
    slack = 1e-12 * sizes  # A band of no width round an exact forecast has covered it.
    inside = (lower - slack <= actual) & (actual <= upper + slack)
    by_step = [misses / scales[:, None], 200 * misses / np.where(sizes > 0, sizes, 1), inside, misses, misses**2]
    counts = known.sum(axis=1)
    return np.where(known, by_step, 0).sum(axis=2).T[counts > 0] / counts[counts > 0, None]


def mean_measures(rows: Floats) -> dict[str, float | None]:
    defined = {name: column[~np.isnan(column)] for name, column in zip(MEASURES, rows.T, strict=True)}
    return {
        name: float(found.mean() ** (0.5 if name == "rmse" else 1)) if len(found) else None
        for name, found in defined.items()
    }
