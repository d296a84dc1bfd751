"""Parsing dates in their common formats. The order of day and month is never guessed."""

import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from msgspec import Struct

from mltool.core.arrays import Floats, Mask, systematic_sample
from mltool.core.errors import UsageError
from mltool.core.option_names import option
from mltool.interfaces.dataset import Dates
from mltool.tables import arrow
from mltool.tables.arrow import Values
from mltool.tables.cells.cells import CellProblem, Cells
from mltool.tables.cells.missing import MISSING_NUMBER

_MONTHS = [
    "january", "february", "march", "april", "may", "june",
    "july", "august", "september", "october", "november", "december",
]  # fmt: skip
_MONTH_NAMES = [*_MONTHS, *(month[:3] for month in _MONTHS), *[""] * 8, "sept"]
_PART = r"(?P<{}>\d{{1,4}}|[a-z]{{3,9}})(?:st|nd|rd|th)?"
_DATE = (
    rf"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+)?{_PART.format('a')}[-/., ]+{_PART.format('b')}"
    r"(?:[-/., ]+(?P<c>\d{1,4}))?\.?"
    r"(?:[t, ]+(?:at )?(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|[a-z]{1,3}t)?(?:(?P<sign>[-+])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?)?$"
)
_LOOKS_LIKE_DATE = re.compile(
    r".{0,24}(\d[-/.]\d|[a-z][-/., ]+\d\d?\D+\d\d|[a-z]{3}[-/., ]*\d\d).{0,30}", re.IGNORECASE
)
_REWRITES = {
    r"^(\d{4})(\d\d)(\d\d)($|[t ])": r"\1-\2-\3\4",
    r"^(\d\d?)([a-z]{3})(\d{4}|\d\d)\b": r"\1-\2-\3",  # SAS
    r"^([a-z]{3})-(\d\d)$": r"1-\1-\2",  # Excel's months
    r"^[a-z]{3} ([a-z]{3} +\d+) (\d+:.*) (\d{4})$": r"\1 \3 \2",  # date(1)
}
_UNITS_PER_DAY = {"s": 86_400, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}
SAMPLE_ROWS = 2000
_ORDERS = ("dmy", "mdy", "ymd")
# A spreadsheet's serial dates count days since 1900. Those of five digits below 60,000 run from 1927 to 2064.
MIN_SERIAL_DATE = 10_000
SERIAL_DATE_LIMIT = 60_000


def _days_of(values: Values) -> Floats:
    if not pa.types.is_timestamp(values.type):
        values = arrow.cast(values, pa.timestamp("s"))
    return arrow.to_floats(arrow.cast(values, pa.int64())) / _UNITS_PER_DAY[values.type.unit]


def _iso_days(cells: Cells) -> Floats | None:
    if cells.is_date:
        return _days_of(cells.values)
    for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")) if arrow.is_text(cells.values) else ():
        with suppress(pa.ArrowInvalid):
            arrow.cast(cells.values.slice(0, 16), kind)
            return _days_of(arrow.cast(cells.values, kind))
    return None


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
    years = year.number + np.where(year.digits == 2, np.where(year.number < 69, 2000, 1900), 0)
    months = np.where(valid, (years - 1970) * 12 + month.number - 1, 0).astype(np.int64).astype("datetime64[M]")
    starts = (months, months + np.timedelta64(1, "M"))
    first, following = (start.astype("datetime64[D]").astype(np.int64) for start in starts)
    return np.where(valid & (day.number <= following - first), first + day.number - 1, np.nan)


def _seconds(groups: dict[str, Values]) -> Floats:
    """Seconds since midnight, in UTC where a zone is given."""
    hour, minute, second, zone_hour, zone_minute = (
        np.nan_to_num(_Part.of(groups[name]).number)
        for name in ("hour", "minute", "second", "zone_hour", "zone_minute")
    )
    half = arrow.index_in(groups["half"], arrow.strings(["am", "pm"]))
    zone = (zone_hour * 60 + zone_minute) * np.where(arrow.is_in(groups["sign"], ["-"]), -1, 1)
    seconds = (np.where(half < 0, hour, hour % 12 + 12 * half) * 60 + minute - zone) * 60 + second
    return np.where((hour <= 24) & (minute < 60) & (second < 61), seconds, np.nan)


def _readings(texts: Values, year_first: bool = False) -> tuple[dict[str, Floats], Mask]:
    """The days since 1970 under each order of day, month and year, and which texts depend on the order."""
    texts = arrow.call("ascii_lower", texts)
    for pattern, usual in _REWRITES.items() if arrow.matches(texts, "|".join(_REWRITES)).any() else ():
        texts = arrow.replaced(texts, pattern, usual)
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
    readings = {
        order: (np.where(depends_on_order, days, certain) * 86_400 + seconds) / 86_400 for order, days in orders.items()
    }
    return readings, depends_on_order


def _choose_order(cells: Cells, readings: dict[str, Floats], known: str | None) -> str:
    """The order of day, month and year that reads the most rows, or the one `known` from training.

    It is an error if some cells contradict it, or if another order fits as well.
    """
    valid = {order: ~np.isnan(days) for order, days in readings.items()}
    rows = {order: int(cells.distinct.counts[values].sum()) for order, values in valid.items()}
    best = known or max(rows, key=rows.__getitem__)
    for order in _ORDERS:
        choices = (option("types", {cells.name: f"date:{choice}"}) for choice in (best, order))
        remedy = f"Use {' or '.join(choices)} (d is day, m month, y year)."
        if order != "ymd" and (contrary := valid[order] & ~valid[best]).any():
            than = "training" if known else "other cells"
            raise cells.error(contrary, f"has day and month the other way round than {than}. {remedy}")
        differing = valid[best] & (readings[order] != readings[best])
        if not known and rows[order] == rows[best] and differing.any():
            raise cells.error(differing, f"can be read as two different dates. {remedy}")
    return best


