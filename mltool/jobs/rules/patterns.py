"""Association rules or frequent itemsets as the rows of a table, for a file and for the report."""

from collections.abc import Callable
from itertools import pairwise
from typing import IO, Any

import numpy as np
import pyarrow as pa

from mltool.algorithms.rules.itemsets import FrequentItemsets
from mltool.algorithms.rules.rules import AssociationRules
from mltool.core.arrays import Array, Codes, blocks
from mltool.interfaces.baskets import ItemSets
from mltool.runtime.run import Run
from mltool.tables import arrow
from mltool.tables.arrow import Values
from mltool.tables.batch import TableFormat
from mltool.tables.cells.items import ItemSetFormatter
from mltool.tables.writing import write_blocks

ROWS_PER_BATCH = 1 << 15
_LOW_CARDINALITY_COLUMNS = ("size", "count", "support")


class PatternTable:
    """A table of `count` mined patterns. Rows are built a slice at a time, since there may be millions."""

    def __init__(self, items: list[str], count: int) -> None:
        self.items = items
        self.count = count

    def columns(self, rows: slice) -> dict[str, ItemSets | Array]:
        """Return these rows' columns by name."""
        raise NotImplementedError

    def records(self, max_rows: int) -> list[dict[str, Any]]:
        """Return the first rows as plain values, in which a set is a list of item names."""

        def plain(column: ItemSets | Array) -> list[Any]:
            if not isinstance(column, ItemSets):
                return list(column.tolist())
            names = [self.items[item] for item in column.ids.tolist()]
            return [names[start:end] for start, end in pairwise(column.starts.tolist())]

        columns = self.columns(slice(max_rows))
        return [dict(zip(columns, row, strict=True)) for row in zip(*map(plain, columns.values()), strict=True)]

    def table(self) -> Any:
        """Return all the rows as an Arrow table, with the cells that a file would have."""
        return pa.table(self._cell_maker(TableFormat(kind="parquet"))(slice(None)))

    def write(self, file: IO[bytes], format: TableFormat, run: Run) -> None:
        """Write all the rows to a file."""
        write_blocks(file, format, self._cell_maker(format), blocks(self.count, ROWS_PER_BATCH), run)

    def _cell_maker(self, format: TableFormat) -> Callable[[slice], dict[str, Values]]:
        """Return a function from a slice of rows to their cells in this format."""
        formatter = ItemSetFormatter(self.items)

        def cells(rows: slice) -> dict[str, Values]:
            return {
                name: formatter.cells(column) if isinstance(column, ItemSets) else _numeric_cells(name, column, format)
                for name, column in self.columns(rows).items()
            }

        return cells


def _numeric_cells(name: str, column: Array, format: TableFormat) -> Values:
    """Return a numeric column's cells. Formatting is slow, so low-cardinality columns format each value once."""
    if format.is_typed or name not in _LOW_CARDINALITY_COLUMNS:
        return arrow.from_numpy(column)
    values, codes = arrow.distinct(arrow.from_numpy(column))
    return arrow.take(arrow.as_text(values), codes)


class RuleTable(PatternTable):
    """A row for each rule: its antecedent, its consequent, and measures such as support, confidence and lift."""

    def __init__(self, items: list[str], rules: AssociationRules) -> None:
        super().__init__(items, len(rules))
        self.rules = rules

    def columns(self, rows: slice) -> dict[str, ItemSets | Array]:
        rules = self.rules.take(rows)
        return {"antecedent": rules.side(0), "consequent": rules.side(1), **rules.measures()}


class ItemsetTable(PatternTable):
    """A row for each of these nodes of the itemset tree: its items, size, count and support."""

    def __init__(self, items: list[str], itemsets: FrequentItemsets, nodes: Codes) -> None:
        super().__init__(items, len(nodes))
        self._itemsets = itemsets
        self._nodes = nodes

    def columns(self, rows: slice) -> dict[str, ItemSets | Array]:
        nodes = self._nodes[rows]
        contents = self._itemsets.contents(nodes)
        counts = self._itemsets.tree.counts[nodes].astype(np.int64)
        support = counts / self._itemsets.baskets
        return {"itemset": contents, "size": np.diff(contents.starts), "count": counts, "support": support}
