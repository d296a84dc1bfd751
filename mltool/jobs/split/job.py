"""`split`: a table dealt into parts, every row exactly as it was typed."""

import os
import re
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec import Struct
from msgspec.structs import replace

from mltool.core.arrays import Floats, Ints, are_whole, starts_of
from mltool.core.errors import DataError, MltoolError, counted, listed, quoted
from mltool.core.option_names import option
from mltool.interfaces.dataset import Numbers
from mltool.jobs.files import open_table
from mltool.jobs.outcome import JobOutcome
from mltool.jobs.split.dependence import HashedRows
from mltool.options.declaration import MemoryTable
from mltool.options.split import SplitOptions
from mltool.preparation.independence import INDEPENDENT_ROWS, Holdout, given_holdout
from mltool.runtime import spill
from mltool.runtime.run import Run
from mltool.tables import arrow, keys
from mltool.tables.batch import Batch, TableFormat
from mltool.tables.cells.cells import Cells
from mltool.tables.cells.inference import infer_ordered
from mltool.tables.loading import ColumnBuilder
from mltool.tables.memory_budget import MemoryBudget
from mltool.tables.output import Output, writing
from mltool.tables.table import BLOCKS_PER_THREAD, Table
from mltool.tables.writing import extension_for, prepare, table_writer
from mltool.validation import parts

MOST_EXACT_STRATA = 20  # A number with more values than this is stratified by its deciles.
_PART_FILE = re.compile(r"(train|validation|test|fold\d+)\.(csv|tsv|parquet)(\.(gz|bz2|zst))?")


class Part(Struct, frozen=True):
    path: str | None
    rows: int


class SplitResult(Struct, frozen=True):
    rows: int
    method: str
    parts: dict[str, Part]
    holdout: Holdout


def split(options: SplitOptions, run: Run) -> JobOutcome[SplitResult]:
    """Deal a table's rows into parts, and write each to the output folder."""
    shares = options.shares()
    table = open_table(options.data, options.reading, run, once=not options.stratify)
    deciding = table.columns(filter(None, [options.stratify, options.group, options.time, options.key]))
    as_lines = table.is_uniform and not table.format.parquet
    batches, columns, hashed = _held(table, deciding, as_lines, options.infers, run)
    starts = starts_of(np.array([len(batch) for batch in batches]))
    if not starts[-1]:
        raise DataError(f"{table.label} has no rows")
    assigned, method, holdout = _assign(int(starts[-1]), list(shares.values()), columns, hashed, options, table, run)
    del hashed
    counts = dict(zip(shares, np.bincount(assigned, minlength=len(shares)).tolist(), strict=True))
    if empty := [name for name, count in counts.items() if not count]:
        raise DataError(
            f"{counted(len(assigned), 'row')} split {method} leave {listed(empty)} empty. Ask for fewer parts."
        )

    paths = {} if options.output is None else _write(table, batches, assigned, list(shares), options.output, run)
    result = SplitResult(len(assigned), method, {name: Part(paths.get(name), counts[name]) for name in shares}, holdout)

    def assignment() -> Any:
        """Each row's position in the data as it was passed, and the number of its part."""
        is_filtered = options.reading.where and isinstance(options.data, MemoryTable)
        rows = (
            np.concatenate([batch.origin.numbers - 1 for batch in batches]) if is_filtered else np.arange(len(assigned))
        )
        return pa.table({"row": arrow.from_numpy(rows), "part": arrow.from_numpy(assigned)})

    return JobOutcome(result, table=assignment)


def _write(
    table: Table, batches: list[Batch], assigned: Ints, names: list[str], folder: str, run: Run
) -> dict[str, str]:
    """Write each part in the table's own format, and return the paths by name."""
    as_lines = table.is_uniform and not table.format.parquet
    format = table.format if table.is_uniform else TableFormat()
    starts = starts_of(np.array([len(batch) for batch in batches]))
    paths = {name: os.path.join(folder, name + extension_for(format)) for name in names}
    _warn_of_stale_parts(folder, list(paths.values()), table, run)
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise MltoolError(f"cannot make the folder {folder}: {error.strerror}") from None

    def divide(index: int) -> list[Any]:
        own = assigned[starts[index] : starts[index + 1]]
        pieces = (batches[index].take(np.flatnonzero(own == part)) for part in range(len(names)))
        return [
            arrow.concatenated_bytes(piece.records) if as_lines else prepare(piece.columns, format) for piece in pieces
        ]

    with writing([Output(path, table.files) for path in paths.values()]) as files, ExitStack() as stack:
        writers = [stack.enter_context(table_writer(file, format, table.names)) for file in files]
        for pieces in run.for_bytes(BLOCKS_PER_THREAD * batches[0].size).map(divide, range(len(batches))):
            for write, piece in zip(writers, pieces, strict=True):
                write(piece)
    return paths


