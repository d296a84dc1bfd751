"""Target leakage: what a finding holds, and how many rows may contradict one."""

import numpy as np
from msgspec import Struct

from mltool.core.arrays import Array, Floats, Mask

MIN_ROWS = 30
MIN_FILLED = 0.5  # A column is judged on the rows that it fills, if they are at least this fraction.
MAX_ERROR_RATE = 0.04  # So that a copy with 3% of errors is still found in a sample.
MAX_BASELINE_FRACTION = 1 / 3  # Of the errors of always guessing the commonest value, which are few if it dominates.


class Leak(Struct, frozen=True):
    """Columns that give the target away, and why they seem to."""

    columns: list[str]
    reason: str  # A clause. It quotes no cell of a feature, since a model file may store it.


def allowed_errors(counts: Array) -> float:
    """The number of rows that may disagree with a near copy, given the count of each value of the target."""
    return float(min(MAX_ERROR_RATE * counts.sum(), MAX_BASELINE_FRACTION * (counts.sum() - counts.max())))


def allowed_outliers(y: Floats) -> int:
    """The number of rows that may disagree with a near copy of a numeric target."""
    return int(allowed_errors(np.unique(y, return_counts=True)[1]))


def inliers(residuals: Floats, outliers: int) -> Mask:
    """A mask of all rows but the `outliers` with the largest residuals."""
    sizes = np.abs(residuals)
    last = len(sizes) - 1 - outliers
    return np.asarray(sizes <= np.partition(sizes, last)[last])


def rms(values: Floats) -> float:
    """The root mean square."""
    return float(np.sqrt(values @ values / len(values)))
