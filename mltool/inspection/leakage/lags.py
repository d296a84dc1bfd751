"""Tells a leak from a lag feature, by comparison with the persistence forecast (repeating the previous value).

In a slow time series yesterday's value is close to today's, yet honestly known.
"""

from collections.abc import Callable, Iterator

import numpy as np
from msgspec import Struct

from mltool.columns.leak import MIN_ROWS, Leak, allowed_outliers, inliers, rms
from mltool.core.arrays import Array, Floats, Ints, are_whole
from mltool.inspection.leakage.sampling import sample_of, values_at
from mltool.interfaces.dataset import Categories, Dataset, Dates, Numbers
from mltool.runtime import spill

WINDOW_ROWS = 10_000
MAX_DATE_COLUMNS = 3
MAX_KEY_COLUMNS = 10
MIN_SERIES_ROWS = 3  # On average.
MAX_ERROR_RATIO = 0.5  # A lag has about 1.
SORTED_FRACTION = 0.95


class LeakCandidate(Struct, frozen=True):
    """A suspected leak of a numeric target, with the residuals of predicting the target from it."""

    leak: Leak
    residuals: Callable[[Ints, Floats], Floats]  # From some rows and their targets. NaN where it cannot tell.


def without_lags(candidates: list[LeakCandidate], dataset: Dataset, rows: Ints) -> list[Leak]:
    """Return the leaks whose error is well below that of the persistence forecast, in every order of time."""
    if not candidates:
        return []
    suspects = {name for candidate in candidates for name in candidate.leak.columns}
    precision = 1e-9 * np.abs(dataset.y[sample_of(rows, MIN_ROWS)]).max()
    for window, is_dated in _windows(dataset, rows):
        y = dataset.y[window]
        errors = [_persistence_error(y, key, is_dated) for key in _series_keys(dataset, window, suspects)]
        limit = MAX_ERROR_RATIO * min(errors) + precision
        candidates = [
            candidate for candidate in candidates if _trimmed_error(candidate.residuals(window, y), y) <= limit
        ]
    return [candidate.leak for candidate in candidates]


def _windows(dataset: Dataset, rows: Ints) -> Iterator[tuple[Ints, bool]]:
    """Yield the last rows in the file's order, then in that of each date; and whether a date gave the order."""
    yield rows[-WINDOW_ROWS:], False
    dates = [column.values for column in dataset.columns if isinstance(column, Dates)][:MAX_DATE_COLUMNS]
    for values in dates if dataset.times is None else [dataset.times]:
        times = spill.take(values, rows)
        order = np.argsort(times)[: np.count_nonzero(~np.isnan(times))]
        if len(order) >= MIN_ROWS:
            yield rows[order[-WINDOW_ROWS:]], True


def _series_keys(dataset: Dataset, window: Ints, suspects: set[str]) -> Iterator[Array]:
    """Yield ways to divide the rows into series, such as one for each shop. The first makes them a single series."""
    yield np.zeros(len(window))
    if dataset.groups is not None:
        yield dataset.groups[window]
    keys = [
        column
        for column in dataset.columns
        if isinstance(column, Categories) or (type(column) is Numbers and are_whole(column.values[window[:MIN_ROWS]]))
        if column.name not in suspects
    ]
    for column in keys[:MAX_KEY_COLUMNS]:
        yield values_at(column, window)


def _persistence_error(y: Floats, key: Array, is_dated: bool) -> float:
    """Return the usual change from one row of a series to the next, or infinity if these are no series."""
    order = np.argsort(key, kind="stable")
    steps = np.diff(y[order])[np.diff(key[order]) == 0]
    if len(steps) < len(y) * (1 - 1 / MIN_SERIES_ROWS):
        return np.inf
    is_sorted_by_target = max(np.mean(steps >= 0), np.mean(steps <= 0)) >= SORTED_FRACTION
    return np.inf if is_sorted_by_target and not is_dated else _trimmed_error(steps - np.median(steps), y[: len(steps)])


def _trimmed_error(residuals: Floats, y: Floats) -> float:
    """Return the root mean square of the residuals, without missing values and a few outliers."""
    is_known = ~np.isnan(residuals)
    if not is_known.any():
        return 0.0
    residuals = residuals[is_known]
    return rms(residuals[inliers(residuals, allowed_outliers(y[is_known]))])
