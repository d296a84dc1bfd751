"""The `by` option: a model's metrics on each slice of the rows."""

from collections.abc import Collection, Mapping
from itertools import pairwise

import numpy as np
from msgspec import Struct

from mltool.columns.target import Target
from mltool.core.arrays import Floats, Ints, starts_of
from mltool.core.errors import DataError, quoted
from mltool.core.option_names import option
from mltool.interfaces.dataset import Categories, Dates, Numbers
from mltool.runtime.run import Run
from mltool.scoring.assessment import Scores, measure_of, scores_of
from mltool.scoring.labelled_rows import LabelledRows
from mltool.tables.cells.categories import infer_categories
from mltool.tables.cells.cells import Cells
from mltool.tables.cells.inference import infer_ordered
from mltool.validation.confidence_intervals import bootstrap, reported_interval
from mltool.validation.optional_metrics import CALIBRATION_NOISE

MAX_SLICES = 1000
MAX_VALUES = 31  # More numbers than this are sliced by range, and more dates by month or year.
QUANTILE_BINS = 5
RESAMPLES = 200
MIN_ROWS_FOR_INTERVAL = 10


class SliceScore(Struct, frozen=True):
    """The metrics of the rows that share a category, or a range of values, in one column."""

    column: str
    value: str | None  # None for the rows with a missing value.
    rows: int
    positives: int | None  # The rows of the positive class, if there are two classes.
    metrics: Scores
    interval: tuple[float, float] | None  # The confidence interval of the metric that slices are judged by.

    @property
    def label(self) -> str:
        """The slice's name in a report."""
        return "(missing)" if self.value is None else self.value


def score_slices(
    target: Target,
    answers: LabelledRows,
    run: Run,
    *,
    types: Mapping[str, str],
    metric: str,
    threshold: float | None,
    named: Collection[str],
) -> list[SliceScore]:
    """Score each slice of each kept column, with a confidence interval for `metric`. `named` adds metrics."""

    def score(part: tuple[str, str | None, Ints]) -> SliceScore:
        column, value, rows = part
        slice_rows = answers.take(rows)
        measure = measure_of(target, slice_rows, threshold, named)
        scores = scores_of(target, measure, len(rows), named)
        interval = None
        if scores[metric] is not None and len(rows) >= MIN_ROWS_FOR_INTERVAL:
            resampled = measure_of(target, slice_rows, threshold, [metric]) if named else measure
            wanted = (metric, CALIBRATION_NOISE)
            bounds = bootstrap(
                lambda weights: {name: values for name, values in resampled(weights).items() if name in wanted},
                len(rows),
                Run(run.child((column, value)).seed),
                slice_rows.groups,
                most=RESAMPLES,
            )
            interval = reported_interval(metric, scores[metric], bounds)
        return SliceScore(
            column=column,
            value=value,
            rows=len(rows),
            positives=None if target.positive is None else int((slice_rows.y == target.positive_class).sum()),
            metrics=scores,
            interval=interval,
        )

    return list(
        run.map(
            score, [(cells.name, *part) for cells in answers.kept for part in _slice_rows(cells, types.get(cells.name))]
        )
    )


def _slice_rows(cells: Cells, given: str | None) -> list[tuple[str | None, Ints]]:
    """Return the name and the rows of each slice of a column."""
    typed = infer_ordered(cells, given)
    column = _binned(typed.column) if typed and isinstance(typed.column, Numbers) else infer_categories(cells)[1]
    if len(column.categories) > MAX_SLICES:
        raise DataError(
            f"{option('by')} {quoted(cells.name)} gives {len(column.categories):,} slices, "
            f"past the limit of {MAX_SLICES:,}"
        )
    codes = column.codes % (len(column.categories) + 1)  # Missing values come last.
    order = np.argsort(codes, kind="stable")
    starts = starts_of(np.bincount(codes))
    values = [*column.categories, None]
    return [(values[code], order[start:end]) for code, (start, end) in enumerate(pairwise(starts)) if end > start]


def _binned(column: Numbers) -> Categories:
    """Bin a numeric or date column into categories."""
    known = ~np.isnan(column.values)
    bin_names, positions = (_date_bins if isinstance(column, Dates) else _number_bins)(column.values[known])
    codes = np.full(len(known), -1, np.int32)
    codes[known] = positions
    return Categories(column.name, codes, bin_names)


def _date_bins(days: Floats) -> tuple[list[str], Ints]:
    """Bin dates by day, month or year: the finest that gives few enough bins. Return the names and each row's bin."""
    for unit in "DMY":
        periods, positions = np.unique(np.floor(days).astype("M8[D]").astype(f"M8[{unit}]"), return_inverse=True)
        if len(periods) <= MAX_VALUES:
            break
    return list(map(str, periods)), positions


def _number_bins(values: Floats) -> tuple[list[str], Ints]:
    """Bin numbers by quantile, or by value if there are few. Return the names and each row's bin."""
    ordered = np.sort(values)
    lows = np.unique(values)
    if len(lows) > MAX_VALUES:
        lows = np.unique(ordered[np.arange(QUANTILE_BINS) * len(ordered) // QUANTILE_BINS])
    highs = ordered[np.append(np.searchsorted(ordered, lows[1:]), len(ordered))[: len(lows)] - 1]
    names = _distinct_labels({*lows.tolist(), *highs.tolist()}, 4 if (highs > lows).any() else 12)
    bin_names = [names[low] + f" to {names[high]}" * bool(high > low) for low, high in zip(lows, highs, strict=True)]
    return bin_names, np.searchsorted(lows, values, side="right") - 1


def _distinct_labels(ends: set[float], digits: int) -> dict[float, str]:
    """Spell the bins' ends with their whole parts, and as many more digits as make them distinct."""
    names = {end: f"{end:.{min(max(digits, len(f'{abs(end):.0f}')), 17)}g}" for end in ends}
    return names if len(set(names.values())) == len(ends) else _distinct_labels(ends, digits + 1)
