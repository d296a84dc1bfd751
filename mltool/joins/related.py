"""A related table, read whole and matched to the rows of the main table."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mltool.columns.recipe import Join
from mltool.core.arrays import Codes, Ints
from mltool.joins.keys import Encoded, first_rows, keys_of
from mltool.joins.table import IN_MEMORY
from mltool.runtime.run import Run
from mltool.tables.cells.cells import Cells
from mltool.tables.loading import load
from mltool.tables.table import Table


class Matches(NamedTuple):
    """The keys of both tables."""

    main: Encoded
    related: Encoded
    codes: Codes  # Each related row's key as a code of `main`, or -1.

    def found_rows(self) -> int:
        """The number of main rows whose key the related table has."""
        is_found = np.zeros(len(self.main.values) + 1, bool)
        is_found[self.codes] = True
        is_found[-1] = False
        return int(np.count_nonzero(is_found[self.main.codes]))

    def first_rows(self) -> Ints:
        """For each related row, the first that has its key. A row with no key is its own first."""
        codes = self.related.codes
        return np.where(codes >= 0, np.append(first_rows(codes), 0)[codes], np.arange(len(codes)))


def under_own_name(cells: Cells) -> Cells:
    """A related table's cells without that table's name, for inference that looks at what a column is called."""
    own = cells.with_values(cells.values)
    own.name = cells.name.partition(".")[2]
    return own


class RelatedRows:
    """The cells of a related table by column. Messages and options name a column as `orders.amount`."""

    def __init__(self, join: Join, table: Table, columns: Iterable[str], main_keys: Cells, run: Run) -> None:
        self.label = table.label
        self._table = table
        wanted = list(dict.fromkeys([join.related_key, *columns]))
        own_names = dict(zip(wanted, table.columns(wanted), strict=True))
        as_typed = table.names if table.format.is_typed else [own_names[join.related_key]]
        loaded = load(table, list(own_names.values()), run, as_typed, IN_MEMORY)
        self.cells = {name: loaded[own] for name, own in own_names.items()}
        for name, cells in self.cells.items():
            cells.name = f"{join.name}.{name}"
        main = keys_of(main_keys, case_matters=join.case_matters)
        related = keys_of(self.cells.pop(join.related_key), case_matters=join.case_matters)
        self.matches = Matches(main, related, related.codes_in(main))

    def given_type(self, column: str) -> str | None:
        """A column's entry in the `types` option."""
        return self._table.types.get(self._table.column(column))
