"""Reading a column as dates, by the local clock. The order of day and month is never guessed."""

import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from msgspec import Struct
from msgspec.structs import replace

from mltool.core.arrays import Floats, Mask, systematic_sample
from mltool.core.errors import DataError, UsageError, quoted
from mltool.core.option_names import option
from mltool.interfaces.dataset import Dates
from mltool.tables import arrow
from mltool.tables.arrow import Values
from mltool.tables.cells.cells import CellProblem, Cells
from mltool.tables.cells.centuries import POSIX_LAST_YEAR, century_shifts, infer_last_year, years_of
from mltool.tables.cells.date_text import Readings, parse_dates, utc_offsets
from mltool.tables.cells.missing import MISSING_NUMBER
from mltool.tables.cells.numeric_dates import (
    NOTATIONS,
    SERIAL,
    NotationName,
    bare_numbers,
    evident_notation,
    forced_notation,
    numbers_in,
    usual_notation,
)

_LOOKS_LIKE_DATE = (
    r"(?i).{0,24}(\d[-/.]\d|\d\. \d+\. \d|\d{4} ?[年년]|[a-z][-/., ]+\d\d?\D+\d\d|[a-z]{3}[-/., ]*\d\d).{0,30}"
)
_UNITS_PER_DAY = {"s": 86_400, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}
SAMPLE_ROWS = 2000
_ORDERS = ("dmy", "mdy", "ymd")


def _days_of(values: Values) -> Floats:
    if not pa.types.is_timestamp(values.type):
        values = arrow.cast(values, pa.timestamp("s"))
    return arrow.to_floats(arrow.cast(values, pa.int64())) / _UNITS_PER_DAY[values.type.unit]


def _typed_dates(cells: Cells) -> Dates:
    """Cells of a date or timestamp type, by the clock of the time zone that the type declares."""
    days = _days_of(cells.values)
    zone = getattr(cells.values.type, "tz", None)
    if zone in (None, "UTC"):
        return Dates(cells.name, days)
    try:
        return Dates(cells.name, _days_of(arrow.call("local_timestamp", cells.values)), utc=days)
    except pa.ArrowInvalid:
        raise DataError(f"column {quoted(cells.name)} has the unknown time zone {quoted(str(zone))}") from None


def _iso_dates(cells: Cells) -> Dates | None:
    """The fast path: typed dates, or text in ISO 8601 that has an offset in every cell or in none."""
    if cells.is_date:
        return _typed_dates(cells)
    for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")) if arrow.is_text(cells.values) else ():
        with suppress(pa.ArrowInvalid):
            arrow.cast(cells.values.slice(0, 16), kind)
            times = arrow.cast(cells.values, kind)
            if not kind.tz or bytes(arrow.concatenated_bytes(cells.values)).count(b"Z") == cells.filled:
                return Dates(cells.name, _days_of(times))
            endings, codes = arrow.distinct(arrow.endings(cells.values, len("+01:00")))
            offsets = np.append(np.nan_to_num(utc_offsets(endings)), 0).astype(np.int64)[codes]
            local = arrow.call("add", arrow.cast(times, pa.int64()), arrow.from_numpy(offsets * 1_000_000))
            utc = _days_of(times) if offsets.any() else None
            return Dates(cells.name, arrow.to_floats(local) / _UNITS_PER_DAY["us"], utc=utc)
    return None


class _Parsed(NamedTuple):
    """A column's distinct values as dates. The fields are as in `Readings`, under one order."""

    seconds: Floats
    offsets: Floats
    has_short_year: Mask

    @classmethod
    def in_order(cls, readings: Readings, order: str) -> "_Parsed":
        seconds = readings.seconds[order]
        return cls(seconds, readings.offsets, readings.has_short_year & ~np.isnan(seconds))

    @classmethod
    def by_format(cls, cells: Cells, format: str) -> "_Parsed":
        import pandas as pd

        texts = cells.distinct.texts
        try:
            times = pd.to_datetime(texts.to_pylist(), format=format, errors="coerce", utc=True)
            utc = _seconds_of(pa.array(times))
            offsets = utc_offsets(texts, r":\d\d[^-+]*") if "%z" in format else np.full(len(texts), np.nan)
            if format.endswith(" %Z"):
                local = pd.to_datetime(texts.to_pylist(), format=format[:-3], errors="coerce", exact=False)
                offsets = np.rint(_seconds_of(pa.array(local)) - utc)
        except (ValueError, re.error) as error:
            raise UsageError(f"cannot use the date format {format}: {error}") from None
        return cls(utc + np.nan_to_num(offsets), offsets, ~np.isnan(utc) & ("%y" in format))

    def last_year(self, name: str) -> int:
        return infer_last_year(name, years_of(self.seconds[self.has_short_year] / 86_400))


