"""Inspecting a table: a profile of each column, and the problems to know of before training on it."""

import numpy as np
from msgspec import Struct

from mltool.columns.target import Target, TargetOptions, infer_target, relabelled
from mltool.core.arrays import Floats, Ints, Rows, blocks, systematic_sample
from mltool.core.errors import DataError, UsageError
from mltool.core.option_names import option
from mltool.inspection import findings
from mltool.inspection.column_summary import (
    BLOCK_ROWS,
    CategoryCount,
    ColumnSummary,
    InspectedColumn,
    inspect_column,
    with_measurements,
)
from mltool.inspection.findings import Finding
from mltool.inspection.leakage import Leak, find_leaks
from mltool.interfaces.dataset import Column, Dataset, Numbers, Task, Words, spilled_column
from mltool.modelfile.fingerprint import row_hashes
from mltool.runtime.run import Run
from mltool.tables.cells.cells import Cells
from mltool.tables.loading import load
from mltool.tables.table import Table
from mltool.validation.associations import correlations, entropy, equal_frequency_bins, information_gain

MAX_SAMPLED_ROWS = 50_000
MIN_SAMPLED_ROWS = 2000
SAMPLED_CELLS = 1_000_000
MAX_CORRELATED_COLUMNS = 1000


class TargetSummary(Struct, frozen=True):
    """The target column's task, class counts and entropy."""

    name: str
    task: Task
    positive: str | None
    classes: list[CategoryCount]
    entropy: float  # In bits: the most information that a column can give. A numeric target is binned by deciles.


class PlotSample(Struct, frozen=True):
    """A sample of the numeric columns and the target, for the HTML report's plots."""

    numbers: dict[str, Floats]
    correlations: Floats
    y: Floats


class TableInspection(Struct, frozen=True):
    """The profile of a table. Its fields, but for `sample`, are the keys of the JSON report."""

    path: str
    rows: int
    sampled_rows: int  # For medians, correlations, information gains, and leakage in text.
    duplicates: int
    findings: list[Finding]
    columns: list[ColumnSummary]
    target: TargetSummary | None
    sample: PlotSample


