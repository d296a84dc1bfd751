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
from mltool.jobs.evolve.problem import Columns
from mltool.runtime.run import Run
from mltool.tables import arrow
from mltool.tables.cells.inference import infer_ordered, values_for_expression
from mltool.tables.loading import load
from mltool.tables.table import Table

_PLAIN_INTEGER = re.compile("0|[1-9][0-9]{0,14}")


class Items:
    def __init__(self, table: Table, most: int, run: Run) -> None:
        self.table, self._cells = table, load(table, table.names, run, as_typed=table.names)
        self.count = len(self._cells[table.names[0]])
        if not 0 < self.count <= most:
            raise DataError(f"{table.label} has {counted(self.count, 'row')}, and this takes from 1 to {most:,}")

    def role(self, name: str) -> Literal["numbering", "measure", "other"]:
        cells = self._cells[name]
        with suppress(DataError):  # A column that is ambiguous may not be needed at all.
            typed = infer_ordered(cells, self.table.types.get(name)) if cells.is_usable and cells.filled else None
            if typed and isinstance(column := typed.column, Numbers):
                counts_up = column.values[0] in (0, 1) and (np.diff(column.values) == 1).all()
                is_numbering = counts_up or reason_to_set_aside(column) in (IDENTIFIER, ROW_NUMBER)
                return "numbering" if is_numbering else "measure"
        return "other"

    def values(self, name: str, form: OperandType = "number") -> Array:
        cells = self._cells[name]
        values = values_for_expression(cells, form, self.table.types.get(name))
        if form != "text" and np.isnan(values).any():
            place = cells.place(int(np.isnan(values).argmax()))
            raise DataError(
                f"{place}: {quoted(name)} has no usable {form}. Leave such rows out with {option('where')}."
            )
        return values

    def labels(self, identifier: str | None, used: Sequence[str]) -> list[Any]:
        """From `--id`, or the first column that names every row differently; otherwise the row numbers."""
        if identifier:
            return list(arrow.as_text(self._cells[self.table.column(identifier)].values).to_pylist())
        for name, cells in self._cells.items():
            is_distinct = name not in used and cells.is_usable and len(cells.distinct.texts) == self.count
            if is_distinct and self.role(name) != "measure":
                texts = cells.distinct.texts.to_pylist()
                return list(map(int, texts)) if all(map(_PLAIN_INTEGER.fullmatch, texts)) else texts
        return list(range(1, self.count + 1))

    def rows(self, numbers: Sequence[int]) -> Columns:
        """As they were typed."""
        return {name: arrow.take(cells.values, np.array(numbers, np.int64) - 1) for name, cells in self._cells.items()}


def digest(values: Array) -> int:
    return zlib.crc32(repr(values.tolist()).encode() if values.dtype == object else values.tobytes())
