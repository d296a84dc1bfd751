"""Why a row is an anomaly: the columns without which its score falls most, and what is usual in them."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from mltool.core.arrays import Array, Floats, Ints, Mask, are_whole, blocks, runs_taken, starts_of
from mltool.interfaces.dataset import MISSING, Categories, Column, Dataset, Dates, Numbers
from mltool.modelfile.profile import QUANTILES, ColumnProfile
from mltool.modelfile.unsupervised import UnsupervisedModel
from mltool.tables.cells.categories import has_rare_category
from mltool.tables.cells.dates import format_day

MAX_CANDIDATES = 64  # Of a wide table, only the columns in which a row is furthest from the usual are tried.
MAX_USUAL_VALUES = QUANTILES - 1
MAX_LISTED_CATEGORIES = 3
MIN_ODDS_FALL = 0.25  # A lesser reason must lower the score's odds by this much, or by this part of the main one's.
BLOCK_CELLS = 1 << 21  # Of the altered copies that are scored at once.


class Reason(NamedTuple):
    """One column that makes a row odd."""

    column: int
    effect: float  # How far the row's score falls if its value there is unknown.
    usual: str | None  # A text has no usual values.


class AnomalyExplainer:
    """Explains any detector by occlusion: it scores copies of a row, each with one value taken out or replaced."""

    def __init__(self, model: UnsupervisedModel) -> None:
        self._model = model
        self._blank_row = model.blank_row()
        self._usual = list(map(_usual_values, self._blank_row, model.profile))
        self._spelled = lru_cache(maxsize=4096)(self._spell_usual)

    def blocks(self, rows: int) -> list[slice]:
        """Blocks of rows of the right size for `reasons`."""
        width = len(self._blank_row)
        return blocks(rows, max(16, BLOCK_CELLS // (width * max(min(width, MAX_CANDIDATES), MAX_USUAL_VALUES))))

    def reasons(self, dataset: Dataset, count: int) -> list[list[Reason]]:
        """Up to `count` reasons for each row, the strongest first. Only a flagged row's first may be usual."""
        outputs = self._model.fitted.predict(dataset)
        scores = outputs[:, :1]
        candidates = self._candidates(dataset)
        rows = np.arange(len(dataset)).repeat(candidates.shape[1])
        occluded = self._predict_altered(dataset, rows, candidates.ravel())[:, 0].reshape(candidates.shape)
        order = np.argsort(occluded, axis=1, kind="stable")[:, :count]
        occluded = np.take_along_axis(occluded, order, axis=1)
        # In odds, one wild value does not hide what another adds.
        falls = _odds(scores) - _odds(occluded)
        rows, ranks = np.nonzero((falls > 0) & (falls >= MIN_ODDS_FALL * np.minimum(falls[:, :1], 1)))
        columns = candidates[rows, order[rows, ranks]]
        effects = (scores - occluded)[rows, ranks]
        found: list[list[Reason]] = [[] for _ in range(len(dataset))]
        for row, column, effect, clears in zip(
            rows.tolist(), columns.tolist(), effects.tolist(), self._clearing(dataset, rows, columns), strict=True
        ):
            usual = self._usual[column]
            if clears.any() and not _is_among(dataset.columns[column], row, usual[clears]):
                usual = usual[clears]
            is_unexplained_flag = outputs[row, 1] and not found[row]
            if is_unexplained_flag or not _is_among(dataset.columns[column], row, usual):
                found[row].append(Reason(column, effect, self._spelled(column, tuple(usual.tolist()))))
        return found

    def _candidates(self, dataset: Dataset) -> Ints:
        """The columns to try in each row."""
        distances = np.array(list(map(_distance_from_usual, dataset.columns, self._model.profile))).T
        return np.sort(np.argsort(-distances, axis=1, kind="stable")[:, :MAX_CANDIDATES])

    def _clearing(self, dataset: Dataset, rows: Ints, columns: Ints) -> list[Mask]:
        """For each of these cells, which of its column's usual values would leave its row unflagged."""
        if not len(rows):
            return []
        usual = [self._usual[column] for column in columns.tolist()]
        counts = np.array(list(map(len, usual)))
        outputs = self._predict_altered(dataset, rows.repeat(counts), columns.repeat(counts), np.concatenate(usual))
        return np.split(outputs[:, 1] == 0, counts.cumsum()[:-1])

    def _predict_altered(self, dataset: Dataset, rows: Ints, columns: Ints, values: Array | None = None) -> Floats:
        """The outputs for copies of these rows, each with one column set to a value or code, or else to missing."""
        values = np.full(len(rows), np.nan) if values is None else values
        copies = dataset.take(rows)
        altered = [_altered(column, columns == index, values) for index, column in enumerate(copies.columns)]
        return self._model.fitted.predict(replace(copies, columns=altered))

    def _spell_usual(self, index: int, usual: tuple[float, ...]) -> str | None:
        """Spell all of a column's usual values, or those that would clear a row's flag."""
        if not usual:
            return None
        spelled = _spell(self._blank_row[index], np.array(usual))
        is_narrowed = spelled != _spell(self._blank_row[index], self._usual[index])
        return f"{spelled}, given the other columns" if is_narrowed else spelled


