"""The encoder for neural networks: numbers on a scale that outliers cannot upset, and the rest as indicators."""

from typing import Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from mltool.core.arrays import Array, Floats, Rows, Singles, blocks, spread_sample
from mltool.encoders.linear import LinearEncoder, numbers_and_levels
from mltool.encoders.one_hot import OneHot
from mltool.encoders.points import commonest
from mltool.interfaces.dataset import Dataset, Numbers
from mltool.interfaces.learner import Encoder
from mltool.runtime import spill

SOFT_LIMIT = 3.0
MOST_LEVELS, MOST_WORDS = 256, 1000
SUMMARY_ROWS = 20_000
BLOCK_CELLS, FEWEST_BLOCK_ROWS = 1 << 16, 512


class NeuralInputs(Struct, frozen=True):
    """A matrix of float32, of which dense rows are made when asked for."""

    numbers: Singles
    indicators: OneHot

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.numbers.shape[1] + self.indicators.width

    def take(self, rows: Rows) -> "NeuralInputs":
        return NeuralInputs(self.numbers[rows], self.indicators.take(rows))

    def __getitem__(self, rows: Rows) -> Array:
        if not self.indicators.width:
            return self.numbers[rows]
        part = self.take(rows)
        return np.concatenate([part.numbers.T, part.indicators.dense(np.float32)]).T


class NeuralEncoder(Encoder, frozen=True):
    """Numbers are centred on their median, scaled by their quantiles, and clipped softly. A gap is the median.

    Plain numbers come first, in the table's order, so that a network can read them as a picture or a sequence.
    """

    columns: LinearEncoder

    @classmethod
    def fit(cls, dataset: Dataset, channels: int = 0) -> Self:
        """With `channels`, the plain numbers cycle through so many kinds, and those of a kind share a scale."""
        dataset, sample = _cells_first(dataset), spread_sample(len(dataset), SUMMARY_ROWS)
        plain, (numbers, discrete) = LinearEncoder.fit(dataset), numbers_and_levels(dataset)
        shared = len(cells_of(dataset)) if channels else 0
        summaries, has_gaps = np.empty((len(numbers), 2)), plain.has_gaps.copy()
        for channel in range(channels):
            values = np.concatenate([one.values[sample] for one in numbers[channel:shared:channels]])
            summaries[channel:shared:channels] = cls._summary(values[spread_sample(len(values), 10 * SUMMARY_ROWS)])
        for index in range(shared, len(numbers)):
            summaries[index] = cls._summary(numbers[index].values[sample])
        has_gaps[:shared] = False
        centres, scales = summaries.T.copy()
        common = commonest([*numbers, *discrete], MOST_LEVELS, MOST_WORDS)
        levels = [seen[np.isin(seen, kept, kind="table")] for seen, kept in zip(plain.levels, common, strict=True)]
        scales = np.where(scales > 0, scales, plain.scales)
        return cls(replace(plain, centres=centres, scales=scales, has_gaps=has_gaps, levels=levels))

    def encode(self, dataset: Dataset) -> NeuralInputs:
        design = self.columns.encode(_cells_first(dataset))
        numbers = spill.empty((len(dataset), len(design.unscaled)), np.float32, shuffled=True)
        for rows in blocks(len(dataset), max(FEWEST_BLOCK_ROWS, BLOCK_CELLS // max(numbers.shape[1], 1))):
            with np.errstate(over="ignore"):
                numbers[rows] = self._bounded(design.block(rows).numbers.clip(-1e9, 1e9).astype(np.float32)).T
        return NeuralInputs(numbers, design.indicators)

    @classmethod
    def _summary(cls, values: Floats) -> tuple[float, float]:
        ordered = np.sort(values[~np.isnan(values)])
        return cls._centre_and_scale(ordered) if len(ordered) else (0, 0)

    @staticmethod
    def _centre_and_scale(ordered: Floats) -> tuple[float, float]:
        """For a normal column, the scale is the standard deviation. Outer quantiles serve where most values tie."""
        low, lower, median, upper, high = _quantiles(ordered, 0.05, 0.25, 0.5, 0.75, 0.95)
        return median, max((upper - lower) / 1.35, (high - low) / 3.29) or float((ordered - median).std())

    @staticmethod
    def _bounded(scaled: Array) -> Array:
        return scaled / np.sqrt(1 + np.square(scaled / SOFT_LIMIT))


class UnitIntervalEncoder(NeuralEncoder, frozen=True):
    """Every input lies between 0 and 1, as the chance that a binary unit is on. A gap is 0."""

    @staticmethod
    def _centre_and_scale(ordered: Floats) -> tuple[float, float]:
        low, high = _quantiles(ordered, 0.002, 0.998)
        return (low, high - low) if high > low else (ordered[0], ordered[-1] - ordered[0])

    @staticmethod
    def _bounded(scaled: Array) -> Array:
        return scaled.clip(0, 1)


def cells_of(dataset: Dataset) -> list[Numbers]:
    """The numbers that are not dates."""
    return [column for column in dataset.columns if type(column) is Numbers]


def _cells_first(dataset: Dataset) -> Dataset:
    return replace(dataset, columns=sorted(dataset.columns, key=lambda column: type(column) is not Numbers))


def _quantiles(ordered: Floats, *levels: float) -> list[float]:
    """They are values of the column, so an offset changes no difference between them."""
    return [float(ordered[int(level * len(ordered))]) for level in levels]
