"""The rows on which leakage is judged."""

from collections.abc import Sequence

import numpy as np

from mltool.core.arrays import Floats, Ints, scattered, spread_sample
from mltool.interfaces.dataset import MISSING, Categories, Dataset, Numbers
from mltool.runtime import spill

# The target is nearly constant in groups if two rows of one differ this little, beside any two rows.
MAX_VARIANCE_RATIO = 0.005
MAX_DISAGREEMENT, MAX_DISAGREEMENT_RATIO = 0.12, 0.55


def independent_rows(dataset: Dataset) -> Ints:
    """The labelled rows; or one from each group, if the target is nearly constant within groups."""
    rows = np.flatnonzero(~np.isnan(dataset.y))
    if dataset.groups is None or not len(rows):
        return rows
    groups = np.unique(dataset.groups[rows], return_inverse=True)[1]
    lots = scattered(rows)  # Not each group's first row, as the file may be sorted by its target.
    highest = np.zeros(groups.max() + 1)
    np.maximum.at(highest, groups, lots)
    is_chosen = lots == highest[groups]
    if is_chosen.all():
        return rows
    y, chosen_y = dataset.y[rows], np.empty(len(highest))
    chosen_y[groups[is_chosen]] = y[is_chosen]
    differences = (y - chosen_y[groups])[~is_chosen]
    if dataset.classes:
        by_chance = 1 - np.square(np.bincount(y.astype(np.int64)) / len(y)).sum()
        is_constant = np.mean(differences != 0) <= min(MAX_DISAGREEMENT, MAX_DISAGREEMENT_RATIO * by_chance)
    else:
        is_constant = np.mean(np.square(differences)) <= MAX_VARIANCE_RATIO * 2 * y.var()
    return rows[is_chosen] if is_constant else rows


def sample_of(rows: Ints, most: int) -> Ints:
    """At most so many of the rows, shuffled so that the file's order breaks no ties."""
    rows = rows[spread_sample(len(rows), most)]
    return rows[np.argsort(scattered(rows))]


def stratified_sample(rows_by_class: list[Ints], most_per_class: int) -> Ints:
    """The same from each class, which keeps all of a rare one."""
    rows = np.concatenate([rows[spread_sample(len(rows), most_per_class)] for rows in rows_by_class])
    return sample_of(rows, len(rows))


def values_at(column: Numbers | Categories, rows: Ints) -> Floats:
    """Numbers or category codes, with NaN for a missing value."""
    if isinstance(column, Numbers):
        return spill.take(column.values, rows)
    codes = spill.take(column.codes, rows)
    return np.where(codes == MISSING, np.nan, codes)


def matrix_at(columns: Sequence[Numbers | Categories], rows: Ints) -> Floats:
    """The same, with a line for each column."""
    return np.array([values_at(column, rows) for column in columns]).reshape(len(columns), len(rows))
