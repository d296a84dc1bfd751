"""Whole columns in memory, so that each is typed from all of its cells."""

from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa

from mltool.core.arrays import starts_of
from mltool.core.run import Run
from mltool.tables import arrow
from mltool.tables.batch import Batch
from mltool.tables.cells.cells import Cells
from mltool.tables.cells.numbers import plain_numbers
from mltool.tables.table import Table


def load(table: Table, names: Sequence[str], run: Run, as_typed: Collection[str] = ()) -> dict[str, Cells]:
    """Plain numbers are converted batch by batch, since their text would take twice the memory.

    Columns in `as_typed` keep their spelling, and so do those with a `--type` other than number.
    """
    as_typed = {*as_typed, *(name for name, kind in table.types.items() if kind != "number")}

    def convert(batch: Batch) -> list[Cells]:
        return [
            table.cells(batch, name) if name in as_typed else _compacted(table.cells(batch, name)) for name in names
        ]

    batches = table.map(convert, run, as_floats=set(table.names) - as_typed)
    pieces = dict(zip(names, zip(*batches, strict=True), strict=True))
    # Where numbers turn into text part-way, their spelling matters after all.
    mixed = [name for name in names if name not in as_typed and len(_types(pieces[name])) > 1]
    reread = load(table, mixed, run, as_typed=mixed) if mixed else {}
    return {name: reread[name] if name in reread else joined_cells(pieces.pop(name)) for name in names}


def joined_cells(pieces: Sequence[Cells]) -> Cells:
    first, types = pieces[0], _types(pieces)
    if len(pieces) == 1:
        return first
    kind = pa.large_string() if len(types) != 1 or pa.string() in types else types.pop()
    values = pa.concat_arrays(
        [arrow.cast(piece.values, kind) if piece.filled else pa.nulls(len(piece), kind) for piece in pieces]
    )
    starts, places = starts_of(np.array([len(piece) for piece in pieces])), [piece.place for piece in pieces]

    def place(row: int) -> str:
        index = int(np.searchsorted(starts, row, side="right")) - 1
        return places[index](row - starts[index])

    decimal = first.decimal if all(piece.decimal == first.decimal for piece in pieces) else None
    return Cells(first.name, values, place, decimal, first.decimal_is_given)


def _types(pieces: Sequence[Cells]) -> set[pa.DataType]:
    return {piece.values.type for piece in pieces if piece.filled}


def _compacted(cells: Cells) -> Cells:
    numbers = plain_numbers(cells, codes_are_text=True) if cells.filled and arrow.is_text(cells.values) else None
    return cells if numbers is None else cells.with_values(arrow.from_numpy(numbers))
