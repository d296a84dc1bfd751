"""A related table with one row for each key, whose columns join as they are."""

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from mltool.columns.cell_problems import CellProblemCounts
from mltool.columns.recipe import Join, JoinedFeature
from mltool.columns.roles import IDENTIFIER, ROW_NUMBER, is_identifier, reason_to_set_aside
from mltool.columns.schema import read_column
from mltool.core.arrays import Mask
from mltool.core.errors import DataError, quoted
from mltool.interfaces.dataset import Numbers
from mltool.joins.keys import encoded
from mltool.joins.related import RelatedRows, under_own_name
from mltool.joins.times import read_times
from mltool.runtime.listener import Listener
from mltool.tables import arrow
from mltool.tables.arrow import Values
from mltool.tables.cells.dates import DateSpec
from mltool.tables.cells.inference import infer_ordered
from mltool.tables.cells.numbers import NumberSpec


def conflicting_rows(related: RelatedRows) -> Mask:
    """Which rows differ from the first with their key. A mere copy of a row does no harm."""
    firsts = related.matches.first_rows()
    differs = np.zeros(len(firsts), bool)
    if (firsts != np.arange(len(firsts))).any():
        for cells in related.cells.values():
            codes = encoded(cells).codes
            if (differs := codes != codes[firsts]).any():
                break
    return differs


def planned_lookup(join: Join, related: RelatedRows) -> tuple[Join, set[str]]:
    """The join with a feature for each column, and the names of those that identify the lookup's rows."""
    specs: dict[str, NumberSpec | DateSpec] = {}
    identifiers = set()
    for name, cells in related.cells.items():
        given = related.given_type(name)
        if typed := infer_ordered(cells, given):
            assert isinstance(typed.spec, NumberSpec | DateSpec)
            specs[name] = replace(typed.spec, name=name)
            identifies = reason_to_set_aside(replace(typed.column, name=name)) in (IDENTIFIER, ROW_NUMBER)
        else:
            identifies = is_identifier(under_own_name(cells))
        if identifies:
            identifiers.add(cells.name)
    features = [JoinedFeature(cells.name, "value", name) for name, cells in related.cells.items()]
    return replace(join, is_lookup=True, specs=specs, features=features), identifiers


def looked_up(join: Join, related: RelatedRows, listener: Listener) -> dict[str, Values]:
    """Each feature's value for each main row, which is missing where the lookup lacks its key."""
    matches = related.matches
    row_of_key = np.full(len(matches.main.values) + 1, -1, np.int32)
    row_of_key[matches.codes] = matches.first_rows()
    row_of_key[-1] = -1
    rows = row_of_key[matches.main.codes]
    problems = CellProblemCounts()
    columns = {}
    for name, cells in related.cells.items():
        spec = join.specs.get(name)
        if isinstance(spec, DateSpec):
            values = read_times(cells, related.given_type(name), spec).as_timestamps()
        elif spec:
            numbers, found = read_column(spec, cells, related.given_type(name))
            assert isinstance(numbers, Numbers)
            problems.add(found)
            values = arrow.without(arrow.from_numpy(numbers.values), np.isnan(numbers.values))
        else:
            values = cells.values if cells.values.type == pa.bool_() else arrow.as_text(cells.values)
        columns[cells.name] = arrow.take_or_null(values, rows)
    problems.report(listener)
    return columns


def refuse_conflicts(related: RelatedRows) -> None:
    """Stop if a table that was a lookup in training now has two different rows for a key that is needed."""
    matches = related.matches
    if (conflicts := conflicting_rows(related) & (matches.codes >= 0)).any():
        row = int(conflicts.argmax())
        key = matches.related.spellings[matches.related.codes[row]].as_py()
        place = next(iter(related.cells.values())).place(row)
        raise DataError(f"{place}: a second, different row has the key {quoted(key)}. In training each key had one.")
