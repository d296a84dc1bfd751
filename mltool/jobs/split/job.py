"""The `split` job: a table divided into parts, with every row exactly as it was typed."""

import os
import re
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from msgspec import Struct
from msgspec.structs import replace

from mltool.core.arrays import Floats, Ints, are_whole, starts_of
from mltool.core.errors import DataError, MltoolError, counted, listed, quoted
from mltool.core.option_names import option
from mltool.interfaces.dataset import Numbers
from mltool.jobs.files import input_identities, open_table
from mltool.jobs.outcome import JobOutcome
from mltool.jobs.split.dependence import HashedRows
from mltool.options.declaration import MemoryTable
from mltool.options.split import SplitOptions
from mltool.preparation.independence import INDEPENDENT_ROWS, Holdout, given_holdout
from mltool.runtime import spill
from mltool.runtime.run import Run
from mltool.tables import arrow, keys
from mltool.tables.batch import Batch
from mltool.tables.cells.cells import Cells
from mltool.tables.cells.inference import infer_ordered
from mltool.tables.loading import ColumnBuilder
from mltool.tables.memory_budget import MemoryBudget
from mltool.tables.output import Output, writing
from mltool.tables.table import BLOCKS_PER_THREAD, Table
from mltool.tables.writing import extension_for, prepare, table_writer
from mltool.validation import parts

MAX_EXACT_STRATA = 20  # A number with more values than this is stratified by its deciles.
_PART_FILE = re.compile(r"(train|validation|test|fold\d+)\.(csv|tsv|parquet|jsonl|arrow)(\.(gz|bz2|zst))?")


class SplitPart(Struct, frozen=True):
    """One part's file, if it was written, and its number of rows."""

    path: str | None
    rows: int


class SplitResult(Struct, frozen=True):
    """How the rows were split, and the parts by name. Its fields are the keys of the JSON report."""

    rows: int
    method: str
    parts: dict[str, SplitPart]
    holdout: Holdout


class _HeldRows(NamedTuple):
    batches: list[Batch]
    columns: list[Cells]  # Those of the `stratify`, `group`, `time` and `key` options that are given, in that order.
    hashed: HashedRows | None  # None unless the dependence between rows is to be inferred.

    @property
    def rows(self) -> int:
        return sum(map(len, self.batches))


class _Assignment(NamedTuple):
    part_of_row: Ints
    method: str  # In words, to follow "split".
    holdout: Holdout


def split(options: SplitOptions, run: Run) -> JobOutcome[SplitResult]:
    """Assign each of a table's rows to a part, and write the parts to the output folder."""
    names = list(options.shares())
    table = open_table(options.data, options.reading, run, once=not options.stratify)
    held = _hold_rows(table, options, run)
    if not held.rows:
        raise DataError(f"{table.label} has no rows")
    assigned, method, holdout = _assign(held, options, table, run)
    batches = held.batches
    del held  # Frees the row hashes before the writing.
    counts = dict(zip(names, np.bincount(assigned, minlength=len(names)).tolist(), strict=True))
    if empty := [name for name, count in counts.items() if not count]:
        raise DataError(
            f"{counted(len(assigned), 'row')} split {method} leave {listed(empty)} empty. Ask for fewer parts."
        )

    paths = {}
    if options.output is not None:
        paths = _write_parts(
            table,
            batches,
            assigned=assigned,
            names=names,
            folder=options.output,
            inputs=input_identities(options),
            run=run,
        )
    result = SplitResult(
        rows=len(assigned),
        method=method,
        parts={name: SplitPart(paths.get(name), counts[name]) for name in names},
        holdout=holdout,
    )

    def assignment_table() -> Any:
        """Return each row's position in the data as it was passed, and the number of its part."""
        is_filtered = options.reading.where and isinstance(options.data, MemoryTable)
        rows = (
            np.concatenate([batch.origin.numbers - 1 for batch in batches]) if is_filtered else np.arange(len(assigned))
        )
        return pa.table({"row": arrow.from_numpy(rows), "part": arrow.from_numpy(assigned)})

    return JobOutcome(result, table=assignment_table)


def _write_parts(
    table: Table,
    batches: list[Batch],
    *,
    assigned: Ints,
    names: list[str],
    folder: str,
    inputs: list[os.stat_result],
    run: Run,
) -> dict[str, str]:
    """Write each part in the table's own format, and return the paths by name."""
    as_lines = table.has_records
    format = table.copy_format
    starts = starts_of(np.array([len(batch) for batch in batches]))
    paths = {name: os.path.join(folder, name + extension_for(format)) for name in names}
    _warn_of_stale_parts(folder, list(paths.values()), table, run)
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise MltoolError(f"cannot make the folder {folder}: {error.strerror}") from None

    def divide(index: int) -> list[Any]:
        part_of_row = assigned[starts[index] : starts[index + 1]]
        pieces = (batches[index].take(np.flatnonzero(part_of_row == part)) for part in range(len(names)))
        return [
            arrow.concatenated_bytes(piece.records) if as_lines else prepare(piece.columns, format) for piece in pieces
        ]

    with writing([Output(path, inputs) for path in paths.values()]) as files, ExitStack() as stack:
        writers = [stack.enter_context(table_writer(file, format, table.names)) for file in files]
        for pieces in run.for_bytes(BLOCKS_PER_THREAD * batches[0].size).map(divide, range(len(batches))):
            for write, piece in zip(writers, pieces, strict=True):
                write(piece)
    return paths