class DateSpec(Struct, frozen=True, tag_field="kind", tag="date"):
    """How to read a column of dates, as days since 1970."""

    name: str
    format: str | None = None  # An order such as "dmy", or a strptime format.

    def read(self, cells: Cells, given: bool = False) -> tuple[Dates, list[CellProblem]]:
        """The cells as dates, and a cell problem if some are unreadable.

        `given` means that the format comes from the user just now, and is not to be doubted.
        """
        if (self.format in (None, *_ORDERS) or not given or cells.is_date) and (days := _iso_days(cells)) is not None:
            return Dates(self.name, days), []
        if self.format in (None, *_ORDERS):
            readings, _ = _readings(cells.distinct.texts, year_first=self.format == "ymd")
            days = readings[self.format if given and self.format else _choose_order(cells, readings, self.format)]
        else:
            days = self._by_format(cells)
        return self.column(cells, days)

    def column(self, cells: Cells, days: Floats) -> tuple[Dates, list[CellProblem]]:
        """As `read`, from the days that are already parsed for each distinct value."""
        unreadable = np.isnan(days) & ~cells.distinct.among(MISSING_NUMBER)
        if (serials := _serial_date_values(cells, unreadable)).any():
            raise cells.error(serials, "looks like a spreadsheet's serial date. Save the cells as dates.")
        return Dates(self.name, cells.distinct.per_row(days, np.nan)), cells.problems("unreadable", unreadable)

    def _by_format(self, cells: Cells) -> Floats:
        import pandas as pd

        try:
            times = pd.to_datetime(cells.distinct.texts.to_pylist(), format=self.format, errors="coerce", utc=True)
        except (ValueError, re.error) as error:
            raise UsageError(f"cannot use the date format {self.format}: {error}") from None
        return _days_of(pa.array(times))


def infer_dates(
    cells: Cells, forced: bool, given: str | None = None
) -> tuple[DateSpec, Dates, list[CellProblem]] | None:
    """Read the cells as dates, or return None if they are not.

    With `forced`, they are dates whatever they look like. `given` is the user's format.
    """
    if given or cells.is_date:
        return DateSpec(cells.name, given), *DateSpec(cells.name, given).read(cells, given=True)
    if not forced and not any(map(_LOOKS_LIKE_DATE.fullmatch, cells.distinct.sample(10))):
        return None
    if (days := _iso_days(cells)) is not None:
        return DateSpec(cells.name), Dates(cells.name, days), []
    if not forced and len(cells.distinct.texts) > SAMPLE_ROWS and not _sample_has_date(cells):
        return None
    readings, depends_on_order = _readings(cells.distinct.texts)
    dated = _valid_in_any_order(readings)
    others = ~dated & ~cells.distinct.among(MISSING_NUMBER)
    date_rows, other_rows = (cells.distinct.counts[rows].sum() for rows in (dated, others))
    if other_rows <= 10 * date_rows:  # Dates that partly lost their format are no categories.
        other_rows -= cells.distinct.counts[_serial_date_values(cells, others)].sum()
    if not forced and (other_rows > max(1, date_rows / 10) or date_rows <= 2 * other_rows):
        return None
    spec = DateSpec(cells.name, _choose_order(cells, readings, None) if (depends_on_order & dated).any() else None)
    return spec, *spec.column(cells, readings[spec.format or "dmy"])


def are_serial_dates(numbers: Floats) -> Mask:
    """Which numbers could be a spreadsheet's serial dates."""
    return (numbers >= MIN_SERIAL_DATE) & (numbers < SERIAL_DATE_LIMIT)


def _serial_date_values(cells: Cells, among: Mask) -> Mask:
    """Which of these distinct values are serial dates, with or without a fraction for the time of day."""
    if not among.any():
        return among
    days = arrow.extracted(cells.distinct.texts, r"^(?P<day>[1-9]\d{0,8})(?:[.,]\d+)?$")["day"]
    return among & are_serial_dates(arrow.to_floats(days))


def _valid_in_any_order(readings: dict[str, Floats]) -> Mask:
    return np.asarray(~np.isnan(np.array(list(readings.values()))).all(axis=0))


def _sample_has_date(cells: Cells) -> bool:
    """Whether a sample of the rows has any date.

    Identifiers such as `cust-1042` look like dates, and parsing a million of them takes much memory.
    """
    codes = cells.distinct.codes[cells.distinct.per_row(~cells.distinct.among(MISSING_NUMBER), missing=False)]
    texts = arrow.take(cells.distinct.texts, codes[systematic_sample(len(codes), SAMPLE_ROWS)])
    readings, _ = _readings(texts)
    return bool(_valid_in_any_order(readings).any())


def format_day(day: float, with_time: bool = False) -> str:
    """Days since 1970 as an ISO date, with the time to the second if asked."""
    return str(np.datetime64(round(day * 86_400), "s").astype("M8[s]" if with_time else "M8[D]")).replace("T", " ")
