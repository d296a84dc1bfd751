"""Type inference for the columns of events: numbers, categories, identifiers, or nothing to summarise."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from mltool.columns.roles import (
    IDENTIFIER,
    identifies_people,
    is_identifier,
    is_named_like_identifier,
    reason_to_set_aside,
)
from mltool.core.arrays import Array, Codes, Ints, Mask, are_whole, min_and_max
from mltool.interfaces.dataset import Column, Numbers
from mltool.joins.aggregations import EventColumn
from mltool.joins.events import Events
from mltool.joins.keys import Encoded, encoded
from mltool.joins.related import under_own_name
from mltool.tables import arrow
from mltool.tables.cells.cells import CellProblem, Cells
from mltool.tables.cells.inference import TypedColumn, infer_ordered
from mltool.tables.cells.numbers import NumberSpec
from mltool.tables.cells.numeric_dates import evident_notation

DATE = "date"
SAMPLE_EVENTS = 20_000
SAMPLE_PER_KEY = 100
NEARLY_ALL = 0.95
MIN_KEYS = 20  # With fewer, any value may happen to occur with one key alone.
MIN_EXPECTED_COLLISIONS = 10


class Summarisable(NamedTuple):
    """A column that features can be made of."""

    values: EventColumn
    spec: NumberSpec | None = None
    problems: tuple[CellProblem, ...] = ()
    is_identifier: bool = False  # Its values are counted, and never shown.
    varies: bool = True  # Within some key. Otherwise one value says it all.


def infer_event_column(cells: Cells, given: str | None, events: Events, main_keys: Encoded) -> Summarisable | str:
    """Type the cells of the sorted events, or return why they are set aside."""
    rows = _sample_rows(cells, events.keys)
    sample = cells.take(rows)
    named = under_own_name(sample)
    keys = events.keys[rows]
    typed = infer_ordered(sample, given)
    if not given and evident_notation(named):
        return DATE
    if typed and (given or not _are_codes(replace(typed.column, name=named.name), keys)):
        typed = infer_ordered(cells, given)  # Only all the cells can tell how numbers are written.
        if typed:
            return _ordered(typed, events)

    sampled = encoded(sample)
    if not given and MIN_KEYS <= sample.filled <= len(sampled.values) / NEARLY_ALL:
        return "identifier or free text"
    column = encoded(cells)
    if len(column.values) + (column.codes < 0).any() < 2:
        return "constant" if len(column.values) else "empty"
    identifies = not given and _identifies(named, sampled, keys, main_keys)
    varies = _varies(column.codes, events.keys)
    return IDENTIFIER if identifies and not varies else Summarisable(column, is_identifier=identifies, varies=varies)


def _sample_rows(cells: Cells, keys: Codes) -> Ints:
    """The first few filled cells of the first few keys, which show what keys have in common."""
    filled = np.flatnonzero(arrow.to_mask(arrow.call("is_valid", cells.values)))[: SAMPLE_EVENTS * SAMPLE_PER_KEY]
    keys = keys[filled]
    is_early = np.ones(len(keys), bool)
    is_early[SAMPLE_PER_KEY:] = keys[SAMPLE_PER_KEY:] != keys[:-SAMPLE_PER_KEY]
    return filled[is_early][:SAMPLE_EVENTS]


def _ordered(typed: TypedColumn, events: Events) -> Summarisable | str:
    spec, column, problems = typed
    if not (isinstance(spec, NumberSpec) and isinstance(column, Numbers)):
        return DATE  # Such as the day of delivery, which may be after the cutoff.
    if (reason := reason_to_set_aside(column)) in ("empty", "constant"):
        return reason
    return Summarisable(column.values, spec, tuple(problems), varies=_varies(column.values, events.keys))


def _varies(values: Array, keys: Codes) -> bool:
    differs = (values[1:] != values[:-1]) & ~(np.isnan(values[1:]) & np.isnan(values[:-1]))
    return bool((differs & (keys[1:] == keys[:-1])).any())


def are_shared(codes: Codes, keys: Codes, size: int) -> Mask:
    """Which of `size` codes occur with more than one key."""
    owners = np.empty(size + 1, np.int32)
    owners[codes] = keys
    is_shared = np.zeros(size + 1, bool)
    is_shared[codes[owners[codes] != keys]] = True
    return is_shared[:size]


def _has_many_keys(keys: Codes) -> bool:
    return int(np.count_nonzero(np.diff(keys))) >= MIN_KEYS


def _identifies(cells: Cells, column: Encoded, keys: Codes, main_keys: Encoded) -> bool:
    """Whether values name people or other rows, or mostly belong to one key each, as orders, sessions and cards do."""
    is_own = ~are_shared(column.codes, keys, len(column.values))[column.codes[column.codes >= 0]]
    if 2 * np.count_nonzero(is_own) > len(is_own) and (_has_many_keys(keys) or cells.is_number or is_identifier(cells)):
        return True
    words = arrow.take(column.values, np.flatnonzero(arrow.matches(column.values, r"\D")))  # Any two counters overlap.
    keys_among = int(np.count_nonzero(arrow.index_in(main_keys.values, words) >= 0))
    return keys_among > max(2, len(column.values) / 20) or identifies_people(cells)


def _are_codes(column: Column, keys: Codes) -> bool:
    """Whether whole numbers are named like an identifier, or keys share far fewer of them than chance would give."""
    if type(column) is not Numbers or not are_whole(column.values):
        return False
    values = column.values
    if is_named_like_identifier(column.name) or reason_to_set_aside(column) == IDENTIFIER:
        return True
    low, high = min_and_max(values)
    distinct, codes = arrow.distinct(arrow.without(arrow.from_numpy(values), np.isnan(values)))
    collisions = len(distinct) ** 2 / (2 * (high - low + 1)) if low < high else 0
    if collisions < MIN_EXPECTED_COLLISIONS or not _has_many_keys(keys):
        return False
    return bool(are_shared(codes, keys, len(distinct)).sum() < collisions / 10)
