"""Leakage of classes: a near copy of the target, or something that only one class has."""

import math

import numpy as np
from msgspec import Struct

from mltool.columns.leak import MIN_FILLED, Leak, allowed_errors
from mltool.core.arrays import Array, Floats, Ints, Mask, column_groups, sorted_distinct
from mltool.core.errors import quoted
from mltool.inspection.leakage.sampling import matrix_at, stratified_sample, values_at
from mltool.interfaces.dataset import Categories, Column, Dataset, Dates, Numbers, Words
from mltool.runtime.run import Run

SCREENING_ROWS, SAMPLE_ROWS = 400, 50_000
MIN_SAMPLED_PER_CLASS = 30
MIN_CLASS_ROWS = 5
MIN_NEIGHBOUR_KAPPA = 0.25
SIGNIFICANCE = 0.001  # For the whole table.

# An indicator of one class may miss this share of it. Each row of another class counts as several misses.
MAX_MISSED, FALSE_POSITIVE_COST = 0.15, 3

# Honest measurements often separate classes well, so thresholds on a number must do better than a near copy.
THRESHOLD_ERROR_RATE, THRESHOLD_BASELINE_SHARE = 0.02, 0.1
LUCKY_ROWS = 2  # That thresholds get right only because they were fitted to them.


class _Sample(Struct, frozen=True, kw_only=True):
    rows: Ints
    y: Ints
    counts: Ints  # Of each class in the sample.
    weights: Floats  # How many rows of the table a sampled row of each class stands for.
    columns: int  # How many are tried, each of which could match by luck.

    def crosstab(self, codes: Array, y: Ints) -> Ints:
        """The count of each code (down) in each class (across)."""
        classes, size = len(self.counts), int(codes.max(initial=0)) + 1
        return np.bincount(codes.astype(np.int64) * classes + y, minlength=size * classes).reshape(size, classes)

    def is_significant(self, table: Ints, log_tries: float) -> bool:
        """By the table's hypergeometric probability, with a Bonferroni correction."""

        def log_factorials(counts: Array) -> float:
            return sum(math.lgamma(count + 1) for count in counts[counts > 1].tolist())

        margins = log_factorials(table.sum(axis=0)) + log_factorials(table.sum(axis=1))
        log_probability = margins - log_factorials(table) - math.lgamma(table.sum() + 1)
        return log_probability + log_tries < math.log(SIGNIFICANCE / self.columns)


