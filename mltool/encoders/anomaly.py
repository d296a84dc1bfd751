"""The encoder for anomaly detectors: features that skew cannot stretch, and how extreme each row's values are."""

import math
from typing import Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from mltool.core.arrays import Codes, Floats, Ints, Rows, sorted_sample, systematic_sample
from mltool.encoders.extremes import SAMPLE_ROWS, CategoryRarity, NumberFences
from mltool.encoders.tree import TreeEncoder, TreeFeature
from mltool.interfaces.dataset import MISSING, Categories, Column, Dataset, Dates, Words
from mltool.interfaces.learner import Encoder
from mltool.interfaces.output_features import OutputFeature
from mltool.tables.cells.categories import has_rare_category

TRAINING_ROWS = 100_000
RARE_SHARE = 0.01  # Of the rows, for the rare categories of all columns together.
ROWS_PER_COLUMN = 15  # With about this few, or fewer, the fences move out.
PERIOD_TRIM = 0.02  # Of the dates at each end, so that a mistyped year does not stretch the training period.
PERIOD_MARGIN_DAYS = 3653
# The weekday and the hour among a date's calendar parts, each with the days in which it comes round twice.
CYCLES = {2: 14, 3: 2}


class AnomalyFeatures(Struct, frozen=True):
    """Some rows as a detector sees them."""

    features: list[TreeFeature]  # NaN is a missing value.
    excess: Floats  # For each row, the sum of its extreme values' logarithmic distances. Most rows have 0.

    def __len__(self) -> int:
        return len(self.excess)

    def take(self, rows: Rows) -> "AnomalyFeatures":
        """Only these rows."""
        return AnomalyFeatures([replace(one, values=one.values[rows]) for one in self.features], self.excess[rows])


class AnomalyEncoder(Encoder, frozen=True):
    """Squashes the tails of numbers, ranks categories by frequency, and takes texts by their length.

    Squashing keeps a skewed amount from looking odd, but would hide a wild one too. So each row also gets its excess:
    how far its values lie beyond their columns' fences.
    """

    kept: list[Codes]  # As in `TreeEncoder`.
    fences: list[NumberFences | CategoryRarity] | None = None  # For each feature. Format 1 has none.
    periods: dict[int, tuple[float, float]] = {}  # The first and the last ordinary day of each column of dates.

    @classmethod
    def fit(cls, dataset: Dataset) -> Self:
        columns = dataset.columns
        periods = {source: _period(column) for source, column in enumerate(columns) if isinstance(column, Dates)}
        kept = [_codes_to_keep(column, periods.get(source)) for source, column in enumerate(columns)]
        rare_share = RARE_SHARE / max(sum(isinstance(column, Categories) for column in columns), 1)
        # The more columns, and the fewer rows to place their fences by, the likelier some value passes one by chance.
        widening = math.sqrt(1 + ROWS_PER_COLUMN * len(columns) / len(dataset))
        sample = dataset.take(systematic_sample(len(dataset), SAMPLE_ROWS))
        fences: list[NumberFences | CategoryRarity] = []
        for feature in TreeEncoder(kept).encode(sample):
            if isinstance(column := columns[feature.source], Categories):
                order = kept[feature.source]
                counts = _ranking_counts(column)[order]
                fences.append(
                    CategoryRarity.fit(counts, column.counts()[order], rare_share=rare_share, widening=widening)
                )
            else:
                fences.append(NumberFences.fit(_with_empty_texts_missing(feature, column), widening))
        return cls(kept, fences, periods)

    def encode(self, dataset: Dataset) -> AnomalyFeatures:
        features = TreeEncoder(self.kept).encode(dataset)
        total_excess = np.zeros(len(dataset))
        if self.fences is None:
            return AnomalyFeatures(features, total_excess)
        encoded: list[TreeFeature] = []
        for feature, fences in zip(features, self.fences, strict=True):
            values = _with_empty_texts_missing(feature, dataset.columns[feature.source])
            is_calendar_part = bool(encoded) and encoded[-1].source == feature.source
            if feature.source in self.periods and not is_calendar_part:
                values = _with_nearby_dates_missing(values, *self.periods[feature.source])
            values, excess = fences.encode(values)
            total_excess += excess
            encoded.append(replace(feature, values=values))
        return AnomalyFeatures(encoded, total_excess)

    def encode_training(self, dataset: Dataset) -> AnomalyFeatures:
        """Encode a sample of a long table, since no detector learns from more."""
        return self.encode(dataset.take(systematic_sample(len(dataset), TRAINING_ROWS)))

    def output_features(self, dataset: Dataset) -> list[OutputFeature]:
        return TreeEncoder(self.kept).output_features(dataset)


def _period(dates: Dates) -> tuple[float, float]:
    days = sorted_sample(dates.values, SAMPLE_ROWS)
    trimmed = math.ceil(PERIOD_TRIM * len(days)) if len(days) > 2 else 0
    return (float(days[trimmed]), float(days[-1 - trimmed])) if len(days) else (0.0, 0.0)


def _codes_to_keep(column: Column, period: tuple[float, float] | None) -> Codes:
    """The categories, the commonest first; or the calendar parts of which later rows can bring no new value."""
    if isinstance(column, Categories):
        order = np.argsort(-_ranking_counts(column), kind="stable").astype(np.int32)
        ignores_new = has_rare_category(column.categories) and _keeps_changing(column)
        return order[order != len(order) - 1] if ignores_new else order
    days = period[1] - period[0] if period else 0
    return np.array([part for part, needed in CYCLES.items() if days >= needed], np.int32)


def _keeps_changing(column: Categories) -> bool:
    """Whether the table's second half has mostly other categories than its first, as with months or campaigns.

    A new category is nothing odd there, and counts as unknown.
    """
    codes = column.codes[column.codes != MISSING]
    earlier, later = np.array_split(codes, 2)
    is_new = np.bincount(earlier, minlength=len(column.categories))[later] == 0
    return 2 * int(is_new.sum()) > len(later)


def _ranking_counts(column: Categories) -> Ints:
    """Each category's rows. The one that groups the rare values counts as one of them."""
    counts = column.counts()
    if has_rare_category(column.categories):
        counts[-1] = min(counts[-1], 1)
    return counts


def _with_empty_texts_missing(feature: TreeFeature, column: Column) -> Floats:
    return np.where(feature.values > 0, feature.values, np.nan) if isinstance(column, Words) else feature.values


def _with_nearby_dates_missing(days: Floats, first: float, last: float) -> Floats:
    """New rows come after the training period, which does not make them odd. Only a date many years off is."""
    days_outside = np.maximum(first - days, days - last)
    return np.where((days_outside > 0) & (days_outside < PERIOD_MARGIN_DAYS), np.nan, days)
