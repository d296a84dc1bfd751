import numpy as np

from mltool.algorithms.bayes.independent import Independent
from mltool.algorithms.bayes.posterior import BayesLearner, Smoothing
from mltool.algorithms.bayes.tally import Tally, ratio
from mltool.core.arrays import Floats
from mltool.encoders.discrete import DiscreteEncoder, DiscreteMatrix
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Encoded
from mltool.runtime.run import Run

ADDED_VARIANCE = 0.01  # Of an indicator, so that a rare one cannot outvote everything else.


class NormalCurves(Independent, frozen=True):
    """Each level or word is a number that is 0 or 1, with the same variance in every class."""

    def evidence(self, x: DiscreteMatrix) -> Floats:
        weights, evidence = np.empty(self.tally.tokens.shape), self.normal_evidence(x, np.ones(len(x.numbers), bool))
        for span in x.levels:
            counts = self.tally.tokens[:, span]
            # Each level carries the evidence of all zeros, so that a gap has none.
            weights[:, span] = sum(self._line(counts, counts.sum(axis=1)))
        for span in x.bags:
            weights[:, span], of_zeros = self._line(self.tally.tokens[:, span], self.tally.rows)
            evidence += of_zeros
        x.tokens.add_product(weights, evidence)
        return evidence

    def _line(self, counts: Floats, rows: Floats) -> tuple[Floats, Floats]:
        """The evidence that each indicator adds by being 1, and that of all being 0."""
        means = (counts + self.smoothing * ratio(counts.sum(axis=0), rows.sum())) / (rows[:, None] + self.smoothing)
        slopes = means / (self.tally.priors @ (means * (1 - means)) + ADDED_VARIANCE)
        return slopes, -(slopes * means).sum(axis=1, keepdims=True) / 2


class GaussianBayes(BayesLearner, frozen=True):
    """Naive Bayes with a normal curve for every column in every class (Duda and Hart, 1973)."""

    smoothing: Smoothing = 1.0

    def fit_encoder(self, dataset: Dataset) -> DiscreteEncoder:
        return DiscreteEncoder.with_bags(dataset, ranges=0)

    def fit(self, data: Encoded[DiscreteMatrix], run: Run) -> NormalCurves:
        return self.calibrated(NormalCurves(1.0, Tally.of(data.x, run), self.smoothing), data, run)
