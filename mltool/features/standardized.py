"""The view for models that weigh their inputs: numbers centred and scaled, the rest as indicators."""

from functools import cached_property
from typing import Self

import numpy as np
from msgspec import Struct

from mltool.core.arrays import Codes, Floats, Ints, Mask
from mltool.core.dataset import Categories, Dataset, Dates, Numbers, Words
from mltool.core.learner import View
from mltool.features.calendar import calendar_parts
from mltool.features.indicators import Indicators

GAP_LEVEL = "(gap)"


class Design(Struct, frozen=True, dict=True):
    """A matrix whose columns are the numbers and then the indicators. Results have a row for each output.

    Numbers are scaled when they are first used, so working in blocks never copies a large table whole.
    """

    unscaled: list[Floats]
    centres: Floats
    scales: Floats
    indicators: Indicators

    def __len__(self) -> int:
        return len(self.indicators)

    @property
    def width(self) -> int:
        return len(self.unscaled) + self.indicators.width

    @property
    def origins(self) -> Floats:
        """Where the user's zero lies on each number's scale."""
        return -self.centres / self.scales

    @cached_property
    def numbers(self) -> Floats:
        """A row for each number column."""
        scaled = np.empty((len(self.unscaled), len(self)))
        for values, centre, scale, row in zip(self.unscaled, self.centres, self.scales, scaled, strict=True):
            np.subtract(values, centre, out=row)
            row /= scale
        scaled[np.isnan(scaled)] = 0
        return scaled

    def block(self, rows: slice) -> "Design":
        if rows.stop - rows.start == len(self):
            return self
        return Design(
            [values[rows] for values in self.unscaled], self.centres, self.scales, self.indicators.block(rows)
        )

    def product(self, weights: Floats) -> Floats:
        scores = weights[:, : len(self.numbers)] @ self.numbers
        if weights.shape[1] > len(self.numbers) or self.indicators.width:
            self.indicators.add_product(weights[:, len(self.numbers) :], scores)
        return scores

    def column_sums(self, values: Floats) -> Floats:
        return np.hstack([values @ self.numbers.T, self.indicators.column_sums(values)])

    def square_sums(self, weights: Floats) -> Floats:
        return np.concatenate([self.numbers**2 @ weights, self.indicators.column_sums(weights[None])[0]])

    def gram(self, weights: Floats) -> Floats:
        top = self.column_sums(self.numbers * weights)
        return np.vstack([top, np.hstack([top[:, len(top) :].T, self.indicators.gram(weights)])])

    def dense(self) -> Floats:
        """The ordinary matrix, with a row for each row."""
        return np.vstack([self.numbers, self.indicators.dense()]).T


def _parts(dataset: Dataset) -> tuple[list[Numbers], list[Categories | Words]]:
    """Columns to scale, and columns to indicate. Gaps are a level, so they can have their own effect."""
    numbers: list[Numbers] = []
    discrete: list[Categories | Words] = []
    for column in dataset.columns:
        if isinstance(column, Numbers):
            numbers.append(column)
            if isinstance(column, Dates):
                discrete += calendar_parts(column)
        elif isinstance(column, Categories):
            discrete.append(Categories(column.name, column.codes + 1, [GAP_LEVEL, *column.levels]))
        else:
            discrete.append(column)
    return numbers, discrete


def _seen(column: Categories | Words) -> Codes:
    if isinstance(column, Words):
        return np.flatnonzero(np.bincount(column.ids)).astype(np.int32)
    seen = np.flatnonzero(column.counts()).astype(np.int32)
    return seen if len(seen) > 1 else seen[:0]


def _centre_and_scale(values: Floats) -> tuple[float, float]:
    if not len(values):
        return 0.0, 1.0
    if values.min() == values.max():
        return float(values[0]), 1.0
    return float(values.mean()), float(values.std()) or 1.0


class Standardized(View, frozen=True):
    """A gap in a number is its mean. A level that training lacked has the mean effect of the others."""

    centres: Floats
    scales: Floats
    has_gaps: Mask
    levels: list[Codes]

    def __post_init__(self) -> None:
        if not (self.scales > 0).all():
            raise ValueError("a scale is not positive")

    @classmethod
    def fit(cls, dataset: Dataset) -> Self:
        numbers, discrete = _parts(dataset)
        summaries = np.empty((len(numbers), 3))
        for index, column in enumerate(numbers):
            gaps = np.isnan(column.values)
            summaries[index] = (*_centre_and_scale(column.values[~gaps] if gaps.any() else column.values), gaps.any())
        centres, scales, has_gaps = summaries.T.copy()
        return cls(centres, scales, has_gaps > 0, [_seen(column) for column in discrete])

    def encode(self, dataset: Dataset) -> Design:
        numbers, discrete = _parts(dataset)
        if not len(numbers) == len(self.centres) == len(self.scales):
            raise ValueError("the scales do not match the columns")
        with_gaps = (column for column, has_gaps in zip(numbers, self.has_gaps, strict=True) if has_gaps)
        parts = [Indicators.of_mask(np.isnan(column.values)) for column in with_gaps]
        parts += [Indicators.of(column, kept) for column, kept in zip(discrete, self.levels, strict=True)]
        indicators = Indicators.side_by_side(parts, len(dataset))
        return Design([column.values for column in numbers], self.centres, self.scales, indicators)

    def sources(self, dataset: Dataset) -> Ints:
        """The dataset's column behind each column of the design."""
        parts = [_parts(Dataset([column], dataset.y)) for column in dataset.columns]
        numbers, discrete = (
            np.repeat(np.arange(len(parts)), list(map(len, kind))) for kind in zip(*parts, strict=True)
        )
        return np.concatenate([numbers, numbers[self.has_gaps], *map(np.full, map(len, self.levels), discrete)])

    def terms(self, dataset: Dataset) -> list[str]:
        """A name for each column of the design."""
        numbers, discrete = _parts(dataset)
        terms = [column.name for column in numbers]
        terms += [f"{name}={GAP_LEVEL}" for name, gaps in zip(terms, self.has_gaps, strict=True) if gaps]
        for column, kept in zip(discrete, self.levels, strict=True):
            sign, names = (" has ", column.vocabulary) if isinstance(column, Words) else ("=", column.levels)
            terms += [column.name + sign + names[code] for code in kept]
        return terms
