"""Features of how strings are spelled, so that misspellings and near neighbours share their evidence.

As in skrub's `StringEncoder`, a truncated singular value decomposition reduces each column's TF-IDF vectors to a few
coordinates. One ridge regression on all the columns adds each one's part of its score. Both are linear, so the model
stores a few numbers for each category or word that it has anyway, and no trigrams.
"""

from typing import Self

import numpy as np
from msgspec import Struct

from mltool.core.arrays import Floats, Singles
from mltool.core.errors import require
from mltool.encoders.cross_fitting import FOLDS, cross_fitting_folds
from mltool.encoders.one_hot import OneHot
from mltool.encoders.target_encoding import scaled_summands, stored_labels, stored_one_hot
from mltool.encoders.tfidf import TfIdf, inverse_norms, ridge_weights, singular_vectors
from mltool.encoders.tree import TreeFeature
from mltool.interfaces.dataset import Categories, Column, Dataset, Words
from mltool.interfaces.learner import Encoder
from mltool.interfaces.output_features import OutputFeature, numbered
from mltool.runtime import spill

MIN_CARDINALITY = 30
COMPONENTS = 12
MAX_COLUMNS = 6  # The most important ones.


class StringColumn(Struct, frozen=True):
    """What each category or word of a column adds to each feature. A row's sum is divided by the norm of its `idf`."""

    source: int
    idf: Singles
    components: Singles
    scores: Singles  # A row for each target.

    def __post_init__(self) -> None:
        require(self.components.shape[1:] == self.scores.shape[1:] == self.idf.shape, "string tables differ in length")

    def features(self, occurrences: OneHot, table: Singles) -> list[TreeFeature]:
        """A feature for each row of `table`."""
        scales = inverse_norms(occurrences, self.idf.astype(np.float64))
        sums = (occurrences.product(row[None].astype(np.float64))[0] for row in table)
        return [TreeFeature(spill.keep(values * scales), self.source) for values in sums]


class StringEncoder(Encoder, frozen=True):
    """Encodes texts, and columns of many categories, as an embedding and a cross-fitted linear score."""

    columns: list[StringColumn] = []

    @classmethod
    def of(cls, dataset: Dataset, ranked: list[int]) -> Self:
        """Fit on the first few columns of strings in `ranked`."""
        sources = [source for source in ranked if _has_many_strings(dataset.columns[source])][:MAX_COLUMNS]
        if not sources:
            return cls()
        matrices = [_tf_idf(dataset.columns[source]) for source in sources]
        weights = ridge_weights(matrices, scaled_summands(dataset))
        return cls(
            [
                StringColumn(
                    source=source,
                    idf=matrix.idf.astype(np.float32),
                    components=matrix.by_label(singular_vectors(matrix, COMPONENTS)).astype(np.float32),
                    scores=matrix.by_label(own_weights).astype(np.float32),
                )
                for source, matrix, own_weights in zip(sources, matrices, weights, strict=True)
            ]
        )

    def encode(self, dataset: Dataset) -> list[TreeFeature]:
        features = []
        for column in self.columns:
            occurrences = stored_one_hot(dataset.columns[column.source])
            features += column.features(occurrences, np.vstack([column.components, column.scores]))
        return features

    def encode_training(self, dataset: Dataset) -> list[TreeFeature]:
        """Score each training row by a regression on the other folds alone."""
        features = []
        for column, scores in zip(self.columns, self._out_of_fold_scores(dataset), strict=True):
            features += column.features(stored_one_hot(dataset.columns[column.source]), column.components)
            features += [TreeFeature(values, column.source) for values in scores]
        return features

    def _out_of_fold_scores(self, dataset: Dataset) -> list[Floats]:
        if not self.columns:
            return []
        matrices = [_tf_idf(dataset.columns[column.source]) for column in self.columns]
        summands = scaled_summands(dataset)
        folds = cross_fitting_folds(dataset)
        scores = [spill.empty((len(summands) - 1, len(dataset))) for _ in matrices]
        for in_fold in (folds == fold for fold in range(FOLDS)):
            weights = ridge_weights(matrices, [summand * ~in_fold for summand in summands])
            for own_scores, matrix, own_weights in zip(scores, matrices, weights, strict=True):
                np.copyto(own_scores, matrix.times(own_weights), where=in_fold)
        return scores

    def output_features(self, dataset: Dataset) -> list[OutputFeature]:
        features = []
        for column in self.columns:
            name = dataset.columns[column.source].name
            embedding = numbered(f"{name} embedding", len(column.components))
            scores = numbered(f"{name} score", len(column.scores))
            features += [OutputFeature.of(dataset, column.source, "embedding", name=name) for name in embedding]
            features += [OutputFeature.of(dataset, column.source, "score", name=name) for name in scores]
        return features


def _has_many_strings(column: Column) -> bool:
    return isinstance(column, Categories | Words) and len(stored_labels(column)) >= MIN_CARDINALITY


def _tf_idf(column: Column) -> TfIdf:
    return TfIdf(stored_one_hot(column), stored_labels(column))
