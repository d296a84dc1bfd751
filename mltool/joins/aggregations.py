"""The statistics of each row's events. Each takes time in proportion to the events and rows together."""

from functools import cached_property
from typing import TypeAlias

import numpy as np

from mltool.columns.recipe import JoinedFeature
from mltool.core.arrays import Array, Floats, Ints, Mask, starts_of
from mltool.joins.events import Events, Windows
from mltool.joins.keys import Encoded
from mltool.joins.times import DAY
from mltool.kernels.windows import window_distinct, window_extremes, window_modes, window_sums
from mltool.tables import arrow
from mltool.tables.arrow import Values

EventColumn: TypeAlias = Floats | Encoded  # A value for each of the sorted events.


def aggregated(events: Events, column: EventColumn | None, features: list[JoinedFeature]) -> dict[str, Values]:
    """Compute the features of one column, or with none those of the events themselves."""
    summary: _OfEvents | _OfNumbers | _OfCategories
    if column is None:
        summary = _OfEvents(events)
    else:
        summary = _OfCategories(column) if isinstance(column, Encoded) else _OfNumbers(column)
    computed = {}
    for feature in features:
        arguments = [] if feature.category is None else [feature.category]
        values = events.in_table_order(getattr(summary, feature.statistic)(events.windows(feature.hours), *arguments))
        if isinstance(column, Encoded) and feature.statistic in ("last", "commonest"):
            computed[feature.name] = arrow.take_or_null(column.spellings, values)
        else:
            computed[feature.name] = arrow.without(arrow.from_numpy(values), np.isnan(values))
    return computed


# In the classes below, each public method is the statistic of its name.


class _OfEvents:
    def __init__(self, events: Events) -> None:
        self._events = events

    def count(self, windows: Windows) -> Array:
        return windows.sizes.astype(np.int32)

    def active_days(self, windows: Windows) -> Array:
        return _runs_in(self._day_changes, windows).astype(np.int32)

    def days_since_last(self, windows: Windows) -> Floats:
        return self._days_since(windows.ends - 1, windows)

    def days_since_first(self, windows: Windows) -> Floats:
        return self._days_since(windows.starts, windows)

    def days_between(self, windows: Windows) -> Floats:
        """The mean gap between different times, since the lines of one order share theirs."""
        gaps = _runs_in(_changes(self._events.times), windows) - 1
        return _ratio(self.days_since_first(windows) - self.days_since_last(windows), gaps)

    def _days_since(self, positions: Ints, windows: Windows) -> Floats:
        days = (self._events.cutoffs - _picked(self._events.times, positions, windows, empty=0)) / DAY
        return np.where(windows.sizes > 0, days, np.nan)

    @cached_property
    def _day_changes(self) -> Ints:
        return _changes(self._events.times // DAY)


class _WithoutMissing:
    """A column's known values, and windows over those alone."""

    def __init__(self, values: Array, is_known: Mask) -> None:
        is_complete = is_known.all()
        self._values = values if is_complete else values[is_known]
        self._known_before = None if is_complete else starts_of(is_known)

    def _known(self, windows: Windows) -> Windows:
        if self._known_before is None:
            return windows
        return Windows(self._known_before[windows.starts], self._known_before[windows.ends])


class _OfNumbers(_WithoutMissing):
    def __init__(self, values: Floats) -> None:
        super().__init__(values, ~np.isnan(values))

    def sum(self, windows: Windows) -> Floats:
        return window_sums(self._values, *self._known(windows))

    def mean(self, windows: Windows) -> Floats:
        return _ratio(self.sum(windows), self._known(windows).sizes)

    def min(self, windows: Windows) -> Floats:
        return window_extremes(self._values, *self._known(windows), -1.0)

    def max(self, windows: Windows) -> Floats:
        return window_extremes(self._values, *self._known(windows), 1.0)

    def last(self, windows: Windows) -> Floats:
        known = self._known(windows)
        return _picked(self._values, known.ends - 1, known, empty=np.nan)

    def share_negative(self, windows: Windows) -> Floats:
        return _ratio(_count_in(self._values < 0, self._known(windows)), windows.sizes)


class _OfCategories(_WithoutMissing):
    def __init__(self, column: Encoded) -> None:
        super().__init__(column.codes, column.codes >= 0)
        self._categories = column.values

    def distinct(self, windows: Windows) -> Array:
        return window_distinct(self._values, *self._known(windows), len(self._categories))

    def last(self, windows: Windows) -> Array:
        known = self._known(windows)
        return _picked(self._values, known.ends - 1, known, empty=-1)

    def commonest(self, windows: Windows) -> Array:
        """A tie goes to the first in the alphabet, so that the order of the file does not matter."""
        order = arrow.sort_order([self._categories])
        ranks = np.argsort(order).astype(np.int32)
        modes = window_modes(ranks[self._values], *self._known(windows), len(order))
        return np.append(order, -1).astype(np.int32)[modes]

    def share(self, windows: Windows, category: str) -> Floats:
        [code] = arrow.index_in(arrow.strings([category]), self._categories)
        return _ratio(_count_in(self._values == code, self._known(windows)), windows.sizes)


def _ratio(totals: Array, counts: Ints) -> Floats:
    return totals / np.where(counts > 0, counts, np.nan)


def _picked(values: Array, positions: Ints, windows: Windows, empty: float) -> Array:
    """The value at each window's position, or `empty` if it has no events."""
    picked = np.full(len(positions), empty, values.dtype)
    has_events = windows.sizes > 0
    picked[has_events] = values[positions[has_events]]
    return picked


def _count_in(mask: Mask, windows: Windows) -> Ints:
    before = starts_of(mask)
    return before[windows.ends] - before[windows.starts]


def _changes(values: Ints) -> Ints:
    """For each position, how often the value has changed up to there."""
    return starts_of(values[1:] != values[:-1])


def _runs_in(changes: Ints, windows: Windows) -> Ints:
    """The number of runs of equal values in each window."""
    return (
        _picked(changes, windows.ends - 1, windows, empty=-1) - _picked(changes, windows.starts, windows, empty=0) + 1
    )
