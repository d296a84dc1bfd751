"""Columns that are no features, read only well enough to compare and order their rows."""

from contextlib import suppress

import numpy as np

from mltool.core.arrays import starts_of
from mltool.core.errors import DataError
from mltool.interfaces.dataset import MISSING, Categories, Column, Dates, Words
from mltool.tables import keys
from mltool.tables.cells.cells import Cells
from mltool.tables.cells.inference import infer_ordered
from mltool.tables.cells.words import is_prose


def probe_column(cells: Cells, given_type: str | None) -> Column | None:
    """An unused column as numbers, dates or hashes of its texts; None if it is of a nested type."""
    if not cells.is_usable:
        return None
    with suppress(DataError):  # Nothing about an unused column may stop a run.
        if typed := infer_ordered(cells, given_type):
            column = typed.column
            return Dates(column.name, column.instants) if isinstance(column, Dates) else column
    hashes = keys.hashes_of(cells, seed=0)
    codes = np.where(hashes == 0, MISSING, (hashes >> np.uint64(33)).astype(np.int32))  # The same in any file.
    if is_prose(cells):  # Each text is one word, since only its equals matter.
        return Words(cells.name, starts_of(codes != MISSING), codes[codes != MISSING], [])
    return Categories(cells.name, codes, [])
