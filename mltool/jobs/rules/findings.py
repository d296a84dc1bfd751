"""Rules or itemsets as the rows of a table, for a file and for the report."""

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
_FEW_VALUES = ("size", "count", "support")


class Findings:
    def __init__(self, items: list[str], count: int) -> None:
        self.items, self.count = items, count

    def columns(self, rows: slice) -> dict[str, ItemSets | Array]:
        raise NotImplementedError

    def records(self, most: int) -> list[dict[str, Any]]:
        """The first rows as plain values, in which a set is a list of names."""

        def plain(column: ItemSets | Array) -> list[Any]:
            if not isinstance(column, ItemSets):
                return list(column.tolist())
            names = [self.items[item] for item in column.ids.tolist()]
            return [names[start:end] for start, end in pairwise(column.starts.tolist())]

        columns = self.columns(slice(most))
        return [dict(zip(columns, row, strict=True)) for row in zip(*map(plain, columns.values()), strict=True)]

    def table(self) -> Any:
        """All the rows as an Arrow table, with the cells that a file would have."""
        return pa.table(self._cells(TableFormat(parquet=True))(slice(None)))

    def write(self, file: IO[bytes], format: TableFormat, run: Run) -> None:
        write_blocks(file, format, self._cells(format), blocks(self.count, ROWS_PER_BATCH), run)

    def _cells(self, format: TableFormat) -> Callable[[slice], dict[str, Values]]:
        speller = ItemSetFormatter(self.items)

        def cells(rows: slice) -> dict[str, Values]:
            return {
                name: speller.cells(column) if isinstance(column, ItemSets) else _numbers(name, column, format)
                for name, column in self.columns(rows).items()
            }

        return cells


def _numbers(name: str, column: Array, format: TableFormat) -> Values:
    """Turning a number into text is slow, so it is done once for each value where they repeat a lot."""
    if format.parquet or name not in _FEW_VALUES:
        return arrow.from_numpy(column)
    values, codes = arrow.distinct(arrow.from_numpy(column))
    return arrow.take(arrow.as_text(values), codes)


class RuleFindings(Findings):
    def __init__(self, items: list[str], rules: AssociationRules) -> None:
        super().__init__(items, len(rules))
        self.rules = rules

    def columns(self, rows: slice) -> dict[str, ItemSets | Array]:
        rules = self.rules.take(rows)
        return {"antecedent": rules.side(0), "consequent": rules.side(1), **rules.measures()}


class ItemsetFindings(Findings):
    def __init__(self, items: list[str], itemsets: FrequentItemsets, nodes: Codes) -> None:
        super().__init__(items, len(nodes))
        self._itemsets, self._nodes = itemsets, nodes

    def columns(self, rows: slice) -> dict[str, ItemSets | Array]:
        nodes = self._nodes[rows]
        contents, counts = self._itemsets.contents(nodes), self._itemsets.tree.counts[nodes].astype(np.int64)
        support = counts / self._itemsets.baskets
        return {"itemset": contents, "size": np.diff(contents.starts), "count": counts, "support": support}
