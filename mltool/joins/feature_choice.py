"""Choosing a bounded number of features for a table of events, and naming them."""

import re
from collections.abc import Iterator, Mapping
from itertools import compress
from typing import NamedTuple

import numpy as np

from mltool.columns.recipe import JoinedFeature, Statistic
from mltool.core.arrays import Mask, sorted_sample
from mltool.joins.event_columns import Summarisable, are_shared
from mltool.joins.events import Events
from mltool.joins.keys import Encoded
from mltool.joins.times import HOUR, SAMPLE_TIMES
from mltool.tables import arrow
from mltool.tables.cells.categories import MANY_CATEGORIES
from mltool.tables.cells.contacts import are_contact_details

MAX_FEATURES = 100  # Of one table, unless it has more columns than that.
MAX_SHARES = 8  # Of one column.
MIN_SHARE = 0.01  # Of the events, for a category to get a feature; and of the rows, for a window to be worth having.
MIN_SHARED = 0.1  # Of a column's categories, which must occur with more than one key.
WINDOW_HOURS = (1, 24, 7 * 24, 30 * 24, 90 * 24, 365 * 24, 1095 * 24)
COLUMN_WINDOWS = 3  # Events are counted in every window that suits, and columns are summarised in the longest few.


class _Candidate(NamedTuple):
    rank: int  # Where there are too many, the lowest are kept. Each column has one of rank 0, which always is.
    statistic: Statistic
    hours: int | None = None
    category: str | None = None


def planned_features(table: str, events: Events, columns: Mapping[str, Summarisable]) -> list[JoinedFeature]:
    """The features of the events themselves, and then those of each column."""
    windows = _suitable_windows(events) if events.has_times else []
    candidates: list[tuple[str | None, _Candidate]] = [(None, one) for one in _of_events(events, windows)]
    for name, column in columns.items():
        of_column = _of_categories if isinstance(column.values, Encoded) else _of_numbers
        candidates += [(name, one) for one in of_column(column, events, windows[:COLUMN_WINDOWS])]
    ranks = np.array([one.rank for _, one in candidates])
    kept = np.sort(np.argsort(ranks, kind="stable")[: max(MAX_FEATURES, np.count_nonzero(ranks == 0))])
    features: dict[str, JoinedFeature] = {}
    for column_name, one in (candidates[index] for index in kept):
        name = _name(table, column_name, one)
        features.setdefault(name, JoinedFeature(name, one.statistic, column_name, one.hours, one.category))
    return list(features.values())


def _name(table: str, column: str | None, candidate: _Candidate) -> str:
    words: list[str] = [candidate.statistic]
    if candidate.category is not None:
        words += re.findall(r"\w+", candidate.category[:30]) or ["other"]
    if hours := candidate.hours:
        words.append(f"{hours // 24}d" if hours >= 24 else f"{hours}h")
    return ".".join(filter(None, [table, column, "_".join(words)]))


def _suitable_windows(events: Events) -> list[int]:
    """The windows, longest first, that are well within the history and are not nearly always empty."""
    times = sorted_sample(events.times, SAMPLE_TIMES)
    history = np.sort(events.cutoffs)[len(events.cutoffs) // 2] - times[len(times) // 100]
    return [
        hours
        for hours in reversed(WINDOW_HOURS)
        if 1.5 * hours * HOUR < history and np.mean(events.windows(hours).sizes > 0) >= MIN_SHARE
    ]


def _of_events(events: Events, windows: list[int]) -> Iterator[_Candidate]:
    yield from (_Candidate(0, "count", hours) for hours in (None, *windows))
    if events.has_times:
        yield from (_Candidate(0, "active_days", hours) for hours in (None, *windows) if hours not in (1, 24))
        yield from (_Candidate(0, name) for name in ("days_since_last", "days_since_first", "days_between"))


def _of_numbers(column: Summarisable, events: Events, windows: list[int]) -> Iterator[_Candidate]:
    assert not isinstance(column.values, Encoded)
    yield _Candidate(0, "mean")
    if not column.varies:
        return
    yield from (_Candidate(1, "sum"), _Candidate(2, "min"), _Candidate(2, "max"))
    if events.has_times:
        yield _Candidate(1, "last")
    if 0 < np.count_nonzero(column.values < 0) < np.count_nonzero(column.values > 0) / 2:  # As returns are.
        yield _Candidate(2, "share_negative")
    for index, hours in enumerate(windows):
        yield _Candidate(2 + index, "sum", hours)
        yield _Candidate(3 + index, "mean", hours)
        yield _Candidate(5 + index, "max", hours)


def _of_categories(column: Summarisable, events: Events, windows: list[int]) -> Iterator[_Candidate]:
    assert isinstance(column.values, Encoded)
    is_shared = are_shared(column.values.codes, events.keys, len(column.values.values))
    # Remarks that are each about one key, among a few stock phrases, must stay out of the model as identifiers do.
    shows_values = not column.is_identifier and (len(is_shared) < MANY_CATEGORIES or is_shared.mean() > MIN_SHARED)
    if shows_values:
        yield _Candidate(0, "commonest")
    if not column.varies:
        return
    yield _Candidate(1 if shows_values else 0, "distinct")
    yield from (_Candidate(3 + index, "distinct", hours) for index, hours in enumerate(windows))
    if column.is_identifier:
        return
    if events.has_times and shows_values:
        yield _Candidate(2, "last")
    for index, category in enumerate(_common_categories(column.values, is_shared)):
        yield _Candidate(2 + index // 2, "share", category=category)
        yield from (_Candidate(5 + index // 2, "share", hours, category) for hours in windows[:1])


def _common_categories(column: Encoded, is_shared: Mask) -> list[str]:
    """The commonest categories, but none that could point to one key or one person."""
    size = len(column.values)
    counts = np.bincount(column.codes + 1, minlength=size + 1)[1:]
    is_common = (counts >= MIN_SHARE * len(column.codes)) & is_shared
    ranked = sorted((-counts[code], column.values[code].as_py()) for code in np.flatnonzero(is_common))
    if len(ranked) == size == 2 and counts.sum() == len(column.codes):  # One share gives the other.
        del ranked[0]
    categories = [category for _, category in ranked[:MAX_SHARES]]
    return list(compress(categories, ~are_contact_details(arrow.strings(categories))))
