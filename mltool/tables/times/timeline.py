"""Where each row stands in its series."""

from typing import NamedTuple

import numpy as np

from mltool.core.arrays import Array, Ints, are_whole
from mltool.core.errors import DataError, quoted
from mltool.tables import arrow
from mltool.tables.arrow import Values
from mltool.tables.cells.cells import Cells
from mltool.tables.times.calendars import DAY, Calendar, Clock, Counting, calendar_for_dates, step_of
from mltool.tables.times.columns import NumberTimes, TypedDates, WrittenDates, read_times


class Timeline(NamedTuple):
    column: NumberTimes | TypedDates | WrittenDates
    calendar: Calendar
    on_wall: bool  # Whether steps follow the local clock, and so stretch with daylight saving.
    step: int  # In the calendar's positions.
    positions: Ints  # For each row.
    order: Ints  # The rows by series, then by time.

    @property
    def step_name(self) -> str:
        return self.calendar.name(self.step)

    def write(self, positions: Ints, typed: bool) -> Values:
        """With `typed`, in the column's own type. Otherwise in one that makes good text."""
        return self.column.write(self.calendar.times(positions), self.on_wall, typed)

    def spell(self, position: int) -> str:
        return str(arrow.as_text(self.write(np.array([position]), False))[0].as_py())


def _gaps(times: Array, owners: Ints, order: Ints) -> Array:
    """Between the neighbouring rows of each series."""
    return np.diff(times[order])[np.diff(owners[order]) == 0]


def read_timeline(cells: Cells, given: str | None, owners: Ints) -> Timeline:
    """`owners` has each row's series, and `given` is the column's `--type`."""
    column = read_times(cells, given)
    if isinstance(column, NumberTimes):
        return _counted(cells, column, owners)
    order = np.lexsort((column.instants, owners))

    def along(on_wall: bool) -> tuple[int, Timeline]:
        times = column.wall if on_wall else column.instants
        if not len(gaps := (gaps := _gaps(times, owners, order))[gaps > 0]):
            raise DataError(f"no series has two different times in {quoted(cells.name)}, so there is no step to follow")
        calendar = calendar_for_dates(times, gaps)
        steps = _gaps(positions := calendar.positions(times), owners, order)
        step = step_of(steps[steps > 0]) if steps.any() else 1
        return int((steps != step).sum()), Timeline(column, calendar, on_wall, step, positions, order)

    flaws, local = along(True)
    if column.wall is column.instants or (isinstance(column, WrittenDates) and (column.wall == column.instants).all()):
        return local
    # Where both fit, hours pass evenly through a change of the clocks, while days keep their time of day.
    universal_flaws, universal = along(False)
    is_short = isinstance(local.calendar, Clock) and local.step <= DAY // 24
    return universal if universal_flaws < flaws + is_short else local


def _counted(cells: Cells, column: NumberTimes, owners: Ints) -> Timeline:
    values, order, calendar = column.values, np.lexsort((column.values, owners)), Counting()
    gaps = (gaps := _gaps(values, owners, order))[gaps > 0]
    if np.abs(values).max() > 2**53:
        raise DataError(f"the times in {quoted(cells.name)} are too large to count exactly. Write them as dates.")
    if not are_whole(values):  # Such as years with months as rounded fractions.
        usual = np.quantile(gaps, 0.5, method="lower") if len(gaps) else 1.0
        near = gaps[np.abs(gaps / usual - 1) < 0.25]
        calendar = Counting(float(values.max()), float(near.mean()) if len(near) else 1.0)
        if (astray := np.abs(calendar.times(calendar.positions(values)) - values) > calendar.unit / 5).any():
            raise DataError(
                f"{cells.place(int(astray.argmax()))}: this time falls between the steps of {calendar.name(1)}"
            )
    steps = _gaps(positions := calendar.positions(values), owners, order)
    return Timeline(column, calendar, True, step_of(steps[steps > 0]) if steps.any() else 1, positions, order)