def _odds(scores: Floats) -> Floats:
    return scores / np.maximum(1 - scores, 1e-16)


def _usual_values(column: Column, profile: ColumnProfile) -> Array:
    """A number's quantiles from 5% to 95%, or the codes of the commonest categories, as far as nine rows in ten."""
    if isinstance(column, Categories) and profile.counts is not None:
        counts = profile.counts[: len(column.categories) - has_rare_category(column.categories)]
        order = np.argsort(-counts, kind="stable")
        rows_before = counts[order].cumsum() - counts[order]
        return order[rows_before < 0.9 * counts.sum()][:MAX_USUAL_VALUES]
    return np.empty(0) if profile.quantiles is None else profile.quantiles[1:-1]


def _is_among(column: Column, row: int, usual: Array) -> bool:
    """Whether a row's value is one of these categories, or within the range of these numbers."""
    if isinstance(column, Categories):
        return column.codes[row] in usual
    return isinstance(column, Numbers) and bool(len(usual) and usual[0] <= column.values[row] <= usual[-1])


def _distance_from_usual(column: Column, profile: ColumnProfile) -> Floats:
    """A rough measure that compares across columns: about 1 at the edge of the usual values, and 0 if missing."""
    if isinstance(column, Categories):
        counts = np.ones(len(column.categories)) if profile.counts is None else profile.counts + 1
        return np.append(np.log10(counts.max(initial=1) / counts), 0)[column.codes]
    if not isinstance(column, Numbers):
        return np.ones(len(column.starts) - 1)
    if profile.quantiles is None:
        return np.zeros(len(column.values))
    low, median, high = profile.quantiles[[1, QUANTILES // 2, -2]]
    half_width = (high - low or profile.quantiles[-1] - profile.quantiles[0] or 1) / 2
    with np.errstate(over="ignore"):
        return np.nan_to_num(np.abs(column.values - median) / half_width)


def _altered(column: Column, is_altered: Mask, values: Floats) -> Column:
    """The column with these values or codes in some rows. NaN is a missing value, and a text can only be emptied."""
    if isinstance(column, Numbers):
        return replace(column, values=np.where(is_altered, values, column.values))
    if isinstance(column, Categories):
        codes = np.nan_to_num(np.where(is_altered, values, column.codes), nan=MISSING)
        return replace(column, codes=codes.astype(np.int32))
    _, entries = runs_taken(column.starts, np.flatnonzero(~is_altered))
    return replace(column, starts=starts_of(np.diff(column.starts) * ~is_altered), ids=column.ids[entries])


def _spell(column: Column, usual: Array) -> str:
    if isinstance(column, Categories):
        names = [column.categories[code] for code in usual[:MAX_LISTED_CATEGORIES]]
        return " or ".join(names + ["others"] * (len(usual) > len(names)))
    low = float(usual[0])
    high = float(usual[-1])
    if isinstance(column, Dates):
        ends = [format_day(end, with_time=not are_whole(usual)) for end in (low, high)]
    else:  # Three figures of the range, and of an end that is much nearer to zero.
        sizes = [min(filter(None, (high - low, abs(end))), default=1) for end in (low, high)]
        decimals = [max(0, 2 - math.floor(math.log10(size))) for size in sizes]
        ends = [f"{round(end, places):z.15g}" for end, places in zip((low, high), decimals, strict=True)]
    return " to ".join(dict.fromkeys(ends))