def _held(
    table: Table, deciding: list[str], as_lines: bool, infers: bool, run: Run
) -> tuple[list[Batch], list[Cells], HashedRows | None]:
    """The rows, which a pipe gives only once, the columns that decide their parts, and what an inference needs."""
    # Columns that come out as whole lines need no text of their own.
    parsed = table.map(lambda batch: batch, run, as_floats=set(table.names) - set(deciding) if as_lines else ())
    hashed = HashedRows(table) if infers else None
    batches, columns, settled = list[Batch](), [ColumnBuilder() for _ in deciding], 0
    intake = MemoryBudget(table.label, run, copies=2)
    for batch in parsed:
        if hashed:
            hashed.add(batch)
        for column, name in zip(columns, deciding, strict=True):
            column.add(table.cells(batch, name))
        batches.append(replace(batch, columns={}) if as_lines else replace(batch, records=None))
        intake.add(len(batch), batches[-1].size)
        if spill.is_open():
            batches[settled:], settled = [one.spilled() for one in batches[settled:]], len(batches)
    return batches, [column.whole() for column in columns], hashed


def _assign(
    rows: int,
    shares: list[float],
    columns: list[Cells],
    hashed: HashedRows | None,
    options: SplitOptions,
    table: Table,
    run: Run,
) -> tuple[Ints, str, Holdout]:
    """Each row's part, and the method in words. `columns` are those of the options in use, in order."""
    first = columns[0].name if columns else ""
    if options.time:
        given = keys.times_of(columns[0], table.types.get(first))
        return parts.by_time(given, shares), f"by the time in {quoted(first)}", given_holdout("time", first)
    if options.key:
        hashes = keys.hashes_of(columns[0], run.seed)
        if not hashes.all():
            raise DataError(
                f"{columns[0].place(int(hashes.argmin()))}: the {option('key')} column {quoted(first)} is blank"
            )
        return parts.by_hash(hashes, shares), f"by the key {quoted(first)}", given_holdout("key", first)
    y, classes = _as_target(columns[0], table) if options.stratify else (None, 0)
    holdout, groups, times = INDEPENDENT_ROWS, None, None
    if options.group:
        holdout, groups = given_holdout("group", columns[-1].name), keys.groups_of(columns[-1])
    elif hashed:
        found = hashed.independence(first, y, classes, run)
        holdout, groups, times = found.holdout, found.groups, found.times
    for column in columns:
        column.forget()
    if times is not None:
        return parts.by_time(times, shares), f"by the time in {listed(holdout.columns)}", holdout
    strata = None if y is None else parts.narrowed(y.astype(np.int64) if classes else parts.quantile_strata(y))
    del y
    method = "at random" + (f", stratified by {quoted(first)}" if options.stratify else "")
    if groups is not None:
        method += f", keeping {f'each {listed(holdout.columns)}' if holdout.columns else 'copies'} together"
    return parts.at_random(rows, shares, run.random(), strata, groups), method, holdout


def _as_target(cells: Cells, table: Table) -> tuple[Floats, int]:
    """The `--stratify` column's values or class numbers, and how many classes it has."""
    if len(cells.distinct.texts) > MOST_EXACT_STRATA and (typed := infer_ordered(cells, table.types.get(cells.name))):
        assert isinstance(typed.column, Numbers)
        # Many whole numbers that each repeat a lot are numbered classes.
        if not are_whole(typed.column.values) or len(cells.distinct.texts) > len(cells) / 10:
            return typed.column.values, 0
    classes = keys.groups_of(cells)
    return spill.keep(classes.astype(np.float64)), int(classes.max()) + 1


def _warn_of_stale_parts(folder: str, paths: Sequence[str], table: Table, run: Run) -> None:
    found = (
        sorted(os.path.join(folder, name) for name in os.listdir(folder) if _PART_FILE.fullmatch(name))
        if os.path.isdir(folder)
        else []
    )
    if stale := [
        path
        for path in found
        if path not in paths
        and os.path.isfile(path)
        and not any(os.path.samestat(os.stat(path), file) for file in table.files)
    ]:
        run.listener.caution(f"left from an earlier split, and may share rows with these parts: {listed(stale)}")
