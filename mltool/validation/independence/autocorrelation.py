"""Time: whether rows that are neighbours in a time column have alike targets."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from mltool.core.arrays import Floats, Ints
from mltool.core.dataset import Categories, Column, Dates, Numbers
from mltool.validation.independence.values import combined_codes, value_codes
from mltool.validation.rank_test import midranks

AUTOCORRELATED = 0.4
AUTOCORRELATED_SERIES = 0.6  # Within a category, a mere trend, as of pay with seniority, can pass the first.
FEWEST_TIMES = 20  # In the table, and in an average series.
MOST_MISSING = 0.3
MOST_TIME_COLUMNS, MOST_SERIES_COLUMNS, MOST_REGRESSORS = 8, 8, 40
_TIME_NAME = re.compile(r"(?i)(^|[^a-z])(date|time|timestamp|ts|epoch|year|quarter|month|week|day|period|t)([^a-z]|$)")
_BIRTH_NAME = re.compile(r"(?i)birth|(^|[^a-z])(dob|born)([^a-z]|$)")


class Autocorrelation(NamedTuple):
    time: str
    series: str | None  # The column whose values each have their own time series.
    correlation: float


def find_time(
    columns: Sequence[Column], features: Sequence[Column], y: Floats, classes: int, identifiers: Collection[str]
) -> Autocorrelation | None:
    """The time column along which the target is most autocorrelated, if it is enough. The rows must be shuffled."""
    times = [column for column in columns if isinstance(column, Numbers) and _could_be_time(column, y, classes)]
    if not times:
        return None
    signal = y == np.bincount(y.astype(np.int64)).argmax() if classes else midranks(y)
    series = _series_columns(columns, identifiers)
    found = []
    for time in times[:MOST_TIME_COLUMNS]:
        codes = value_codes(time)
        # Strong features would hide a slow drift, so what they leave unexplained is tried as well.
        residuals = _residuals(signal if classes else y, [one for one in features if one.name != time.name])
        for name, keys in series.items():
            if isinstance(time, Dates) or _is_index(codes, keys):
                correlation = max(_autocorrelation(values, codes, keys) for values in (signal * 1.0, residuals))
                found.append(Autocorrelation(time.name, name, correlation))
    found = [one for one in found if one.correlation >= (AUTOCORRELATED_SERIES if one.series else AUTOCORRELATED)]
    return max(found, key=lambda one: (one.series is None, one.correlation), default=None)


def _could_be_time(column: Numbers, y: Floats, classes: int) -> bool:
    """A date or a number named like one, with enough values, and with more than one class early and late in it."""
    is_named = not _BIRTH_NAME.search(column.name) if isinstance(column, Dates) else _TIME_NAME.search(column.name)
    if not is_named:
        return False
    known = ~np.isnan(column.values)
    if known.mean() < 1 - MOST_MISSING or len(np.unique(column.values[known])) < FEWEST_TIMES:
        return False
    if not classes:
        return True
    earlier, later = np.array_split(y[known][np.argsort(column.values[known], kind="stable")], 2)
    return bool(np.ptp(earlier) and np.ptp(later))


def _series_columns(columns: Sequence[Column], identifiers: Collection[str]) -> dict[str | None, Ints]:
    """The ways to divide the rows into long series, the first of which has just one."""
    keys = {one.name: value_codes(one) + 1 for one in columns if isinstance(one, Categories) or one.name in identifiers}
    keys = {name: codes for name, codes in keys.items() if 1 < codes.max() <= len(codes) / FEWEST_TIMES}
    finest = sorted(keys, key=lambda name: -keys[name].max())[:MOST_SERIES_COLUMNS]
    series: dict[str | None, Ints] = {None: np.zeros(len(value_codes(columns[0])), np.int64)}
    series |= {name: keys[name] for name in finest}
    if len(finest) > 1:  # Such as a shop and a product.
        both = combined_codes([keys[name] for name in finest[:2]])
        if both.max() <= len(both) / FEWEST_TIMES:
            series[" and ".join(finest[:2])] = both
    return series


def _is_index(times: Ints, series: Ints) -> bool:
    """Whether each series has each time just once. A year of manufacture, say, does not."""
    return bool(combined_codes([series, times]).max() + 1 >= 0.99 * len(times))


def _residuals(y: np.ndarray, features: Sequence[Column]) -> Floats:
    """Ranks of what a least-squares fit on the numeric features leaves."""
    numbers = [one.values for one in features if type(one) is Numbers][: min(MOST_REGRESSORS, len(y) // 10)]
    x = np.column_stack([np.ones(len(y)), *map(_standardized, numbers)])
    centred = _standardized(y * 1.0)
    return midranks(np.round(centred - x @ np.linalg.lstsq(x.T @ x, x.T @ centred)[0], 9))


def _standardized(values: Floats) -> Floats:
    known = values[~np.isnan(values)]
    return np.nan_to_num((values - known.mean()) / (known.std() or 1)) if len(known) else np.zeros(len(values))


def _autocorrelation(values: Floats, times: Ints, series: Ints) -> float:
    """Between each row and the next in time of its series, or 0 where chance could give as much."""
    known = times >= 0
    values, times, series = values[known], times[known], series[known]
    values = values - (np.bincount(series, values) / np.maximum(np.bincount(series), 1))[series]
    order = np.lexsort((times, series))
    is_pair = series[order[:-1]] == series[order[1:]]
    products, squares = (values[order[:-1]] * values[order[1:]])[is_pair], values @ values
    if squares < 1e-9 or products.sum() <= 4 * np.sqrt(products @ products):
        return 0.0
    return float(products.mean() / (squares / len(values)))
