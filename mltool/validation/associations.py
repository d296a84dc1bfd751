"""How strongly columns go together, and with a target."""

import numpy as np

from mltool.core.arrays import Floats, Ints
from mltool.interfaces.dataset import Categories, Column, Numbers
from mltool.validation.shifts import middle_ranks

MOST_BINS = 20
ROWS_PER_BIN = 20
WORDS_TRIED = 200


def entropy(counts: Ints) -> float:
    """In bits."""
    shares = counts[counts > 0] / counts.sum()
    return float(shares @ np.log2(1 / shares))


def _gain(keys: Ints, classes: Ints) -> float:
    together = np.unique(keys * (classes.max() + 1) + classes, return_counts=True)[1]
    return max(0.0, entropy(np.bincount(keys)) + entropy(np.bincount(classes)) - entropy(together))


def even_bins(values: Floats, most: int) -> Ints:
    """About equally full bins from 1 up that never part equal values, and 0 for a gap."""
    known = ~np.isnan(values)
    _, positions, counts = np.unique(values[known], return_inverse=True, return_counts=True)
    bins = np.zeros(len(values), np.int64)
    bins[known] = 1 + (positions if len(counts) <= most else (middle_ranks(counts) * most).astype(np.int64)[positions])
    return bins


def information_gain(column: Column, classes: Ints) -> float:
    """In bits. Numbers are binned and rare categories pooled, or any column of many values would seem to say all.

    A text counts for its most telling word.
    """
    most = min(max(len(classes) // ROWS_PER_BIN, 4), MOST_BINS)
    if isinstance(column, Numbers):
        return _gain(even_bins(column.values, most), classes)
    if isinstance(column, Categories):
        keys, counts = column.codes.astype(np.int64) + 2, np.append(column.counts(), ROWS_PER_BIN)
        is_many = np.count_nonzero(counts[:-1]) > max(most, 6)
        return _gain(np.where(is_many & (counts[column.codes] < ROWS_PER_BIN / 2), 0, keys), classes)
    width, total = classes.max() + 1, np.bincount(classes)
    pairs = (column.ids * width + classes[column.owners()])[column.ids < WORDS_TRIED]
    having = np.bincount(pairs, minlength=WORDS_TRIED * width).reshape(-1, width)
    left = (sum(part.sum() * entropy(part) for part in (word, total - word)) for word in having)
    return max(0.0, entropy(total) - min(left) / len(classes))


def correlations(columns: list[Floats], fewest_rows: int) -> Floats:
    """Pearson's, for each pair on the rows that have both. It is 0 where those are too few, or do not vary."""
    x = np.array(columns)
    known = (~np.isnan(x)).astype(np.float64)
    x = np.nan_to_num(x - np.nansum(x, axis=1, keepdims=True) / np.maximum(known.sum(axis=1, keepdims=True), 1))
    x /= np.maximum(np.abs(x).max(axis=1, keepdims=True), 1e-300)
    rows, sums = known @ known.T, x @ known.T
    means = sums / np.maximum(rows, 1)
    spreads = np.square(x) @ known.T - sums * means
    usable = (rows >= fewest_rows) & (spreads > 1e-12) & (spreads.T > 1e-12)
    return np.where(usable, (x @ x.T - sums * means.T) / np.sqrt(np.where(usable, spreads * spreads.T, 1)), 0).clip(
        -1, 1
    )
