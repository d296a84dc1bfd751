"""Known columns (exogenous variables): their past and future values, laid out beside each series."""

import numpy as np
from msgspec.structs import replace

from mltool.algorithms.forecasting.known_effects import MAX_EXTRAPOLATION
from mltool.columns.cell_problems import CellProblemCounts
from mltool.core.arrays import Floats, Ints, Mask, run_starts, starts_of
from mltool.core.errors import DataError, counted, listed, quoted
from mltool.core.option_names import option
from mltool.interfaces.dataset import MISSING, Categories, Column, Numbers
from mltool.interfaces.forecaster import KnownColumn
from mltool.jobs.forecast.observations import Observations, group_ids, load_rows, time_cells, time_columns
from mltool.jobs.forecast.series import SeriesSet
from mltool.runtime.listener import Listener
from mltool.runtime.run import Run
from mltool.tables.cells.missing import MISSING_NUMBER
from mltool.tables.table import Table
from mltool.tables.times.timeline import RowTimes

NO_SLOT = -1


def known_columns(observations: Observations) -> tuple[KnownColumn, ...]:
    """Return the name and kind of each known column."""
    return tuple(KnownColumn(one.column.name, isinstance(one.column, Categories)) for one in observations.known)


class KnownValues:
    """Every known column's value at every step of every series, to the end of the horizon.

    The series lie end to end, and a slot is one step of one of them.
    """

    def __init__(self, series: SeriesSet, observations: Observations, times: RowTimes, horizon: int) -> None:
        self._series = series
        self._observations = observations
        self._times = times
        self._columns = known_columns(observations)
        self._starts = starts_of(series.lengths + horizon)
        self._values = np.full((len(self._columns), self._starts[-1]), np.nan)
        # These two have a row for each series, and a column for each step ahead.
        self._future_slots = self._starts[1:, None] - horizon + np.arange(horizon)
        self._future_positions = series.last_positions[:, None] + series.timeline.step * np.arange(1, horizon + 1)

    def read_table(self, ids: Ints) -> None:
        """Take the values of the table's own rows. `ids` has each series' id in the observations."""
        slots = self._slots_of_rows(ids)
        # A past time with no row takes the values before it. Left missing, they would give away that nothing was sold.
        has_own = np.zeros(self._starts[-1], bool)
        has_own[slots] = True  # `NO_SLOT` marks the last, which is in the horizon.
        has_own[self._future_slots] = True
        absent = np.flatnonzero(~has_own)
        is_first_absent = np.diff(absent, prepend=-2) > 1
        sources = np.maximum.accumulate(np.where(is_first_absent, absent - 1, 0))
        for index, typed in enumerate(self._observations.known):
            values, is_ambiguous = _merged(typed.column, slots, self._starts[-1])
            self._refuse_ambiguous(index, is_ambiguous[self._future_slots])
            values[absent] = values[sources]
            self._values[index] = values

    def _slots_of_rows(self, ids: Ints) -> Ints:
        """Return the slot of each row of the table, or `NO_SLOT` if it is outside its series and the horizon."""
        owners = self._observations.series_ids

        def per_row(per_series: Ints) -> Ints:
            by_id = np.zeros(len(self._observations.keys.codes), np.int64)
            by_id[ids] = per_series
            return by_id[owners]

        distances = self._times.positions - per_row(self._series.first_positions)
        slots = distances // self._series.timeline.step
        is_outside = slots * self._series.timeline.step != distances
        is_outside |= (slots < 0) | (slots >= per_row(np.diff(self._starts)))
        slots += per_row(self._starts[:-1])
        slots[is_outside] = NO_SLOT
        return slots

    def read_future(self, table: Table, time_option: str | None, run: Run) -> None:
        """Take the values that another table has for the horizon. It may have more series and times than are needed."""
        keys = self._series.keys
        key_names = {index: found for index, spec in enumerate(keys.specs) if (found := table.find(spec.name))}
        if absent := [spec.name for index, spec in enumerate(keys.specs) if index not in key_names]:
            run.listener.note(f"{table.label} has no column {listed(absent)}, so its rows hold for all of those")
        time = time_columns(table, time_option)
        known = table.columns(column.name for column in self._columns)
        names = [*key_names.values(), *time, *known]
        cells = load_rows(table, names, set(names), run)
        positions, is_on_calendar = self._times.locate(time_cells([cells[name] for name in time]))

        # Number the combinations of keys and time that are wanted together with those of the rows, to match them.
        horizon = self._future_slots.shape[1]
        parts = [
            np.append(keys.codes[:, index].repeat(horizon), keys.specs[index].read(cells[name])[0].codes) - MISSING
            for index, name in key_names.items()
        ]
        parts.append(np.unique(np.append(self._future_positions, positions), return_inverse=True)[1])
        groups = group_ids(parts, len(parts[-1]))
        wanted = groups[: self._future_slots.size].reshape(-1, horizon)
        slots = np.where(is_on_calendar, groups[self._future_slots.size :], NO_SLOT)

        problems = CellProblemCounts()
        for index, (typed, name) in enumerate(zip(self._observations.known, known, strict=True)):
            column, cell_problems = typed.spec.read(cells[name])
            if isinstance(column, Categories):  # A new category is no missing value.
                is_blank = cells[name].distinct.per_row(cells[name].distinct.among(MISSING_NUMBER), missing=True)
                is_new = (column.codes == MISSING) & ~is_blank
                column = replace(column, codes=np.where(is_new, len(column.categories), column.codes))
            problems.add(cell_problems)
            values, is_ambiguous = _merged(column, slots, int(groups.max()) + 1)
            self._refuse_ambiguous(index, is_ambiguous[wanted])
            is_given = ~np.isnan(values[wanted])
            self._values[index, self._future_slots[is_given]] = values[wanted[is_given]]
        problems.report(run.listener)

    def by_series(self) -> list[Floats]:
        """Return each series' values, with a row for each column, or stop if one in the horizon is missing."""
        for column, values in zip(self._columns, self._values, strict=True):
            if (is_missing := np.isnan(values[self._future_slots])).any():
                raise DataError(
                    f"the {option('known')} column {quoted(column.name)} has no value for {self._first(is_missing)} "
                    f"({counted(int(is_missing.sum()), 'future value')} missing in all). "
                    f"Give them in rows with an empty {quoted(self._observations.target)}, "
                    f"or in {option('future', 'FILE')}."
                )
        return np.split(self._values, self._starts[1:-1], axis=1)

    def note_unfamiliar(self, listener: Listener) -> None:
        """Name the future values that no history tells the effect of: new categories, and numbers far out of range."""
        for column, values in zip(self._columns, self._values, strict=True):
            future = values[self._future_slots]
            past = np.delete(values, self._future_slots.ravel())
            past = past[~np.isnan(past)]
            if column.is_categorical or not len(past):
                is_unfamiliar = ~np.isin(future, past)
            else:
                is_unfamiliar = np.abs(future - future.clip(past.min(), past.max())) > MAX_EXTRAPOLATION * np.ptp(past)
            if is_unfamiliar.any():
                listener.note(
                    f"{quoted(column.name)} has {counted(int(is_unfamiliar.sum()), 'future value')} unlike any in its "
                    f"history, so the effect is not known, first for {self._first(is_unfamiliar)}"
                )

    def _refuse_ambiguous(self, column: int, is_ambiguous: Mask) -> None:
        if is_ambiguous.any() and not self._series.fill.repeated:
            raise DataError(
                f"the {option('known')} column {quoted(self._columns[column].name)} has different values for "
                f"{self._first(is_ambiguous)}. Give one row for each series and time."
            )

    def _first(self, steps_ahead: Mask) -> str:
        series, step = np.argwhere(steps_ahead)[0]
        return self._series.describe(series, self._future_positions[series, step])