def _hold_rows(table: Table, options: SplitOptions, run: Run) -> _HeldRows:
    """Read all the rows once, as a pipe allows, and spill them to disk if they pass the memory limit."""
    deciding = table.columns(filter(None, [options.stratify, options.group, options.time, options.key]))
    as_lines = table.has_records
    # Columns that come out as whole lines need no text of their own.
    parsed = table.map(lambda batch: batch, run, as_floats=set(table.names) - set(deciding) if as_lines else ())
    hashed = HashedRows(table, deciding[0] if options.stratify else None) if options.infers else None
    builders = [ColumnBuilder() for _ in deciding]
    budget = MemoryBudget(table.label, run, copies=2)
    batches: list[Batch] = []
    spilled = 0
    for batch in parsed:
        if hashed:
            hashed.add(batch)
        for builder, name in zip(builders, deciding, strict=True):
            builder.add(keys.key_cells(table, batch, name) if options.key else table.cells(batch, name))
        batch = replace(batch, as_stored={})
        batches.append(replace(batch, columns={}) if as_lines else replace(batch, records=None))
        budget.add(len(batch), batches[-1].size)
        if spill.is_open():
            batches[spilled:] = [held.spilled() for held in batches[spilled:]]
            spilled = len(batches)
    return _HeldRows(batches, [builder.whole() for builder in builders], hashed)


def _assign(held: _HeldRows, options: SplitOptions, table: Table, run: Run) -> _Assignment:
    """Assign the rows by time, by the hash of a key, or else at random."""
    proportions = list(options.shares().values())
    if options.time:
        [column] = held.columns
        times = keys.times_of(column, table.types.get(column.name))
        method = f"by the time in {quoted(column.name)}"
        return _Assignment(parts.by_time(times, proportions), method, given_holdout("time", column.name))
    if options.key:
        [column] = held.columns
        hashes = keys.hashes_of(column, run.seed)
        if not hashes.all():
            place = column.place(int(hashes.argmin()))
            raise DataError(f"{place}: the {option('key')} column {quoted(column.name)} is blank")
        method = f"by the key {quoted(column.name)}"
        return _Assignment(parts.by_hash(hashes, proportions), method, given_holdout("key", column.name))
    return _assign_at_random(held, options, table, run)


def _assign_at_random(held: _HeldRows, options: SplitOptions, table: Table, run: Run) -> _Assignment:
    """Assign the rows at random, stratified and in groups as need be, unless they prove to be a time series."""
    proportions = list(options.shares().values())
    columns = held.columns
    target = columns[0].name if options.stratify else ""
    y, classes = _as_target(columns[0], table) if options.stratify else (None, 0)
    holdout = INDEPENDENT_ROWS
    groups = None
    times = None
    if options.group:
        holdout = given_holdout("group", columns[-1].name)
        groups = keys.groups_of(columns[-1])
    elif held.hashed:
        inferred = held.hashed.independence(y, classes, run)
        holdout = inferred.holdout
        groups = inferred.groups
        times = inferred.times
    for column in columns:
        column.forget()
    if times is not None:
        return _Assignment(parts.by_time(times, proportions), f"by the time in {listed(holdout.columns)}", holdout)

    strata = None if y is None else parts.narrowed(y.astype(np.int64) if classes else parts.quantile_strata(y))
    del y  # The strata take less memory.
    method = "at random"
    if options.stratify:
        method += f", stratified by {quoted(target)}"
    if groups is not None:
        unit = f"each {listed(holdout.columns)}" if holdout.columns else "duplicates"
        method += f", keeping {unit} together"
    return _Assignment(
        parts.at_random(held.rows, proportions, run.random(), strata=strata, groups=groups), method, holdout
    )


def _as_target(cells: Cells, table: Table) -> tuple[Floats, int]:
    """Return the `stratify` column's class numbers and the number of classes, or else its values and 0."""
    if len(cells.distinct.texts) > MAX_EXACT_STRATA and (typed := infer_ordered(cells, table.types.get(cells.name))):
        assert isinstance(typed.column, Numbers)
        # Many whole numbers that each repeat a lot are numbered classes.
        if not are_whole(typed.column.values) or len(cells.distinct.texts) > len(cells) / 10:
            return typed.column.values, 0
    classes = keys.groups_of(cells)
    return spill.keep(classes.astype(np.float64)), int(classes.max()) + 1


def _warn_of_stale_parts(folder: str, paths: Sequence[str], table: Table, run: Run) -> None:
    """Warn of parts in the folder that this split will not overwrite, and that are not its input."""
    if not os.path.isdir(folder):
        return

    def is_stale(path: str) -> bool:
        if path in paths or not os.path.isfile(path):
            return False
        return not any(os.path.samestat(os.stat(path), file) for file in table.files)

    existing = sorted(os.path.join(folder, name) for name in os.listdir(folder) if _PART_FILE.fullmatch(name))
    if stale := list(filter(is_stale, existing)):
        run.listener.caution(f"left from an earlier split, and may share rows with these parts: {listed(stale)}")
