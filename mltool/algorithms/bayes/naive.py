import math

import numpy as np

from mltool.algorithms.bayes.independent import Independent
from mltool.algorithms.bayes.posterior import BayesLearner, RangeCount, Smoothing, usual_ranges
from mltool.algorithms.bayes.tally import Tally, level_chances, log_token_shares
from mltool.core.arrays import Floats, Mask
from mltool.core.dataset import Dataset, Dates
from mltool.core.learner import Encoded
from mltool.core.run import Run
from mltool.features.discrete import Coded, Discrete
from mltool.features.variables import Ranges
from mltool.validation.distributions import normal_below


class ColumnByColumn(Independent, frozen=True):
    is_normal: Mask  # For each number. The others are read by their ranges.

    def evidence(self, x: Coded) -> Floats:
        weights, evidence = np.zeros(self.tally.tokens.shape), self.normal_evidence(x, self.is_normal)
        is_normal = dict(zip(x.numbers, self.is_normal, strict=True))
        for variable, span in zip(x.view.variables, x.levels, strict=True):
            if not (isinstance(variable, Ranges) and is_normal[variable.source]):
                weights[:, span] = np.log(level_chances(self.tally.tokens[:, span], self.smoothing))
        for span in x.bags:
            weights[:, span] = log_token_shares(self.tally.tokens[:, span], self.smoothing)
        x.tokens.add_product(weights, evidence)
        return evidence


class NaiveBayes(BayesLearner, frozen=True):
    """Naive Bayes with each column by its kind: a normal curve for a number that has that shape, shares for
    ranges and categories, and a bag of words for text (John and Langley, 1995)."""

    smoothing: Smoothing = 1.0
    ranges: RangeCount | None = None

    def fit_view(self, dataset: Dataset) -> Discrete:
        return Discrete.with_bags(dataset, self.ranges or usual_ranges(len(dataset)))

    def fit(self, data: Encoded[Coded], run: Run) -> ColumnByColumn:
        x, tally = data.x, Tally.of(data.x, run)
        means, deviations = tally.numbers.normal_curves(self.smoothing)
        is_normal, places = np.zeros(len(x.numbers), bool), {source: at for at, source in enumerate(x.numbers)}
        for variable, span in zip(x.view.variables, x.levels, strict=True):
            # Later dates would be far out on every curve.
            if isinstance(variable, Ranges) and not isinstance(x.dataset.columns[variable.source], Dates):
                at = places[variable.source]
                edges = (variable.edges - means[:, at, None]) / deviations[:, at, None]
                is_normal[at] = _looks_normal(tally.tokens[:, span], edges)
        return self.calibrated(ColumnByColumn(1.0, tally, self.smoothing, is_normal), data, run)


def _looks_normal(counts: Floats, edges: Floats) -> bool:
    """Whether normal curves explain the counts in the ranges as well as free shares do, by BIC."""
    below = normal_below(edges)
    expected = counts.sum(axis=1, keepdims=True) * np.maximum(np.diff(below, prepend=0, append=1), 1e-12)
    misfit = counts[counts > 0] @ np.log(counts[counts > 0] / expected[counts > 0])
    return bool(counts.shape[1] > 3 and misfit < math.log(counts.sum()) / 2 * len(counts) * (counts.shape[1] - 3))
