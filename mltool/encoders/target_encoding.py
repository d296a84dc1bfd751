"""The encoder for boosting: plain features, and what a column of many categories or words says of the target.

A tree can set apart only a few levels at a time, and only the commonest; one smoothed mean orders them all
(Micci-Barreca, 2001). A training row's mean comes from other rows, or it would give its own target away.
"""

from collections.abc import Iterable
from typing import Self

import numpy as np

from mltool.core.arrays import Array, Floats, scattered
from mltool.encoders.one_hot import OneHot
from mltool.encoders.tree import TreeEncoder, TreeFeature
from mltool.interfaces.dataset import Categories, Dataset, Words
from mltool.runtime import spill
from mltool.tables.cells.categories import is_pooled

FEWEST_LEVELS = 100
MOST_SET_LEVELS = 8  # Where means stand in for sets.
MOST_CLASSES = 8  # The commonest each get a mean.
PARTS = 5
PRIOR_ROWS = 10.0


class TargetEncoder(TreeEncoder, frozen=True):
    effects: dict[int, Floats] = {}  # By column: a row for each target, with each level's distance from its mean.

    @classmethod
    def fit(cls, dataset: Dataset, instead_of_sets: bool = False) -> Self:
        fewest, kept = MOST_SET_LEVELS + 1 if instead_of_sets else FEWEST_LEVELS, TreeEncoder.fit(dataset).kept
        chosen = {}
        for source, column in enumerate(dataset.columns):
            if isinstance(column, Words) or (isinstance(column, Categories) and _cardinality(column) >= fewest):
                chosen[source] = _indicators(column)
                if isinstance(column, Categories) and is_pooled(column.categories):
                    kept[source] = kept[source][kept[source] != len(column.categories) - 1]
                kept[source] = kept[source][: 0 if instead_of_sets and isinstance(column, Categories) else None]
        terms = _terms(dataset) if chosen else []
        effects = {source: _effects(levels, terms) for source, levels in chosen.items()}
        return cls(kept, effects)

    def encode(self, dataset: Dataset) -> list[TreeFeature]:
        features = super().encode(dataset)
        for source, effects in self.effects.items():
            levels = _indicators(dataset.columns[source])
            features += [TreeFeature(spill.keep(_summed(levels, own)), source) for own in effects]
        return features

    def encode_training(self, dataset: Dataset) -> list[TreeFeature]:
        features = super().encode(dataset)
        if not self.effects:
            return features
        terms = _terms(dataset)
        parts = _cross_fitting_parts(dataset)
        for source in self.effects:
            levels, means = _indicators(dataset.columns[source]), spill.empty((len(terms) - 1, len(dataset)))
            for inside in (parts == part for part in range(PARTS)):
                for values, own in zip(means, _effects(levels, (term * ~inside for term in terms)), strict=True):
                    np.copyto(values, _summed(levels, own), where=inside)
            features += [TreeFeature(values, source) for values in means]
        return features


def _cross_fitting_parts(dataset: Dataset) -> Array:
    """A part for each row, such that rows that give each other away share one: a group, or a stretch of time."""
    if dataset.times is not None:
        ends = np.sort(dataset.times)[np.arange(1, PARTS) * len(dataset) // PARTS]
        return np.searchsorted(ends, dataset.times, side="right").astype(np.int8)
    return (PARTS * scattered(np.arange(len(dataset)) if dataset.groups is None else dataset.groups)).astype(np.int8)


def _cardinality(column: Categories) -> int:
    """With each pooled row as the category that it was."""
    return len(column.categories) + (int(column.counts()[-1]) - 1 if is_pooled(column.categories) else 0)


def _indicators(column: object) -> OneHot:
    if not isinstance(column, Categories | Words):
        raise ValueError("a column of numbers has no levels")
    levels = column.categories if isinstance(column, Categories) else column.vocabulary
    # Pooled values have little in common, and trees over-fit to them as a group. They get the overall mean.
    return OneHot.of(column, np.arange(len(levels) - is_pooled(levels), dtype=np.int32))


def _terms(dataset: Dataset) -> list[Floats]:
    """What is summed for each level: the rows' weights, and then each centred target times them."""
    weights = dataset.row_weights()
    targets: Iterable[Array] = [dataset.y]
    if dataset.classes > 2:
        commonest = np.argsort(-np.bincount(dataset.y.astype(int)), kind="stable")[:MOST_CLASSES]
        targets = (dataset.y == label for label in commonest)
    return [weights, *(spill.keep((one - np.average(one, weights=weights)) * weights) for one in targets)]


def _effects(levels: OneHot, terms: Iterable[Floats]) -> Floats:
    sums = np.vstack([levels.column_sums(term[None]) for term in terms])
    return sums[1:] / (sums[0] + PRIOR_ROWS)


def _summed(levels: OneHot, effects: Floats) -> Floats:
    """For one target."""
    means = np.zeros((1, len(levels)))
    levels.add_product(effects[None], means)
    return np.asarray(means[0])
