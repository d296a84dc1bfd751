"""The view for methods that measure distances: each row is a point, and the mean row is the origin."""

from typing import Protocol, Self

import numpy as np

from mltool.core.arrays import Codes, Floats, Rows, blocks
from mltool.core.dataset import GAP, Categories, Column, Dataset, Dates, Numbers, Words
from mltool.core.errors import require_match
from mltool.core.learner import View
from mltool.features.indicators import Indicators
from mltool.features.moments import moments_of

MOST_LEVELS = 32
MOST_WORDS = 100
BLOCK_ROWS = 4096
FARTHEST = 1e110  # Past every training row, yet a sum of squares stays finite.


class Points(View, frozen=True):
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
        common = [_commonest(column, words if isinstance(column, Words) else levels) for column in others]
        shares = [_shares(column, kept) for column, kept in zip(others, common, strict=True)]
        centres = np.concatenate([means, *shares])
        scales = np.ones(len(centres))
        if scale:
            scales[: len(numbers)] = np.where(spreads > 0, spreads, 1)
        return cls(centres, scales, common)

    def encode(self, dataset: Dataset) -> "Cloud":
        return _LazyCloud(self, dataset)

    def traits(self, point: Floats, dataset: Dataset, most: int) -> list[str]:
        """The coordinates in which a point is farthest from the mean row, in the user's own terms."""
        values = point * self.scales + self.centres
        terms: list[tuple[Column, int]] = [(one, 0) for one in dataset.columns if isinstance(one, Numbers)]
        terms += [
            (one, code) for one, kept in zip(_parts(dataset.columns)[1], self.levels, strict=True) for code in kept
        ]
        farthest = np.argsort(-np.abs(point), kind="stable")[:most]
        return [_trait(terms[index], values[index], point[index] > 0) for index in farthest]


class Cloud(Protocol):
    """A matrix of points of which rows are made when asked for, so that few methods ever hold all of it.

    An array is one too.
    """

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __len__(self) -> int: ...

    def __getitem__(self, rows: Rows, /) -> Floats: ...


class _LazyCloud:
    def __init__(self, view: Points, dataset: Dataset) -> None:
        self._view, (self._numbers, self._others) = view, _parts(dataset.columns)
        self.shape = len(dataset), len(view.centres)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Rows) -> Floats:
        """Made a block at a time, since each step copies its block."""
        numbers, others = [values[rows] for values in self._numbers], [one.take(rows) for one in self._others]
        points = np.empty((len(range(len(self))[rows] if isinstance(rows, slice) else rows), self.shape[1]))
        for part in blocks(len(points), BLOCK_ROWS) if points.size else []:
            points[part] = self._coordinates([one[part] for one in numbers], [one.take(part) for one in others]).T
        return points

    def _coordinates(self, numbers: list[Floats], others: list[Categories | Words]) -> Floats:
        view = self._view
        indicators = (row for both in zip(others, view.levels, strict=True) for row in _indicated(*both))
        coordinates = np.array([*numbers, *indicators])
        require_match(len(coordinates) == len(view.centres), "centres and columns")
        coordinates -= view.centres[:, None]
        with np.errstate(over="ignore"):
            coordinates /= view.scales[:, None]
        coordinates[np.isnan(coordinates)] = 0
        return coordinates.clip(-FARTHEST, FARTHEST, out=coordinates)


def _parts(columns: list[Column]) -> tuple[list[Floats], list[Categories | Words]]:
    numbers = [column.values for column in columns if isinstance(column, Numbers)]
    return numbers, [column for column in columns if not isinstance(column, Numbers)]


def _trait(term: tuple[Column, int], value: float, is_high: bool) -> str:
    column, code = term
    if isinstance(column, Words):
        return f"{column.name} {'has' if is_high else 'lacks'} {column.vocabulary[code]}"
    if isinstance(column, Categories):
        return f"{column.name}{'=' if is_high else ' not '}{column.levels[code]}"
    if isinstance(column, Dates):
        return f"{column.name} {np.datetime64(round(value), 'D')}"
    return f"{column.name} {value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{column.name} {value:.3g}"


def _commonest(column: Categories | Words, most: int) -> Codes:
    counts = column.counts()
    return np.argsort(-counts, kind="stable")[: min(most, np.count_nonzero(counts))].astype(np.int32)


def _indicated(column: Categories | Words, kept: Codes) -> Floats:
    matrix = Indicators.of(column, kept).dense()
    if isinstance(column, Words):
        return matrix / np.sqrt(np.maximum(matrix.sum(axis=0), 1))
    matrix[:, column.codes == GAP] = np.nan
    return matrix


def _shares(column: Categories | Words, kept: Codes) -> Floats:
    """The mean of each indicator."""
    if isinstance(column, Categories):
        return column.counts()[kept] / max(1, column.counts().sum())
    indicators = Indicators.of(column, kept)
    heights = 1 / np.sqrt(np.maximum(np.diff(indicators.starts), 1))
    return indicators.column_sums(heights[None])[0] / len(indicators)
