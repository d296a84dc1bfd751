"""The view for neural networks: numbers on a scale that outliers cannot upset, and the rest as indicators."""

from typing import Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from mltool.core.arrays import Array, Codes, Floats, Rows, Singles, blocks, spread_sample, starts_of
from mltool.core.dataset import Categories, Dataset, Words
from mltool.core.learner import View
from mltool.features.indicators import Indicators
from mltool.features.standardized import Standardized, _parts

SOFT_LIMIT = 3.0
MOST_LEVELS, MOST_WORDS = 256, 1000
SUMMARY_ROWS = 20_000
BLOCK_CELLS = 1 << 16


class Inputs(Struct, frozen=True):
    """A matrix of float32, of which dense rows are made when asked for."""

    numbers: Singles
    indicators: Indicators

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.numbers.shape[1] + self.indicators.width

    def take(self, rows: Rows) -> "Inputs":
        firsts = self.indicators.starts[:-1][rows]
        lengths = self.indicators.starts[1:][rows] - firsts
        starts = starts_of(lengths)
        ids = self.indicators.ids[np.arange(starts[-1]) + np.repeat(firsts - starts[:-1], lengths)]
        return Inputs(self.numbers[rows], Indicators(starts, ids, self.indicators.width))

    def __getitem__(self, rows: Rows) -> Array:
        if not self.indicators.width:
            return self.numbers[rows]
        part = self.take(rows)
        return np.concatenate([part.numbers.T, part.indicators.dense(np.float32)]).T


class Signals(View, frozen=True):
    """Numbers are centred on their median, scaled by their quantiles, and clipped softly. A gap is the median."""

    columns: Standardized

    @classmethod
    def fit(cls, dataset: Dataset) -> Self:
        plain, (numbers, discrete) = Standardized.fit(dataset), _parts(dataset)
        sample = spread_sample(len(dataset), SUMMARY_ROWS)
        centres, scales = np.array([_centre_and_scale(one.values[sample]) for one in numbers]).reshape(-1, 2).T
        levels = [_commonest(column, kept) for column, kept in zip(discrete, plain.levels, strict=True)]
        return cls(replace(plain, centres=centres, scales=np.where(scales > 0, scales, plain.scales), levels=levels))

    def encode(self, dataset: Dataset) -> Inputs:
        design = self.columns.encode(dataset)
        numbers = np.empty((len(dataset), len(design.unscaled)), np.float32)
        for rows in blocks(len(dataset), max(1024, BLOCK_CELLS // max(1, numbers.shape[1]))):
            with np.errstate(over="ignore"):
                scaled = design.block(rows).numbers.clip(-1e9, 1e9).astype(np.float32)
            numbers[rows] = (scaled / np.sqrt(1 + np.square(scaled / SOFT_LIMIT))).T
        return Inputs(numbers, design.indicators)


def _centre_and_scale(values: Floats) -> tuple[float, float]:
    """For a normal column, the scale is the standard deviation. The outer quantiles serve where most values tie."""
    ordered = np.sort(values[~np.isnan(values)])
    if not len(ordered):
        return 0, 0
    low, lower, median, upper, high = ordered[(np.array([0.05, 0.25, 0.5, 0.75, 0.95]) * len(ordered)).astype(int)]
    return median, max((upper - lower) / 1.35, (high - low) / 3.29) or float((ordered - median).std())


def _commonest(column: Categories | Words, seen: Codes) -> Codes:
    counts, most = (
        (np.bincount(column.ids), MOST_WORDS) if isinstance(column, Words) else (column.counts(), MOST_LEVELS)
    )
    return np.sort(seen[np.argsort(-counts[seen], kind="stable")[:most]])