def _seconds_of(times: Values) -> Floats:
    return arrow.to_floats(arrow.cast(times, pa.int64())) / (_UNITS_PER_DAY[times.type.unit] / 86_400)


def _choose_order(cells: Cells, readings: dict[str, Floats], known: str | None) -> str:
    """The order of day, month and year that reads the most rows, or the one `known` from training.

    It is an error if some cells contradict it, or if another order fits as well.
    """
    valid = {order: ~np.isnan(seconds) for order, seconds in readings.items()}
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
    """How to read a column of dates, as days since 1970. The defaults are how format 1 read them."""

    name: str
    format: str | None = None  # An order such as "dmy", or a strptime format.
    notation: NotationName | None = None  # Where the dates were bare numbers.
    last_year: int = POSIX_LAST_YEAR  # The latest that two digits can stand for.
    is_local: bool = False  # Whether a time keeps its local clock, or else becomes UTC.

    def read(self, cells: Cells, given: bool = False) -> tuple[Dates, list[CellProblem]]:
        """The cells as dates, and a cell problem if some are unreadable.

        `given` means that the format comes from the user just now, and is not to be doubted.
        """
        is_common = self.format in (None, *_ORDERS)
        if (is_common or not given or cells.is_date) and (dates := _iso_dates(cells)):
            return self._by_own_clock(dates), []
        numbers = bare_numbers(cells) if is_common else None
        if numbers is not None and (notation := usual_notation(numbers, self.notation) or self.notation):
            return self._from_numbers(cells, NOTATIONS[notation].days(numbers), numbers)
        return self._from_text(cells, self._parse(cells, given))

    def _parse(self, cells: Cells, given: bool) -> _Parsed:
        if self.format and self.format not in _ORDERS:
            return _Parsed.by_format(cells, self.format)
        readings = parse_dates(cells.distinct.texts, year_first=self.format == "ymd")
        order = self.format if given and self.format else _choose_order(cells, readings.seconds, self.format)
        return _Parsed.in_order(readings, order)

    def _by_own_clock(self, dates: Dates) -> Dates:
        return replace(dates, name=self.name) if self.is_local else Dates(self.name, dates.instants)

    def _from_numbers(self, cells: Cells, days: Floats, numbers: Floats) -> tuple[Dates, list[CellProblem]]:
        is_missing = np.isnan(days)
        if not (is_missing & ~np.isnan(numbers) if cells.is_number else is_missing).any():
            return Dates(self.name, days), []
        unreadable = np.isin(np.arange(len(cells.distinct.texts)), cells.distinct.codes[is_missing])
        return Dates(self.name, days), cells.problems("unreadable", unreadable & ~cells.distinct.among(MISSING_NUMBER))

    def _from_text(self, cells: Cells, parsed: _Parsed) -> tuple[Dates, list[CellProblem]]:
        unreadable = np.isnan(parsed.seconds) & ~cells.distinct.among(MISSING_NUMBER)
        if (serials := _serial_date_values(cells, unreadable)).any():
            raise cells.error(serials, "looks like a spreadsheet's serial date. Save the cells as dates.")
        seconds = parsed.seconds.copy()
        short = parsed.has_short_year
        seconds[short] += century_shifts(seconds[short] / 86_400, self.last_year) * 86_400
        dates = Dates(self.name, cells.distinct.per_row(seconds / 86_400, np.nan))
        if np.nan_to_num(parsed.offsets).any():
            dates = replace(dates, utc=cells.distinct.per_row((seconds - parsed.offsets) / 86_400, np.nan))
        return self._by_own_clock(dates), cells.problems("unreadable", unreadable)


