"""Whole columns, in memory or in the spool, so that each is typed from all of its cells."""

from collections.abc import Collection, Sequence
from itertools import chain, islice

import pyarrow as pa

from mltool.runtime import spill
from mltool.runtime.run import Run
from mltool.tables import arrow
from mltool.tables.batch import Batch
from mltool.tables.cells.cells import Cells
from mltool.tables.cells.numbers import plain_numbers
from mltool.tables.joining import joined_cells, spanning
from mltool.tables.memory_budget import NEEDS_IT_WHOLE, MemoryBudget
from mltool.tables.sampling import RowSample
from mltool.tables.table import Table
from mltool.tables.totals import refuse_summed_row

_NO_FLOATS = pa.nulls(0, pa.float64())


class ColumnBuilder:
    """One column's pieces as they arrive, in memory or in the spool."""

    def __init__(self, compact: bool = False) -> None:
        """With `compact`, floats are piled up as they come, and their gaps become NaN."""
        self._compact, self._floats = compact, spill.GrowingArray()
        self._pieces: list[Cells] = []
        self._lengths: list[int] = []
        self._settled = self._piled = 0  # How many pieces are in the spool, and in the pile.

    def add(self, cells: Cells) -> None:
        self._lengths.append(len(cells))
        if self._compact and pa.types.is_float64(cells.values.type):
            self._floats.add(arrow.to_floats(cells.values))
            cells, self._piled = cells.with_values(_NO_FLOATS), self._piled + 1
        self._pieces.append(cells)
        if spill.is_open():
            self._pieces[self._settled :] = [one.kept() if len(one) else one for one in self._pieces[self._settled :]]
            self._settled = len(self._pieces)

    @property
    def is_mixed(self) -> bool:
        return len({piece.values.type for piece in self._pieces}) > 1

    def whole(self) -> Cells:
        """Once: the pieces are let go."""
        pieces, self._pieces = self._pieces, []
        if self._piled:
            return spanning(pieces, self._lengths, arrow.from_numpy(self._floats.whole()))
        cells = joined_cells(pieces).kept()
        del pieces
        arrow.give_back()
        return cells


class _Listing(ColumnBuilder):
    """For pieces that lie on a cluster's storage. They are first read by the worker that joins them."""

    def add(self, cells: Cells) -> None:
        self._pieces.append(cells)

    def whole(self) -> Cells:
        gathering = ColumnBuilder(self._compact)
        for piece in self._pieces:
            gathering.add(piece)
        return gathering.whole()


def load(
    table: Table,
    names: Sequence[str],
    run: Run,
    as_typed: Collection[str] = (),
    obstacle: str | None = NEEDS_IT_WHOLE,
    sample: RowSample | None = None,
) -> dict[str, Cells]:
    """Plain numbers are converted batch by batch, since their text would take twice the memory.

    Columns in `as_typed` keep their spelling, and so do those with a `--type` other than number.
    A table that outgrows its memory goes to the spool, or is refused if there is an `obstacle` to that.
    A `sample` is given its own columns in the same pass.
    """
    as_typed = {*as_typed, *(name for name, kind in table.types.items() if kind != "number")}

    wanted = [*names, *(sample.names if sample else [])]

    def convert(batch: Batch) -> list[Cells]:
        columns = (table.cells(batch, name) for name in wanted)
        return [cells if cells.name in as_typed else compacted(cells) for cells in columns]

    def without_sampled(columns: list[Cells]) -> list[Cells]:
        if sample:
            sample.add(columns[len(names) :])
        return columns[: len(names)]

    batches = map(without_sampled, table.map(convert, run, as_floats=set(table.names) - as_typed, keep=True))
    first_two = list(islice(batches, 2))
    if len(first_two) == 1:  # Gathering costs a little for each column, which adds up in a wide table.
        return dict(zip(names, first_two[0], strict=True))
    gathered = {name: (_Listing if run.cluster else ColumnBuilder)(compact=name not in as_typed) for name in names}
    intake = MemoryBudget(table.label, run, obstacle)
    for columns in chain(first_two, batches):
        intake.add(max(map(len, columns), default=0), sum(cells.values.nbytes for cells in columns))
        for cells in columns:
            gathered[cells.name].add(cells)
    # Where numbers turn into text part-way, their spelling matters after all.
    mixed = [name for name in names if name not in as_typed and gathered[name].is_mixed]
    reread = load(table, mixed, run, mixed, obstacle) if mixed else {}
    joining = run.for_cells(0 if spill.is_open() and not run.cluster else intake.rows)
    waiting = [gathered.pop(name) for name in names if name not in reread]
    joined = joining.spread(lambda gathering: gathering.whole(), waiting, keep=True)
    whole = {name: reread[name] if name in reread else next(joined) for name in names}
    refuse_summed_row(whole.values())  # The table can tell this only for a file of one batch.
    return whole


def compacted(cells: Cells) -> Cells:
    """As floats, if the cells are all plain numbers."""
    numbers = plain_numbers(cells, codes_are_text=True) if arrow.is_text(cells.values) else None
    return cells if numbers is None else cells.with_values(arrow.from_numpy(numbers))
