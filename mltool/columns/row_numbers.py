"""Whether a column that looks like a row number is a measurement, such as a dose swept from 1 to 300."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mltool.core.arrays import Floats, Ints, systematic_sample
from mltool.interfaces.dataset import Categories, Column, Dataset, Numbers

SAMPLE_ROWS = 3000
MIN_ROWS = 16
MAX_CLASSES_TRIED = 3  # The commonest are each tried against the rest.
MAX_BLOCKS = 10  # A column sorted into more blocks than this says all that a row's position does.
DEGREES = 1, 3, 10  # Of the polynomials that are tried.
MIN_Z_SCORE = 3.3  # One column of noise in about 700 passes.
MAX_LAG_RATIO = 1.6  # Differences at a long lag over those at lag 1: 1 for noise, the lag's root for a random walk.
NEGLIGIBLE_NOISE = 0.2  # Beside the steps of the curve. A random walk and sorted values have about 0.5.


def predicts_target(column: Numbers, others: Sequence[Column], target: Dataset) -> bool:
    """Whether the target follows a smooth curve of `column` that the `others` do not already give."""
    rows = _rows_in_order(column.values, target.y)
    if len(rows) < MIN_ROWS:
        return False
    middle = rows[max(0, len(rows) - SAMPLE_ROWS) // 2 :][:SAMPLE_ROWS]  # Rows far apart would even out the steps.
    if _is_sorted(column.values[middle], target.y[middle]):
        return False
    rows = rows[systematic_sample(len(rows), SAMPLE_ROWS)]
    x = column.values[rows]
    y = target.y[rows]
    covariates = _covariates([other.take(rows) for other in others], len(rows))
    if covariates is None:
        return False
    outputs = [y - y.mean()]
    if target.classes:
        commonest = np.argsort(-np.bincount(y.astype(np.int64)), kind="stable")[:MAX_CLASSES_TRIED]
        outputs = [(y == label).astype(np.float64) for label in commonest]
    for values in outputs:
        residuals = _residuals(values, covariates)
        is_masked = not target.classes and residuals.var() < 0.7 * values.var()  # The others would pass for noise.
        if _has_trend(x, residuals, covariates) and is_smooth(x, values) and (not is_masked or is_smooth(x, residuals)):
            return True
    return False


def _rows_in_order(values: Floats, y: Floats) -> Ints:
    """The labelled rows, with one for each value, so that repeats of a key are no evidence."""
    rows = np.flatnonzero(~np.isnan(y) & ~np.isnan(values))
    return rows[np.unique(values[rows], return_index=True)[1]]


def _is_sorted(x: Floats, y: Floats) -> bool:
    """Whether `y` goes only one way, by steps too uneven for a curve."""
    rises = np.count_nonzero(np.diff(y) > 0)
    falls = np.count_nonzero(np.diff(y) < 0)
    return bool(min(rises, falls) < 0.01 * (rises + falls)) and not _is_precise(x, y, lag=1)


def _covariates(columns: list[Column], rows: int) -> Floats | None:
    """A design matrix of the other columns: their numbers, and one-hot columns for their sorted blocks.

    None if one of them, such as a date, is in the rows' order.
    """
    blocks: list[Floats] = [np.ones(rows)]
    numbers: list[Floats] = []
    for column in columns:
        if not isinstance(column, Numbers | Categories):
            continue
        values = np.nan_to_num(column.values) if isinstance(column, Numbers) else column.codes
        distinct, ranks = np.unique(values, return_inverse=True)
        if len(distinct) < 2:
            continue
        in_blocks = np.count_nonzero(np.diff(ranks)) < min(2 * len(distinct), rows / 2)
        if len(distinct) > MAX_BLOCKS and (in_blocks or abs(np.corrcoef(ranks, np.arange(rows))[0, 1]) > 0.95):
            return None
        if in_blocks:
            blocks += [(ranks == rank).astype(np.float64) for rank in range(1, len(distinct))]
        elif isinstance(column, Numbers):
            numbers.append((values - values.mean()) / values.std())
    return np.column_stack([*blocks, *numbers][: min(rows // 4, 50)])


def _residuals(values: Floats, covariates: Floats) -> Floats:
    return np.asarray(values - covariates @ np.linalg.lstsq(covariates, values)[0])


def _has_trend(x: Floats, residuals: Floats, covariates: Floats) -> bool:
    """Whether polynomials in `x` explain more of the residuals than chance would, by an F test."""
    basis = np.polynomial.legendre.legvander(np.linspace(-1, 1, len(x)), max(DEGREES))[:, 1:]
    for degree in DEGREES:
        degrees_of_freedom = len(x) - covariates.shape[1] - degree
        unexplained = np.square(_residuals(residuals, np.hstack([covariates, basis[:, :degree]]))).sum()
        explained = np.square(residuals).sum() - unexplained
        if degrees_of_freedom < 5 or explained <= 1e-20 * len(x):
            continue
        cube_root_f = np.cbrt(explained * degrees_of_freedom / (degree * max(unexplained, 1e-12 * explained)))
        # Paulson's normal approximation to the F distribution.
        numerator_variance = 2 / (9 * degree)
        denominator_variance = 2 / (9 * degrees_of_freedom)
        if ((1 - denominator_variance) * cube_root_f - (1 - numerator_variance)) / np.sqrt(
            numerator_variance + denominator_variance * cube_root_f**2
        ) > MIN_Z_SCORE:
            return True
    return False


def is_smooth(x: Floats, values: Floats) -> bool:
    """Whether the values are a curve plus independent noise, whose high differences are as large at any lag.

    Those of a random walk, and of a target by which the file was sorted, grow with the lag.
    """
    lag = max(0.8 * len(x) ** 0.5, len(x) / 30)
    is_mostly_flat = np.mean(np.diff(values) == 0) > 0.2
    # Classes differ only near their border, which is narrow, and most of their differences are zero.
    typical, lag = (np.mean, max(3, lag / 3)) if is_mostly_flat else (np.median, lag)
    near, far = (typical(_fourth_differences(x, values, each_lag)) for each_lag in (1, int(lag)))
    return bool(far < MAX_LAG_RATIO * near) or _is_precise(x, values, lag=1) or _is_precise(x, values, lag=3)


def _is_precise(x: Floats, values: Floats, lag: int) -> bool:
    """Whether noise is negligible beside the way that the values move in `lag` rows."""
    step = np.median(np.abs(values[lag:] - values[:-lag]))
    return bool(np.median(_fourth_differences(x, values, lag)) < NEGLIGIBLE_NOISE * step)


def _fourth_differences(x: Floats, values: Floats, lag: int) -> Floats:
    """The absolute fourth differences at a lag.

    They are divided differences, since `x` may be unevenly spaced, scaled so that noise keeps its variance.
    """
    x_windows, value_windows = (sliding_window_view(array, 4 * lag + 1)[:, ::lag] for array in (x, values))
    weights = 1 / np.prod(x_windows[:, :, None] - x_windows[:, None, :] + np.eye(5), axis=2)
    return np.asarray(np.abs((weights * value_windows).sum(axis=1)) / np.linalg.norm(weights, axis=1))
