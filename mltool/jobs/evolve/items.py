"""A table whose rows are the items of a selection, or the stops of a tour."""

import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal

import numpy as np

from mltool.columns.roles import IDENTIFIER, ROW_NUMBER, reason_to_set_aside
from mltool.core.arrays import Array
from mltool.core.errors import DataError, counted, quoted
from mltool.core.expressions import OperandType
from mltool.core.option_names import option
from mltool.interfaces.dataset import Numbers
from mltool.jobs.evolve.problem import OutputColumns
from mltool.runtime.run import Run
from mltool.tables import arrow
from mltool.tables.cells.inference import infer_ordered, values_for_expression
from mltool.tables.loading import load
from mltool.tables.table import Table

_PLAIN_INTEGER = re.compile("0|[1-9][0-9]{0,14}")


class ItemTable:
    """The rows of a table, held in memory as they were typed."""

    def __init__(self, table: Table, max_rows: int, run: Run) -> None:
        self.table = table
        self._cells = load(table, table.names, run, as_typed=table.names)
        self.count = len(self._cells[table.names[0]])
        if not 0 < self.count <= max_rows:
            raise DataError(f"{table.label} has {counted(self.count, 'row')}, and this takes from 1 to {max_rows:,}")

    def role(self, name: str) -> Literal["numbering", "measure", "other"]:
        """Return whether a column numbers the rows, measures something, or is not numeric."""
        cells = self._cells[name]
        with suppress(DataError):  # A column that is ambiguous may not be needed at all.
            typed = infer_ordered(cells, self.table.types.get(name)) if cells.is_usable and cells.filled else None
            if typed and isinstance(column := typed.column, Numbers):
                counts_up = column.values[0] in (0, 1) and (np.diff(column.values) == 1).all()
                is_numbering = counts_up or reason_to_set_aside(column) in (IDENTIFIER, ROW_NUMBER)
                return "numbering" if is_numbering else "measure"
        return "other"

    def values(self, name: str, operand_type: OperandType = "number") -> Array:
        """Return a column's values for use in a formula. A missing number is an error."""
        cells = self._cells[name]
        values = values_for_expression(cells, operand_type, self.table.types.get(name))
        if operand_type != "text" and np.isnan(values).any():
            place = cells.place(int(np.isnan(values).argmax()))
            raise DataError(
                f"{place}: {quoted(name)} has no usable {operand_type}. Leave such rows out with {option('where')}."
            )
        return values

    def labels(self, identifier: str | None, used: Sequence[str]) -> list[Any]:
        """Return a label for each row: from the `identifier` column, or a column of distinct names, or its number.

        The columns in `used` are data for the problem, and so are not taken for names.
        """
        if identifier:
            return list(arrow.as_text(self._cells[self.table.column(identifier)].values).to_pylist())
        for name, cells in self._cells.items():
            is_distinct = name not in used and cells.is_usable and len(cells.distinct.texts) == self.count
            if is_distinct and self.role(name) != "measure":
                texts = cells.distinct.texts.to_pylist()
                return list(map(int, texts)) if all(map(_PLAIN_INTEGER.fullmatch, texts)) else texts
        return list(range(1, self.count + 1))

    def rows(self, numbers: Sequence[int]) -> OutputColumns:
        """Return the rows with these numbers, which count from 1, as they were typed."""
        return {name: arrow.take(cells.values, np.array(numbers, np.int64) - 1) for name, cells in self._cells.items()}


def digest(values: Array) -> int:
    """Return a checksum of an array, for a problem's `identity`."""
    return zlib.crc32(repr(values.tolist()).encode() if values.dtype == object else values.tobytes())
