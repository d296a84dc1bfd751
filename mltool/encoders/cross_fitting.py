"""Cross-fitting: a feature that is learned from the target takes each training row's value from other rows.

Otherwise it would give the row's own target away, which is leakage.
"""

import numpy as np

from mltool.core.arrays import Array, Floats, low_discrepancy
from mltool.interfaces.dataset import Dataset

FOLDS = 5


def cross_fitting_folds(dataset: Dataset) -> Array:
    """A fold for each row. To avoid leakage, the rows of a group, or of a period of time, share one."""
    if dataset.times is not None:
        ends = np.sort(dataset.times)[np.arange(1, FOLDS) * len(dataset) // FOLDS]
        return np.searchsorted(ends, dataset.times, side="right").astype(np.int8)
    return (FOLDS * low_discrepancy(np.arange(len(dataset)) if dataset.groups is None else dataset.groups)).astype(
        np.int8
    )


def sums_by_fold(cells: Array, summands: list[Floats], categories: int) -> Floats:
    """Sums of shape (summands, folds, categories). A row's cell is its fold times `categories`, plus its category."""
    sums = [np.bincount(cells, summand, FOLDS * categories) for summand in summands]
    return np.reshape(sums, (len(summands), FOLDS, categories))


def over_other_folds(sums: Floats) -> Floats:
    """For each fold, the total of the others. Subtracting its own from all would leak, through the rounding."""
    return np.asarray((1 - np.eye(FOLDS)) @ sums)
