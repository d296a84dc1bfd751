"""The kinds of time column. Each reads its own cells, and writes future times in the same format."""

import re
from datetime import datetime
from functools import partial
from typing import TypeAlias

import numpy as np
import pyarrow as pa
from pyarrow import _compute

from mltool.core.arrays import Array, Floats, Ints, are_whole, systematic_sample
from mltool.core.errors import DataError, quoted
from mltool.core.option_names import option
from mltool.interfaces.dataset import Dates
from mltool.tables import arrow
from mltool.tables.arrow import Values
from mltool.tables.cells.cells import Cells
from mltool.tables.cells.dates import DateSpec
from mltool.tables.cells.inference import infer_ordered
from mltool.tables.cells.numeric_dates import NOTATIONS, NotationName
from mltool.tables.keys import times_of
from mltool.tables.times.calendars import DAY
from mltool.tables.times.formatting import TimeFormatter, infer_formatter, to_datetime
from mltool.tables.times.labels import are_years_with_parts, fiscal_years, labelled_times

_OFFSET = r":\d\d[^-+]*[-+]\d\d:?(\d\d)?$"
_WRITTEN_OFFSET = re.compile(r"[-+]\d\d:?(\d\d)?$")
_YEAR_10000 = 253_402_300_800_000  # In milliseconds since 1970.


class NumberTimes:
    """Times that are plain numbers, such as years or a counter."""

    has_offset = False

    def __init__(self, values: Floats) -> None:
        self.values = values
        self._decimals = next((digits for digits in range(9) if (values.round(digits) == values).all()), 9)

    def write(self, times: Array, *, is_local: bool, typed: bool) -> Values:
        """The times as numbers with as many decimals as the column has."""
        return arrow.from_numpy(times.round(self._decimals) if self._decimals else times.astype(np.int64))


class FiscalYears(NumberTimes):
    """Times such as FY2000/01, which are counted by their first years and formatted as `example` is."""

    def __init__(self, values: Floats, example: str) -> None:
        super().__init__(values)
        self._prefix, _, self._separator, self._second_year, _ = re.split(r"(\d+)", example)

    def write(self, times: Array, *, is_local: bool, typed: bool) -> Values:
        years = times.astype(np.int64).tolist()
        digits = len(self._second_year)
        return arrow.strings([f"{self._prefix}{year}{self._separator}{str(year + 1)[-digits:]}" for year in years])


class TypedDates:
    """Times of a Parquet file's or a DataFrame's own date type, whose time zone gives future offsets from UTC."""

    def __init__(self, cells: Cells, *, local: Ints, utc: Ints) -> None:
        self._type = cells.values.type
        self.utc = utc
        self.local = local
        self.zone = getattr(self._type, "tz", None)
        self.has_offset = bool(self.zone)

    def to_local(self, utc: Ints) -> Ints:
        """UTC milliseconds by the local clock."""
        zoned = arrow.cast(arrow.from_numpy(utc), pa.timestamp("ms", self.zone))
        return arrow.to_numpy(arrow.call("local_timestamp", zoned), np.int64)

    def write(self, times: Array, *, is_local: bool, typed: bool) -> Values:
        """Local or UTC milliseconds as dates: of the column's own type if `typed`, or else of one that prints well."""
        values = arrow.cast(arrow.from_numpy(times), pa.timestamp("ms", None if is_local else self.zone))
        if self.zone and is_local:
            rule = _compute.AssumeTimezoneOptions(self.zone, ambiguous="earliest", nonexistent="latest")
            values = arrow.call("assume_timezone", values, options=rule)
        if typed:
            return arrow.cast(values, self._type)
        if not self.zone and not (self.local[-1000:] % DAY).any():
            return arrow.cast(values, pa.date32())
        return values if (times % 1000).any() else arrow.cast(values, pa.timestamp("s", self.zone))


class NumericDates:
    """Times that are dates written as bare numbers, such as Unix times."""

    has_offset = False

    def __init__(self, times: Ints, notation: NotationName) -> None:
        self.utc = times
        self.local = times
        self._notation = NOTATIONS[notation]

    def to_local(self, utc: Ints) -> Ints:
        """The same times, since a number has no offset from UTC."""
        return utc

    def write(self, times: Array, *, is_local: bool, typed: bool) -> Values:
        """Milliseconds as numbers in the column's own notation."""
        numbers = self._notation.numbers(times)
        is_whole = are_whole(numbers) and are_whole(self._notation.numbers(self.utc[-1000:]))
        return arrow.from_numpy(numbers.astype(np.int64) if is_whole else numbers)


