"""The position of each row in its time series. Each distinct time is read once, however many series have it."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mltool.core.arrays import EXACT_INTEGERS, Array, Codes, Floats, Ints, Mask, Rows, are_whole, sorted_distinct
from mltool.core.errors import DataError, quoted
from mltool.core.option_names import option
from mltool.tables import arrow
from mltool.tables.arrow import Values
from mltool.tables.cells.cells import Cells
from mltool.tables.concatenation import concatenated_cells
from mltool.tables.times.calendars import (
    DAY,
    BusinessCalendar,
    Calendar,
    ClockCalendar,
    NumberCalendar,
    calendar_for_dates,
    step_of,
)
from mltool.tables.times.columns import NumberTimes, TimeColumn, TypedDates, read_times
from mltool.tables.times.periods import Period


class Timeline(NamedTuple):
    """A time column with its calendar and its step."""

    column: TimeColumn
    calendar: Calendar
    is_local: bool  # Whether steps follow the local clock, and so stretch with daylight saving.
    step: int  # In the calendar's positions.
    period: Period | None = None  # If each time stands for the period that it is in.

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

    def days(self, positions: Ints) -> Floats | None:
        """The times at these positions in days since 1970 by the local clock, or None if times are plain numbers."""
        if isinstance(self.column, NumberTimes):
            return None
        times = self.calendar.times(positions)
        return (times if self.is_local else self.column.to_local(times)) / DAY


def first_rows(codes: Array, count: int) -> Ints:
    """The first row that has each of `count` codes."""
    firsts = np.full(count, len(codes))
    np.minimum.at(firsts, codes, np.arange(len(codes)))
    return firsts


def _distinct_cells(cells: Cells) -> tuple[Cells, Codes]:
    """A cell for each distinct value, a null included, and each row's index among them."""
    count = len(cells.distinct.texts) + bool((cells.distinct.codes < 0).any())
    return cells.take(first_rows(cells.distinct.codes, count)), cells.distinct.codes


def _order(owners: Ints, times: Array, codes: Codes) -> Rows:
    """The rows by series, then by time. Where they are so already it is a slice, which copies no column."""
    keys = owners * len(times)
    keys += np.searchsorted(np.sort(times), times)[codes]
    return slice(None) if (keys[1:] >= keys[:-1]).all() else np.argsort(keys, kind="stable")


