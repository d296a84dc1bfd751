"""The encoder for trees: numbers as they are, missing values as NaN, categories as small codes."""

from typing import Self

import numpy as np
from msgspec import Struct

from mltool.core.arrays import Array, Codes, Floats, Ints
from mltool.encoders.calendar import calendar_parts
from mltool.encoders.one_hot import OneHot, renumbering
from mltool.interfaces.dataset import Categories, Column, Dataset, Dates, Words
from mltool.interfaces.learner import Encoder
from mltool.interfaces.output_features import OutputFeature
from mltool.runtime import spill

MAX_CATEGORIES = 255  # What a byte holds beside the missing value. Rarer categories count as unknown.
MAX_WORDS = 150


class TreeFeature(Struct, frozen=True):
    """The values of one feature, as trees are grown on them and score them."""

    values: Array
    source: int  # The dataset's column that it came from, as in its `OutputFeature`.
    categories: int = 0  # How many codes, or 0 for an ordered feature.
    other_sources: tuple[int, ...] = ()


class TreeEncoder(Encoder, frozen=True):
    """Encodes categories as ordinal codes, dates with their calendar parts, and texts as the presence of words.

    Missing values are not imputed: each split learns which way to send them.
    """

    kept: list[Codes]  # For each column: its categories, words or calendar parts that are used.

    @classmethod
    def fit(cls, dataset: Dataset) -> Self:
        return cls([codes_to_keep(column, dataset).astype(np.int32) for column in dataset.columns])

    def encode(self, dataset: Dataset) -> list[TreeFeature]:
        features = []
        for source, (column, kept) in enumerate(zip(dataset.columns, self.kept, strict=True)):
            if isinstance(column, Categories):
                codes = spill.keep(_with_nan(renumbering(kept, len(column.categories)))[column.codes])
                features.append(TreeFeature(codes, source, max(1, len(kept))))
            elif isinstance(column, Words):
                presence = OneHot.of(column, kept).dense(np.uint8)
                features += [TreeFeature(values, source) for values in (np.diff(column.starts), *presence)]
            else:
                features.append(TreeFeature(column.values, source))
                if isinstance(column, Dates):
                    parts = calendar_parts(column)
                    features += [TreeFeature(spill.keep(_with_nan(parts[part].codes)), source) for part in kept]
        return features

    def output_features(self, dataset: Dataset) -> list[OutputFeature]:
        features = []
        for source, (column, kept) in enumerate(zip(dataset.columns, self.kept, strict=True)):
            if isinstance(column, Categories):
                categories = [column.categories[code] for code in kept]
                features.append(OutputFeature.of(dataset, source, "category", categories=categories))
            elif isinstance(column, Words):
                features.append(OutputFeature.of(dataset, source, "number", name=f"known words in {column.name}"))
                features += [
                    OutputFeature.of(dataset, source, "word", category=column.vocabulary[word]) for word in kept
                ]
            else:
                features.append(OutputFeature.numeric(dataset, source))
                if isinstance(column, Dates):
                    parts = calendar_parts(column.take(slice(0)))
                    features += [
                        OutputFeature.of(
                            dataset, source, "ordinal", name=parts[part].name, categories=parts[part].categories
                        )
                        for part in kept
                    ]
        return features


def monotone_directions(features: list[TreeFeature], dataset: Dataset) -> Ints:
    """Each feature's monotone constraint: 1, -1, or 0 for none."""
    return np.array([dataset.monotone.get(dataset.columns[feature.source].name, 0) for feature in features], np.int64)


def _with_nan(codes: Codes) -> Floats:
    return np.where(codes < 0, np.nan, codes)


def codes_to_keep(column: Column, dataset: Dataset) -> Array:
    """The codes of a column's commonest categories, most predictive words, or calendar parts that vary."""
    if isinstance(column, Categories):
        return _top_indices(column.counts(), MAX_CATEGORIES)
    if isinstance(column, Words):
        return _top_indices(_explained_variance(column, dataset), MAX_WORDS)
    if isinstance(column, Dates) and column.name not in dataset.monotone:  # A cycle could not be monotone.
        return np.flatnonzero([np.count_nonzero(part.counts()) > 1 for part in calendar_parts(column)])
    return np.empty(0)


def _top_indices(scores: Array, count: int) -> Array:
    return np.argsort(-scores, kind="stable")[: min(count, np.count_nonzero(scores))]


def _explained_variance(words: Words, dataset: Dataset) -> Floats:
    """How much of the target's variance a split on each word would explain."""
    presence = OneHot(words.starts, words.ids, len(words.vocabulary))
    targets = (dataset.y == label for label in range(dataset.classes)) if dataset.classes else [dataset.y]
    explained = sum(presence.column_sums((target - target.mean())[None])[0] ** 2 for target in targets)
    counts = words.counts()
    return np.asarray(explained / np.maximum(counts * (len(dataset) - counts), 1))
