"""`inspect DATA`: a profile of each column, and what should worry someone who is about to train on them."""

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

MOST_SAMPLED_ROWS, FEWEST_SAMPLED_ROWS = 50_000, 2000
SAMPLED_CELLS = 1_000_000
MOST_CORRELATED = 1000


class TargetSummary(Struct, frozen=True):
    name: str
    task: Task
    positive: str | None
    classes: list[CategoryCount]
    entropy: float  # In bits, and so the most that a column can gain. Of the tenths of a number.


class Sample(Struct, frozen=True):
    """For plots."""

    numbers: dict[str, Floats]
    correlations: Floats
    y: Floats


class TableInspection(Struct, frozen=True):
    path: str
    rows: int
    sampled_rows: int  # For medians, correlations, gains, and leaks in text.
    duplicates: int
    findings: list[Finding]
    columns: list[ColumnSummary]
    target: TargetSummary | None
    sample: Sample


def inspect_table(table: Table, target_name: str | None, task: Task | None, run: Run) -> TableInspection:
    name = target_name and table.column(target_name)
    if not name and (table.options.relabel or task):
        raise UsageError(
            f"{option('task')} and {option('relabel')} need {option('target', 'COL')} to say which column is the target"
        )
    cells = load(table, table.names, run, [name] if name else [], obstacle=None)
    if not (rows := len(cells[table.names[0]])):
        raise DataError(f"{table.label} has no rows" + f" that meet {option('where')}" * bool(table.options.where))
    sample = systematic_sample(rows, min(max(SAMPLED_CELLS // len(cells), FEWEST_SAMPLED_ROWS), MOST_SAMPLED_ROWS))
    if name:
        cells[name] = relabelled(cells[name], table.options.relabel, run.listener)

    def summed_up(column: Cells) -> InspectedColumn:
        one = inspect_column(column, table.types.get(column.name), sample, bool(name))
        column.forget()
        return one._replace(values=spilled_column(one.values))

    seen = list(run.for_cells(rows).map(summed_up, cells.values()))
    padding = set(table.unnamed())
    seen = [one for one in seen if one.summary.name not in padding or one.summary.kind != "empty"] or seen

    target, found, y = None, list[Finding](), np.empty(0)
    if name:
        stored, (y, _, _) = infer_target(cells[name], table.types.get(name), {}, TargetOptions(task))
        seen = with_measurements(seen, Dataset([], y, len(stored.labels)), name, sample)
        target, found = _against_target(seen, stored, y, sample, run)
    numbers = {one.sample.name: one.sample.values for one in seen if type(one.sample) is Numbers}
    numbers = dict(list(numbers.items())[:MOST_CORRELATED])
    matrix = correlations(list(numbers.values()), findings.MIN_PAIRED_ROWS) if numbers else np.empty((0, 0))
    duplicates = _duplicates(seen, rows, run)
    found += findings.duplicate_findings(duplicates, rows) + findings.correlation_findings(list(numbers), matrix, name)
    found += [finding for one in seen for finding in findings.column_findings(one, rows, duplicates, name)]
    sampled = rows if isinstance(sample, slice) else len(sample)
    summaries = [one.summary for one in seen]
    return TableInspection(
        table.label,
        rows,
        sampled,
        duplicates,
        findings.worst_first(found),
        summaries,
        target,
        Sample(numbers, matrix, y[sample] if name else y),
    )


def _duplicates(seen: list[InspectedColumn], rows: int, run: Run) -> int:
    def hashed(block: slice) -> np.ndarray:
        return row_hashes([one.values.take(block) for one in seen], np.zeros(block.stop - block.start))

    hashes = np.sort(np.concatenate(list(run.map(hashed, blocks(rows, BLOCK_ROWS)))))
    return int(np.count_nonzero(hashes[1:] == hashes[:-1]))


def _against_target(
    seen: list[InspectedColumn], target: Target, y: Floats, sample: Rows, run: Run
) -> tuple[TargetSummary, list[Finding]]:
    """Each column's summary gets its gain."""
    if np.isnan(y[sample]).all():
        raise DataError(f"too few rows have a target. Choose those that do with {option('where')}.")
    features = [(one.summary, one.sample) for one in seen if one.sample and one.summary.name != target.name]
    dataset = Dataset([column for _, column in features], y[sample], len(target.labels))
    dataset = dataset.take(np.flatnonzero(~np.isnan(dataset.y)))
    classes: Ints = dataset.y.astype(np.int64) if target.labels else equal_frequency_bins(dataset.y, 10)
    gains = run.for_cells(4 * len(dataset)).map(lambda column: information_gain(column, classes), dataset.columns)
    bits = entropy(np.bincount(classes))
    for (summary, _), gain in zip(features, gains, strict=True):
        summary.information_gain = gain
    counts = np.bincount(y[~np.isnan(y)].astype(np.int64)).tolist() if target.labels else []
    summary_of_target = TargetSummary(
        target.name, target.task, target.positive, list(map(CategoryCount, target.labels, counts)), bits
    )
    leaks = findings.leakage_findings(_leaks(seen, target, y, sample, run), target.name)
    return summary_of_target, leaks + findings.imbalance_findings(target.name, summary_of_target.classes)


def _leaks(seen: list[InspectedColumn], target: Target, y: Floats, sample: Rows, run: Run) -> list[Leak]:
    """From all rows, as in training; but text was split into words only in the sample."""

    def among(columns: list[Column], y: Floats) -> list[Leak]:
        return find_leaks(Dataset(columns, y, len(target.labels), labels=target.labels), run) if columns else []

    features = [one for one in seen if one.sample and one.summary.name != target.name]
    texts: list[Column] = [one.sample for one in features if isinstance(one.sample, Words)]
    return among([one.values for one in features if not isinstance(one.sample, Words)], y) + among(texts, y[sample])
