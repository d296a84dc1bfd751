"""Parsing dates in text, under each order of day, month and year."""

import unicodedata
from typing import NamedTuple

import numpy as np

from mltool.core.arrays import Floats, Mask
from mltool.tables import arrow
from mltool.tables.arrow import Values
from mltool.tables.cells.centuries import POSIX_LAST_YEAR, full_years

_MONTHS = [
    "january", "february", "march", "april", "may", "june",
    "july", "august", "september", "october", "november", "december",
]  # fmt: skip
_MONTH_NAMES = [*_MONTHS, *(month[:3] for month in _MONTHS), *[""] * 8, "sept"]
_PART = r"(?P<{}>\d{{1,4}}|[a-z]{{3,9}})(?:st|nd|rd|th)?"
_OFFSET = r"(?P<sign>[-+])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?"
_DATE = (
    rf"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+)?{_PART.format('a')}[-/., ]+{_PART.format('b')}"
    r"(?:[-/., ]+(?P<c>\d{1,4}))?\.?"
    r"(?:[t, ]+(?:at )?(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
    rf" ?(?:z|utc|[a-z]{{1,3}}t)?(?:{_OFFSET})?)?$"
)
_REWRITES = {
    r"^(\d{4})(\d\d)(\d\d)($|[t ])": r"\1-\2-\3\4",
    r"^(\d\d?)([a-z]{3})(\d{4}|\d\d)\b": r"\1-\2-\3",  # SAS
    r"^(\d\d?\. ?\d\d?\. ?\d{4}) ?r\.?": r"\1",  # Polish
    r"^([a-z]{3})-(\d\d)$": r"1-\1-\2",  # Excel's months
    r"^[a-z]{3} ([a-z]{3} +\d+) (\d+:.*) (\d{4})$": r"\1 \3 \2",  # date(1)
}
# Chinese, Japanese, Korean and Russian, in the Unicode form that the texts are given.
_NON_ASCII_REWRITES = {
    unicodedata.normalize("NFKD", pattern): usual
    for pattern, usual in {
        r" ?(\(\D+\)|(星期|周|週)\D|\D曜日|(월|화|수|목|금|토|일)요일)": " ",  # The weekday.
        r"^(\d{4}) ?(?:年|년) ?(\d\d?) ?(?:月|월) ?(\d\d?) ?(?:日|일|号)?": r"\1-\2-\3 ",
        r"^(\d{4}) ?(?:年|년) ?(\d\d?) ?(?:月|월)$": r"\1-\2",
        r"(\d) ?(?:時|时|点|시) ?$": r"\1:00",
        r"(\d) ?(?:時|时|点|시) ?(\d\d?) ?(?:分|분) ?(\d\d?) ?(?:秒|초)": r"\1:\2:\3",
        r"(\d) ?(?:時|时|点|시) ?(\d\d?) ?(?:分|분)": r"\1:\2",
        r":(\d)\b": r":0\1",
        r"(?:午前|上午|오전) ?([\d:]+)": r" \1 am",
        r"(?:午後|下午|오후) ?([\d:]+)": r" \1 pm",
        r"(\d{4}) ?\x{433}\.?": r"\1",
    }.items()
}


class Readings(NamedTuple):
    """What some texts mean as dates."""

    seconds: dict[str, Floats]  # Since 1970 by the local clock, under each order such as "dmy". NaN is no date.
    offsets: Floats  # Seconds ahead of UTC, or NaN where none is written.
    depends_on_order: Mask
    has_short_year: Mask  # One of two digits, which is read as strptime does.

    @property
    def is_date(self) -> Mask:
        """Which texts are dates in some order."""
        return np.asarray(~np.isnan(np.array(list(self.seconds.values()))).all(axis=0))


class _Part(NamedTuple):
    """A year, month or day field of each text: its value, and how many digits it was written with."""

    number: Floats
    digits: Floats  # 0 for a month's name.

    @classmethod
    def of(cls, texts: Values) -> "_Part":
        is_number = arrow.matches(texts, r"^\d")
        name = arrow.index_in(texts, arrow.strings(_MONTH_NAMES))
        numbers = arrow.to_floats(arrow.without(texts, ~is_number))
        is_name = (name >= 0) & (arrow.lengths(texts) > 0)
        return cls(np.where(is_name, name % 12 + 1, numbers), arrow.lengths(texts) * is_number)


