"""The `clean` job: a table written out as the reader understood it, with each change counted."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from msgspec import Struct

from mltool.columns.cell_problems import CellProblemCounts
from mltool.columns.cleaning import CleanedColumn, cleaned_column
from mltool.core.arrays import Ints, Mask, blocks
from mltool.core.errors import UsageError
from mltool.core.option_names import option
from mltool.jobs.files import checked_outputs, open_training_table
from mltool.jobs.outcome import JobOutcome
from mltool.joins.findings import JoinReport
from mltool.joins.table import joins_of
from mltool.options.clean import CleanOptions
from mltool.runtime.run import Run
from mltool.tables import arrow
from mltool.tables.loading import load
from mltool.tables.output import writing
from mltool.tables.writing import format_for, write_blocks

WRITE_ROWS = 65_536


class CleaningChange(Struct, frozen=True):
    """One kind of change to a column, or to whole rows if `column` is None, and how often it was made."""

    column: str | None
    change: str
    count: int


class WrittenColumn(Struct, frozen=True):
    """A column of the output, and the type that it was read as."""

    name: str
    kind: str


class CleanResult(Struct, frozen=True):
    """What was written and what was changed. Its fields are the keys of the JSON report."""

    rows_in: int
    rows_out: int
    columns: list[WrittenColumn]
    changes: list[CleaningChange]
    path: str | None
    joins: list[JoinReport]


class _Repaired(NamedTuple):
    columns: dict[str, CleanedColumn]
    rows: Ints  # Those that are kept.
    changes: list[CleaningChange]


def clean(options: CleanOptions, run: Run) -> JobOutcome[CleanResult]:
    """Type every column, make the repairs that the options ask for, and write the table."""
    output = checked_outputs(options).get("output")
    format = format_for(options.output or "-")
    targets = [options.target] if options.target else []
    table = open_training_table(options.data, options.reading, options.joins, run, targets=targets)
    target = options.target and table.column(options.target)
    if table.options.relabel and not target:
        raise UsageError(f"{option('relabel')} needs {option('target', 'COL')} to say which column has the labels")
    joins = joins_of(table)
    cells = load(table, [name for name in table.names if name not in joins.summaries], run, as_typed=table.names)
    rows_in = len(cells[table.names[0]])

    def typed_column(name: str) -> CleanedColumn:
        if name in joins.summaries:
            return CleanedColumn(table.types[name], joins.summaries[name], changes={}, problems=[])
        original = cells.pop(name)
        relabel = table.options.relabel if name == target else {}
        column = cleaned_column(original, table.types.get(name), relabel, run.listener)
        declared = table.format.schema and table.format.schema.field(name).type
        return column.with_all_digits(original, declared) if declared and not relabel else column

    columns = dict(zip(table.names, run.for_cells(rows_in).map(typed_column, table.names), strict=True))
    CellProblemCounts(problem for column in columns.values() for problem in column.problems).report(run.listener)
    changes = [
        CleaningChange(name, change, count)
        for name, column in columns.items()
        for change, count in column.changes.items()
    ]
    changes += _drop_padding_columns(columns, table.unnamed())
    columns, rows, repairs = _repair(options, columns, rows_in, target)

    values = {name: column.written() for name, column in columns.items()}

    def kept_cells(block: slice) -> dict[str, arrow.Values]:
        return {name: arrow.take(column, rows[block]) for name, column in values.items()}

    if output:
        with writing([output]) as [file]:
            write_blocks(file, format, kept_cells, blocks(len(rows), WRITE_ROWS), run)
    result = CleanResult(
        rows_in=rows_in,
        rows_out=len(rows),
        columns=[WrittenColumn(name, column.kind) for name, column in columns.items()],
        changes=[change for change in changes + repairs if change.count],
        path=options.output,
        joins=joins.reports,
    )
    return JobOutcome(result, table=lambda: pa.table(kept_cells(slice(None))), kept_rows=rows)


def _drop_padding_columns(columns: dict[str, CleanedColumn], unnamed: Iterable[str]) -> list[CleaningChange]:
    """Remove the columns that have no name and no values, unless none would be left, and return those changes."""
    changes = []
    for name in unnamed:
        if columns[name].missing.all() and len(columns) > 1:
            del columns[name]
            changes.append(CleaningChange(name, "dropped: no name and no values", 1))
    return changes


def _repair(options: CleanOptions, columns: dict[str, CleanedColumn], rows: int, target: str | None) -> _Repaired:
    """Drop duplicates, drop or clip outliers, and drop or impute missing values. The target is never altered."""
    kept = np.ones(rows, bool)
    changes = []

    def drop(column: str | None, change: str, unwanted: Mask) -> None:
        changes.append(CleaningChange(column, change, int((kept & unwanted).sum())))
        kept[unwanted] = False

    if options.drop_duplicates:
        drop(None, "duplicate rows dropped", _is_duplicate(list(columns.values()), rows))
    # Quartiles, medians and modes come from all distinct rows, so the order of the columns does not matter.
    distinct = kept.copy()
    repaired = {}
    for name, column in columns.items():
        if options.outliers == "drop" and name != target:
            drop(name, "rows dropped for an outlier", column.outliers(distinct))
        elif options.outliers == "clip" and name != target:
            changes.append(CleaningChange(name, "outliers clipped", int((column.outliers(distinct) & distinct).sum())))
            column = column.clipped(distinct)
        if options.gaps == "drop" or (options.gaps == "fill" and name == target):
            drop(name, "rows dropped for a missing value", column.missing)
        elif options.gaps == "fill":
            was_missing = column.missing
            column = column.imputed(distinct)
            changes.append(
                CleaningChange(name, "missing values imputed", int((was_missing & ~column.missing & distinct).sum()))
            )
        repaired[name] = column
    return _Repaired(repaired, np.flatnonzero(kept), changes)


def _is_duplicate(columns: list[CleanedColumn], rows: int) -> Mask:
    """Return a mask of the rows that equal an earlier one.

    Rows are numbered by their distinct values, one more column at a time, which is exact where hashing would not be.
    """
    numbers = np.zeros(rows, np.int64)
    for column in columns:
        codes = column.codes().astype(np.int64) + 1
        numbers = arrow.distinct(arrow.from_numpy(numbers * (rows + 1) + codes))[1].astype(np.int64)
    # Distinct values are numbered in order of appearance, so a first appearance is a new maximum.
    return np.diff(np.maximum.accumulate(numbers), prepend=-1) == 0