def class_leaks(dataset: Dataset, rows: Ints, labels: list[str] | None, run: Run) -> list[Leak]:
    """The leaks among these rows. With no labels, the classes are a number's values and only near copies count."""
    y = dataset.y[rows]
    classes = sorted_distinct(y)
    rows_by_class = [rows[y == value] for value in classes]
    sizes = np.array(list(map(len, rows_by_class)))
    if len(rows) - sizes.max() < MIN_CLASS_ROWS:
        return []
    names = labels and [labels[int(value)] for value in classes]

    def sampled(most: int) -> _Sample:
        chosen = stratified_sample(rows_by_class, max(most // len(classes), MIN_SAMPLED_PER_CLASS))
        codes = np.searchsorted(classes, dataset.y[chosen])
        counts = np.bincount(codes)
        return _Sample(rows=chosen, y=codes, counts=counts, weights=sizes / counts, columns=len(dataset.columns))

    if not (suspects := _screened(dataset.columns, sampled(SCREENING_ROWS))):
        return []
    sample = sampled(SAMPLE_ROWS)
    reasons = run.for_cells(len(sample.rows)).map(lambda column: _reason(column, sample, names), suspects)
    return [Leak([column.name], reason) for column, reason in zip(suspects, reasons, strict=True) if reason]


def _screened(columns: list[Column], sample: _Sample) -> list[Column]:
    """The columns worth a closer look: text, and those that bring some class together when sorted."""
    sortable = [column for column in columns if not isinstance(column, Words)]
    classes, shares = len(sample.counts), sample.counts / len(sample.y)
    needed = np.maximum(sample.counts * (shares + MIN_NEIGHBOUR_KAPPA * (1 - shares)) - 1, 2)
    cleared = set[str]()
    for group in column_groups(len(sortable), len(sample.y)):
        ordered = sample.y[np.argsort(matrix_at(sortable[group], sample.rows))]
        cells = ordered[:, 1:] + classes * np.arange(len(ordered))[:, None]
        pairs = np.bincount(cells[ordered[:, 1:] == ordered[:, :-1]], minlength=classes * len(ordered))
        cleared.update(
            sortable[group.start + at].name for at in np.flatnonzero((pairs.reshape(-1, classes) < needed).all(axis=1))
        )
    return [column for column in columns if column.name not in cleared]


def _reason(column: Column, sample: _Sample, labels: list[str] | None) -> str | None:
    name = quoted(column.name)
    if isinstance(column, Words):
        if not labels:
            return None
        words = column.take(sample.rows)
        table = sample.crosstab(words.ids, sample.y[words.owners()])
        return _indicator(table, sample, labels, f"{name} has a certain word", f"{name} lacks a certain word")

    values = values_at(column, sample.rows)
    is_filled = ~np.isnan(values)
    filled = np.bincount(sample.y[is_filled], minlength=len(sample.counts))
    if labels and (reason := _indicator(filled[None], sample, labels, f"{name} is filled", f"{name} is empty")):
        return reason
    table = sample.crosstab(np.unique(values[is_filled], return_inverse=True)[1], sample.y[is_filled])
    is_mostly_filled = filled @ sample.weights >= MIN_FILLED * (sample.counts @ sample.weights)

    # A column of many values could fit any target, so all but its commonest count as one.
    most_values = 2 * len(filled) + 10 if isinstance(column, Categories) else len(filled) + 2
    commonest = table[np.argsort(-table.sum(axis=1), kind="stable")[:most_values]]
    pooled = np.vstack([commonest, filled - commonest.sum(axis=0)])
    agreement = _agreement(np.vstack([pooled, sample.counts - filled]), sample)
    if agreement:
        return f"{name} agrees with the target in {_percent(agreement)} of rows"
    if is_mostly_filled and (agreement := _agreement(pooled, sample)):
        return f"{name} agrees with the target in {_percent(agreement)} of the rows that it fills"
    is_measurement = isinstance(column, Numbers) and not isinstance(column, Dates)  # A change over time is no leak.
    if is_mostly_filled and is_measurement and (agreement := _agreement_by_thresholds(values, is_filled, sample)):
        return f"the size of {name} gives the target in {_percent(agreement)} of rows"
    return (
        _indicator(table, sample, labels, f"{name} has a certain value", f"{name} lacks a certain value")
        if labels
        else None
    )


def _indicator(table: Ints, sample: _Sample, labels: list[str], present: str, absent: str) -> str | None:
    """Describes a line of the table, or its absence, that nearly all of one class has and almost no other row."""
    table = table[table.sum(axis=1) >= MIN_CLASS_ROWS]
    sizes = sample.counts * sample.weights
    smaller_side = np.minimum(sizes, sizes.sum() - sizes)
    is_testable = np.minimum(sample.counts, len(sample.y) - sample.counts) >= MIN_CLASS_ROWS
    for clause, counts in ((present, table), (absent, sample.counts - table)):
        hits = counts * sample.weights
        false_positives = hits.sum(axis=1, keepdims=True) - hits
        is_close = sizes - hits + FALSE_POSITIVE_COST * false_positives <= MAX_MISSED * smaller_side
        for line, at in np.argwhere(is_close & is_testable):
            having = np.array([counts[line, at], counts[line].sum() - counts[line, at]])
            lacking = np.array([sample.counts[at], len(sample.y) - sample.counts[at]]) - having
            if sample.is_significant(np.array([having, lacking]), math.log(2 * table.size)):
                share = _percent(having[0] / sample.counts[at])
                others = "almost no" if having[1] else "no"
                return f"{clause} in {share} of the {quoted(labels[at])} rows and in {others} other"
    return None


def _agreement(table: Ints, sample: _Sample) -> float | None:
    """The accuracy of giving each line of the table its commonest class, if that makes a near copy."""
    counts, weighted = table.sum(axis=0), table * sample.weights
    errors = weighted.sum() - weighted.max(axis=1).sum()
    if counts.sum() - counts.max() < MIN_CLASS_ROWS or errors > allowed_errors(weighted.sum(axis=0)):
        return None
    log_tries = np.count_nonzero(table.any(axis=1)) * math.log(len(counts))
    return float(1 - errors / weighted.sum()) if sample.is_significant(table, log_tries) else None


def _agreement_by_thresholds(values: Floats, is_filled: Mask, sample: _Sample) -> float | None:
    """The accuracy of giving each class one range of a number, if that is all but perfect."""
    y = sample.y[is_filled]
    counts = np.bincount(y, minlength=len(sample.counts))
    _, codes, ties = np.unique(values[is_filled], return_inverse=True, return_counts=True)
    ranks = (np.cumsum(ties) - ties // 2 - 1)[codes]
    order = np.argsort(np.bincount(y, ranks, len(counts)) / np.maximum(counts, 1))
    table = sample.crosstab(np.repeat(order, counts[order])[ranks], y)
    sizes = counts * sample.weights
    errors = sizes.sum() - table.diagonal() @ sample.weights[: len(table)]
    allowed = min(THRESHOLD_ERROR_RATE * sizes.sum(), THRESHOLD_BASELINE_SHARE * (sizes.sum() - sizes.max()))
    is_leak = errors + LUCKY_ROWS <= allowed and sample.is_significant(table, math.lgamma(len(counts) + 1))
    return float(1 - errors / sizes.sum()) if is_leak else None


def _percent(share: float) -> str:
    """Rounded down, so that 100% means every row."""
    return f"{math.floor(100 * share + 1e-9)}%"