def _days(year: _Part, month: _Part, day: _Part) -> Floats:
    """Days since 1970, or NaN where there is no such date."""
    valid = np.isin(year.digits, (2, 4)) & (month.number >= 1) & (month.number <= 12) & (month.digits <= 2)
    valid &= np.isin(day.digits, (1, 2)) & (day.number >= 1)
    years = np.where(year.digits == 2, full_years(year.number, POSIX_LAST_YEAR), year.number)
    months = np.where(valid, (years - 1970) * 12 + month.number - 1, 0).astype(np.int64).astype("datetime64[M]")
    starts = (months, months + np.timedelta64(1, "M"))
    first, following = (start.astype("datetime64[D]").astype(np.int64) for start in starts)
    return np.where(valid & (day.number <= following - first), first + day.number - 1, np.nan)


def _seconds(groups: dict[str, Values]) -> Floats:
    """Seconds since midnight."""
    hour, minute, second = (np.nan_to_num(_Part.of(groups[name]).number) for name in ("hour", "minute", "second"))
    half = arrow.index_in(groups["half"], arrow.strings(["am", "pm"]))
    seconds = (np.where(half < 0, hour, hour % 12 + 12 * half) * 60 + minute) * 60 + second
    return np.where((hour <= 24) & (minute < 60) & (second < 61), seconds, np.nan)


def parse_dates(texts: Values, year_first: bool = False) -> Readings:
    """Read texts in any of the common formats. With `year_first`, 24/01/05 may always begin with its year."""
    texts = _respelled(texts)
    groups = arrow.extracted(texts, _DATE)
    first, second, third = (_Part.of(groups[name]) for name in "abc")
    first_day = _Part(np.ones(len(texts)), np.ones(len(texts)))
    dmy = _days(third, second, first)
    mdy = _days(third, first, second)
    ymd = _days(first, second, third)
    month_only = np.isnan(third.number)
    certain = np.select(
        [
            month_only & (first.digits == 4),
            month_only & (second.digits == 4),
            first.digits == 4,
            first.digits == 0,
            second.digits == 0,
        ],
        [_days(first, second, first_day), _days(second, first, first_day), ymd, mdy, dmy],
        np.nan,
    )
    depends_on_order = ~month_only & (first.digits > 0) & (first.digits < 4) & (second.digits > 0)
    depends_on_order &= ~arrow.matches(texts, r"^(\d\.\d+|\d+\.\d)\.\d\d$")  # Version numbers.
    # In 24/01/05 the year may come first, but hardly if that part varies more than the last one does.
    if (
        len(set(first.number[depends_on_order].tolist())) >= len(set(third.number[depends_on_order].tolist()))
        or (first.digits[depends_on_order] < 2).any()
    ):
        ymd = np.where(year_first, ymd, np.nan)
    seconds = _seconds(groups)
    orders = {"dmy": dmy, "mdy": mdy, "ymd": ymd}
    return Readings(
        seconds={order: np.where(depends_on_order, days, certain) * 86_400 + seconds for order, days in orders.items()},
        offsets=_offsets(groups),
        depends_on_order=depends_on_order,
        has_short_year=(first.digits != 4) & (second.digits != 4) & (third.digits != 4),
    )


def _respelled(texts: Values) -> Values:
    """The texts in lower case, with rarer spellings rewritten as the usual ones."""
    if (np.frombuffer(arrow.concatenated_bytes(texts), np.uint8) > 127).any():
        texts = arrow.normalized(texts)
        for pattern, usual in _NON_ASCII_REWRITES.items():
            texts = arrow.replaced(texts, pattern, usual)
        texts = arrow.trimmed(texts)
    texts = arrow.call("ascii_lower", texts)
    for pattern, usual in _REWRITES.items() if arrow.matches(texts, "|".join(_REWRITES)).any() else ():
        texts = arrow.replaced(texts, pattern, usual)
    return texts


def _offsets(groups: dict[str, Values]) -> Floats:
    hours, minutes = (_Part.of(groups[name]).number for name in ("zone_hour", "zone_minute"))
    return (hours * 60 + np.nan_to_num(minutes)) * np.where(arrow.is_in(groups["sign"], ["-"]), -60, 60)


def utc_offsets(texts: Values, before: str = "") -> Floats:
    """The offset from UTC in each text, in seconds, or NaN if it has none. `before` is a pattern that precedes it."""
    return _offsets(arrow.extracted(texts, before + _OFFSET))