def inspect_table(table: Table, target_name: str | None, task: Task | None, run: Run) -> TableInspection:
    """Profile each column, and find the problems in the data. With a target, also measure each column against it."""
    name = target_name and table.column(target_name)
    if not name and (table.options.relabel or task):
        raise UsageError(
            f"{option('task')} and {option('relabel')} need {option('target', 'COL')} to say which column is the target"
        )
    cells = load(table, table.names, run, as_typed=[name] if name else [], obstacle=None)
    if not (rows := len(cells[table.names[0]])):
        raise DataError(f"{table.label} has no rows" + f" that meet {option('where')}" * bool(table.options.where))
    sample = systematic_sample(rows, min(max(SAMPLED_CELLS // len(cells), MIN_SAMPLED_ROWS), MAX_SAMPLED_ROWS))
    if name:
        cells[name] = relabelled(cells[name], table.options.relabel, run.listener)
    columns = _inspect_columns(table, cells, sample, has_target=bool(name), run=run)

    target_summary = None
    found: list[Finding] = []
    sampled_y = np.empty(0)
    if name:
        target, (y, _, _) = infer_target(cells[name], table.types.get(name), {}, TargetOptions(task))
        columns = with_measurements(columns, Dataset([], y, len(target.labels)), name, sample)
        target_summary, found = _analyse_target(columns, target, y=y, sample=sample, run=run)
        sampled_y = y[sample]

    numeric = [column.sample for column in columns if type(column.sample) is Numbers]
    numbers = {column.name: column.values for column in numeric[:MAX_CORRELATED_COLUMNS]}
    matrix = correlations(list(numbers.values()), findings.MIN_PAIRED_ROWS) if numbers else np.empty((0, 0))
    duplicates = _count_duplicates(columns, rows, run)
    found += findings.duplicate_findings(duplicates, rows)
    found += findings.correlation_findings(list(numbers), matrix, name)
    for column in columns:
        found += findings.column_findings(column, rows, duplicates, name)
    return TableInspection(
        path=table.label,
        rows=rows,
        sampled_rows=rows if isinstance(sample, slice) else len(sample),
        duplicates=duplicates,
        findings=findings.worst_first(found),
        columns=[column.summary for column in columns],
        target=target_summary,
        sample=PlotSample(numbers=numbers, correlations=matrix, y=sampled_y),
    )


def _inspect_columns(
    table: Table, cells: dict[str, Cells], sample: Rows, *, has_target: bool, run: Run
) -> list[InspectedColumn]:
    """Type and summarise each column, and leave out those that have no name and no values."""

    def inspected(column_cells: Cells) -> InspectedColumn:
        column = inspect_column(column_cells, table.types.get(column_cells.name), sample, has_target)
        column_cells.forget()
        return column._replace(values=spilled_column(column.values))

    rows = len(cells[table.names[0]])
    columns = list(run.for_cells(rows).map(inspected, cells.values()))
    unnamed = set(table.unnamed())
    return [
        column for column in columns if column.summary.name not in unnamed or column.summary.kind != "empty"
    ] or columns


def _count_duplicates(columns: list[InspectedColumn], rows: int, run: Run) -> int:
    def hashed(block: slice) -> np.ndarray:
        return row_hashes([column.values.take(block) for column in columns], np.zeros(block.stop - block.start))

    hashes = np.sort(np.concatenate(list(run.map(hashed, blocks(rows, BLOCK_ROWS)))))
    return int(np.count_nonzero(hashes[1:] == hashes[:-1]))


def _analyse_target(
    columns: list[InspectedColumn], target: Target, *, y: Floats, sample: Rows, run: Run
) -> tuple[TargetSummary, list[Finding]]:
    """Summarise the target, and find leakage and class imbalance. This sets each column's `information_gain`."""
    if np.isnan(y[sample]).all():
        raise DataError(f"too few rows have a target. Choose those that do with {option('where')}.")
    features = [
        (column.summary, column.sample) for column in columns if column.sample and column.summary.name != target.name
    ]
    dataset = Dataset([column for _, column in features], y[sample], len(target.labels))
    dataset = dataset.take(np.flatnonzero(~np.isnan(dataset.y)))
    classes: Ints = dataset.y.astype(np.int64) if target.labels else equal_frequency_bins(dataset.y, 10)
    gains = run.for_cells(4 * len(dataset)).map(lambda column: information_gain(column, classes), dataset.columns)
    target_entropy = entropy(np.bincount(classes))
    for (summary, _), gain in zip(features, gains, strict=True):
        summary.information_gain = gain
    counts = np.bincount(y[~np.isnan(y)].astype(np.int64)).tolist() if target.labels else []
    target_summary = TargetSummary(
        name=target.name,
        task=target.task,
        positive=target.positive,
        classes=list(map(CategoryCount, target.labels, counts)),
        entropy=target_entropy,
    )
    leaks = findings.leakage_findings(_find_leaks(columns, target, y=y, sample=sample, run=run), target.name)
    return target_summary, leaks + findings.imbalance_findings(target.name, target_summary.classes)


def _find_leaks(columns: list[InspectedColumn], target: Target, *, y: Floats, sample: Rows, run: Run) -> list[Leak]:
    """Find target leakage in all rows, as training does, but for text, which was tokenised only in the sample."""

    def leaks_among(columns: list[Column], y: Floats) -> list[Leak]:
        return find_leaks(Dataset(columns, y, len(target.labels), labels=target.labels), run) if columns else []

    features = [column for column in columns if column.sample and column.summary.name != target.name]
    texts: list[Column] = [column.sample for column in features if isinstance(column.sample, Words)]
    return leaks_among([column.values for column in features if not isinstance(column.sample, Words)], y) + leaks_among(
        texts, y[sample]
    )
