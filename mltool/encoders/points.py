"""The encoder for methods that measure distances: each row is a point, and the mean row is the origin."""

from typing import Protocol, Self

import numpy as np

from mltool.core.arrays import Codes, Floats, Rows, blocks
from mltool.core.errors import require_match
from mltool.encoders.compact import CompactPoints, SparseColumn, write_last
from mltool.encoders.moments import moments_of
from mltool.encoders.one_hot import OneHot
from mltool.interfaces.dataset import Categories, Column, Dataset, Dates, Numbers, Words
from mltool.interfaces.learner import Encoder

MOST_LEVELS = 32
MOST_WORDS = 100
LEAST_COVER = 0.01
TILE_ROWS, TILE_CELLS = 4096, 1 << 17
FARTHEST = 1e110  # Past every training row, yet a sum of squares stays finite.


class PointEncoder(Encoder, frozen=True):
    """Numbers and dates come first, then an indicator for each common category or word.

    Two standardised numbers differ by a squared distance of two on average. So do two different categories,
    and two texts with no word in common. A gap, or a category that training never saw, lies at the mean.
    """

    centres: Floats
    scales: Floats
    levels: list[Codes]

    def __post_init__(self) -> None:
        require_match(self.centres.ndim == 1 and self.centres.shape == self.scales.shape, "centres and scales")

    @classmethod
    def fit(cls, dataset: Dataset, scale: bool = True, levels: int = MOST_LEVELS, words: int = MOST_WORDS) -> Self:
        numbers, others = _parts(dataset.columns)
        means, spreads, _ = moments_of(numbers)
        common = commonest(dataset.columns, levels, words)
        shares = [_shares(column, kept) for column, kept in zip(others, common, strict=True)]
        centres = np.concatenate([means, *shares])
        scales = np.ones(len(centres))
        if scale:
            scales[: len(numbers)] = np.where(spreads > 0, spreads, 1)
        return cls(centres, scales, common)

    def encode(self, dataset: Dataset) -> "LazyPointMatrix":
        return LazyPointMatrix(self, dataset)

    def traits(self, point: Floats, dataset: Dataset, most: int) -> list[str]:
        """The coordinates in which a point is farthest from the mean row, in the user's own terms."""
        values = point * self.scales + self.centres
        terms: list[tuple[Column, int]] = [(one, 0) for one in dataset.columns if isinstance(one, Numbers)]
        terms += [
            (one, code) for one, kept in zip(_parts(dataset.columns)[1], self.levels, strict=True) for code in kept
        ]
        farthest = np.argsort(-np.abs(point), kind="stable")[:most]
        return [_trait(terms[index], values[index], point[index] > 0) for index in farthest]


class PointMatrix(Protocol):
    """A matrix of points of which rows are made when asked for, so that few methods ever hold all of it.

    An array is one too.
    """

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __len__(self) -> int: ...

    def __getitem__(self, rows: Rows, /) -> Floats: ...


class LazyPointMatrix:
    def __init__(self, encoder: PointEncoder, dataset: Dataset) -> None:
        self._numbers, others = _parts(dataset.columns)
        self.shape, ends = (
            (len(dataset), len(encoder.centres)),
            np.cumsum([len(self._numbers), *map(len, encoder.levels)]),
        )
        require_match(ends[-1] == len(encoder.centres), "centres and columns")
        self._centres, *means = np.split(encoder.centres, ends[:-1])
        self._scales = encoder.scales[: len(self._numbers)]
        self._marks = [SparseColumn.of(*parts) for parts in zip(others, encoder.levels, means, strict=True)]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Rows) -> Floats:
        points = self._with_numbers(rows, self.shape[1])
        write_last(self._marks, rows, points)
        return points

    def compact(self) -> CompactPoints:
        return CompactPoints(self._with_numbers(slice(None), len(self._numbers)), self._marks)

    def _with_numbers(self, rows: Rows, width: int) -> Floats:
        """Points of which only the numbers are written, a tile at a time so that each step finds it in cache."""
        count = len(range(len(self))[rows] if isinstance(rows, slice) else rows)
        points = np.empty((count, width))
        for group in blocks(len(self._numbers), TILE_CELLS // min(count, TILE_ROWS)) if count and self._numbers else []:
            numbers = [values[rows] for values in self._numbers[group]]
            for part in blocks(count, TILE_ROWS):
                tile = np.array(numbers if count <= TILE_ROWS else [values[part] for values in numbers])
                tile -= self._centres[group, None]
                with np.errstate(over="ignore"):
                    tile /= self._scales[group, None]
                tile[np.isnan(tile)] = 0
                points[part, group] = tile.clip(-FARTHEST, FARTHEST, out=tile).T
        return points


def _parts(columns: list[Column]) -> tuple[list[Floats], list[Categories | Words]]:
    numbers = [column.values for column in columns if isinstance(column, Numbers)]
    return numbers, [column for column in columns if not isinstance(column, Numbers)]


def _trait(term: tuple[Column, int], value: float, is_high: bool) -> str:
    column, code = term
    if isinstance(column, Words):
        return f"{column.name} {'has' if is_high else 'lacks'} {column.vocabulary[code]}"
    if isinstance(column, Categories):
        return f"{column.name}{'=' if is_high else ' not '}{column.categories[code]}"
    if isinstance(column, Dates):
        return f"{column.name} {np.datetime64(round(value), 'D')}"
    return f"{column.name} {value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{column.name} {value:.3g}"


def commonest(columns: list[Column], levels: int, words: int) -> list[Codes]:
    """For each column of categories or words, those that count.

    None do where even they are a sliver of their column, and there is a better one: they would widen every row
    to tell of hardly any.
    """
    found, slivers = [], []
    for column in _parts(columns)[1]:
        counts, most = column.counts(), words if isinstance(column, Words) else levels
        found.append(np.argsort(-counts, kind="stable")[: min(most, np.count_nonzero(counts))].astype(np.int32))
        slivers.append(counts[found[-1]].sum() < LEAST_COVER * max(counts.sum(), 1))
    if sum(slivers) == len(columns):
        return found
    return [kept[:0] if is_sliver else kept for kept, is_sliver in zip(found, slivers, strict=True)]


def _shares(column: Categories | Words, kept: Codes) -> Floats:
    """The mean of each indicator."""
    if isinstance(column, Categories):
        return column.counts()[kept] / max(1, column.counts().sum())
    indicators = OneHot.of(column, kept)
    heights = 1 / np.sqrt(np.maximum(np.diff(indicators.starts), 1))
    return indicators.column_sums(heights[None])[0] / len(indicators)
