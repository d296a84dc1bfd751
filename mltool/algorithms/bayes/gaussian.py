"""Gaussian naive Bayes."""

import numpy as np

from mltool.algorithms.bayes.base import BayesLearner, Smoothing
from mltool.algorithms.bayes.class_statistics import ClassStatistics, ratio
from mltool.algorithms.bayes.naive_model import NaiveBayesModel
from mltool.core.arrays import Floats
from mltool.encoders.discrete import DiscreteEncoder, DiscreteMatrix
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Encoded
from mltool.runtime.run import Run

ADDED_VARIANCE = 0.01  # Of a one-hot feature, so that a rare one cannot outvote everything else.


class GaussianNaiveBayesModel(NaiveBayesModel, frozen=True):
    """A Gaussian naive Bayes model.

    Each category or word is a number that is 0 or 1, with the same variance in every class.
    """

    def log_likelihood(self, x: DiscreteMatrix) -> Floats:
        weights = np.empty(self.statistics.tokens.shape)
        log_likelihood = self.gaussian_log_likelihood(x, np.ones(len(x.numbers), bool))
        for span in x.variable_tokens:
            counts = self.statistics.tokens[:, span]
            # Each category carries the evidence of all zeros, so that a missing value has none.
            weights[:, span] = sum(self._linear_terms(counts, counts.sum(axis=1)))
        for span in x.word_tokens:
            weights[:, span], of_zeros = self._linear_terms(self.statistics.tokens[:, span], self.statistics.rows)
            log_likelihood += of_zeros
        x.tokens.add_product(weights, log_likelihood)
        return log_likelihood

    def _linear_terms(self, counts: Floats, rows: Floats) -> tuple[Floats, Floats]:
        """The evidence that each one-hot feature adds by being 1, and that of all being 0."""
        means = (counts + self.smoothing * ratio(counts.sum(axis=0), rows.sum())) / (rows[:, None] + self.smoothing)
        slopes = means / (self.statistics.priors @ (means * (1 - means)) + ADDED_VARIANCE)
        return slopes, -(slopes * means).sum(axis=1, keepdims=True) / 2


class GaussianBayes(BayesLearner, frozen=True):
    """Naive Bayes with a Gaussian for every column in every class (Duda and Hart, 1973)."""

    smoothing: Smoothing = 1.0

    def fit_encoder(self, dataset: Dataset) -> DiscreteEncoder:
        return DiscreteEncoder.with_bags_of_words(dataset, bins=0)

    def fit(self, data: Encoded[DiscreteMatrix], run: Run) -> GaussianNaiveBayesModel:
        return self.calibrated(GaussianNaiveBayesModel(1.0, ClassStatistics.of(data.x, run), self.smoothing), data, run)
