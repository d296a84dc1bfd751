"""The model of the naive Bayes learners, in which each column's evidence simply adds up."""

import numpy as np

from mltool.algorithms.bayes.posterior import Posterior
from mltool.core.arrays import Floats, Mask, blocks
from mltool.encoders.discrete import DiscreteMatrix

GROUP_CELLS = 1 << 15  # Short columns are taken many at a time.
FARTHEST = 1e100  # In deviations. Its square is still finite.


class Independent(Posterior, frozen=True):
    """Keeps just the tally, so that models of two batches of rows merge by adding their tallies."""

    smoothing: float

    def normal_evidence(self, x: DiscreteMatrix, used: Mask) -> Floats:
        """Of the numbers that are `used`, each with a normal curve for each class."""
        evidence = np.zeros((len(self.tally.rows), len(x)))
        means, deviations = (part.T[:, :, None] for part in self.tally.numbers.normal_curves(self.smoothing))
        columns = [column.values for column in x.numbers.values()]
        telling = np.flatnonzero(used & (np.ptp(means, axis=1) + np.ptp(deviations, axis=1) > 0)[:, 0])
        for group in blocks(len(telling), max(1, GROUP_CELLS // max(evidence.size, 1))) if len(telling) else []:
            at = telling[group]
            values = np.array([columns[index] for index in at])[:, None]
            distances = np.clip((values - means[at]) / deviations[at], -FARTHEST, FARTHEST)
            surprise = distances**2 / 2 + np.log(deviations[at])
            # Less the least, so that a wild value cannot drown the other columns by rounding.
            evidence -= np.fmax(surprise - surprise.min(axis=1, keepdims=True), 0).sum(axis=0)
        return evidence