def infer_dates(
    cells: Cells, forced: bool, given: str | None = None
) -> tuple[DateSpec, Dates, list[CellProblem]] | None:
    """Read the cells as dates, or return None if they are not.

    With `forced`, they are dates whatever they look like. `given` is the user's format.
    """
    if not (forced or cells.is_date or evident_notation(cells) or _any_looks_like_date(cells)):
        return None
    spec = DateSpec(cells.name, given, last_year=infer_last_year(cells.name, np.empty(0, np.int64)), is_local=True)
    if cells.is_date:
        return spec, _typed_dates(cells), []
    if given in (None, *_ORDERS):
        numbers = bare_numbers(cells) if forced else None
        if notation := evident_notation(cells) if numbers is None else forced_notation(numbers):
            spec = replace(spec, notation=notation)
            return spec, *spec.read(cells)
        if dates := _iso_dates(cells):
            return spec, dates, []
    if given:
        parsed = spec._parse(cells, given=True)
    else:
        if not forced and len(cells.distinct.texts) > SAMPLE_ROWS and not _sample_has_date(cells):
            return None
        readings = parse_dates(cells.distinct.texts)
        if not forced and not _mostly_dates(cells, readings.is_date):
            return None
        if (readings.depends_on_order & readings.is_date).any():
            spec = replace(spec, format=_choose_order(cells, readings.seconds, None))
        parsed = _Parsed.in_order(readings, spec.format or "dmy")
    spec = replace(spec, last_year=parsed.last_year(cells.name))
    return spec, *spec._from_text(cells, parsed)


def _any_looks_like_date(cells: Cells) -> bool:
    with_digits = (text for text in cells.distinct.sample(10) if sum(map(str.isdigit, text[:64])) > 1)
    return any(re.fullmatch(_LOOKS_LIKE_DATE, text) for text in with_digits)


def _mostly_dates(cells: Cells, is_date: Mask) -> bool:
    others = ~is_date & ~cells.distinct.among(MISSING_NUMBER)
    date_rows, other_rows = (cells.distinct.counts[rows].sum() for rows in (is_date, others))
    if other_rows <= 10 * date_rows:  # Dates that partly lost their format are no categories.
        other_rows -= cells.distinct.counts[_serial_date_values(cells, others)].sum()
    return bool(other_rows <= max(1, date_rows / 10) and date_rows > 2 * other_rows)


def _serial_date_values(cells: Cells, among: Mask) -> Mask:
    """Which of these distinct values are serial dates, with or without a fraction for the time of day."""
    return among & SERIAL.are_usual(numbers_in(cells.distinct.texts)) if among.any() else among


def _sample_has_date(cells: Cells) -> bool:
    """Whether a sample of the rows has any date.

    Identifiers such as `cust-1042` look like dates, and parsing a million of them takes much memory.
    """
    codes = cells.distinct.codes[cells.distinct.per_row(~cells.distinct.among(MISSING_NUMBER), missing=False)]
    texts = arrow.take(cells.distinct.texts, codes[systematic_sample(len(codes), SAMPLE_ROWS)])
    return bool(parse_dates(texts).is_date.any())


def format_day(day: float, with_time: bool = False) -> str:
    """Days since 1970 as an ISO date, with the time to the second if asked."""
    return str(np.datetime64(round(day * 86_400), "s").astype("M8[s]" if with_time else "M8[D]")).replace("T", " ")


def format_with_offsets(dates: Dates) -> Values:
    """Dates as ISO text by the local clock, each with its offset from UTC if it has one."""
    assert dates.utc is not None
    minutes, codes = np.unique(np.rint((dates.values - dates.utc) * 1440), return_inverse=True)
    offsets = [
        "" if np.isnan(total) else f"{'-' if total < 0 else '+'}{abs(total) // 60:02.0f}:{abs(total) % 60:02.0f}"
        for total in minutes.tolist()
    ]
    milliseconds = np.rint(np.nan_to_num(dates.values) * 86_400_000).astype(np.int64)
    times = arrow.cast(arrow.from_numpy(milliseconds), pa.timestamp("ms"))
    local = arrow.as_text(times if (milliseconds % 1000).any() else arrow.cast(times, pa.timestamp("s")))
    return arrow.without(arrow.joined([local, arrow.take(arrow.strings(offsets), codes)], ""), np.isnan(dates.values))
