"""Reading records by a model's schema. Each value is read alone, so a record's features never depend on another's."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from mltool.columns.schema import Schema, read_column
from mltool.interfaces.dataset import Column, Dates, Numbers, concatenated_column
from mltool.tables.batch import Batch, RowOrigin
from mltool.tables.cells.cells import CellProblem
from mltool.tables.cells.inference import ColumnSpec
from mltool.tables.cells.numbers import NumberSpec
from mltool.tables.limits import MAX_MAGNITUDE
from mltool.tables.records import cell_array
from mltool.tables.table import Table

MAX_CACHED_VALUES = 2000  # For each column.
MAX_CACHED_LENGTH = 200

_BARE_INTEGER = re.compile(r"-?[0-9]{1,20}")
_BARE_DECIMAL = re.compile(r"-?[0-9]{1,20}(?:\.[0-9]+)?")


class _ValueReader:
    """Reads one column's values, each as a batch of one row.

    That takes many calls of Arrow, so results are cached, and a bare number in a plain column is taken as it is.
    """

    def __init__(self, spec: ColumnSpec, table: Table) -> None:
        self._spec = spec
        self._table = table
        self._cache: dict[Any, tuple[Column, list[CellProblem]]] = {}  # Threads that race store equal results.
        self._is_plain = isinstance(spec, NumberSpec) and spec.is_plain
        has_decimal_point = (table.options.decimal or self._likely_decimal("")) == "."
        self._bare = _BARE_DECIMAL if has_decimal_point else _BARE_INTEGER
        self._missing_numbers = set()
        for spelling in table.na:
            with suppress(ValueError):
                self._missing_numbers.add(float(spelling))

    def read(self, value: Any, origin: RowOrigin, row: int) -> tuple[Column, list[CellProblem]]:
        """A column of one row, and any problems. `row` is the value's position in `origin`."""
        kind = type(value)
        if self._is_plain and (kind is float or kind is int or (kind is str and self._bare.fullmatch(value))):
            number = float(value) if kind is str else value
            if abs(number) <= MAX_MAGNITUDE and number not in self._missing_numbers:
                return Numbers(self._spec.name, np.array([number], float)), []
        if kind is float and value != value:
            return self.read(None, origin, row)
        if isinstance(value, np.float64 | np.integer | np.bool_ | np.str_) and kind is not np.timedelta64:
            return self.read(value.item(), origin, row)
        if not (len(value) <= MAX_CACHED_LENGTH if kind is str else value is None or kind in (int, float, bool)):
            return self._read_as_batch(value, origin, row)
        key = kind, value  # To Python, 1 and True are equal.
        if (found := self._cache.get(key)) is None:
            if len(self._cache) >= MAX_CACHED_VALUES:
                self._cache.clear()
            found = self._cache[key] = self._read_as_batch(value, origin, row)
        column, problems = found
        return (column, [problem._replace(place=origin.place(row)) for problem in problems]) if problems else found

    def _read_as_batch(self, value: Any, origin: RowOrigin, row: int) -> tuple[Column, list[CellProblem]]:
        name = self._spec.name
        own_origin = RowOrigin(origin.prefix, origin.numbers[row : row + 1])
        batch = Batch({name: cell_array(value)}, own_origin, decimal=self._likely_decimal(value))
        return read_column(self._spec, self._table.cells(batch, name), self._table.types.get(name))

    def _likely_decimal(self, value: Any) -> str | None:
        """As in a file, a dot is taken for granted unless delimited text shows a sign of another locale."""
        format = self._table.format
        return None if not format.is_typed and (format.delimiter == ";" or "," in str(value)) else "."


class RecordReader:
    """As `SchemaReader`, for Python's values. The table must have the schema's own names. Threads may share it."""

    def __init__(self, schema: Schema, table: Table) -> None:
        self._schema = schema
        self._readers = {spec.name: _ValueReader(spec, table) for spec in schema.columns}

    def read(self, values: Mapping[str, Sequence[Any]], origin: RowOrigin) -> tuple[list[Column], list[CellProblem]]:
        """The features of some records, from each column's values, and the problems in those."""
        rows = len(origin.numbers)
        columns = {}
        problems = []
        for name, reader in self._readers.items():
            pieces = []
            for row, value in enumerate(values[name]):
                piece, found = reader.read(value, origin, row)
                pieces.append(piece)
                problems += found
            columns[name] = pieces[0] if rows == 1 else _concatenated(pieces)
        return self._schema.assemble(columns, rows), problems


def _concatenated(pieces: list[Any]) -> Column:
    """The pieces as one column. Dates keep their times in UTC, which a derived column may subtract."""
    column = concatenated_column(pieces)
    if isinstance(column, Dates):
        return Dates(column.name, column.values, utc=np.concatenate([piece.instants for piece in pieces]))
    return column
