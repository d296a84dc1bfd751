"""Concatenating one column's cells from several batches."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from mltool.core.arrays import starts_of
from mltool.tables import arrow
from mltool.tables.cells.cells import Cells

MAX_STRING_BYTES = 1 << 27  # Bytes. Arrow's plain strings end at 2 GB, and typing can make text much longer.


def concatenated_cells(chunks: Sequence[Cells]) -> Cells:
    """The chunks as one column. If their types differ, it is text."""
    if len(chunks) == 1:
        return chunks[0]
    types = {chunk.values.type for chunk in chunks if chunk.filled}
    kind = types.pop() if len(types) == 1 else pa.large_string()
    if kind == pa.string() and sum(chunk.values.nbytes for chunk in chunks) > MAX_STRING_BYTES:
        kind = pa.large_string()
    arrays = [arrow.cast(chunk.values, kind) if chunk.filled else pa.nulls(len(chunk), kind) for chunk in chunks]
    return cells_across_chunks(chunks, [len(chunk) for chunk in chunks], pa.concat_arrays(arrays))


def cells_across_chunks(chunks: Sequence[Cells], lengths: list[int], values: arrow.Values) -> Cells:
    """Cells that hold `values`, and trace each row to its place in the chunks, which had these `lengths`."""
    first = chunks[0]
    starts = starts_of(np.array(lengths))
    places = [chunk.place for chunk in chunks]

    def place(row: int) -> str:
        index = int(np.searchsorted(starts, row, side="right")) - 1
        return places[index](row - starts[index])

    decimal = first.decimal if all(chunk.decimal == first.decimal for chunk in chunks) else None
    return Cells(
        first.name,
        values,
        place=place,
        decimal=decimal,
        decimal_is_given=first.decimal_is_given,
        is_duration=first.is_duration,
        is_comma_separated=first.is_comma_separated,
    )
