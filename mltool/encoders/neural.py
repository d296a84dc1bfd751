"""The encoder for neural networks: robustly scaled numbers with median imputation, and one-hot categories and words."""

from typing import Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from mltool.core.arrays import Array, Floats, Rows, Singles, blocks, systematic_sample
from mltool.encoders.linear import LinearEncoder, numeric_and_discrete
from mltool.encoders.one_hot import OneHot
from mltool.encoders.points import commonest_codes
from mltool.interfaces.dataset import Dataset, Numbers
from mltool.interfaces.learner import Encoder
from mltool.interfaces.output_features import OutputFeature
from mltool.runtime import spill

SOFT_LIMIT = 3.0
MAX_CATEGORIES = 256
MAX_WORDS = 1000
SUMMARY_ROWS = 20_000
BLOCK_CELLS = 1 << 16
MIN_BLOCK_ROWS = 512


class NeuralInputs(Struct, frozen=True):
    """A float32 matrix of numbers and then one-hot features, whose dense rows are made when asked for."""

    numbers: Singles
    one_hot: OneHot

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of features."""
        return len(self), self.numbers.shape[1] + self.one_hot.width

    def take(self, rows: Rows) -> "NeuralInputs":
        """Some of the rows, still sparse."""
        return NeuralInputs(self.numbers[rows], self.one_hot.take(rows))

    def __getitem__(self, rows: Rows) -> Array:
        if not self.one_hot.width:
            return self.numbers[rows]
        part = self.take(rows)
        return np.concatenate([part.numbers.T, part.one_hot.dense(np.float32)]).T


class NeuralEncoder(Encoder, frozen=True):
    """Centres numbers on their median, scales them by their quantiles and clips them softly, against outliers.

    A missing number is imputed with the median. Plain numbers come first, in the table's order, so that a network can
    read them as an image or a sequence.
    """

    columns: LinearEncoder

    @classmethod
    def fit(cls, dataset: Dataset, channels: int = 0) -> Self:
        """Fit the scales. With `channels`, the plain numbers cycle through so many, and each channel has one scale."""
        dataset = _plain_numbers_first(dataset)
        sample = systematic_sample(len(dataset), SUMMARY_ROWS)
        linear = LinearEncoder.fit(dataset)
        numbers, discrete = numeric_and_discrete(dataset)
        shared = len(non_date_numbers(dataset)) if channels else 0
        summaries = np.empty((len(numbers), 2))
        has_missing = linear.has_missing.copy()
        for channel in range(channels):
            values = np.concatenate([column.values[sample] for column in numbers[channel:shared:channels]])
            summaries[channel:shared:channels] = cls._location_and_scale(
                values[systematic_sample(len(values), 10 * SUMMARY_ROWS)]
            )
        for index in range(shared, len(numbers)):
            summaries[index] = cls._location_and_scale(numbers[index].values[sample])
        has_missing[:shared] = False
        centres, scales = summaries.T.copy()
        common = commonest_codes([*numbers, *discrete], MAX_CATEGORIES, MAX_WORDS)
        kept_codes = [
            seen[np.isin(seen, kept, kind="table")] for seen, kept in zip(linear.kept_codes, common, strict=True)
        ]
        scales = np.where(scales > 0, scales, linear.scales)
        return cls(replace(linear, centres=centres, scales=scales, has_missing=has_missing, kept_codes=kept_codes))

    def encode(self, dataset: Dataset) -> NeuralInputs:
        design = self.columns.encode(_plain_numbers_first(dataset))
        numbers = spill.empty((len(dataset), len(design.unscaled)), np.float32, shuffled=True)
        for rows in blocks(len(dataset), max(MIN_BLOCK_ROWS, BLOCK_CELLS // max(numbers.shape[1], 1))):
            with np.errstate(over="ignore"):
                numbers[rows] = self._squashed(design.block(rows).numbers.clip(-1e9, 1e9).astype(np.float32)).T
        return NeuralInputs(numbers, design.one_hot)

    def output_features(self, dataset: Dataset) -> list[OutputFeature]:
        sources = sorted(range(len(dataset.columns)), key=lambda source: type(dataset.columns[source]) is not Numbers)
        features = self.columns.output_features(_plain_numbers_first(dataset))
        return [replace(feature, source=sources[feature.source]) for feature in features]

    @classmethod
    def _location_and_scale(cls, values: Floats) -> tuple[float, float]:
        ordered = np.sort(values[~np.isnan(values)])
        return cls._centre_and_scale(ordered) if len(ordered) else (0, 0)

    @staticmethod
    def _centre_and_scale(ordered: Floats) -> tuple[float, float]:
        """For a normal column, the scale is the standard deviation. Outer quantiles serve where most values tie."""
        low, lower, median, upper, high = _quantiles(ordered, 0.05, 0.25, 0.5, 0.75, 0.95)
        return median, max((upper - lower) / 1.35, (high - low) / 3.29) or float((ordered - median).std())

    @staticmethod
    def _squashed(scaled: Array) -> Array:
        return scaled / np.sqrt(1 + np.square(scaled / SOFT_LIMIT))


class UnitIntervalEncoder(NeuralEncoder, frozen=True):
    """Min-max scales every input to [0, 1], as the probability that a binary unit is on.

    A missing value is imputed with 0.
    """

    @staticmethod
    def _centre_and_scale(ordered: Floats) -> tuple[float, float]:
        low, high = _quantiles(ordered, 0.002, 0.998)
        return (low, high - low) if high > low else (ordered[0], ordered[-1] - ordered[0])

    @staticmethod
    def _squashed(scaled: Array) -> Array:
        return scaled.clip(0, 1)


def non_date_numbers(dataset: Dataset) -> list[Numbers]:
    """The numbers that are not dates."""
    return [column for column in dataset.columns if type(column) is Numbers]


def _plain_numbers_first(dataset: Dataset) -> Dataset:
    return replace(dataset, columns=sorted(dataset.columns, key=lambda column: type(column) is not Numbers))


def _quantiles(ordered: Floats, *fractions: float) -> list[float]:
    """Quantiles that are values of the column, so that an offset changes no difference between them."""
    return [float(ordered[int(fraction * len(ordered))]) for fraction in fractions]
