from collections.abc import Iterator
from typing import Any

import numpy as np

from mltool.algorithms.bayes.independent import Independent
from mltool.algorithms.bayes.posterior import BayesLearner, RangeCount, Smoothing, usual_ranges
from mltool.algorithms.bayes.tally import Tally, level_chances, log_token_shares, ratio
from mltool.core.arrays import Floats, Ints, Mask
from mltool.encoders.discrete import DiscreteEncoder, DiscreteMatrix
from mltool.encoders.variables import Ranges
from mltool.interfaces.dataset import Dataset, Dates
from mltool.interfaces.learner import Encoded
from mltool.runtime.run import Run
from mltool.validation.distributions import normal_below


class ColumnByColumn(Independent, frozen=True):
    is_normal: Mask  # For each number. The others are read by their ranges.

    def evidence(self, x: DiscreteMatrix) -> Floats:
        weights, evidence = np.zeros(self.tally.tokens.shape), self.normal_evidence(x, self.is_normal)
        is_normal = dict(zip(x.numbers, self.is_normal, strict=True))
        by_shares = [not (isinstance(one, Ranges) and is_normal[one.source]) for one in x.encoder.variables]
        for _, tokens in _by_size(x, by_shares):
            weights[:, tokens] = np.log(level_chances(self.tally.tokens[:, tokens], self.smoothing))
        for span in x.bags:
            weights[:, span] = log_token_shares(self.tally.tokens[:, span], self.smoothing)
        x.tokens.add_product(weights, evidence)
        return evidence


class NaiveBayes(BayesLearner, frozen=True):
    """Naive Bayes with each column by its kind: a normal curve for a number that has that shape, shares for
    ranges and categories, and a bag of words for text (John and Langley, 1995)."""

    smoothing: Smoothing = 1.0
    ranges: RangeCount | None = None

    def fit_encoder(self, dataset: Dataset) -> DiscreteEncoder:
        return DiscreteEncoder.with_bags(dataset, self.ranges or usual_ranges(len(dataset)))

    def fit(self, data: Encoded[DiscreteMatrix], run: Run) -> ColumnByColumn:
        x, tally = data.x, Tally.of(data.x, run)
        means, deviations = tally.numbers.normal_curves(self.smoothing)
        is_normal, places = np.zeros(len(x.numbers), bool), {source: at for at, source in enumerate(x.numbers)}
        # Later dates would be far out on every curve.
        may_be = [
            isinstance(one, Ranges) and type(x.dataset.columns[one.source]) is not Dates for one in x.encoder.variables
        ]
        for variables, tokens in _by_size(x, may_be):
            at = [places[one.source] for one in variables]
            lows, highs = np.array([one.lows for one in variables]), np.array([one.highs for one in variables])
            edges = (highs[:, :-1] / 2 + lows[:, 1:] / 2 - means[:, at, None]) / deviations[:, at, None]
            is_normal[at] = _look_normal(tally.tokens[:, tokens], edges)
        return self.calibrated(ColumnByColumn(1.0, tally, self.smoothing, is_normal), data, run)


def _by_size(x: DiscreteMatrix, is_wanted: list[bool]) -> Iterator[tuple[list[Any], Ints]]:
    """Variables with as many levels as each other, and a row of tokens for each, so that one call serves them all."""
    wanted = np.flatnonzero(is_wanted)
    for size in set(x.sizes[wanted].tolist()):
        alike = wanted[x.sizes[wanted] == size]
        yield [x.encoder.variables[index] for index in alike.tolist()], x.offsets[alike, None] + np.arange(size)


def _look_normal(counts: Floats, edges: Floats) -> Mask:
    """Whether normal curves explain the counts in the ranges as well as free shares do, by BIC.

    The axes are classes, variables and ranges.
    """
    classes, _, ranges = counts.shape
    below = normal_below(edges)
    expected = counts.sum(axis=2, keepdims=True) * np.maximum(np.diff(below, prepend=0, append=1), 1e-12)
    misfits = (counts * np.log(np.where(counts > 0, ratio(counts, expected), 1))).sum(axis=(0, 2))
    return np.asarray((misfits < np.log(counts.sum(axis=(0, 2))) / 2 * classes * (ranges - 3)) & (ranges > 3))
