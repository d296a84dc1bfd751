"""Target encoding of high-cardinality categories and of words, beside the plain features, for boosting.

A tree can set apart only a few categories at a time, and only the commonest; one smoothed mean of the target orders
them all (Micci-Barreca, 2001). `encode_training` avoids target leakage by cross-fitting.
"""

from collections.abc import Iterable
from typing import Self

import numpy as np
from msgspec import field

from mltool.core.arrays import Array, Floats, low_discrepancy
from mltool.encoders.one_hot import OneHot
from mltool.encoders.tree import TreeEncoder, TreeFeature
from mltool.interfaces.dataset import Categories, Dataset, Words
from mltool.interfaces.output_features import OutputFeature
from mltool.runtime import spill
from mltool.tables.cells.categories import has_rare_category

MIN_CARDINALITY = 100
MAX_SET_CARDINALITY = 8  # With `instead_of_sets`, a higher cardinality is target encoded.
MAX_ENCODED_CLASSES = 8  # The commonest classes each get an encoding.
FOLDS = 5
PRIOR_ROWS = 10.0  # The smoothing: each category has so many more rows, at the overall mean.


class TargetEncoder(TreeEncoder, frozen=True):
    """A `TreeEncoder` that adds a target encoding of each text and each high-cardinality column."""

    # By column: a row for each target, with each category's smoothed mean less the overall mean.
    encodings: dict[int, Floats] = field(default_factory=dict, name="effects")

    @classmethod
    def fit(cls, dataset: Dataset, instead_of_sets: bool = False) -> Self:
        """Fit on all the rows. With `instead_of_sets`, target encoding replaces the splits by sets of categories."""
        min_cardinality = MAX_SET_CARDINALITY + 1 if instead_of_sets else MIN_CARDINALITY
        kept = TreeEncoder.fit(dataset).kept
        chosen = {}
        for source, column in enumerate(dataset.columns):
            if isinstance(column, Words) or (
                isinstance(column, Categories) and _cardinality(column) >= min_cardinality
            ):
                chosen[source] = _one_hot(column)
                if isinstance(column, Categories) and has_rare_category(column.categories):
                    kept[source] = kept[source][kept[source] != len(column.categories) - 1]
                if instead_of_sets and isinstance(column, Categories):
                    kept[source] = kept[source][:0]  # The encoding replaces every category's code.
        summands = _summands(dataset) if chosen else []
        encodings = {source: _smoothed_means(one_hot, summands) for source, one_hot in chosen.items()}
        return cls(kept, encodings)

    def encode(self, dataset: Dataset) -> list[TreeFeature]:
        features = super().encode(dataset)
        for source, encodings in self.encodings.items():
            one_hot = _one_hot(dataset.columns[source])
            features += [TreeFeature(spill.keep(_look_up(one_hot, encoding)), source) for encoding in encodings]
        return features

    def encode_training(self, dataset: Dataset) -> list[TreeFeature]:
        """Encode the training rows out of fold (cross-fitting), which avoids target leakage.

        Each row's encoding comes from the other folds alone, or it would give the row's own target away.
        """
        features = super().encode(dataset)
        if not self.encodings:
            return features
        summands = _summands(dataset)
        folds = _cross_fitting_folds(dataset)
        for source in self.encodings:
            one_hot = _one_hot(dataset.columns[source])
            means = spill.empty((len(summands) - 1, len(dataset)))
            for in_fold in (folds == fold for fold in range(FOLDS)):
                for values, encoding in zip(
                    means, _smoothed_means(one_hot, (summand * ~in_fold for summand in summands)), strict=True
                ):
                    np.copyto(values, _look_up(one_hot, encoding), where=in_fold)
            features += [TreeFeature(values, source) for values in means]
        return features

    def output_features(self, dataset: Dataset) -> list[OutputFeature]:
        features = super().output_features(dataset)
        for source, encodings in self.encodings.items():
            name = f"{dataset.columns[source].name} target encoding"
            names = [name] if len(encodings) == 1 else [f"{name} {number + 1}" for number in range(len(encodings))]
            features += [OutputFeature.of(dataset, source, "target_encoding", name=name) for name in names]
        return features


def _cross_fitting_folds(dataset: Dataset) -> Array:
    """A fold for each row. To avoid leakage, the rows of a group, or of a period of time, share one."""
    if dataset.times is not None:
        ends = np.sort(dataset.times)[np.arange(1, FOLDS) * len(dataset) // FOLDS]
        return np.searchsorted(ends, dataset.times, side="right").astype(np.int8)
    return (FOLDS * low_discrepancy(np.arange(len(dataset)) if dataset.groups is None else dataset.groups)).astype(
        np.int8
    )


def _cardinality(column: Categories) -> int:
    """The number of categories, counting each row among the pooled rare ones as a category of its own."""
    return len(column.categories) + (int(column.counts()[-1]) - 1 if has_rare_category(column.categories) else 0)


def _one_hot(column: object) -> OneHot:
    if not isinstance(column, Categories | Words):
        raise ValueError("a column of numbers has no categories")
    labels = column.categories if isinstance(column, Categories) else column.vocabulary
    # Pooled values have little in common, and trees over-fit to them as a group. They get the overall mean.
    return OneHot.of(column, np.arange(len(labels) - has_rare_category(labels), dtype=np.int32))


def _summands(dataset: Dataset) -> list[Floats]:
    """What is summed for each category: the rows' weights, and then each centred target times them."""
    weights = dataset.row_weights()
    targets: Iterable[Array] = [dataset.y]
    if dataset.classes > 2:
        commonest = np.argsort(-np.bincount(dataset.y.astype(int)), kind="stable")[:MAX_ENCODED_CLASSES]
        targets = (dataset.y == label for label in commonest)
    return [weights, *(spill.keep((target - np.average(target, weights=weights)) * weights) for target in targets)]


def _smoothed_means(one_hot: OneHot, summands: Iterable[Floats]) -> Floats:
    sums = np.vstack([one_hot.column_sums(summand[None]) for summand in summands])
    return sums[1:] / (sums[0] + PRIOR_ROWS)


def _look_up(one_hot: OneHot, encodings: Floats) -> Floats:
    """Each row's encoding for one target: that of its category, or the sum over its words."""
    means = np.zeros((1, len(one_hot)))
    one_hot.add_product(encodings[None], means)
    return np.asarray(means[0])