class TextDates:
    """Times that are dates in text. An offset from UTC names no time zone, so the latest is carried forward."""

    def __init__(self, cells: Cells, *, local: Ints, utc: Ints, order: str | None) -> None:
        self._cells = cells
        self.utc = utc
        self.local = local
        self._offsets = local - utc
        self._rows = np.unique(utc, return_index=True)[1]  # One for each time, in order.
        sample = np.append(self._rows[systematic_sample(len(self._rows), 60)], self._rows[-1]).tolist()
        self.has_offset = bool(re.search(_OFFSET, self._text(sample[-1])))
        texts = [_WRITTEN_OFFSET.sub("", text) if self.has_offset else text for text in map(self._text, sample)]
        self._formatter: TimeFormatter
        if order and "%" in order:
            self._formatter = partial(_by_format, order.removesuffix("%z"))
        else:
            self._formatter = infer_formatter(texts, self.local[sample].tolist(), order) or self._iso

    def _text(self, row: int) -> str:
        return str(self._cells.distinct.texts[int(self._cells.distinct.codes[row])].as_py())

    def _iso(self, time: datetime) -> str:
        return time.isoformat(" ").removesuffix("" if (self.local[-1000:] % DAY).any() else " 00:00:00")

    def _latest_rows(self, times: Array, *, is_local: bool) -> Ints:
        """For each time, the row with the latest time up to it, whose offset it takes."""
        known = (self.local if is_local else self.utc)[self._rows]
        return self._rows[np.maximum(np.searchsorted(known, times, side="right") - 1, 0)]

    def to_local(self, utc: Ints) -> Ints:
        """UTC milliseconds by the local clock."""
        return utc + self._offsets[self._latest_rows(utc, is_local=False)]

    def write(self, times: Array, *, is_local: bool, typed: bool) -> Values:
        """Local or UTC milliseconds as text in the column's own format."""
        distinct, codes = np.unique(times, return_inverse=True)
        if distinct[-1] >= _YEAR_10000 - DAY:
            raise DataError(f"the forecast would run past the year 9999. Use a shorter {option('horizon')}.")
        before = self._latest_rows(distinct, is_local=is_local)
        texts = [
            self._formatter(to_datetime(time)) for time in (distinct + self._offsets[before] * (not is_local)).tolist()
        ]
        if self.has_offset:
            offsets = (_WRITTEN_OFFSET.search(self._text(row)) for row in before.tolist())
            texts = [text + (offset[0] if offset else "Z") for text, offset in zip(texts, offsets, strict=True)]
        values = arrow.take(arrow.strings(texts), codes)
        return arrow.cast(values, self._cells.values.type) if self._cells.is_number else values


TimeColumn: TypeAlias = NumberTimes | NumericDates | TypedDates | TextDates


def _by_format(format: str, time: datetime) -> str:
    return time.strftime(format)


def _labelled(cells: Cells) -> FiscalYears | TextDates | None:
    texts = cells.distinct.texts
    if (years := fiscal_years(texts)) is not None:
        return FiscalYears(cells.distinct.per_row(years, np.nan), texts[0].as_py())
    if (labels := labelled_times(texts)) is not None:
        is_short_year = arrow.matches(texts[:1], r"^\d\d?-").all()
        times = cells.distinct.per_row(labels, 0)
        return TextDates(cells, local=times, utc=times, order="ymd" if is_short_year else None)
    if are_years_with_parts(texts):
        raise DataError(
            f"{cells.place(0)}: times such as {quoted(texts[0].as_py())} look like a year with a month or quarter. "
            f"Write them as 2020-01 or 2020Q1, or use {option('types', {cells.name: 'number'})} if they only count."
        )
    return None


def read_times(cells: Cells, given: str | None) -> TimeColumn:
    """Read a time column as the kind that fits it. `given` is the column's entry in the `types` option."""
    if not (given or cells.is_date) and cells.filled == len(cells) and (labelled := _labelled(cells)):
        return labelled
    typed = infer_ordered(cells, given)
    if not (typed and isinstance(typed.column, Dates) and isinstance(typed.spec, DateSpec)):
        return NumberTimes(times_of(cells, given))
    dates = typed.column
    if np.isnan(dates.values).any():
        times_of(cells, given)  # It raises the error.
    local, utc = (np.rint(days * DAY).astype(np.int64) for days in (dates.values, dates.instants))
    if typed.spec.notation:
        return NumericDates(utc, typed.spec.notation)
    if cells.is_date:
        return TypedDates(cells, local=local, utc=utc)
    return TextDates(cells, local=local, utc=utc, order=typed.spec.format)
