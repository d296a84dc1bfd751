"""Naive Bayes for columns of mixed kinds."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mltool.algorithms.bayes.base import BayesLearner, BinCount, Smoothing, default_bins
from mltool.algorithms.bayes.class_statistics import (
    ClassStatistics,
    category_probabilities,
    ratio,
    token_log_probabilities,
)
from mltool.algorithms.bayes.naive_model import NaiveBayesModel
from mltool.core.arrays import Floats, Ints, Mask
from mltool.encoders.discrete import DiscreteEncoder, DiscreteMatrix
from mltool.encoders.variables import BinnedVariable
from mltool.interfaces.dataset import Dataset, Dates
from mltool.interfaces.learner import Encoded
from mltool.runtime.run import Run
from mltool.validation.distributions import normal_cdf


class MixedNaiveBayesModel(NaiveBayesModel, frozen=True):
    """A naive Bayes model in which each column is Gaussian, categorical or multinomial."""

    is_normal: Mask  # For each number. The others are read by their bins.

    def log_likelihood(self, x: DiscreteMatrix) -> Floats:
        weights = np.zeros(self.statistics.tokens.shape)
        log_likelihood = self.gaussian_log_likelihood(x, self.is_normal)
        is_normal = dict(zip(x.numbers, self.is_normal, strict=True))
        is_categorical = [
            not (isinstance(variable, BinnedVariable) and is_normal[variable.source])
            for variable in x.encoder.variables
        ]
        for _, tokens in _by_size(x, is_categorical):
            weights[:, tokens] = np.log(category_probabilities(self.statistics.tokens[:, tokens], self.smoothing))
        for span in x.word_tokens:
            weights[:, span] = token_log_probabilities(self.statistics.tokens[:, span], self.smoothing)
        x.tokens.add_product(weights, log_likelihood)
        return log_likelihood


class NaiveBayes(BayesLearner, frozen=True):
    """Naive Bayes with each column by its kind: a Gaussian for a number that has that shape, frequencies for bins and
    categories, and a bag of words for text (John and Langley, 1995).
    """

    smoothing: Smoothing = 1.0
    ranges: BinCount | None = None

    def fit_encoder(self, dataset: Dataset) -> DiscreteEncoder:
        return DiscreteEncoder.with_bags_of_words(dataset, self.ranges or default_bins(len(dataset)))

    def fit(self, data: Encoded[DiscreteMatrix], run: Run) -> MixedNaiveBayesModel:
        x = data.x
        statistics = ClassStatistics.of(data.x, run)
        means, deviations = statistics.numbers.gaussians(self.smoothing)
        is_normal = np.zeros(len(x.numbers), bool)
        number_indices = {source: at for at, source in enumerate(x.numbers)}
        # Later dates would be far out on every curve.
        may_be_normal = [
            isinstance(variable, BinnedVariable) and type(x.dataset.columns[variable.source]) is not Dates
            for variable in x.encoder.variables
        ]
        for variables, tokens in _by_size(x, may_be_normal):
            at = [number_indices[variable.source] for variable in variables]
            lows = np.array([variable.lows for variable in variables])
            highs = np.array([variable.highs for variable in variables])
            edges = (highs[:, :-1] / 2 + lows[:, 1:] / 2 - means[:, at, None]) / deviations[:, at, None]
            is_normal[at] = _look_normal(statistics.tokens[:, tokens], edges)
        return self.calibrated(MixedNaiveBayesModel(1.0, statistics, self.smoothing, is_normal), data, run)


def _by_size(x: DiscreteMatrix, is_wanted: list[bool]) -> Iterator[tuple[list[Any], Ints]]:
    """Yield variables of equal cardinality, with a row of tokens for each, so that one call serves them all."""
    wanted = np.flatnonzero(is_wanted)
    for size in set(x.sizes[wanted].tolist()):
        alike = wanted[x.sizes[wanted] == size]
        yield [x.encoder.variables[index] for index in alike.tolist()], x.offsets[alike, None] + np.arange(size)


def _look_normal(counts: Floats, edges: Floats) -> Mask:
    """Whether Gaussians explain the counts in the bins as well as free frequencies do, by BIC.

    The axes are classes, variables and bins.
    """
    classes, _, bins = counts.shape
    below = normal_cdf(edges)
    expected = counts.sum(axis=2, keepdims=True) * np.maximum(np.diff(below, prepend=0, append=1), 1e-12)
    deviances = (counts * np.log(np.where(counts > 0, ratio(counts, expected), 1))).sum(axis=(0, 2))
    return np.asarray((deviances < np.log(counts.sum(axis=(0, 2))) / 2 * classes * (bins - 3)) & (bins > 3))
