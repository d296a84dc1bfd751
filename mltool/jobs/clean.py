"""`clean`: a table written out as the reader understood it, with each change counted."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from msgspec import Struct

from mltool.columns.cell_problems import CellProblemCounts
from mltool.columns.cleaning import CleanedColumn, cleaned_column
from mltool.core.arrays import Ints, Mask, blocks
from mltool.core.errors import UsageError
from mltool.core.option_names import option
from mltool.jobs.files import checked_outputs, open_table
from mltool.jobs.outcome import JobOutcome
from mltool.options.clean import CleanOptions
from mltool.runtime.run import Run
from mltool.tables import arrow
from mltool.tables.loading import load
from mltool.tables.output import writing
from mltool.tables.writing import format_for, write_blocks

WRITE_ROWS = 65_536


class Change(Struct, frozen=True):
    column: str | None
    change: str
    count: int


class Written(Struct, frozen=True):
    name: str
    kind: str


class CleanResult(Struct, frozen=True):
    rows_in: int
    rows_out: int
    columns: list[Written]
    changes: list[Change]
    path: str | None


class _Outcome(NamedTuple):
    columns: dict[str, CleanedColumn]
    rows: Ints
    changes: list[Change]


def clean(options: CleanOptions, run: Run) -> JobOutcome[CleanResult]:
    """Type every column, make the repairs that the options ask for, and write the table."""
    output, format = checked_outputs(options).get("output"), format_for(options.output or "-")
    table = open_table(options.data, options.reading, run)
    target = options.target and table.column(options.target)
    if table.options.relabel and not target:
        raise UsageError(f"{option('relabel')} needs {option('target', 'COL')} to say which column has the labels")
    cells = load(table, table.names, run, as_typed=table.names)
    rows_in = len(cells[table.names[0]])

    def tidy_column(name: str) -> CleanedColumn:
        return cleaned_column(
            cells.pop(name), table.types.get(name), table.options.relabel if name == target else {}, run.listener
        )

    columns = dict(zip(table.names, run.for_cells(rows_in).map(tidy_column, table.names), strict=True))
    CellProblemCounts(oddity for column in columns.values() for oddity in column.problems).report(run.listener)
    changes = [
        Change(name, change, count) for name, column in columns.items() for change, count in column.changes.items()
    ]
    for name in table.unnamed():
        if columns[name].missing.all() and len(columns) > 1:
            del columns[name]
            changes.append(Change(name, "dropped: no name and no values", 1))
    columns, rows, more = _apply(options, columns, rows_in, target)

    values = {name: column.written() for name, column in columns.items()}

    def kept_cells(block: slice) -> dict[str, arrow.Values]:
        return {name: arrow.take(column, rows[block]) for name, column in values.items()}

    if output:
        with writing([output]) as [file]:
            write_blocks(file, format, kept_cells, blocks(len(rows), WRITE_ROWS), run)
    result = CleanResult(
        rows_in=rows_in,
        rows_out=len(rows),
        columns=[Written(name, column.kind) for name, column in columns.items()],
        changes=[change for change in changes + more if change.count],
        path=options.output,
    )
    return JobOutcome(result, table=lambda: pa.table(kept_cells(slice(None))))


def _apply(options: CleanOptions, columns: dict[str, CleanedColumn], rows: int, target: str | None) -> _Outcome:
    kept, changes = np.ones(rows, bool), []

    def drop(column: str | None, change: str, unwanted: Mask) -> None:
        changes.append(Change(column, change, int((kept & unwanted).sum())))
        kept[unwanted] = False

    if options.drop_duplicates:
        drop(None, "duplicate rows dropped", _repeats(list(columns.values()), rows))
    distinct, mended = kept.copy(), {}
    for name, column in columns.items():
        if options.outliers == "drop" and name != target:
            drop(name, "rows dropped for an outlier", column.outliers(distinct))
        elif options.outliers == "clip" and name != target:
            changes.append(Change(name, "outliers clipped", int((column.outliers(distinct) & distinct).sum())))
            column = column.clipped(distinct)
        if options.gaps == "drop" or (options.gaps == "fill" and name == target):
            drop(name, "rows dropped for a gap", column.missing)
        elif options.gaps == "fill":
            gaps, column = column.missing, column.imputed(distinct)
            changes.append(Change(name, "gaps filled", int((gaps & ~column.missing & distinct).sum())))
        mended[name] = column
    return _Outcome(mended, np.flatnonzero(kept), changes)


def _repeats(columns: list[CleanedColumn], rows: int) -> Mask:
    """Rows equal to an earlier one. Numbering distinct prefixes is exact, where hashing would not be."""
    numbers = np.zeros(rows, np.int64)
    for column in columns:
        codes = column.codes().astype(np.int64) + 1
        numbers = arrow.distinct(arrow.from_numpy(numbers * (rows + 1) + codes))[1].astype(np.int64)
    # Distinct values are numbered in order of appearance, so a first appearance is a new maximum.
    return np.diff(np.maximum.accumulate(numbers), prepend=-1) == 0
