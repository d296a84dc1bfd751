"""Clock times and durations, such as `07:30:15`, `2:05 PM` and `5:47`, as numbers of seconds."""

import re
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from mltool.core.arrays import Floats, Mask
from mltool.core.option_names import option
from mltool.interfaces.dataset import Numbers
from mltool.tables import arrow
from mltool.tables.cells.cells import CellProblem, Cells
from mltool.tables.cells.missing import MISSING_NUMBER
from mltool.tables.cells.numeric_dates import bare_numbers, numbers_in

ClockFormat: TypeAlias = Literal["h:mm", "m:ss"]  # What a time of two parts, such as 5:47, means.

# The days are as Python, pandas and PostgreSQL write them.
_TIME = (
    r"(?i)^(?:(?P<days>-?\d{1,6}) days?,? )?(?P<sign>[-+])?(?P<first>\d{1,6}):(?P<second>[0-5]\d)"
    r"(?::(?P<third>[0-5]\d))?(?:[.,](?P<fraction>\d{1,9}))?(?:[\s\p{Zs}]?(?P<half>[ap])\.?m\.?)?$"
)
_FIRST_BYTES = 65_536
_MINUTES_NAME = r"(?i)duration|length|elapsed|pace|(^|[^a-z])(laps?|splits?|mins?|minutes|ss)([^a-z]|$)"
_HOURS_NAME = r"(?i)hour|clock|start|arriv|depart|sleep|(^|[^a-z])(hrs?|hh|end|opens?|closes?)([^a-z]|$)"
_PAIR_NAME = r"(?i)score|verse|aspect|odds|(^|[^a-z])(ratios?|ref|reference|passage|scale)([^a-z]|$)"


class _Times(NamedTuple):
    """The parts of each distinct value of a column. They are NaN where it lacks them, or is no time."""

    days: Floats
    first: Floats
    second: Floats
    third: Floats
    fraction: Floats
    half: Floats  # 0 for AM and 1 for PM.
    is_negative: Mask

    @classmethod
    def of(cls, cells: Cells) -> "_Times":
        groups = arrow.extracted(cells.distinct.texts, _TIME)
        days, first, second, third, decimals = (
            arrow.to_floats(arrow.without(groups[name], arrow.lengths(groups[name]) == 0))
            for name in ("days", "first", "second", "third", "fraction")
        )
        half = arrow.index_in(arrow.call("ascii_lower", groups["half"]), arrow.strings(["a", "p"]))
        return cls(
            days=days,
            first=np.where((half >= 0) & (first > 12), np.nan, first),
            second=second,
            third=third,
            fraction=decimals / 10.0 ** arrow.lengths(groups["fraction"]),
            half=np.where(half < 0, np.nan, half),
            is_negative=arrow.is_in(groups["sign"], ["-"]),
        )

    @property
    def has_two_parts(self) -> Mask:
        return ~np.isnan(self.first) & np.isnan(self.third)

    def seconds(self, clock: ClockFormat) -> Floats:
        is_in_minutes = self.has_two_parts & np.isnan(self.half) & ((clock == "m:ss") | ~np.isnan(self.fraction))
        first = np.where(np.isnan(self.half), self.first, self.first % 12 + 12 * self.half)
        whole = (first * 60 + self.second) * np.where(is_in_minutes, 1, 60) + np.nan_to_num(self.third)
        seconds = (whole + np.nan_to_num(self.fraction)) * np.where(self.is_negative, -1, 1)
        return np.round(seconds + np.nan_to_num(self.days) * 86_400, 9)


