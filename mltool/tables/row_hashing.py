"""Hashes of rows whose types are not yet inferred, by which `split` finds duplicates."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from mltool.core.arrays import Floats, Hashes
from mltool.kernels.hashing import fold_in_floats, fold_in_runs
from mltool.tables import arrow
from mltool.tables.cells.cells import Cells
from mltool.tables.cells.missing import MISSING_NUMBER
from mltool.tables.cells.numbers import plain_numbers

_PLAIN_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?$"


def cell_hashes(columns: Sequence[Cells], rows: int) -> Hashes:
    """A hash of each row. A number hashes by its value, whether or not its batch has it as text."""
    hashes = np.zeros(rows, np.uint64)
    for cells in columns:
        numbers = arrow.to_floats(cells.values) if cells.is_number else plain_numbers(cells)
        values = _as_numbers(cells) if numbers is None else numbers
        fold_in_floats(hashes, np.ascontiguousarray(values).view(np.uint64))
    return hashes


def _as_numbers(cells: Cells) -> Floats:
    """A float for each cell: its value if it is a number, NaN if it is missing, or else a hash of its text."""
    texts = cells.distinct.texts
    hashes = np.zeros(len(texts), np.uint64)
    data, starts = arrow.text_bytes(texts)
    fold_in_runs(hashes, data, starts.astype(np.int64))
    spelled = texts if cells.decimal == "." else arrow.replaced(texts, ",", ".", regex=False)
    is_number = arrow.matches(spelled, _PLAIN_NUMBER)
    numbers = arrow.to_floats(arrow.cast(arrow.without(spelled, ~is_number), pa.float64()))
    values = np.where(is_number | cells.distinct.among(MISSING_NUMBER), numbers, hashes.astype(np.float64))
    return cells.distinct.per_row(values, np.nan)
