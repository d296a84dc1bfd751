"""Calendar days, weeks and months, to which rows at any times can be resampled.

Times are milliseconds since 1970 by the local clock.
"""

from typing import Literal, NamedTuple

import numpy as np

from mltool.core.arrays import Array, Ints, run_starts, sorted_distinct
from mltool.tables.times.calendars import DAY, WEEK, Calendar, ClockCalendar, MonthCalendar

_FIRST_MONDAY = 4 * DAY
EARLY_CLOSING = 0.05  # The share of whole days that are taken to have been cut short.
LATE_START = 0.1  # The share of the first period that may pass before the first row.


class Period(NamedTuple):
    """A day, a week from Monday, or a month."""

    name: Literal["day", "week", "month"]

    @property
    def calendar(self) -> Calendar:
        """The calendar of the periods' starts."""
        return MonthCalendar.of_first_days() if self.name == "month" else ClockCalendar()

    @property
    def step(self) -> int:
        """A period's length, in the calendar's positions."""
        return {"day": DAY, "week": WEEK, "month": 1}[self.name]

    def positions(self, times: Array) -> Ints:
        """The position of the period that each time is in."""
        if self.name == "month":
            return self.calendar.positions(times)
        return times - (times - _FIRST_MONDAY) % self.step

    def complete_range(self, times: Ints) -> tuple[int, int]:
        """The positions of the first and the last period that some sorted times cover in full."""
        days = sorted_distinct(times // DAY)
        positions = self.positions(days * DAY)
        first, last = int(positions[0]), int(positions[-1])
        if self.name != "day" and 1 < len(days) == len(run_starts(positions)):  # The rows are sums already.
            return first, last
        start, second, end = self.calendar.times(np.array([first, first + self.step, last + self.step])) // DAY
        # A shop that is shut at weekends has a whole week by Friday night.
        weekdays = days % 7 if days[-1] - days[0] >= 7 else np.arange(7)
        days_before = np.isin(np.arange(start, days[0]) % 7, weekdays).sum()
        days_after = np.isin(np.arange(days[-1] + 1, end) % 7, weekdays).sum()
        starts_late = days_before > LATE_START * (second - start)
        ends_early = days_after > 0 or _is_last_day_cut_short(times)
        return first + self.step * bool(starts_late), last - self.step * bool(ends_early)


def _is_last_day_cut_short(times: Ints) -> bool:
    """Whether the last day's rows stop earlier than on nearly all other days: of its weekday, if there are any."""
    ends = times[np.append(run_starts(times // DAY)[1:], len(times)) - 1]
    earlier = ends[:-1]
    same_weekday = earlier[(ends[-1] // DAY - earlier // DAY) % 7 == 0]
    closing_times = np.sort((same_weekday if len(same_weekday) else earlier) % DAY)
    return len(earlier) > 0 and bool(ends[-1] % DAY < closing_times[int(EARLY_CLOSING * len(closing_times))])
