"""The encoder for trees: numbers as they are, gaps as NaN, categories as small codes."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Self

import numpy as np
from msgspec import Struct

from mltool.core.arrays import Array, Codes, Floats, are_whole
from mltool.encoders.calendar import calendar_parts
from mltool.encoders.one_hot import OneHot, renumbering
from mltool.interfaces.dataset import Categories, Column, Dataset, Dates, Words
from mltool.interfaces.learner import Encoder
from mltool.runtime import spill

MAX_CATEGORIES = 255  # What a byte holds beside the gap. Rarer categories count as unknown.
MAX_WORDS = 150


class TreeFeature(Struct, frozen=True):
    values: Array
    source: int  # The dataset's column that it came from.
    categories: int = 0  # How many codes, or 0 for an ordered feature.


class Meaning(NamedTuple):
    """What a feature is to the user."""

    name: str
    kind: Literal["number", "day", "moment", "calendar", "category", "word"]
    labels: Sequence[str] = ()  # For each code; or the word.


class TreeEncoder(Encoder, frozen=True):
    kept: list[Codes]  # For each column: its categories, words or calendar parts that are used.

    @classmethod
    def fit(cls, dataset: Dataset) -> Self:
        return cls([worth_keeping(column, dataset).astype(np.int32) for column in dataset.columns])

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

    def meanings(self, dataset: Dataset) -> list[Meaning]:
        """One for each feature of `encode`."""
        meanings = []
        for column, kept in zip(dataset.columns, self.kept, strict=True):
            if isinstance(column, Categories):
                meanings.append(Meaning(column.name, "category", [column.categories[code] for code in kept]))
            elif isinstance(column, Words):
                meanings.append(Meaning(f"known words in {column.name}", "number"))
                meanings += [Meaning(column.name, "word", [column.vocabulary[word]]) for word in kept]
            elif isinstance(column, Dates):
                parts = calendar_parts(column.take(slice(0)))
                meanings.append(Meaning(column.name, "day" if are_whole(column.values) else "moment"))
                meanings += [Meaning(parts[part].name, "calendar", parts[part].categories) for part in kept]
            else:
                meanings.append(Meaning(column.name, "number"))
        return meanings


def _with_nan(codes: Codes) -> Floats:
    return np.where(codes < 0, np.nan, codes)


def worth_keeping(column: Column, dataset: Dataset) -> Array:
    if isinstance(column, Categories):
        return _best(column.counts(), MAX_CATEGORIES)
    if isinstance(column, Words):
        return _best(_association(column, dataset), MAX_WORDS)
    if isinstance(column, Dates):
        return np.flatnonzero([np.count_nonzero(part.counts()) > 1 for part in calendar_parts(column)])
    return np.empty(0)


def _best(scores: Array, most: int) -> Array:
    return np.argsort(-scores, kind="stable")[: min(most, np.count_nonzero(scores))]


def _association(words: Words, dataset: Dataset) -> Floats:
    """How much of the target's variance a split on each word would explain."""
    presence = OneHot(words.starts, words.ids, len(words.vocabulary))
    targets = (dataset.y == label for label in range(dataset.classes)) if dataset.classes else [dataset.y]
    explained = sum(presence.column_sums((target - target.mean())[None])[0] ** 2 for target in targets)
    counts = words.counts()
    return np.asarray(explained / np.maximum(counts * (len(dataset) - counts), 1))
