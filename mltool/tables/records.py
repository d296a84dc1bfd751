"""Records: rows that come one at a time, each as a mapping from column names to Python's values."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from mltool.options.reading import ReadOptions
from mltool.runtime.run import Run
from mltool.tables import arrow
from mltool.tables.arrow import Values
from mltool.tables.batch import LazyBatch, TableFormat
from mltool.tables.cells.declared import simplified
from mltool.tables.table import Table

Record: TypeAlias = Mapping[Any, Any]
JSON_FORMAT = TableFormat(kind="jsonl")


class _NamesOnly:
    """A table source with no rows of its own."""

    def __init__(self, names: list[str], label: str, format: TableFormat) -> None:
        self.label = label
        self.names = names
        self.format = format

    def partitions(self, run: Run) -> list[None]:
        return []

    def lazy_batches(self, as_floats: Collection[str], partition: None = None) -> Iterator[LazyBatch]:
        return iter(())


def table_of_names(names: list[str], label: str, options: ReadOptions, format: TableFormat = JSON_FORMAT) -> Table:
    """A table that matches column names and makes cells as any other does, for batches that come from elsewhere."""
    return Table([_NamesOnly(names, label, format)], options)


def cell_array(value: Any) -> Values:
    """One value as an Arrow array of its own type, or else of its text. JSON's values do not load pandas."""
    if value is None or (isinstance(value, float) and np.isnan(value)):
        return pa.nulls(1, pa.string())
    if isinstance(value, str):
        return arrow.strings([value])
    if isinstance(value, float) or (isinstance(value, int) and abs(value) < 2**63):
        return arrow.from_numpy(np.array([value]))
    try:
        return pa.array([value], from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError, UnicodeError):
        return arrow.strings([str(value)])


class LazyColumns(dict[str, Values]):
    """A batch's columns, each made from Python's values when it is first asked for. Most never are."""

    def __init__(self, values: Mapping[str, Sequence[Any]]) -> None:
        self._values = values

    def __missing__(self, name: str) -> Values:
        cells = list(map(cell_array, self._values[name]))
        if len({cell.type for cell in cells}) > 1:
            cells = [arrow.as_text(simplified(cell)) for cell in cells]
        self[name] = pa.concat_arrays(cells)
        return self[name]
