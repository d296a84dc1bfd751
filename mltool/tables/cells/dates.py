"""Dates in their common spellings. Day and month are never guessed."""

import re
import shlex
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from msgspec import Struct

from mltool.core.arrays import Floats, Mask, spread_sample
from mltool.core.errors import UsageError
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
_RESPELLINGS = {
    r"^(\d{4})(\d\d)(\d\d)($|[t ])": r"\1-\2-\3\4",
    r"^(\d\d?)([a-z]{3})(\d{4}|\d\d)\b": r"\1-\2-\3",  # SAS
    r"^([a-z]{3})-(\d\d)$": r"1-\1-\2",  # Excel's months
    r"^[a-z]{3} ([a-z]{3} +\d+) (\d+:.*) (\d{4})$": r"\1 \3 \2",  # date(1)
}
_UNITS_PER_DAY = {"s": 86_400, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}
SAMPLE_ROWS = 2000
_ORDERS = ("dmy", "mdy", "ymd")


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
    number: Floats
    digits: Floats  # 0 for a month's name.

    @classmethod
    def of(cls, texts: Values) -> "_Part":
        is_number, name = arrow.matches(texts, r"^\d"), arrow.index_in(texts, arrow.strings(_MONTH_NAMES))
        numbers = arrow.to_floats(arrow.without(texts, ~is_number))
        is_name = (name >= 0) & (arrow.lengths(texts) > 0)
        return cls(np.where(is_name, name % 12 + 1, numbers), arrow.lengths(texts) * is_number)


def _days(year: _Part, month: _Part, day: _Part) -> Floats:
    """NaN where there is no such date."""
    valid = np.isin(year.digits, (2, 4)) & (month.number >= 1) & (month.number <= 12) & (month.digits <= 2)
    valid &= np.isin(day.digits, (1, 2)) & (day.number >= 1)
    years = year.number + np.where(year.digits == 2, np.where(year.number < 69, 2000, 1900), 0)
    months = np.where(valid, (years - 1970) * 12 + month.number - 1, 0).astype(np.int64).astype("datetime64[M]")
    starts = (months, months + np.timedelta64(1, "M"))
    first, following = (start.astype("datetime64[D]").astype(np.int64) for start in starts)
    return np.where(valid & (day.number <= following - first), first + day.number - 1, np.nan)


def _seconds(groups: dict[str, Values]) -> Floats:
    """Since midnight, in UTC where a zone is given."""
    hour, minute, second, zone_hour, zone_minute = (
        np.nan_to_num(_Part.of(groups[name]).number)
        for name in ("hour", "minute", "second", "zone_hour", "zone_minute")
    )
    half = arrow.index_in(groups["half"], arrow.strings(["am", "pm"]))
    zone = (zone_hour * 60 + zone_minute) * np.where(arrow.is_in(groups["sign"], ["-"]), -1, 1)
    seconds = (np.where(half < 0, hour, hour % 12 + 12 * half) * 60 + minute - zone) * 60 + second
    return np.where((hour <= 24) & (minute < 60) & (second < 61), seconds, np.nan)


def _readings(texts: Values, year_first: bool = False) -> tuple[dict[str, Floats], Mask]:
    """The values in each order of day, month and year, and which of them depend on the order."""
    texts = arrow.call("ascii_lower", texts)
    for pattern, usual in _RESPELLINGS.items() if arrow.matches(texts, "|".join(_RESPELLINGS)).any() else ():
        texts = arrow.replaced(texts, pattern, usual)
    groups = arrow.extracted(texts, _DATE)
    a, b, c = (_Part.of(groups[name]) for name in "abc")
    first = _Part(np.ones(len(texts)), np.ones(len(texts)))
    dmy, mdy, ymd = _days(c, b, a), _days(c, a, b), _days(a, b, c)
    month_only = np.isnan(c.number)
    certain = np.select(
        [month_only & (a.digits == 4), month_only & (b.digits == 4), a.digits == 4, a.digits == 0, b.digits == 0],
        [_days(a, b, first), _days(b, a, first), ymd, mdy, dmy],
        np.nan,
    )
    is_open = ~month_only & (a.digits > 0) & (a.digits < 4) & (b.digits > 0)
    is_open &= ~arrow.matches(texts, r"^(\d\.\d+|\d+\.\d)\.\d\d$")  # Version numbers.
    # In 24/01/05 the year may come first, but hardly if that part varies more than the last one does.
    if len(set(a.number[is_open].tolist())) >= len(set(c.number[is_open].tolist())) or (a.digits[is_open] < 2).any():
        ymd = np.where(year_first, ymd, np.nan)
    seconds = _seconds(groups)
    orders = {"dmy": dmy, "mdy": mdy, "ymd": ymd}
    return {
        order: (np.where(is_open, days, certain) * 86_400 + seconds) / 86_400 for order, days in orders.items()
    }, is_open


