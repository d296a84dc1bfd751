"""One column's cells from its pieces in several batches."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from mltool.core.arrays import starts_of
from mltool.tables import arrow
from mltool.tables.cells.cells import Cells

MOST_SMALL_TEXT = 1 << 27  # Bytes. Arrow's plain strings end at 2 GB, and typing can make text much longer.


def joined_cells(pieces: Sequence[Cells]) -> Cells:
    if len(pieces) == 1:
        return pieces[0]
    types = {piece.values.type for piece in pieces if piece.filled}
    kind = types.pop() if len(types) == 1 else pa.large_string()
    if kind == pa.string() and sum(piece.values.nbytes for piece in pieces) > MOST_SMALL_TEXT:
        kind = pa.large_string()
    arrays = [arrow.cast(piece.values, kind) if piece.filled else pa.nulls(len(piece), kind) for piece in pieces]
    return spanning(pieces, [len(piece) for piece in pieces], pa.concat_arrays(arrays))


def spanning(pieces: Sequence[Cells], lengths: list[int], values: arrow.Values) -> Cells:
    first, starts, places = pieces[0], starts_of(np.array(lengths)), [piece.place for piece in pieces]

    def place(row: int) -> str:
        index = int(np.searchsorted(starts, row, side="right")) - 1
        return places[index](row - starts[index])

    decimal = first.decimal if all(piece.decimal == first.decimal for piece in pieces) else None
    return Cells(first.name, values, place, decimal, first.decimal_is_given)
