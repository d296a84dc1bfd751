"""The calendar of a set of series: what each time is, worked out once for all the series that share it."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct

from mltool.core.arrays import Array, Floats, Ints, sorted_distinct, starts_of
from mltool.interfaces.forecaster import ForecastRequest, Holidays, Series

YEAR = 365.2425
HOLIDAY_REACH = 3  # In days, rounded up to whole steps: how far before and after a holiday its effect may go.


class NearestHoliday(NamedTuple):
    """For each time: the nearest holiday's code and the days or steps since it, or NaN if it is out of reach."""

    codes: Floats
    offsets: Floats


class Timetable(Struct, frozen=True, dict=True):
    """The distinct runs of times of some series, end to end. A time is an index into its arrays."""

    first_times: Ints  # Of each series.
    steps: Ints  # A count of steps, which is the same in all series at one time.
    days: Floats | None  # Since 1970. None if times are plain numbers.
    step_days: float  # The usual length of a step, or NaN.
    holidays: Holidays | None
    cycles: tuple[int, ...]  # The seasonal periods that a whole number of steps fits, the shortest first.
    year: int | None  # The other period, if there is one: 52 weeks or 365 days are not quite a year.

    @classmethod
    def of(cls, series: Sequence[Series], request: ForecastRequest) -> Self:
        """The timetable of these series and their horizons."""
        periods = tuple(sorted(request.periods))
        runs = [one.days[: len(one.values) + request.horizon] for one in series if one.days is not None]
        if not runs:
            steps = np.arange(max(len(one.values) for one in series) + request.horizon)
            return cls(np.zeros(len(series), np.int64), steps, None, np.nan, None, periods, None)
        keys = [(run[0], run[-1], len(run)) for run in runs]
        distinct = dict(zip(keys, runs, strict=True))
        firsts = dict(zip(distinct, starts_of(np.array([len(run) for run in distinct.values()])), strict=False))
        days = np.concatenate(list(distinct.values()))
        ordered = sorted_distinct(days)
        steps = np.concatenate([ordered.searchsorted(run[0]) + np.arange(len(run)) for run in distinct.values()])
        longest = max(distinct.values(), key=len)
        step_days = float(longest[-1] - longest[0]) / (len(longest) - 1)
        year = next((period for period in periods if period > 24 and abs(period * step_days - YEAR) < 10), None)
        cycles = tuple(period for period in periods if period != year)
        return cls(np.array([firsts[key] for key in keys]), steps, days, step_days, request.holidays, cycles, year)

    @property
    def period(self) -> int:
        """The shortest of the cycles, or 1."""
        return min(self.cycles, default=1)

    @property
    def cycle(self) -> int:
        """The longest of the cycles, such as the week of hourly data, or 1."""
        return max(self.cycles, default=1)

    @cached_property
    def fields(self) -> dict[str, Floats]:
        """Each time's day, month and year since 1970, and its place in them from 0. Plain numbers have none."""
        if self.days is None:
            return {}
        whole = np.floor(self.days + 1e-9)
        dates = whole.astype(np.int64).astype("M8[D]")
        months = dates.astype("M8[M]")
        years = dates.astype("M8[Y]")
        # Counted as in a leap year, so that a date has one number.
        month_starts = np.cumsum([0, 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30])
        parts: dict[str, Array] = {
            "day": whole,
            "hour": np.round(24 * (self.days - whole), 4),
            "weekday": (whole + 3) % 7,
            "day_of_month": dates - months,
            "days_left_in_month": (months + np.timedelta64(1, "M")) - dates - np.timedelta64(1, "D"),
            "day_of_year": month_starts[(months - years).astype(int)] + (dates - months).astype(int),
            "month": months,
            "year": years,
        }
        return {name: part.astype(np.float64) for name, part in parts.items()}

    @cached_property
    def nearest_holiday(self) -> NearestHoliday | None:
        """Where each time stands to the holidays, if there are any."""
        if self.days is None or self.holidays is None or not len(self.holidays.days):
            return None
        code_of = {name: code for code, name in enumerate(sorted(set(self.holidays.names)))}
        pairs = sorted(zip(self.holidays.days.tolist(), map(code_of.get, self.holidays.names), strict=True))
        holiday_days, codes = np.array(pairs, np.float64).T
        days = np.floor(self.days + 1e-9)
        unit = max(1, int(self.step_days))  # Working days count as days.
        nearest = ((holiday_days[1:] + holiday_days[:-1]) / 2).searchsorted(days + (unit - 1) / 2)
        offsets = np.ceil((days - holiday_days[nearest]) / unit)
        is_near = np.abs(offsets) <= -(-HOLIDAY_REACH // unit)
        return NearestHoliday(np.where(is_near, codes[nearest], np.nan), np.where(is_near, offsets, np.nan))
