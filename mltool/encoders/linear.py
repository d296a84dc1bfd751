"""The encoder for models that weigh their inputs: numbers centred and scaled, the rest as indicators."""

from functools import cached_property
from typing import Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from mltool.core.arrays import Codes, Floats, Ints, Mask, Rows, blocks, starts_of
from mltool.encoders.calendar import calendar_parts
from mltool.encoders.moments import moments_of
from mltool.encoders.one_hot import OneHot
from mltool.interfaces.dataset import Categories, Dataset, Dates, Numbers, Words
from mltool.interfaces.learner import Encoder
from mltool.kernels.columns import standardize
from mltool.runtime import spill
from mltool.runtime.run import Run

MISSING_CATEGORY = "(gap)"
BLOCK_ROWS, BLOCK_CELLS = 16_384, 1 << 21
MOST_ONE_HOT_COLUMNS = 1000


class DesignMatrix(Struct, frozen=True, dict=True):
    """A matrix whose columns are the numbers and then the indicators. Results have a row for each output.

    Numbers are scaled when they are first used, so working in blocks never copies a large table whole.
    """

    unscaled: list[Floats]
    centres: Floats
    scales: Floats
    indicators: OneHot
    categories: list[slice] = []  # Runs of indicators that are all the levels of one column.
    left_out: int = 0  # Levels and words that were too rare for the encoder.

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
        return self.scaled()

    def scaled(self) -> Floats:
        scaled = spill.empty((len(self.unscaled), len(self)))
        if self.unscaled:
            standardize(list(map(np.ascontiguousarray, self.unscaled)), self.centres, self.scales, scaled)
        return scaled

    def block(self, rows: slice) -> "DesignMatrix":
        if rows.stop - rows.start == len(self):
            return self
        return replace(
            self, unscaled=[values[rows] for values in self.unscaled], indicators=self.indicators.block(rows)
        )

    def take(self, rows: Rows) -> "DesignMatrix":
        return replace(self, unscaled=[values[rows] for values in self.unscaled], indicators=self.indicators.take(rows))

    def blocks(self, outputs: int = 1) -> list[slice]:
        """Runs of rows whose numbers, and a result with this many outputs, take little memory."""
        cells = self.width - self.indicators.width + outputs
        return blocks(len(self), min(BLOCK_ROWS, max(1024, BLOCK_CELLS // max(cells, 1))))

    def in_own_units(self, weights: Floats) -> Floats:
        """The same products as a constant and then a coefficient for each term, on the user's scales."""
        on_numbers, on_indicators = np.hsplit(weights, [len(self.scales)])
        return np.column_stack([on_numbers @ self.origins, on_numbers / self.scales, on_indicators])

    def product(self, weights: Floats) -> Floats:
        if spill.is_open() and len(self) > BLOCK_ROWS:
            return np.hstack(list(Run().map(lambda rows: self.block(rows).product(weights), self.blocks())))
        scores = weights[:, : len(self.numbers)] @ self.numbers
        if weights.shape[1] > len(self.numbers) or self.indicators.width:
            self.indicators.add_product(weights[:, len(self.numbers) :], scores)
        return scores

    def column_sums(self, values: Floats) -> Floats:
        return np.hstack([values @ self.numbers.T, self.indicators.column_sums(values)])

    def square_sums(self, weights: Floats) -> Floats:
        return np.concatenate(
            [
                np.einsum("ij,ij,j->i", self.numbers, self.numbers, weights),
                self.indicators.column_sums(weights[None])[0],
            ]
        )

    def gram(self, weights: Floats) -> Floats:
        rooted = self.numbers * np.sqrt(weights)  # A product with itself takes BLAS half the time.
        if not self.indicators.width:
            return rooted @ rooted.T
        mixed = self.indicators.column_sums(self.numbers * weights)
        return np.block([[rooted @ rooted.T, mixed], [mixed.T, self.indicators.gram(weights)]])

    def dense(self) -> Floats:
        """The ordinary matrix, with a row for each row."""
        return np.vstack([self.numbers, self.indicators.dense()]).T


def numbers_and_levels(dataset: Dataset) -> tuple[list[Numbers], list[Categories | Words]]:
    """Columns to scale, and columns to indicate. Gaps are a level, so they can have their own effect."""
    numbers: list[Numbers] = []
    discrete: list[Categories | Words] = []
    for column in dataset.columns:
        if isinstance(column, Numbers):
            numbers.append(column)
            if isinstance(column, Dates):
                discrete += calendar_parts(column)
        elif isinstance(column, Categories):
            discrete.append(
                Categories(column.name, spill.keep(column.codes + 1), [MISSING_CATEGORY, *column.categories])
            )
        else:
            discrete.append(column)
    return numbers, discrete


def _seen(column: Categories | Words) -> Codes:
    seen = np.flatnonzero(column.counts()).astype(np.int32)
    return seen if isinstance(column, Words) or len(seen) > 1 else seen[:0]


class LinearEncoder(Encoder, frozen=True):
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
        numbers, discrete = numbers_and_levels(dataset)
        centres, spreads, gaps = moments_of([column.values for column in numbers])
        return cls(centres, np.where(spreads > 0, spreads, 1), gaps > 0, [_seen(column) for column in discrete])

    def encode(self, dataset: Dataset) -> DesignMatrix:
        numbers, discrete = numbers_and_levels(dataset)
        if not len(numbers) == len(self.centres) == len(self.scales):
            raise ValueError("the scales do not match the columns")
        with_gaps = (column for column, has_gaps in zip(numbers, self.has_gaps, strict=True) if has_gaps)
        parts = [OneHot.of_mask(np.isnan(column.values)) for column in with_gaps]
        parts += [OneHot.of(column, kept) for column, kept in zip(discrete, self.levels, strict=True)]
        indicators = OneHot.side_by_side(parts, len(dataset))
        starts = starts_of(np.array([part.width for part in parts]))[len(parts) - len(discrete) :]
        runs = zip(discrete, map(slice, starts[:-1], starts[1:]), strict=True)
        categories = [run for column, run in runs if isinstance(column, Categories) and run.stop > run.start]
        return DesignMatrix([column.values for column in numbers], self.centres, self.scales, indicators, categories)

    def sources(self, dataset: Dataset) -> Ints:
        """The dataset's column behind each column of the design."""
        parts = [numbers_and_levels(Dataset([column], dataset.y)) for column in dataset.columns]
        numbers, discrete = (
            np.repeat(np.arange(len(parts)), list(map(len, kind))) for kind in zip(*parts, strict=True)
        )
        return np.concatenate([numbers, numbers[self.has_gaps], *map(np.full, map(len, self.levels), discrete)])

    def terms(self, dataset: Dataset) -> list[str]:
        """A name for each column of the design."""
        numbers, discrete = numbers_and_levels(dataset)
        terms = [column.name for column in numbers]
        terms += [f"{name}={MISSING_CATEGORY}" for name, gaps in zip(terms, self.has_gaps, strict=True) if gaps]
        for column, kept in zip(discrete, self.levels, strict=True):
            sign, names = (" has ", column.vocabulary) if isinstance(column, Words) else ("=", column.categories)
            terms += [column.name + sign + names[code] for code in kept]
        return terms


class CompactLinearEncoder(LinearEncoder, frozen=True):
    """With only the commonest levels and words, for methods that need a matrix of each term against each other."""

    left_out: int = 0

    @classmethod
    def fit(cls, dataset: Dataset) -> Self:
        return cls.of(LinearEncoder.fit(dataset), dataset)

    @classmethod
    def of(cls, wide: LinearEncoder, dataset: Dataset) -> Self:
        encoder = cls(wide.centres, wide.scales, wide.has_gaps, wide.levels)
        sizes = np.array([len(kept) for kept in encoder.levels])
        if sizes.sum() <= MOST_ONE_HOT_COLUMNS:
            return encoder
        counts = encoder.encode(dataset).indicators.column_sums(np.ones((1, len(dataset))))[0, -sizes.sum() :]
        is_common = np.zeros(len(counts), bool)
        is_common[np.argsort(-counts, kind="stable")[:MOST_ONE_HOT_COLUMNS]] = True
        masks = np.split(is_common, sizes.cumsum()[:-1])
        levels = [kept[mask] for kept, mask in zip(encoder.levels, masks, strict=True)]
        return replace(encoder, levels=levels, left_out=len(counts) - MOST_ONE_HOT_COLUMNS)

    def encode(self, dataset: Dataset) -> DesignMatrix:
        design = super().encode(dataset)
        return replace(design, categories=[], left_out=self.left_out) if self.left_out else design
