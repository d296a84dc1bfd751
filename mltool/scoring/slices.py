"""`--by`: a model's score on each slice of the rows."""

import math
from collections.abc import Mapping
from itertools import pairwise

import numpy as np
from msgspec import Struct

from mltool.columns.target import Target
from mltool.core.arrays import Floats, Ints, starts_of
from mltool.core.errors import DataError, quoted
from mltool.interfaces.dataset import Categories, Dates, Numbers
from mltool.runtime.run import Run
from mltool.scoring.assessment import Scores, measure_of, scores_of
from mltool.scoring.labelled_rows import LabelledRows
from mltool.tables.cells.categories import infer_categories
from mltool.tables.cells.cells import Cells
from mltool.tables.cells.inference import infer_ordered
from mltool.validation.confidence_intervals import bootstrap

MOST_SLICES = 1000
MOST_VALUES = 31  # More numbers than this are sliced by range, and more dates by month or year.
RANGES = 5
RESAMPLES = 200
FEWEST_FOR_INTERVAL = 10


class Slice(Struct, frozen=True):
    column: str
    value: str | None  # None for the rows with a gap.
    rows: int
    metrics: Scores
    interval: tuple[float, float] | None  # Of the metric that slices are judged by.


def slices_of(
    target: Target, answers: LabelledRows, types: Mapping[str, str], metric: str, threshold: float | None, run: Run
) -> list[Slice]:
    def score(part: tuple[str, str | None, Ints]) -> Slice:
        column, value, rows = part
        own = answers.take(rows)
        measure = measure_of(target, own, threshold)
        scores, bounds = scores_of(target, measure, len(rows)), (math.nan, math.nan)
        if scores[metric] is not None and len(rows) >= FEWEST_FOR_INTERVAL:
            alone = Run(run.child((column, value)).seed)
            [bounds] = bootstrap(
                lambda weights: {metric: measure(weights)[metric]}, len(rows), alone, own.groups, most=RESAMPLES
            ).values()
        return Slice(column, value, len(rows), scores, None if math.isnan(bounds[0]) else bounds)

    return list(
        run.map(score, [(cells.name, *part) for cells in answers.kept for part in _parts(cells, types.get(cells.name))])
    )


def _parts(cells: Cells, given: str | None) -> list[tuple[str | None, Ints]]:
    typed = infer_ordered(cells, given)
    column = _ranges(typed.column) if typed and isinstance(typed.column, Numbers) else infer_categories(cells)[1]
    if len(column.categories) > MOST_SLICES:
        raise DataError(
            f"--by {quoted(cells.name)} gives {len(column.categories):,} slices, past the limit of {MOST_SLICES:,}"
        )
    codes = column.codes % (len(column.categories) + 1)  # Gaps come last.
    order, starts = np.argsort(codes, kind="stable"), starts_of(np.bincount(codes))
    values = [*column.categories, None]
    return [(values[code], order[start:end]) for code, (start, end) in enumerate(pairwise(starts)) if end > start]


def _ranges(column: Numbers) -> Categories:
    known = ~np.isnan(column.values)
    levels, positions = (_periods if isinstance(column, Dates) else _stretches)(column.values[known])
    codes = np.full(len(known), -1, np.int32)
    codes[known] = positions
    return Categories(column.name, codes, levels)


def _periods(days: Floats) -> tuple[list[str], Ints]:
    for unit in "DMY":
        periods, positions = np.unique(np.floor(days).astype("M8[D]").astype(f"M8[{unit}]"), return_inverse=True)
        if len(periods) <= MOST_VALUES:
            break
    return list(map(str, periods)), positions


def _stretches(values: Floats) -> tuple[list[str], Ints]:
    ordered, lows = np.sort(values), np.unique(values)
    if len(lows) > MOST_VALUES:
        lows = np.unique(ordered[np.arange(RANGES) * len(ordered) // RANGES])
    highs = ordered[np.append(np.searchsorted(ordered, lows[1:]), len(ordered))[: len(lows)] - 1]
    names = _told_apart({*lows.tolist(), *highs.tolist()}, 4 if (highs > lows).any() else 12)
    levels = [names[low] + f" to {names[high]}" * bool(high > low) for low, high in zip(lows, highs, strict=True)]
    return levels, np.searchsorted(lows, values, side="right") - 1


def _told_apart(ends: set[float], digits: int) -> dict[float, str]:
    """With their whole parts, and as many more digits as it takes."""
    names = {end: f"{end:.{min(max(digits, len(f'{abs(end):.0f}')), 17)}g}" for end in ends}
    return names if len(set(names.values())) == len(ends) else _told_apart(ends, digits + 1)
