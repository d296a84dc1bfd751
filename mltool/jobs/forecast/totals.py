"""The `totals` option: the sums over the key columns, as more series after the bottom ones (grouped time series)."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from mltool.core.arrays import Floats, Ints, Mask
from mltool.core.errors import DataError, UsageError, quoted
from mltool.core.option_names import option
from mltool.interfaces.forecaster import KnownColumn
from mltool.jobs.forecast.observations import Keys, group_ids
from mltool.jobs.forecast.series import SeriesSet
from mltool.tables import arrow
from mltool.tables.times.timeline import first_rows

ALL = "(all)"
MAX_KEY_COLUMNS = 8


class Hierarchy(NamedTuple):
    """Which totals each bottom series is part of. Totals are numbered from the finest, and the grand total is last."""

    parents: Ints  # A row for each bottom series, with its total at each level.

    @property
    def bottom_count(self) -> int:
        return len(self.parents)

    @property
    def total_count(self) -> int:
        return int(self.parents[0, -1]) + 1

    def summing_matrix(self) -> Any:
        """Return the sparse matrix that turns the bottom series into the totals."""
        from scipy import sparse

        members = np.arange(self.bottom_count).repeat(self.parents.shape[1])
        return sparse.csr_array((np.ones(len(members)), (self.parents.ravel(), members)))

    def sums(self, bottom: Sequence[Floats]) -> list[Floats]:
        """Sum series that end together, along their last axis. Each total starts with its earliest series."""
        lengths = np.zeros(self.total_count, np.int64)
        np.maximum.at(lengths, self.parents, np.array([[values.shape[-1]] for values in bottom]))
        sums = [np.zeros((*bottom[0].shape[:-1], length)) for length in lengths.tolist()]
        for values, parents in zip(bottom, self.parents.tolist(), strict=True):
            for parent in parents if values.size else ():
                sums[parent][..., -values.shape[-1] :] += values
        return sums


def with_totals(series: SeriesSet, known: Sequence[KnownColumn]) -> tuple[SeriesSet, Hierarchy]:
    """Return the series followed by their totals, and how they add up."""
    _check(series)
    codes = series.keys.codes
    parents = []
    members: list[Ints] = []  # One series of each total.
    is_kept = []  # For each total, the key columns that it is not summed over.
    for columns, groups in _levels(codes):
        parents.append(groups + sum(len(level) for level in members))
        members.append(first_rows(groups, int(groups.max()) + 1))
        is_kept.append(np.tile(np.isin(np.arange(codes.shape[1]), columns), (len(members[-1]), 1)))
    hierarchy = Hierarchy(np.column_stack(parents))
    keys = _keys_with_totals(series.keys, np.concatenate(members), np.concatenate(is_kept))
    # An imputed zero is a true value. Any other missing value makes the total missing, so that it is not scored.
    values = list(map(series.fill.impute, series.values)) if series.fill.missing == "zero" else series.values
    extended = series._replace(
        keys=keys,
        names=keys.names(),
        values=series.values + hierarchy.sums(values),
        last_positions=np.full(len(keys.codes), series.last_positions[0]),
        known=series.known and series.known + _known_of_totals(hierarchy, series.known, known),
    )
    return extended, hierarchy


def _check(series: SeriesSet) -> None:
    if len(series.keys.specs) > MAX_KEY_COLUMNS:
        raise UsageError(f"{option('totals')} sums over at most {MAX_KEY_COLUMNS} {option('series')} columns")
    for spec in series.keys.specs:
        if ALL in spec.categories:
            raise DataError(
                f"column {quoted(spec.name)} already has {quoted(ALL)}, which {option('totals')} writes for a sum. "
                f"Leave such rows out with {option('where')}."
            )
    ends = series.last_positions
    if ends.min() < ends.max():
        raise DataError(
            f"{option('totals')} needs series that end together, but {quoted(series.names[ends.argmin()])} ends at "
            f"{series.timeline.spell(ends.min())} and {quoted(series.names[ends.argmax()])} at "
            f"{series.timeline.spell(ends.max())}. If no row means zero, use {option('fill', 'zero')}."
        )


def _levels(codes: Ints) -> list[tuple[tuple[int, ...], Ints]]:
    """Return each set of key columns to group by, with each series' group.

    A set is left out if one more column gives the same groups, as a state does beside its regions.
    """
    every = range(codes.shape[1])
    sets = [columns for size in range(len(every), -1, -1) for columns in combinations(every, size)]
    groups = {columns: group_ids(codes.T[list(columns)], len(codes)) for columns in sets}

    def is_repeat(columns: tuple[int, ...]) -> bool:
        finer = (tuple(sorted((*columns, other))) for other in every if other not in columns)
        return any(groups[more].max() == groups[columns].max() for more in finer)

    return [(columns, groups[columns]) for columns in sets[1:] if not (columns and is_repeat(columns))]


def _keys_with_totals(keys: Keys, members: Ints, is_kept: Mask) -> Keys:
    """Return the keys as text, followed by those of the totals. `ALL` is one more category of each column."""
    all_codes = [len(spec.categories) for spec in keys.specs]
    codes = np.vstack([keys.codes, np.where(is_kept, keys.codes[members], all_codes)])
    values = {
        spec.name: arrow.take(arrow.strings([*spec.categories, ALL]), column)
        for spec, column in zip(keys.specs, codes.T, strict=True)
    }
    return Keys(values, codes, keys.specs)


def _known_of_totals(hierarchy: Hierarchy, bottom: list[Floats], columns: Sequence[KnownColumn]) -> list[Floats]:
    """Return each total's known values: the mean of a number, and a category only where its series all have it."""
    is_categorical = np.array([[column.is_categorical] for column in columns])

    def summary(count: Floats, total: Floats, squares: Floats) -> Floats:
        is_defined = (count > 0) & (~is_categorical | (squares * count == total**2))  # Equal codes have no variance.
        return np.where(is_defined, total / np.maximum(count, 1), np.nan)

    def sums_of(power: int) -> list[Floats]:
        return hierarchy.sums([np.where(np.isnan(known), 0, known**power) for known in bottom])

    return list(map(summary, sums_of(0), sums_of(1), sums_of(2)))
