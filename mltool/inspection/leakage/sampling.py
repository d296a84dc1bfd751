"""The samples of rows on which target leakage is tested."""

from collections.abc import Sequence

import numpy as np

from mltool.core.arrays import Floats, Ints, low_discrepancy, systematic_sample
from mltool.interfaces.dataset import MISSING, Categories, Dataset, Numbers
from mltool.runtime import spill

# The target is nearly constant in groups if two rows of one differ this little, beside any two rows.
MAX_VARIANCE_RATIO = 0.005
MAX_DISAGREEMENT = 0.12
MAX_DISAGREEMENT_RATIO = 0.55


def independent_rows(dataset: Dataset) -> Ints:
    """Return the labelled rows; or one from each group, if the target is nearly constant within groups."""
    rows = np.flatnonzero(~np.isnan(dataset.y))
    if dataset.groups is None or not len(rows):
        return rows
    groups = np.unique(dataset.groups[rows], return_inverse=True)[1]
    random_keys = low_discrepancy(rows)  # Not each group's first row, as the file may be sorted by its target.
    highest = np.zeros(groups.max() + 1)
    np.maximum.at(highest, groups, random_keys)
    is_chosen = random_keys == highest[groups]
    if is_chosen.all():
        return rows
    y = dataset.y[rows]
    chosen_y = np.empty(len(highest))
    chosen_y[groups[is_chosen]] = y[is_chosen]
    differences = (y - chosen_y[groups])[~is_chosen]
    if dataset.classes:
        by_chance = 1 - np.square(np.bincount(y.astype(np.int64)) / len(y)).sum()
        is_constant = np.mean(differences != 0) <= min(MAX_DISAGREEMENT, MAX_DISAGREEMENT_RATIO * by_chance)
    else:
        is_constant = np.mean(np.square(differences)) <= MAX_VARIANCE_RATIO * 2 * y.var()
    return rows[is_chosen] if is_constant else rows


def sample_of(rows: Ints, max_rows: int) -> Ints:
    """Return at most `max_rows` of the rows, shuffled so that the file's order breaks no ties."""
    rows = rows[systematic_sample(len(rows), max_rows)]
    return rows[np.argsort(low_discrepancy(rows))]


def stratified_sample(rows_by_class: list[Ints], max_per_class: int) -> Ints:
    """Return up to the same number of rows from each class, which keeps all of a rare one."""
    rows = np.concatenate([rows[systematic_sample(len(rows), max_per_class)] for rows in rows_by_class])
    return sample_of(rows, len(rows))


def values_at(column: Numbers | Categories, rows: Ints) -> Floats:
    """Return a column's numbers or category codes in these rows, with NaN for a missing value."""
    if isinstance(column, Numbers):
        return spill.take(column.values, rows)
    codes = spill.take(column.codes, rows)
    return np.where(codes == MISSING, np.nan, codes)


def matrix_at(columns: Sequence[Numbers | Categories], rows: Ints) -> Floats:
    """Return the values of several columns, indexed by column and then by row."""
    return np.array([values_at(column, rows) for column in columns]).reshape(len(columns), len(rows))
