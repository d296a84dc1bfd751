"""Target leakage in regression: numbers that are a noisy, rescaled or otherwise monotone copy of the target."""

from collections.abc import Iterator

import numpy as np

from mltool.columns.leak import MIN_FILLED, MIN_ROWS, Leak, allowed_outliers, inliers, rms
from mltool.core.arrays import Floats, Ints, column_groups, sorted_distinct
from mltool.core.errors import quoted
from mltool.inspection.leakage.lags import LeakCandidate
from mltool.inspection.leakage.sampling import matrix_at, values_at
from mltool.interfaces.dataset import Dataset, Numbers

MAX_NOISE = 0.05  # Of the spread of the target, or of its ranks. An R² of 0.99 leaves 0.1.
MIN_VARYING_ROWS = 15  # That differ from the target's commonest value.
SCREENING_ROWS = 400
MAX_STEP_RATIO = 0.3
REFITS = 3
NORMAL_IQR = 1.35  # The interquartile range of the standard normal distribution.
ROWS_PER_KNOT = 8


def monotone_copies(dataset: Dataset, sample: Ints) -> Iterator[LeakCandidate]:
    """Yield a candidate for each number that ranks the rows as the target does.

    Dates are left out: a trend is no leak.
    """
    numbers = [column for column in dataset.columns if type(column) is Numbers]
    for column in _screened(numbers, sample[:SCREENING_ROWS], dataset.y[sample[:SCREENING_ROWS]]):
        x = values_at(column, sample)
        is_filled = ~np.isnan(x)
        if candidate := _monotone_fit(column, x[is_filled], dataset.y[sample][is_filled]):
            yield candidate


def _screened(numbers: list[Numbers], rows: Ints, y: Floats) -> Iterator[Numbers]:
    """Yield the columns worth a full test: sorted by one of them, neighbouring rows have similar targets."""
    ranks = np.unique(y, return_inverse=True)[1]
    by_chance = 2 * np.sort(ranks) @ np.linspace(-1, 1, len(y)) / len(y)  # The mean difference of two rows.
    for group in column_groups(len(numbers), len(y)):
        x = matrix_at(numbers[group], rows)
        filled = np.count_nonzero(~np.isnan(x), axis=1)
        steps = np.abs(np.diff(ranks[np.argsort(x)])) * (np.arange(1, len(y)) < filled[:, None])
        is_close = steps.sum(axis=1) <= MAX_STEP_RATIO * by_chance * filled + ranks.max()
        for at in np.flatnonzero(is_close & (filled >= max(MIN_ROWS, MIN_FILLED * len(y)))):
            yield numbers[group.start + at]


def _monotone_fit(column: Numbers, x: Floats, y: Floats) -> LeakCandidate | None:
    """Fit a quantile mapping from the column to the target, without outliers. None if it leaves much noise."""
    distinct_targets, ranks, counts = np.unique(y, return_inverse=True, return_counts=True)
    if len(y) - counts.max() < MIN_VARYING_ROWS:
        return None
    sign = 1 if (ranks[np.argsort(x)] - ranks.mean()) @ np.arange(len(x)) > 0 else -1
    x = sign * x
    outliers = allowed_outliers(y)
    is_inlier = np.ones(len(x), bool)
    for _ in range(REFITS):
        knots, ties = np.unique(x[is_inlier], return_counts=True)
        knot_ranks = np.add.reduceat(np.sort(ranks[is_inlier]), np.cumsum(ties) - ties) / ties
        residuals = ranks - np.interp(x, knots, knot_ranks)
        is_inlier = inliers(residuals, outliers)
    # A few rows often fall into the right order by luck, so they must do better.
    is_in_order = rms(residuals[is_inlier]) < MAX_NOISE * (1 - 20 / len(y)) * ranks[is_inlier].std()
    if not is_in_order and not _is_on_a_line(x[is_inlier], y[is_inlier]):
        return None
    # With a knot at every row, any two columns that only grow with time would map onto each other exactly.
    spaced = np.linspace(0, ties.sum() - 1, len(y) // ROWS_PER_KNOT).astype(np.int64)
    chosen = sorted_distinct(np.repeat(np.arange(len(knots)), ties)[spaced])
    knots = knots[chosen]
    knot_values = np.interp(knot_ranks[chosen], np.arange(len(distinct_targets)), distinct_targets)

    def residuals_of(rows: Ints, truth: Floats) -> Floats:
        return np.asarray(truth - np.interp(sign * values_at(column, rows), knots, knot_values, np.nan, np.nan))

    reason = f"{quoted(column.name)} follows the target almost exactly"
    return LeakCandidate(Leak([column.name], reason), residuals_of)


def _is_on_a_line(x: Floats, y: Floats) -> bool:
    """Test for a near-exact linear fit.

    In a skewed target, even slight noise puts the crowded end out of rank order.
    """
    ordered = np.sort(y)
    spread = min(y.std(), (ordered[3 * len(y) // 4] - ordered[len(y) // 4]) / NORMAL_IQR)
    x = x - x.mean()
    y = y - y.mean()
    return bool(x.any() and rms(y - x * (x @ y / (x @ x))) < MAX_NOISE * (1 - 10 / len(y)) * spread)