def _merged(column: Column, slots: Ints, count: int) -> tuple[Floats, Mask]:
    """A value for each of `count` slots from the rows in it, and which slots have rows that differ.

    Those get the mean of numbers, or the commonest category.
    """
    assert isinstance(column, Numbers | Categories)
    values = column.values if isinstance(column, Numbers) else np.where(column.codes == MISSING, np.nan, column.codes)
    if (is_unused := np.isnan(values) | (slots == NO_SLOT)).any():
        values = values[~is_unused]
        slots = slots[~is_unused]
    merged = np.full(count, np.nan)
    merged[slots] = values
    is_ambiguous = np.zeros(count, bool)
    is_ambiguous[slots[merged[slots] != values]] = True
    if is_ambiguous.any():
        is_shared = is_ambiguous[slots]
        aggregate = _means if isinstance(column, Numbers) else _modes
        merged[is_ambiguous] = aggregate(values[is_shared], slots[is_shared])
    return merged, is_ambiguous


def _means(values: Floats, slots: Ints) -> Floats:
    """The mean of the values in each slot that has any, in the slots' order."""
    counts = np.bincount(slots)
    return np.bincount(slots, values)[counts > 0] / counts[counts > 0]


def _modes(codes: Floats, slots: Ints) -> Floats:
    """The commonest code in each slot that has any, in the slots' order."""
    categories = int(codes.max()) + 1
    pairs, counts = np.unique(slots * categories + codes.astype(np.int64), return_counts=True)
    pairs = pairs[np.lexsort((-counts, pairs // categories))]
    return (pairs[run_starts(pairs // categories)] % categories).astype(np.float64)
