"""The times of events and the cutoffs of rows, as microseconds on one clock."""

from datetime import datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mltool.columns.schema import read_column
from mltool.core.arrays import Floats, Ints, Mask, run_starts, systematic_sample
from mltool.core.errors import DataError, UsageError, nearest, quoted
from mltool.core.option_names import option
from mltool.interfaces.dataset import Dates
from mltool.joins.table import MainRows
from mltool.tables import arrow
from mltool.tables.cells.cells import Cells
from mltool.tables.cells.dates import DateSpec, infer_dates
from mltool.tables.cells.inference import refuse_mostly_unreadable

SECOND = 1_000_000
HOUR = 3600 * SECOND
DAY = 24 * HOUR
NEVER = 2**62  # A missing time, which is after every cutoff.
SAMPLE_TIMES = 20_000


class Times(NamedTuple):
    """A column of times, and how it was read."""

    spec: DateSpec
    local: Ints  # By the clock as written.
    utc: Ints | None  # None if the column names no time zone.

    def beside(self, other: "Times") -> Ints:
        """The times to compare with the other's: UTC if both have time zones, and otherwise the clock as written."""
        return self.local if self.utc is None or other.utc is None else self.utc

    def as_timestamps(self) -> arrow.Values:
        """The local times as an Arrow array, in the coarsest type that holds them."""
        is_missing = self.local == NEVER
        times = arrow.cast(arrow.without(arrow.from_numpy(self.local), is_missing), pa.timestamp("us"))
        for unit, kind in ((DAY, pa.date32()), (SECOND, pa.timestamp("s"))):
            if not (self.local[~is_missing] % unit).any():
                return arrow.cast(times, kind)
        return times


def read_times(cells: Cells, given: str | None, spec: DateSpec | None = None) -> Times:
    """Read cells that must be dates, by the `spec` of training if there is one. `given` is as in the `types` option."""
    if spec:
        dates, _ = read_column(spec, cells, given)
    else:
        found = infer_dates(cells, forced=True, given=(given or "").partition(":")[2] or None)
        assert found
        spec, dates, problems = found
        refuse_mostly_unreadable(cells, problems, "a date")
    assert isinstance(dates, Dates)
    local = _microseconds(dates.values)
    if dates.utc is not None:
        return Times(spec, local, _microseconds(dates.instants))
    return Times(spec, local, local if _is_in_utc(cells, spec) else None)


def _microseconds(days: Floats) -> Ints:
    scaled = days * DAY
    return np.nan_to_num(np.rint(scaled, out=scaled), nan=NEVER, copy=False).astype(np.int64)


def _is_in_utc(cells: Cells, spec: DateSpec) -> bool:
    """Whether times with no offset from UTC say so, or are only a clock's reading."""
    if not arrow.is_text(cells.values) or spec.notation:
        return bool(getattr(cells.values.type, "tz", None)) or (spec.notation or "").startswith("unix")
    return bool(arrow.matches(cells.values[:SAMPLE_TIMES], r":\d\d(\.\d+)? ?(Z|UTC|GMT|\+00(:?00)?)$").any())


def _repeated_date(as_of: str, main: MainRows) -> Cells:
    try:
        moment = datetime.fromisoformat(as_of)
    except ValueError:
        raise UsageError(
            f"{option('as_of')} takes a column of {main.table.label} or a date such as 2024-01-31, not "
            f"{quoted(as_of)}. {nearest(as_of, main.table.names) or ''}".strip()
        ) from None
    repeated = pa.repeat(arrow.strings([moment.isoformat()])[0], len(main))
    return Cells(as_of, repeated, place=lambda row: option("as_of"), decimal=".", decimal_is_given=False)


def read_cutoffs(main: MainRows, as_of: str, stored: DateSpec | None = None) -> Times:
    """Each row's cutoff, from the column or the date that `as_of` names. `stored` is training's column."""
    if (name := main.table.find(as_of)) is None:
        return read_times(_repeated_date(as_of, main), given=None)
    cells = main.cells(name)
    is_stored = stored and main.table.find(stored.name) == name
    cutoffs = read_times(cells, main.table.types.get(name), stored if is_stored else None)
    if (is_missing := cutoffs.local == NEVER).any():
        raise DataError(
            f"{cells.place(int(is_missing.argmax()))}: the {option('as_of')} column {quoted(cells.name)} has no usable "
            f"date. Leave such rows out with {option('where')}."
        )
    return cutoffs


def midnight_is_date(local: Ints) -> bool:
    """Whether midnight is far commoner than any other time of day, as where dates were saved as timestamps."""
    clock = np.sort(local[systematic_sample(len(local), SAMPLE_TIMES)] % DAY)
    counts = np.diff(run_starts(clock), append=len(clock))
    return bool(len(clock) and clock[0] == 0 and counts[0] > 2 * counts[1:].max(initial=0))


def are_dates_only(cells: Cells, times: Times, *, midnight_is_date: bool) -> Mask:
    """Which events have a day but no time of day. Each is judged alone, or a later one could change how it counts."""
    is_midnight = times.local % DAY == 0
    if midnight_is_date or pa.types.is_date(cells.values.type):
        return is_midnight
    if not arrow.is_text(cells.values) or times.spec.notation:
        return np.zeros(len(cells), bool)
    rows = np.flatnonzero(is_midnight)
    is_midnight[rows] = ~arrow.matches(arrow.take(cells.values, rows), ":")
    return is_midnight
