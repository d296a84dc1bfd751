"""One column as `inspect` sees it: typed as in training, and summed up a block of rows at a time."""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from mltool.columns.cleaning import fences
from mltool.columns.roles import IDENTIFIER, ROW_NUMBER, is_identifier, is_measurement, reason_to_set_aside
from mltool.core.arrays import Floats, Ints, Rows, are_whole, blocks, extent
from mltool.core.errors import DataError
from mltool.interfaces.dataset import MISSING, Categories, Column, Dataset, Dates, Numbers
from mltool.modelfile.profile import counts_up_to, missing_mask
from mltool.tables import arrow
from mltool.tables.cells.cells import CellProblem, Cells
from mltool.tables.cells.dates import spelled_day
from mltool.tables.cells.inference import infer_ordered, infer_unordered, kind_of
from mltool.tables.cells.missing import MISSING_TEXT
from mltool.tables.cells.words import infer_words, is_prose

BARS = 12
BLOCK_ROWS = 32_768
MOST_LEVELS = 12


class Histogram(Struct, frozen=True):
    edges: list[float] | list[str]  # One more than the counts. Outliers join the first and the last bar.
    counts: list[int]


class Level(Struct, frozen=True):
    value: str
    rows: int


class ColumnSummary(Struct, kw_only=True):
    name: str
    kind: str  # number, date, category, text, identifier, empty, nested or unreadable.
    gaps: int
    set_aside: str | None = None  # Why training would leave it out.
    distinct: int | None = None
    min: float | str | None = None
    median: float | str | None = None
    max: float | str | None = None
    mean: float | None = None
    std: float | None = None
    outliers: int = 0
    fences: tuple[float, float] | None = None  # The outliers lie beyond these.
    histogram: Histogram | None = None
    commonest: list[Level] = []
    information_gain: float | None = None


class Seen(NamedTuple):
    summary: ColumnSummary
    values: Numbers | Categories  # Equal where cells are equal. Free text is only numbered.
    sample: Column | None  # What a model could learn from.
    problems: list[CellProblem] = []
    error: str = ""


class _Totals(NamedTuple):
    """Of the values' distances from a centre, which keeps the digits of large numbers that vary little."""

    least: float
    most: float
    total: float
    squares: float
    counts: Ints

    @classmethod
    def of(cls, values: Floats, centre: float, edges: Floats) -> "_Totals":
        counts, offsets = counts_up_to(edges, values), values - centre
        offsets = offsets if counts.sum() == len(values) else np.nan_to_num(offsets)
        return cls(*extent(values), offsets.sum(), float(offsets @ offsets), counts)

    def merged(self, other: "_Totals") -> "_Totals":
        least, most = np.fmin(self.least, other.least), np.fmax(self.most, other.most)
        return _Totals(least, most, self.total + other.total, self.squares + other.squares, self.counts + other.counts)


def see(cells: Cells, given: str | None, sample: Rows, has_target: bool) -> Seen:
    """A column that would stop training is only one more finding here. Words matter only beside a target."""
    if not cells.is_usable:
        codes = arrow.distinct(arrow.strings(list(map(repr, cells.values.to_pylist()))))[1]
        summary = ColumnSummary(name=cells.name, kind="nested", gaps=len(cells) - cells.filled, set_aside="nested")
        return Seen(summary, Categories(cells.name, codes, []), None)
    try:
        typed = infer_ordered(cells, given)
        if not typed and not given and is_identifier(cells):
            return _numbered(cells, IDENTIFIER)
        if not typed and (given == "text" or (not given and is_prose(cells))):
            return _numbered(cells, "text")._replace(
                sample=infer_words(_taken(cells, sample))[1] if has_target else None
            )
        spec, column, problems = typed or infer_unordered(cells, "category")
    except DataError as error:
        return _numbered(cells, "unreadable")._replace(error=str(error))
    assert isinstance(column, Numbers | Categories)
    reason = reason_to_set_aside(column)
    reason = None if given and reason in (IDENTIFIER, ROW_NUMBER) else reason
    kind = {IDENTIFIER: IDENTIFIER, ROW_NUMBER: IDENTIFIER, "empty": "empty"}.get(reason or "", kind_of(spec))
    summary = ColumnSummary(
        name=cells.name, kind=kind, gaps=int(np.count_nonzero(missing_mask(column))), set_aside=reason
    )
    if isinstance(column, Categories):
        _describe_levels(summary, column)
    elif kind != "empty":
        _describe_numbers(summary, column, sample)
    return Seen(summary, column, None if reason else column.take(sample), problems)


