"""The position of each row in its time series."""

from typing import NamedTuple

import numpy as np

from mltool.core.arrays import EXACT_INTEGERS, Array, Ints, are_whole
from mltool.core.errors import DataError, quoted
from mltool.tables import arrow
from mltool.tables.arrow import Values
from mltool.tables.cells.cells import Cells
from mltool.tables.times.calendars import DAY, Calendar, ClockCalendar, NumberCalendar, calendar_for_dates, step_of
from mltool.tables.times.columns import NumberTimes, TimeColumn, TypedDates, read_times


class Timeline(NamedTuple):
    """A time column with its calendar, its step, and each row's position."""

    column: TimeColumn
    calendar: Calendar
    is_local: bool  # Whether steps follow the local clock, and so stretch with daylight saving.
    step: int  # In the calendar's positions.
    positions: Ints  # For each row.
    order: Ints  # The rows by series, then by time.

    @property
    def step_name(self) -> str:
        """The step in words, such as "1 month"."""
        return self.calendar.name(self.step)

    def write(self, positions: Ints, typed: bool) -> Values:
        """The times at these positions: of the column's own type if `typed`, or else of one that prints well."""
        return self.column.write(self.calendar.times(positions), is_local=self.is_local, typed=typed)

    def spell(self, position: int) -> str:
        """The time at a position, as text."""
        return str(arrow.as_text(self.write(np.array([position]), typed=False))[0].as_py())


def _intervals(times: Array, owners: Ints, order: Ints) -> Array:
    """The differences between the consecutive times of each series."""
    return np.diff(times[order])[np.diff(owners[order]) == 0]


def read_timeline(cells: Cells, given: str | None, owners: Ints) -> Timeline:
    """Infer the calendar and the step of a time column.

    `owners` has each row's series, and `given` is the column's entry in the `types` option.
    """
    column = read_times(cells, given)
    if isinstance(column, NumberTimes):
        return _number_timeline(cells, column, owners)
    order = np.lexsort((column.utc, owners))

    def fit(is_local: bool) -> tuple[int, Timeline]:
        """The number of irregular steps, and the timeline, by local time or by UTC."""
        times = column.local if is_local else column.utc
        intervals = _intervals(times, owners, order)
        intervals = intervals[intervals > 0]
        if not len(intervals):
            raise DataError(f"no series has two different times in {quoted(cells.name)}, so there is no step to follow")
        calendar = calendar_for_dates(times, intervals)
        positions = calendar.positions(times)
        steps = _intervals(positions, owners, order)
        step = step_of(steps[steps > 0]) if steps.any() else 1
        timeline = Timeline(column, calendar, is_local=is_local, step=step, positions=positions, order=order)
        return int((steps != step).sum()), timeline

    local_irregular, in_local_time = fit(is_local=True)
    has_zone = isinstance(column, TypedDates) and column.zone  # Its offset may yet change.
    if not has_zone and (column.local == column.utc).all():
        return in_local_time
    # Where both fit, hours pass evenly through a change of the clocks, while days keep their time of day.
    utc_irregular, in_utc = fit(is_local=False)
    is_short = isinstance(in_local_time.calendar, ClockCalendar) and in_local_time.step <= DAY // 24
    return in_utc if utc_irregular < local_irregular + is_short else in_local_time


def _number_timeline(cells: Cells, column: NumberTimes, owners: Ints) -> Timeline:
    values = column.values
    order = np.lexsort((column.values, owners))
    calendar = NumberCalendar()
    intervals = _intervals(values, owners, order)
    intervals = intervals[intervals > 0]
    if np.abs(values).max() > EXACT_INTEGERS:
        raise DataError(f"the times in {quoted(cells.name)} are too large to count exactly. Write them as dates.")
    if not are_whole(values):  # Such as years with months as rounded fractions.
        usual = np.quantile(intervals, 0.5, method="lower") if len(intervals) else 1.0
        near = intervals[np.abs(intervals / usual - 1) < 0.25]
        calendar = NumberCalendar(origin=float(values.max()), unit=float(near.mean()) if len(near) else 1.0)
        is_between_steps = np.abs(calendar.times(calendar.positions(values)) - values) > calendar.unit / 5
        if is_between_steps.any():
            place = cells.place(int(is_between_steps.argmax()))
            raise DataError(f"{place}: this time falls between the steps of {calendar.name(1)}")
    positions = calendar.positions(values)
    steps = _intervals(positions, owners, order)
    step = step_of(steps[steps > 0]) if steps.any() else 1
    return Timeline(column, calendar, is_local=True, step=step, positions=positions, order=order)