def _clock_format(cells: Cells, times: _Times) -> ClockFormat:
    """What two parts mean: as the cells prove, or else as the name says, or else hours if they look like a day's."""
    if not np.isnan(times.half).all():
        return "h:mm"
    if not np.isnan(times.fraction[times.has_two_parts]).all() or re.search(_MINUTES_NAME, cells.name):
        return "m:ss"
    hours = times.first[~np.isnan(times.third)]
    if len(hours) and times.has_two_parts.any() and times.first[times.has_two_parts].max() > max(24, hours.max()):
        return "m:ss"  # As in a race that some finish in 59:30, and some in 1:02:10.
    if re.search(_HOURS_NAME, cells.name):
        return "h:mm"
    if np.nanmax(times.first) > 24:
        return "m:ss"
    if len(hours):
        return "h:mm" if hours.max() >= 6 else "m:ss"
    return "h:mm" if np.nanmax(times.first) > 12 or arrow.matches(cells.distinct.texts, r"^0\d").any() else "m:ss"


def _seconds(cells: Cells, times: _Times, clock: ClockFormat) -> Floats:
    """Each distinct value in seconds. So is a bare number, as 58.3 beside 1:02.4, but 7 beside 7:30 may be hours."""
    seconds = times.seconds(clock)
    if clock == "h:mm" and not np.isnan(seconds).all():
        return seconds
    return np.where(np.isnan(seconds), numbers_in(cells.distinct.texts), seconds)


def infer_clock(cells: Cells, given: str | None = None) -> ClockFormat | None:
    """The format of a column of clock times or durations, or None if it is not one. `given` is the user's format."""
    if given:
        return "h:mm" if given == "h:mm" else "m:ss"
    if cells.is_duration:  # A later file may have it as text.
        return "h:mm"
    if not arrow.is_text(cells.values) or b":" not in bytes(arrow.concatenated_bytes(cells.values)[:_FIRST_BYTES]):
        return None
    if not arrow.matches(arrow.strings(cells.distinct.sample()), _TIME).any():
        return None
    # Only a leading zero, a third part, a fraction or PM proves that `25:31` is no score.
    if re.search(_PAIR_NAME, cells.name) and not arrow.matches(cells.distinct.texts, r"\b0\d|:\d\d\D").any():
        return None
    times = _Times.of(cells)
    if np.isnan(times.first).all():
        return None
    clock = _clock_format(cells, times)
    seconds = _seconds(cells, times, clock)
    fits = ~np.isnan(times.first) | (seconds < 60)
    others = ~fits & ~cells.distinct.among(MISSING_NUMBER)
    ratios = others & arrow.matches(cells.distinct.texts, r"^\d+:\d+$")  # Such as 16:9 beside 16:10.
    time_rows, other_rows, ratio_rows = (cells.distinct.counts[values].sum() for values in (fits, others, ratios))
    are_few = other_rows <= max(1, time_rows / 10) and ratio_rows <= time_rows / 100
    return clock if are_few and time_rows > 2 * other_rows else None


def refuse_two_parts(cells: Cells) -> None:
    """Stop at a time such as 5:47, where the whole column is not at hand to tell what it means."""
    times = _Times.of(cells)
    if (in_doubt := times.has_two_parts & np.isnan(times.half) & np.isnan(times.fraction)).any():
        hours, minutes = (option("types", {cells.name: f"number:{clock}"}) for clock in ("h:mm", "m:ss"))
        raise cells.error(in_doubt, f"could be hours and minutes, or minutes and seconds. Use {hours} or {minutes}.")


def refuse_bare_hours(cells: Cells) -> None:
    """Stop at bare numbers in place of clock times, if all could be hours, parts of a day, or 730 for 7:30."""
    numbers = bare_numbers(cells)
    if numbers is not None and 0 < np.nanmax(numbers, initial=0) <= 2400:
        raise cells.error(
            numbers_in(cells.distinct.texts) > 0,
            f"is no clock time. Write it like 7:30, or use {option('types', {cells.name: 'number'})} for seconds.",
        )


def read_durations(name: str, cells: Cells, clock: ClockFormat) -> tuple[Numbers, list[CellProblem]]:
    """Text cells as seconds, and a cell problem if some are unreadable."""
    seconds = _seconds(cells, _Times.of(cells), clock)
    unreadable = np.isnan(seconds) & ~cells.distinct.among(MISSING_NUMBER)
    return Numbers(name, cells.distinct.per_row(seconds, np.nan)), cells.problems("unreadable", unreadable)
