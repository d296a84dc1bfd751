"""Target leakage in classification: a near copy of the target, or a value that only one class has."""

import math

import numpy as np
from msgspec import Struct

from mltool.columns.leak import MIN_FILLED, Leak, allowed_errors
from mltool.core.arrays import Array, Floats, Ints, Mask, column_groups, sorted_distinct
from mltool.core.errors import quoted
from mltool.inspection.leakage.sampling import matrix_at, stratified_sample, values_at
from mltool.interfaces.dataset import Categories, Column, Dataset, Dates, Numbers, Words
from mltool.runtime.run import Run

SCREENING_ROWS = 400
SAMPLE_ROWS = 50_000
MIN_SAMPLED_PER_CLASS = 30
MIN_CLASS_ROWS = 5
MIN_NEIGHBOUR_KAPPA = 0.25
SIGNIFICANCE = 0.001  # For the whole table.

# A value that gives one class away may have this false negative rate. A false positive counts several times over.
MAX_FALSE_NEGATIVE_RATE = 0.15
FALSE_POSITIVE_COST = 3

# Honest measurements often separate classes well, so thresholds on a number must do better than a near copy.
THRESHOLD_ERROR_RATE = 0.02
THRESHOLD_BASELINE_RATIO = 0.1
LUCKY_ROWS = 2  # That thresholds get right only because they were fitted to them.


class _Sample(Struct, frozen=True, kw_only=True):
    """A stratified sample of the rows, with what the tests need to know of it."""

    rows: Ints
    y: Ints
    counts: Ints  # Of each class in the sample.
    weights: Floats  # How many rows of the table a sampled row of each class stands for.
    columns: int  # How many are tried, each of which could match by luck.

    def crosstab(self, codes: Array, y: Ints) -> Ints:
        """Return the contingency table of codes (down) and classes (across)."""
        classes = len(self.counts)
        size = int(codes.max(initial=0)) + 1
        return np.bincount(codes.astype(np.int64) * classes + y, minlength=size * classes).reshape(size, classes)

    def is_significant(self, table: Ints, log_tries: float) -> bool:
        """Test a contingency table by its hypergeometric probability, with a Bonferroni correction."""

        def log_factorials(counts: Array) -> float:
            return sum(math.lgamma(count + 1) for count in counts[counts > 1].tolist())

        margins = log_factorials(table.sum(axis=0)) + log_factorials(table.sum(axis=1))
        log_probability = margins - log_factorials(table) - math.lgamma(table.sum() + 1)
        return log_probability + log_tries < math.log(SIGNIFICANCE / self.columns)


