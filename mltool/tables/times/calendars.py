"""Calendars number the times that can occur, so that a regular series has evenly spaced positions.

Times are milliseconds since 1970.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from mltool.core.arrays import Array, Ints
from mltool.core.errors import counted

DAY = 86_400_000
WEEK = 7 * DAY
_ONE_DAY = np.timedelta64(1, "D")
_ONE_MONTH = np.timedelta64(1, "M")
_UNITS = {"week": WEEK, "day": DAY, "hour": 3_600_000, "minute": 60_000, "second": 1000, "millisecond": 1}


class Calendar(Protocol):
    """A numbering of the times that can occur."""

    def positions(self, times: Array) -> Ints:
        """The position of each time."""
        ...

    def times(self, positions: Ints) -> Array:
        """The time at each position."""
        ...

    def name(self, step: int) -> str:
        """A step of this many positions in words, such as "2 weeks"."""
        ...

    def periods(self, step: int) -> tuple[int, ...] | None:
        """The seasonal periods in steps, the shortest first; None if only the values can tell."""
        ...


def commonest(values: Array) -> int:
    """The mode of some integers."""
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[counts.argmax()])


def _periods_in_steps(cycles: tuple[int, ...], step: int) -> tuple[int, ...]:
    return tuple(cycle // step for cycle in cycles if cycle % step == 0 and cycle > step)


def _in_largest_unit(units: dict[str, int], step: int) -> str:
    return next(counted(step // size, unit) for unit, size in units.items() if step % size == 0)


class NumberCalendar(NamedTuple):
    """The calendar of plain numbers, which are `origin` plus a whole number of `unit`."""

    origin: float = 0
    unit: float = 1

    def positions(self, times: Array) -> Ints:
        return np.rint((times - self.origin) / self.unit).astype(np.int64)

    def times(self, positions: Ints) -> Array:
        return self.origin + positions * self.unit

    def name(self, step: int) -> str:
        return f"{step * self.unit:,.6g}" if self.unit != 1 else f"{step:,}"

    def periods(self, step: int) -> None:
        return None


class ClockCalendar:
    """The calendar in which every millisecond occurs, for steps of a fixed length."""

    def positions(self, times: Array) -> Ints:
        return times

    def times(self, positions: Ints) -> Ints:
        return positions

    def name(self, step: int) -> str:
        return _in_largest_unit(_UNITS, step)

    def periods(self, step: int) -> tuple[int, ...]:
        year = round(365.25 * DAY / step)
        return _periods_in_steps((DAY, WEEK), step) + (year,) * (step >= DAY and year > 1)


class BusinessCalendar(NamedTuple):
    """The calendar with the same few times in each week: business days, or opening hours."""

    slots: Ints  # The times that occur, in milliseconds into a week.

    @classmethod
    def of(cls, distinct: Ints) -> "BusinessCalendar | None":
        """The calendar of these distinct times, or None if they fill the whole week or do not recur."""
        slots, counts = np.unique(distinct % WEEK, return_counts=True)
        is_whole = len(slots) * np.gcd.reduce(np.append(np.diff(slots), WEEK)) == WEEK
        return None if is_whole or counts.min() < max(2, np.ptp(distinct) / WEEK / 3) else cls(slots)

    def positions(self, times: Array) -> Ints:
        return times // WEEK * len(self.slots) + np.searchsorted(self.slots, times % WEEK)

    def times(self, positions: Ints) -> Ints:
        return positions // len(self.slots) * WEEK + self.slots[positions % len(self.slots)]

    def name(self, step: int) -> str:
        days = np.unique(self.slots // DAY)
        if len(days) < len(self.slots):
            return f"{_in_largest_unit(_UNITS, step * commonest(np.diff(self.slots)))} within opening hours"
        return counted(step, "working day")

    def periods(self, step: int) -> tuple[int, ...]:
        each_day = set(np.unique(self.slots // DAY, return_counts=True)[1].tolist())
        if each_day == {1}:
            return _periods_in_steps((len(self.slots), round(len(self.slots) * 365.25 / 7)), step)
        return _periods_in_steps((*(each_day if len(each_day) == 1 else ()), len(self.slots)), step)


def _on_day(day: int, months: Array) -> Array:
    last = (months + _ONE_MONTH).astype("M8[D]") - _ONE_DAY
    return np.minimum(months.astype("M8[D]") + day * _ONE_DAY, last)


def _nth_weekday(weekdays: list[bool], count: int, months: Array) -> Array:
    """The day in each month such as its second Friday. `count` starts at 0, and -1 is the last."""
    return np.busday_offset((months + (count < 0) * _ONE_MONTH).astype("M8[D]"), count, "forward", weekdays)


class MonthCalendar(NamedTuple):
    """The calendar with one time in each month."""

    day_in: Callable[[Array], Array]  # From months to the day in each.
    time_of_day: int

    @classmethod
    def of_first_days(cls) -> "MonthCalendar":
        """The calendar of the months' starts."""
        return cls(partial(_on_day, 0), time_of_day=0)

    @classmethod
    def of(cls, distinct: Ints) -> "MonthCalendar":
        """The calendar whose rule for the day fits most of these distinct times."""
        days = (distinct // DAY).astype("M8[D]")
        months = days.astype("M8[M]")
        business = [True] * 5 + [False] * 2
        usual = [day == commonest((distinct // DAY + 3) % 7) for day in range(7)]
        rules = [partial(_on_day, day) for day in (30, commonest((days - months).astype(np.int64)))]
        rules += [partial(_nth_weekday, business, count) for count in (0, -1)]
        rules += [partial(_nth_weekday, usual, count) for count in (0, -1, 1, 2, 3)]
        return cls(max(rules, key=lambda rule: (rule(months) == days).sum()), commonest(distinct % DAY))

    def positions(self, times: Array) -> Ints:
        return times.astype("M8[ms]").astype("M8[M]").astype(np.int64)

    def times(self, positions: Ints) -> Ints:
        return self.day_in(positions.astype("M8[M]")).astype(np.int64) * DAY + self.time_of_day

    def name(self, step: int) -> str:
        return _in_largest_unit({"year": 12, "quarter": 3, "month": 1}, step)

    def periods(self, step: int) -> tuple[int, ...]:
        return _periods_in_steps((12,), step)


def calendar_for_dates(times: Ints, intervals: Ints) -> Calendar:
    """The calendar that fits some times. `intervals` are those between the consecutive times of each series."""
    distinct = np.unique(times)
    usual = commonest(intervals)
    if usual >= 25 * DAY:
        months = MonthCalendar.of(distinct)
        is_exact = (months.times(months.positions(distinct)) == distinct).all()
        if is_exact or (intervals % usual).any():
            return months
    is_uneven = usual < WEEK and (intervals != usual).any()
    return (BusinessCalendar.of(distinct) if is_uneven else None) or ClockCalendar()


def step_of(intervals: Ints) -> int:
    """The series' step: the commonest interval, or a finer one that occurs too often to be an error."""
    if not intervals.any():
        return 1
    if intervals.min() == intervals.max():
        return int(intervals[0])
    intervals = intervals[intervals > 0]
    finest = int(np.gcd.reduce(intervals))
    return finest if (intervals == finest).mean() >= 0.05 else commonest(intervals)
