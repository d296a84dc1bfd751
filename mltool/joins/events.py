"""Events sorted by key and time, so that those of any row and window are one slice."""

from typing import NamedTuple

import numpy as np

from mltool.core.arrays import Array, Codes, Ints, Mask, starts_of
from mltool.joins.times import DAY, HOUR
from mltool.kernels.windows import search_runs


class Windows(NamedTuple):
    """For each row, its slice of the sorted events. Rows are sorted by key and cutoff, so the slices only advance."""

    starts: Ints
    ends: Ints

    @property
    def sizes(self) -> Ints:
        """The number of events in each."""
        return self.ends - self.starts


class Timing(NamedTuple):
    """When the events happened, and each row's cutoff, on one clock."""

    times: Ints
    is_date_only: Mask
    cutoffs: Ints


class Events:
    """The events that some row may see. No other has a say in any feature, or in the choice of features."""

    def __init__(self, row_keys: Codes, event_keys: Codes, timing: Timing | None) -> None:
        """Keys are codes that both tables share, or -1 where there is no match."""
        key_count = int(row_keys.max(initial=-1)) + 1
        if timing:
            # An event with only a date may have happened at the very end of that day.
            latest = timing.times + timing.is_date_only * (DAY - 1)
            visible = np.flatnonzero(are_visible(event_keys, latest, row_keys, timing.cutoffs))
            self.order = visible[_sort_order(event_keys[visible], latest[visible])]
            self._row_order = _sort_order(row_keys, timing.cutoffs)
            self._latest = latest[self.order]
            self.times = timing.times[self.order]
            self.cutoffs = timing.cutoffs[self._row_order]
        else:
            visible = np.flatnonzero(event_keys >= 0)
            self.order = visible[_sort_order(event_keys[visible])]  # Each event's row in the related table.
            self._row_order = _sort_order(row_keys)
        self.has_times = timing is not None
        self.keys = event_keys[self.order]

        key_starts = starts_of(np.bincount(self.keys + 1, minlength=key_count + 1))  # The first run, of -1, is empty.
        runs = row_keys[self._row_order] + 1
        starts = key_starts[runs]
        ends = search_runs(self._latest, starts, key_starts[runs + 1], self.cutoffs) if timing else key_starts[runs + 1]
        self._windows: dict[int | None, Windows] = {None: Windows(starts, ends)}

    def __len__(self) -> int:
        return len(self.order)

    def windows(self, hours: int | None = None) -> Windows:
        """Each row's events before its cutoff: all of them, or those of so many hours."""
        if hours and hours not in self._windows:
            starts, ends = self._windows[None]
            self._windows[hours] = Windows(search_runs(self._latest, starts, ends, self.cutoffs - hours * HOUR), ends)
        return self._windows[hours]

    def in_table_order(self, values: Array) -> Array:
        """A value for each row of the main table, from one for each window."""
        result = np.empty_like(values)
        result[self._row_order] = values
        return result


def are_visible(event_keys: Codes, times: Ints, row_keys: Codes, cutoffs: Ints) -> Mask:
    """Which events are before the cutoff of some row that has their key."""
    last_cutoffs = np.full(row_keys.max(initial=-1) + 2, np.iinfo(np.int64).min)
    np.maximum.at(last_cutoffs, row_keys, cutoffs)
    return (event_keys >= 0) & (times < last_cutoffs[event_keys])


def _sort_order(keys: Codes, times: Ints | None = None) -> Ints:
    """The stable order by key and then by time. Sorting key and position as one integer is far faster than lexsort."""
    by_time = None if times is None else np.argsort(times, kind="stable")
    packed = (keys if by_time is None else keys[by_time]).astype(np.int64)
    packed <<= 32
    packed |= np.arange(len(keys))
    packed.sort()
    packed &= 0xFFFFFFFF
    return packed if by_time is None else by_time[packed]