def class_leaks(dataset: Dataset, rows: Ints, labels: list[str] | None, run: Run) -> list[Leak]:
    """Return the leaks among these rows.

    With no labels, the classes are a number's values and only near copies count.
    """
    y = dataset.y[rows]
    classes = sorted_distinct(y)
    rows_by_class = [rows[y == value] for value in classes]
    sizes = np.array(list(map(len, rows_by_class)))
    if len(rows) - sizes.max() < MIN_CLASS_ROWS:
        return []
    names = labels and [labels[int(value)] for value in classes]

    def sampled(max_rows: int) -> _Sample:
        chosen = stratified_sample(rows_by_class, max(max_rows // len(classes), MIN_SAMPLED_PER_CLASS))
        codes = np.searchsorted(classes, dataset.y[chosen])
        counts = np.bincount(codes)
        return _Sample(rows=chosen, y=codes, counts=counts, weights=sizes / counts, columns=len(dataset.columns))

    if not (suspects := _screened(dataset.columns, sampled(SCREENING_ROWS))):
        return []
    sample = sampled(SAMPLE_ROWS)
    reasons = run.for_cells(len(sample.rows)).map(lambda column: _reason(column, sample, names), suspects)
    return [Leak([column.name], reason) for column, reason in zip(suspects, reasons, strict=True) if reason]


def _screened(columns: list[Column], sample: _Sample) -> list[Column]:
    """Return the columns worth a full test: text, and those that bring some class together when sorted."""
    sortable = [column for column in columns if not isinstance(column, Words)]
    classes = len(sample.counts)
    priors = sample.counts / len(sample.y)
    needed = np.maximum(sample.counts * (priors + MIN_NEIGHBOUR_KAPPA * (1 - priors)) - 1, 2)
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
    """Describe how the column leaks the target, or return None if it does not."""
    name = quoted(column.name)
    if isinstance(column, Words):
        if not labels:
            return None
        words = column.take(sample.rows)
        table = sample.crosstab(words.ids, sample.y[words.owners()])
        return _class_giveaway(
            table, sample, labels=labels, present=f"{name} has a certain word", absent=f"{name} lacks a certain word"
        )

    values = values_at(column, sample.rows)
    is_filled = ~np.isnan(values)
    filled = np.bincount(sample.y[is_filled], minlength=len(sample.counts))
    if labels and (
        reason := _class_giveaway(
            filled[None], sample, labels=labels, present=f"{name} is filled", absent=f"{name} is empty"
        )
    ):
        return reason
    table = sample.crosstab(np.unique(values[is_filled], return_inverse=True)[1], sample.y[is_filled])
    is_mostly_filled = filled @ sample.weights >= MIN_FILLED * (sample.counts @ sample.weights)

    # A column of many values could fit any target, so all but its commonest count as one.
    max_values = 2 * len(filled) + 10 if isinstance(column, Categories) else len(filled) + 2
    commonest = table[np.argsort(-table.sum(axis=1), kind="stable")[:max_values]]
    grouped = np.vstack([commonest, filled - commonest.sum(axis=0)])
    agreement = _agreement(np.vstack([grouped, sample.counts - filled]), sample)
    if agreement:
        return f"{name} agrees with the target in {_percent(agreement)} of rows"
    if is_mostly_filled and (agreement := _agreement(grouped, sample)):
        return f"{name} agrees with the target in {_percent(agreement)} of the rows that it fills"
    is_measurement = isinstance(column, Numbers) and not isinstance(column, Dates)  # A change over time is no leak.
    if is_mostly_filled and is_measurement and (agreement := _agreement_by_thresholds(values, is_filled, sample)):
        return f"the size of {name} gives the target in {_percent(agreement)} of rows"
    return (
        _class_giveaway(
            table, sample, labels=labels, present=f"{name} has a certain value", absent=f"{name} lacks a certain value"
        )
        if labels
        else None
    )


def _class_giveaway(table: Ints, sample: _Sample, labels: list[str], present: str, absent: str) -> str | None:
    """Describe a row of the contingency table, or its absence, that nearly all of one class has and almost no other."""
    table = table[table.sum(axis=1) >= MIN_CLASS_ROWS]
    sizes = sample.counts * sample.weights
    smaller_side = np.minimum(sizes, sizes.sum() - sizes)
    is_testable = np.minimum(sample.counts, len(sample.y) - sample.counts) >= MIN_CLASS_ROWS
    for clause, counts in ((present, table), (absent, sample.counts - table)):
        true_positives = counts * sample.weights
        false_positives = true_positives.sum(axis=1, keepdims=True) - true_positives
        is_close = (
            sizes - true_positives + FALSE_POSITIVE_COST * false_positives <= MAX_FALSE_NEGATIVE_RATE * smaller_side
        )
        for value_index, at in np.argwhere(is_close & is_testable):
            having = np.array([counts[value_index, at], counts[value_index].sum() - counts[value_index, at]])
            lacking = np.array([sample.counts[at], len(sample.y) - sample.counts[at]]) - having
            if sample.is_significant(np.array([having, lacking]), math.log(2 * table.size)):
                share = _percent(having[0] / sample.counts[at])
                others = "almost no" if having[1] else "no"
                return f"{clause} in {share} of the {quoted(labels[at])} rows and in {others} other"
    return None


def _agreement(table: Ints, sample: _Sample) -> float | None:
    """Return the accuracy of predicting each value's majority class, if that makes a near copy of the target."""
    counts = table.sum(axis=0)
    weighted = table * sample.weights
    errors = weighted.sum() - weighted.max(axis=1).sum()
    if counts.sum() - counts.max() < MIN_CLASS_ROWS or errors > allowed_errors(weighted.sum(axis=0)):
        return None
    log_tries = np.count_nonzero(table.any(axis=1)) * math.log(len(counts))
    return float(1 - errors / weighted.sum()) if sample.is_significant(table, log_tries) else None


def _agreement_by_thresholds(values: Floats, is_filled: Mask, sample: _Sample) -> float | None:
    """Return the accuracy of giving each class one range of a number, if that is all but perfect."""
    y = sample.y[is_filled]
    counts = np.bincount(y, minlength=len(sample.counts))
    _, codes, ties = np.unique(values[is_filled], return_inverse=True, return_counts=True)
    ranks = (np.cumsum(ties) - ties // 2 - 1)[codes]
    order = np.argsort(np.bincount(y, ranks, len(counts)) / np.maximum(counts, 1))
    table = sample.crosstab(np.repeat(order, counts[order])[ranks], y)
    sizes = counts * sample.weights
    errors = sizes.sum() - table.diagonal() @ sample.weights[: len(table)]
    allowed = min(THRESHOLD_ERROR_RATE * sizes.sum(), THRESHOLD_BASELINE_RATIO * (sizes.sum() - sizes.max()))
    is_leak = errors + LUCKY_ROWS <= allowed and sample.is_significant(table, math.lgamma(len(counts) + 1))
    return float(1 - errors / sizes.sum()) if is_leak else None


def _percent(share: float) -> str:
    """Spell a percentage, rounded down so that 100% means every row."""
    return f"{math.floor(100 * share + 1e-9)}%"