class RowTimes:
    """The times of a table's rows, and the timeline that they follow."""

    def __init__(self, cells: Cells, given: str | None, owners: Ints, period: Period | None = None) -> None:
        """`owners` has each row's series, and `given` is the column's entry in the `types` option."""
        self._given = given
        self._cells, self._codes = _distinct_cells(cells)
        self._column = read_times(self._cells, given)
        instants = self._column.values if isinstance(self._column, NumberTimes) else self._column.utc
        self.order = _order(owners, instants, self._codes)  # Of the rows, by series and then by time.
        self._ordered_codes = self._codes[self.order]
        owners = owners[self.order]
        self._is_same_series = owners[1:] == owners[:-1]
        if period:
            self.timeline = self._period_timeline(period)
        elif isinstance(self._column, NumberTimes):
            self.timeline = self._number_timeline(self._column)
        else:
            self.timeline = self._date_timeline()
        self.positions = self._located(self._column)[0][self._codes]  # For each row.

    def complete_range(self, rows: Mask) -> tuple[int, int]:
        """The positions of the first and the last period that these rows cover in full."""
        assert self.timeline.period and not isinstance(self._column, NumberTimes)
        is_used = np.bincount(self._codes[rows], minlength=len(self._cells)) > 0
        return self.timeline.period.complete_range(sorted_distinct(self._column.local[is_used]))

    def locate(self, cells: Cells) -> tuple[Ints, Mask]:
        """The positions of another table's times, and which of them the calendar has."""
        distinct, codes = _distinct_cells(cells)
        # Read after this table's own, a few dates such as 01/02/2025 are not ambiguous.
        parts = [distinct] if distinct.is_date or self._cells.is_date else [self._cells, distinct]
        column = read_times(concatenated_cells(parts), self._given)
        if isinstance(column, NumberTimes) != isinstance(self._column, NumberTimes) or not (
            self.timeline.is_local or column.has_offset
        ):
            example = quoted(self.timeline.spell(self.positions[0]))
            raise DataError(f"{cells.place(0)}: write the times as those of the history are, such as {example}")
        positions, is_on_calendar = self._located(column)
        return positions[-len(distinct) :][codes], is_on_calendar[-len(distinct) :][codes]

    def _located(self, column: TimeColumn) -> tuple[Ints, Mask]:
        timeline = self.timeline
        times = column.values if isinstance(column, NumberTimes) else column.local if timeline.is_local else column.utc
        positions = (timeline.period or timeline.calendar).positions(times)
        if isinstance(timeline.calendar, BusinessCalendar):  # It would take a Sunday for the Monday after.
            return positions, timeline.calendar.times(positions) == times
        return positions, np.ones(len(positions), bool)

    def _intervals(self, times: Array) -> Array:
        """The differences between the consecutive rows of each series, from a value for each distinct time."""
        return np.diff(times[self._ordered_codes])[self._is_same_series]

    def _period_timeline(self, period: Period) -> Timeline:
        if isinstance(self._column, NumberTimes):
            raise DataError(f"{option('every')} needs dates, but {quoted(self._cells.name)} has plain numbers")
        starts = period.calendar.times(period.positions(self._column.local))
        cells = self._cells.with_values(arrow.cast(arrow.from_numpy(starts), pa.timestamp("ms")))
        column = TypedDates(cells, local=starts, utc=starts)
        return Timeline(column, period.calendar, is_local=True, step=period.step, period=period)

    def _date_timeline(self) -> Timeline:
        column = self._column
        assert not isinstance(column, NumberTimes)

        def fit(is_local: bool) -> tuple[int, Timeline]:
            """The number of irregular steps, and the timeline, by local time or by UTC."""
            times = column.local if is_local else column.utc
            intervals = self._intervals(times)
            if not (is_forward := intervals > 0).any():
                name = quoted(self._cells.name)
                raise DataError(f"no series has two different times in {name}, so there is no step to follow")
            calendar = calendar_for_dates(times, intervals[is_forward])
            steps = intervals if isinstance(calendar, ClockCalendar) else self._intervals(calendar.positions(times))
            step = step_of(steps)
            return int((steps != step).sum()), Timeline(column, calendar, is_local=is_local, step=step)

        local_irregular, in_local_time = fit(is_local=True)
        has_zone = isinstance(column, TypedDates) and column.zone  # Its offset may yet change.
        if not has_zone and (column.local == column.utc).all():
            return in_local_time
        # Where both fit, hours pass evenly through a change of the clocks, while days keep their time of day.
        utc_irregular, in_utc = fit(is_local=False)
        is_short = isinstance(in_local_time.calendar, ClockCalendar) and in_local_time.step <= DAY // 24
        return in_utc if utc_irregular < local_irregular + is_short else in_local_time

    def _number_timeline(self, column: NumberTimes) -> Timeline:
        values = column.values
        calendar = NumberCalendar()
        if np.abs(values).max() > EXACT_INTEGERS:
            raise DataError(
                f"the times in {quoted(self._cells.name)} are too large to count exactly. Write them as dates."
            )
        if not are_whole(values):  # Such as years with months as rounded fractions.
            intervals = self._intervals(values)
            intervals = intervals[intervals > 0]
            usual = np.quantile(intervals, 0.5, method="lower") if len(intervals) else 1.0
            near = intervals[np.abs(intervals / usual - 1) < 0.25]
            calendar = NumberCalendar(origin=float(values.max()), unit=float(near.mean()) if len(near) else 1.0)
            is_between_steps = np.abs(calendar.times(calendar.positions(values)) - values) > calendar.unit / 5
            if is_between_steps.any():
                place = self._cells.place(int(is_between_steps.argmax()))
                raise DataError(f"{place}: this time falls between the steps of {calendar.name(1)}")
        return Timeline(column, calendar, is_local=True, step=step_of(self._intervals(calendar.positions(values))))
