"""Measures of association: information gain about a target, and correlation between columns."""

import numpy as np

from mltool.core.arrays import Floats, Ints
from mltool.interfaces.dataset import Categories, Column, Numbers
from mltool.validation.two_sample_tests import bin_midranks

MAX_BINS = 20
ROWS_PER_BIN = 20
MAX_WORDS = 200


def entropy(counts: Ints) -> float:
    """The entropy in bits of the distribution with these counts."""
    proportions = counts[counts > 0] / counts.sum()
    return float(proportions @ np.log2(1 / proportions))


def _mutual_information(keys: Ints, classes: Ints) -> float:
    joint_counts = np.unique(keys * (classes.max() + 1) + classes, return_counts=True)[1]
    return max(0.0, entropy(np.bincount(keys)) + entropy(np.bincount(classes)) - entropy(joint_counts))


def equal_frequency_bins(values: Floats, max_bins: int) -> Ints:
    """The equal-frequency bin of each value, from 1 up, and 0 for a missing value. Equal values share a bin."""
    known = ~np.isnan(values)
    _, positions, counts = np.unique(values[known], return_inverse=True, return_counts=True)
    bins = np.zeros(len(values), np.int64)
    bins[known] = 1 + (
        positions if len(counts) <= max_bins else (bin_midranks(counts) * max_bins).astype(np.int64)[positions]
    )
    return bins


def information_gain(column: Column, classes: Ints) -> float:
    """The mutual information in bits between a column and the classes.

    Numbers are binned and rare categories merged, or any high-cardinality column would seem to explain everything. A
    text column scores as its most informative word.
    """
    max_bins = min(max(len(classes) // ROWS_PER_BIN, 4), MAX_BINS)
    if isinstance(column, Numbers):
        return _mutual_information(equal_frequency_bins(column.values, max_bins), classes)
    if isinstance(column, Categories):
        keys = column.codes.astype(np.int64) + 2
        counts = np.append(column.counts(), ROWS_PER_BIN)
        is_high_cardinality = np.count_nonzero(counts[:-1]) > max(max_bins, 6)
        return _mutual_information(
            np.where(is_high_cardinality & (counts[column.codes] < ROWS_PER_BIN / 2), 0, keys), classes
        )
    width = classes.max() + 1
    total = np.bincount(classes)
    pairs = (column.ids * width + classes[column.owners()])[column.ids < MAX_WORDS]
    class_counts_by_word = np.bincount(pairs, minlength=MAX_WORDS * width).reshape(-1, width)
    conditional_entropies = (
        sum(part.sum() * entropy(part) for part in (word, total - word)) for word in class_counts_by_word
    )
    return max(0.0, entropy(total) - min(conditional_entropies) / len(classes))


def correlations(columns: list[Floats], fewest_rows: int) -> Floats:
    """The matrix of Pearson correlations, each pair on the rows that have both.

    It is 0 where those rows are too few, or do not vary.
    """
    x = np.array(columns)
    known = (~np.isnan(x)).astype(np.float64)
    x = np.nan_to_num(x - np.nansum(x, axis=1, keepdims=True) / np.maximum(known.sum(axis=1, keepdims=True), 1))
    x /= np.maximum(np.abs(x).max(axis=1, keepdims=True), 1e-300)
    rows = known @ known.T
    sums = x @ known.T
    means = sums / np.maximum(rows, 1)
    sums_of_squares = np.square(x) @ known.T - sums * means
    usable = (rows >= fewest_rows) & (sums_of_squares > 1e-12) & (sums_of_squares.T > 1e-12)
    return np.where(
        usable, (x @ x.T - sums * means.T) / np.sqrt(np.where(usable, sums_of_squares * sums_of_squares.T, 1)), 0
    ).clip(-1, 1)
