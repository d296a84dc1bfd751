"""Target encoding of high-cardinality categories and of words, beside the plain features, for boosting.

A tree can set apart only a few categories at a time, and only the commonest; one smoothed mean of the target orders
them all (Micci-Barreca, 2001). `encode_training` avoids target leakage by cross-fitting.
"""

from collections.abc import Iterable
from typing import Self

import numpy as np
from msgspec import field

from mltool.core.arrays import Array, Floats
from mltool.encoders.cross_fitting import FOLDS, cross_fitting_folds
from mltool.encoders.one_hot import OneHot
from mltool.encoders.tree import TreeEncoder, TreeFeature
from mltool.interfaces.dataset import Categories, Column, Dataset, Words
from mltool.interfaces.output_features import OutputFeature, numbered
from mltool.runtime import spill
from mltool.tables.cells.categories import has_rare_category

MIN_CARDINALITY = 100
MAX_SET_CARDINALITY = 8  # With `instead_of_sets`, a higher cardinality is target encoded.
MAX_ENCODED_CLASSES = 8  # The commonest classes each get an encoding.
MIN_PRIOR_ROWS = 0.3
MAX_PRIOR_ROWS = 100.0
FIXED_PRIOR_ROWS = 10.0  # The smoothing, where it is not estimated.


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
                chosen[source] = stored_one_hot(column)
                if isinstance(column, Categories) and has_rare_category(column.categories):
                    kept[source] = kept[source][kept[source] != len(column.categories) - 1]
                if instead_of_sets and isinstance(column, Categories):
                    kept[source] = kept[source][:0]  # The encoding replaces every category's code.
        summands = summands_of(targets_of(dataset), dataset.row_weights()) if chosen else []
        encodings = {}
        for source, one_hot in chosen.items():
            sums = _sums(one_hot, summands)
            encodings[source] = smoothed_means(sums, _prior(dataset, source, sums, summands))
        return cls(kept, encodings)

    def encode(self, dataset: Dataset) -> list[TreeFeature]:
        features = super().encode(dataset)
        for source, encodings in self.encodings.items():
            one_hot = stored_one_hot(dataset.columns[source])
            features += [TreeFeature(spill.keep(one_hot.product(encoding[None])[0]), source) for encoding in encodings]
        return features

    def encode_training(self, dataset: Dataset) -> list[TreeFeature]:
        """Encode each training row from the other folds alone (cross-fitting), which avoids target leakage."""
        features = super().encode(dataset)
        if not self.encodings:
            return features
        summands = summands_of(targets_of(dataset), dataset.row_weights())
        folds = cross_fitting_folds(dataset)
        for source in self.encodings:
            one_hot = stored_one_hot(dataset.columns[source])
            by_fold = [_sums(one_hot, (summand * (folds == fold) for summand in summands)) for fold in range(FOLDS)]
            prior = _prior(dataset, source, np.sum(by_fold, axis=0), summands)
            means = spill.empty((len(summands) - 1, len(dataset)))
            for fold in range(FOLDS):
                others = np.sum(by_fold[:fold] + by_fold[fold + 1 :], axis=0)
                for values, encoding in zip(means, smoothed_means(others, prior), strict=True):
                    np.copyto(values, one_hot.product(encoding[None])[0], where=folds == fold)
            features += [TreeFeature(values, source) for values in means]
        return features

    def output_features(self, dataset: Dataset) -> list[OutputFeature]:
        features = super().output_features(dataset)
        for source, encodings in self.encodings.items():
            names = numbered(f"{dataset.columns[source].name} target encoding", len(encodings))
            features += [OutputFeature.of(dataset, source, "target_encoding", name=name) for name in names]
        return features


def _cardinality(column: Categories) -> int:
    """The number of categories, counting each row among the pooled rare ones as a category of its own."""
    return len(column.categories) + (int(column.counts()[-1]) - 1 if has_rare_category(column.categories) else 0)


def stored_labels(column: Column) -> list[str]:
    """A column's words or categories. Pooled rare ones are left out: they have little in common, and trees over-fit."""
    if not isinstance(column, Categories | Words):
        raise ValueError("a column of numbers has no categories")
    labels = column.categories if isinstance(column, Categories) else column.vocabulary
    return labels[:-1] if has_rare_category(labels) else labels


def stored_one_hot(column: Column) -> OneHot:
    """Which of the `stored_labels` each row has."""
    kept = np.arange(len(stored_labels(column)), dtype=np.int32)
    assert isinstance(column, Categories | Words)
    return OneHot.of(column, kept)


def encoded_classes(dataset: Dataset) -> Array:
    """The classes that each get an encoding: the second of two, or else the commonest."""
    if dataset.classes == 2:
        return np.array([1])
    return np.argsort(-np.bincount(dataset.y.astype(int)), kind="stable")[:MAX_ENCODED_CLASSES]


def targets_of(dataset: Dataset) -> Iterable[Array]:
    """The numbers to encode: the target, or whether each row is of each of the `encoded_classes`."""
    return (dataset.y == label for label in encoded_classes(dataset)) if dataset.classes else [dataset.y]


def summands_of(targets: Iterable[Array], weights: Floats) -> list[Floats]:
    """What is summed for each category: the rows' weights, and then each centred target times them."""
    return [weights, *(spill.keep((target - np.average(target, weights=weights)) * weights) for target in targets)]


def scaled_summands(dataset: Dataset) -> list[Floats]:
    """The summands of the targets scaled to a range of 1, so that single precision can hold what is learned of them."""
    scale = 1.0 if dataset.classes else float(np.ptp(dataset.y)) or 1.0
    return summands_of((target / scale for target in targets_of(dataset)), dataset.row_weights())


def prior_rows(sums: Floats, summands: list[Floats]) -> Floats:
    """The smoothing of each target, as a column: each category gets so many more rows, at the overall mean.

    It is the empirical Bayes estimate: the variance within categories over that between them, by one-way analysis of
    variance. `sums` has the total of each summand in each category.
    """
    weights, *targets = summands
    sums = sums[:, sums[0] > 0]
    counts = sums[0]
    if len(counts) < 2:
        return np.full((len(targets), 1), MAX_PRIOR_ROWS)
    total = np.array([np.sum(target * (target / weights)) for target in targets]) * counts.sum() / weights.sum()
    explained = np.sum(sums[1:] * (sums[1:] / counts), axis=1)
    within = np.maximum(total - explained, 0) / max(counts.sum() - len(counts), 1)
    between = (explained - (len(counts) - 1) * within) / (counts.sum() - counts @ counts / counts.sum())
    ratios = np.divide(within, between, out=np.full(len(targets), np.inf), where=between > 0)
    return np.asarray(np.clip(ratios, MIN_PRIOR_ROWS, MAX_PRIOR_ROWS)[:, None])


def smoothed_means(sums: Floats, prior: Floats | float) -> Floats:
    """Each target's mean in each category, less its overall mean."""
    return np.asarray(sums[1:] / (sums[0] + prior))


def _sums(one_hot: OneHot, summands: Iterable[Floats]) -> Floats:
    return np.vstack([one_hot.column_sums(summand[None]) for summand in summands])


def _prior(dataset: Dataset, source: int, sums: Floats, summands: list[Floats]) -> Floats | float:
    """The smoothing. Words overlap, which allows no analysis of variance, and in a large table it hardly matters."""
    is_fixed = dataset.is_large or isinstance(dataset.columns[source], Words)
    return FIXED_PRIOR_ROWS if is_fixed else prior_rows(sums, summands)
