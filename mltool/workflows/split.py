"""`split`: a table dealt into parts, every row exactly as it was typed."""

import os
import re
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from mltool.core import spool
from mltool.core.arrays import Ints, are_whole, starts_of
from mltool.core.dataset import Numbers
from mltool.core.errors import DataError, MltoolError, UsageError, counted, listed, quoted
from mltool.core.run import Run
from mltool.tables import arrow, keys
from mltool.tables.batch import Batch, Format
from mltool.tables.cells.cells import Cells
from mltool.tables.cells.inference import infer_ordered
from mltool.tables.intake import Intake
from mltool.tables.loading import Gathering
from mltool.tables.output import Output, writing
from mltool.tables.table import BLOCKS_PER_THREAD, Table
from mltool.tables.writing import extension_for, prepare, table_writer
from mltool.validation import parts

MOST_EXACT_STRATA = 20  # A number with more values than this is stratified by its deciles.
_PART_FILE = re.compile(r"(train|validation|test|fold\d+)\.(csv|tsv|parquet)(\.(gz|bz2|zst))?")


class SplitOptions(Struct, frozen=True):
    ratios: list[float] | None = None
    folds: int | None = None
    stratify: str | None = None
    group: str | None = None
    time: str | None = None
    key: str | None = None

    def __post_init__(self) -> None:
        if self.ratios and self.folds:
            raise UsageError("use --ratios or --folds, not both")
        if self.ratios and (
            len(self.ratios) not in (2, 3)
            or not all(0 <= ratio < 1e9 for ratio in self.ratios)
            or self.ratios[0] == 0
            or sum(self.ratios[1:]) == 0
        ):
            raise UsageError("--ratios takes two or three shares, such as 80,20 or 70,10,20")
        used = [f"--{name}" for name in ("stratify", "group", "time", "key") if getattr(self, name)]
        if len(used) > 1 and (self.time or self.key):
            raise UsageError(
                f"{' and '.join(used)} cannot decide a row's part together; only --stratify and --group can"
            )

    def shares(self) -> dict[str, float]:
        if self.folds:
            return {f"fold{number}": 1 for number in range(1, self.folds + 1)}
        ratios = self.ratios or [70, 10, 20]
        names = ["train", "validation", "test"] if len(ratios) == 3 else ["train", "test"]
        return {name: ratio for name, ratio in zip(names, ratios, strict=True) if ratio > 0}


class Part(Struct, frozen=True):
    path: str
    rows: int


class SplitResult(Struct, frozen=True):
    rows: int
    method: str
    parts: dict[str, Part]


def split(table: Table, options: SplitOptions, folder: str, run: Run) -> SplitResult:
    shares = options.shares()
    deciding = table.columns(filter(None, [options.stratify, options.group, options.time, options.key]))
    as_lines = table.is_uniform and not table.format.parquet
    format = table.format if table.is_uniform else Format()
    batches, columns = _held(table, deciding, as_lines, run)
    starts = starts_of(np.array([len(batch) for batch in batches]))
    if not starts[-1]:
        raise DataError(f"{table.label} has no rows")
    assigned, method = _assign(int(starts[-1]), list(shares.values()), columns, options, table, run)
    counts = dict(zip(shares, np.bincount(assigned, minlength=len(shares)).tolist(), strict=True))
    if empty := [name for name, count in counts.items() if not count]:
        raise DataError(
            f"{counted(len(assigned), 'row')} split {method} leave {listed(empty)} empty. Ask for fewer parts."
        )

    paths = {name: os.path.join(folder, name + extension_for(format)) for name in shares}
    _warn_of_stale_parts(folder, list(paths.values()), table, run)
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise MltoolError(f"cannot make the folder {folder}: {error.strerror}") from None

    def divide(index: int) -> list[Any]:
        own = assigned[starts[index] : starts[index + 1]]
        pieces = (batches[index].take(np.flatnonzero(own == part)) for part in range(len(shares)))
        return [
            arrow.concatenated_bytes(piece.records) if as_lines else prepare(piece.columns, format) for piece in pieces
        ]

    with writing([Output(path, table.files) for path in paths.values()]) as files, ExitStack() as stack:
        writers = [stack.enter_context(table_writer(file, format, table.names)) for file in files]
        for pieces in run.for_bytes(BLOCKS_PER_THREAD * batches[0].size).map(divide, range(len(batches))):
            for write, piece in zip(writers, pieces, strict=True):
                write(piece)
    return SplitResult(len(assigned), method, {name: Part(paths[name], counts[name]) for name in shares})


def _held(table: Table, deciding: list[str], as_lines: bool, run: Run) -> tuple[list[Batch], list[Cells]]:
    """The rows, which a pipe gives only once, and the columns that decide their parts."""

    def hold(batch: Batch) -> tuple[Batch, list[Cells]]:
        cells = [table.cells(batch, name) for name in deciding]
        return replace(batch, columns={}) if as_lines else replace(batch, records=None), cells

    batches, columns, settled = list[Batch](), [Gathering() for _ in deciding], 0
    intake = Intake(table.label, run, copies=2)
    # Columns that come out as whole lines need no text of their own.
    for batch, cells in table.map(hold, run, as_floats=set(table.names) - set(deciding) if as_lines else ()):
        intake.add(len(batch), batch.size)
        batches.append(batch)
        for column, piece in zip(columns, cells, strict=True):
            column.add(piece)
        if spool.is_open():
            batches[settled:], settled = [one.kept() for one in batches[settled:]], len(batches)
    return batches, [column.whole() for column in columns]


def _assign(
    rows: int, shares: list[float], columns: list[Cells], options: SplitOptions, table: Table, run: Run
) -> tuple[Ints, str]:
    """Each row's part, and the method in words. `columns` are those of the options in use, in order."""
    if options.time:
        times = keys.times_of(columns[0], table.types.get(columns[0].name))
        return parts.by_time(times, shares), f"by the time in {quoted(columns[0].name)}"
    if options.key:
        hashes = keys.hashes_of(columns[0], run.seed)
        if not hashes.all():
            raise DataError(
                f"{columns[0].place(int(hashes.argmin()))}: the --key column {quoted(columns[0].name)} is blank"
            )
        return parts.by_hash(hashes, shares), f"by the key {quoted(columns[0].name)}"
    strata = parts.narrowed(_strata(columns[0], table)) if options.stratify else None
    groups = keys.groups_of(columns[-1]) if options.group else None
    for column in columns:
        column.forget()
    method = "at random" + (f", stratified by {quoted(columns[0].name)}" if options.stratify else "")
    method += f", keeping each {quoted(columns[-1].name)} together" if options.group else ""
    return parts.at_random(rows, shares, run.random(), strata, groups), method


def _strata(cells: Cells, table: Table) -> Ints:
    if len(cells.distinct.texts) > MOST_EXACT_STRATA and (typed := infer_ordered(cells, table.types.get(cells.name))):
        assert isinstance(typed.column, Numbers)
        # Many whole numbers that each repeat a lot are numbered classes.
        if not are_whole(typed.column.values) or len(cells.distinct.texts) > len(cells) / 10:
            return parts.quantile_strata(typed.column.values)
    return keys.groups_of(cells)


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