def with_measurements(seen: list[Seen], target: Dataset, target_name: str, sample: Rows) -> list[Seen]:
    """With the columns that only look like row numbers taken as features, as training takes them."""
    features = [one.values for one in seen if one.sample and one.summary.kind != "text"]
    features = [column for column in features if column.name != target_name]

    def judged(one: Seen) -> Seen:
        if one.summary.name == target_name or not is_measurement(one.values, one.summary.set_aside, features, target):
            return one
        assert isinstance(one.values, Numbers)
        summary = ColumnSummary(name=one.summary.name, kind="number", gaps=one.summary.gaps)
        _describe_numbers(summary, one.values, sample)
        return one._replace(summary=summary, sample=one.values.take(sample))

    return list(map(judged, seen))


def _taken(cells: Cells, rows: Rows) -> Cells:
    return cells if isinstance(rows, slice) else cells.take(rows)


def _numbered(cells: Cells, kind: str) -> Seen:
    is_gap = cells.distinct.among(MISSING_TEXT)
    codes = cells.distinct.spread(np.where(is_gap, MISSING, np.arange(len(is_gap))).astype(np.int32), MISSING)
    gaps, reason = int(np.count_nonzero(codes == MISSING)), None if kind == "text" else kind
    summary = ColumnSummary(name=cells.name, kind=kind, gaps=gaps, set_aside=reason, distinct=int((~is_gap).sum()))
    return Seen(summary, Categories(cells.name, codes, []), None)


def _describe_levels(summary: ColumnSummary, column: Categories) -> None:
    counts = column.counts()
    leading = np.argsort(-counts, kind="stable")[:MOST_LEVELS]
    summary.distinct, summary.commonest = len(counts), [Level(column.categories[at], int(counts[at])) for at in leading]


def _describe_numbers(summary: ColumnSummary, column: Numbers, sample: Rows) -> None:
    """The median, the bars' edges and the fences are from the sample. Everything else counts every row."""
    values, known = column.values, len(column.values) - summary.gaps
    few = values[sample] if known > BLOCK_ROWS else values
    few = np.sort(few[~np.isnan(few)] if not np.isnan(few).all() else values[~np.isnan(values)])
    median = float(few[(len(few) - 1) // 2] + few[len(few) // 2]) / 2
    low, high = fences(few) if summary.kind == "number" else (-math.inf, math.inf)
    inner = _bar_edges(few[(few >= low) & (few <= high)])
    edges = np.concatenate([np.nextafter(np.append(low, inner), -np.inf), [high]])
    totals = reduce(
        _Totals.merged, (_Totals.of(values[rows], median, edges) for rows in blocks(len(values), BLOCK_ROWS))
    )
    below, *counts, above = totals.counts.tolist()
    counts[0] += below
    counts[-1] += above
    bounds = [float(totals.least), *inner.tolist(), float(totals.most)]
    summary.outliers, summary.fences = below + above, (float(low), float(high)) if high < math.inf else None
    if isinstance(column, Dates):
        has_times = not are_whole(few)
        days = [spelled_day(day, has_times) for day in (median, *bounds)]
        summary.median, summary.min, summary.max = days[0], days[1], days[-1]
        summary.histogram = Histogram(days[1:], counts)
        return
    summary.median, summary.min, summary.max = median, bounds[0], bounds[-1]
    summary.histogram = Histogram(bounds, counts)
    summary.mean = median + float(totals.total) / known
    summary.std = math.sqrt(max(0, totals.squares - totals.total**2 / known) / (known - 1)) if known > 1 else None
    if summary.kind == IDENTIFIER:
        summary.distinct = 1 + int(np.count_nonzero(np.diff(np.sort(values))))


def _bar_edges(ordered: Floats) -> Floats:
    """Where each bar but the first starts. Whole numbers get bars of a whole width, so that none is unfairly tall."""
    low, high = ordered[0], ordered[-1]
    if are_whole(ordered):
        width = np.ceil((high - low + 1) / BARS)
        return low + width * np.arange(1, (high - low) // width + 1)
    return np.linspace(low, high, BARS + 1)[1:-1] if high > low else np.empty(0)