def _choose_order(cells: Cells, readings: dict[str, Floats], known: str | None) -> str:
    valid = {order: ~np.isnan(days) for order, days in readings.items()}
    rows = {order: int(cells.distinct.counts[values].sum()) for order, values in valid.items()}
    best = known or max(rows, key=rows.__getitem__)
    for order in _ORDERS:
        flags = (f"--type {shlex.quote(f'{cells.name}=date:{option}')}" for option in (best, order))
        mend = f"Use {' or '.join(flags)} (d is day, m month, y year)."
        if order != "ymd" and (contrary := valid[order] & ~valid[best]).any():
            than = "training" if known else "other cells"
            raise cells.error(contrary, f"has day and month the other way round than {than}. {mend}")
        differing = valid[best] & (readings[order] != readings[best])
        if not known and rows[order] == rows[best] and differing.any():
            raise cells.error(differing, f"can be read as two different dates. {mend}")
    return best


class DateSpec(Struct, frozen=True, tag_field="kind", tag="date"):
    name: str
    format: str | None = None  # An order such as "dmy", or a strptime format.

    def read(self, cells: Cells, given: bool = False) -> tuple[Dates, list[CellProblem]]:
        """`given` means that the format comes from the user just now, and is not to be doubted."""
        if (self.format in (None, *_ORDERS) or not given or cells.is_date) and (days := _iso_days(cells)) is not None:
            return Dates(self.name, days), []
        if self.format in (None, *_ORDERS):
            readings, _ = _readings(cells.distinct.texts, year_first=self.format == "ymd")
            days = readings[self.format if given and self.format else _choose_order(cells, readings, self.format)]
        else:
            days = self._by_format(cells)
        return self.column(cells, days)

    def column(self, cells: Cells, days: Floats) -> tuple[Dates, list[CellProblem]]:
        """From the days of each distinct value."""
        unreadable = np.isnan(days) & ~cells.distinct.among(MISSING_NUMBER)
        if (serials := _serials(cells, unreadable)).any():
            raise cells.error(serials, "looks like a spreadsheet's serial date. Save the cells as dates.")
        return Dates(self.name, cells.distinct.spread(days, np.nan)), cells.problems("unreadable", unreadable)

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
    """None if the column is not one of dates."""
    if given or cells.is_date:
        return DateSpec(cells.name, given), *DateSpec(cells.name, given).read(cells, given=True)
    if not forced and not any(map(_LOOKS_LIKE_DATE.fullmatch, cells.distinct.sample(10))):
        return None
    if (days := _iso_days(cells)) is not None:
        return DateSpec(cells.name), Dates(cells.name, days), []
    if not forced and len(cells.distinct.texts) > SAMPLE_ROWS and not _sample_has_date(cells):
        return None
    readings, is_open = _readings(cells.distinct.texts)
    dated = _dated(readings)
    others = ~dated & ~cells.distinct.among(MISSING_NUMBER)
    date_rows, other_rows = (cells.distinct.counts[rows].sum() for rows in (dated, others))
    if other_rows <= 10 * date_rows:  # Dates that partly lost their format are no categories.
        other_rows -= cells.distinct.counts[_serials(cells, others)].sum()
    if not forced and (other_rows > max(1, date_rows / 10) or date_rows <= 2 * other_rows):
        return None
    spec = DateSpec(cells.name, _choose_order(cells, readings, None) if (is_open & dated).any() else None)
    return spec, *spec.column(cells, readings[spec.format or "dmy"])


def _serials(cells: Cells, among: Mask) -> Mask:
    """Days as a spreadsheet counts them, from 1927 to 2064."""
    return among & arrow.matches(cells.distinct.texts, r"^[1-5]\d{4}([.,]\d+)?$") if among.any() else among


def _dated(readings: dict[str, Floats]) -> Mask:
    return np.asarray(~np.isnan(np.array(list(readings.values()))).all(axis=0))


def _sample_has_date(cells: Cells) -> bool:
    """Identifiers such as `cust-1042` look like dates, and reading a million of them takes much memory."""
    codes = cells.distinct.codes[cells.distinct.spread(~cells.distinct.among(MISSING_NUMBER), False)]
    texts = arrow.take(cells.distinct.texts, codes[spread_sample(len(codes), SAMPLE_ROWS)])
    return bool(_dated(_readings(texts)[0]).any())


def spelled_day(day: float, with_time: bool = False) -> str:
    return str(np.datetime64(round(day * 86_400), "s").astype("M8[s]" if with_time else "M8[D]")).replace("T", " ")
