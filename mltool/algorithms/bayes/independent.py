"""The model of the naive Bayes learners, in which each column's evidence simply adds up."""

import numpy as np

from mltool.algorithms.bayes.posterior import Posterior
from mltool.core.arrays import Floats, Mask
from mltool.features.discrete import Coded

FARTHEST = 1e100  # In deviations. Its square is still finite.


class Independent(Posterior, frozen=True):
    """Keeps just the tally, so that models of two batches of rows merge by adding their tallies."""

    smoothing: float

    def normal_evidence(self, x: Coded, used: Mask) -> Floats:
        """Of the numbers that are `used`, each with a normal curve for each class."""
        evidence = np.zeros((len(self.tally.rows), len(x)))
        means, deviations = (part.T[:, :, None] for part in self.tally.numbers.normal_curves(self.smoothing))
        for column, is_used, mean, deviation in zip(x.numbers.values(), used, means, deviations, strict=True):
            if is_used and (np.ptp(mean) or np.ptp(deviation)):
                distances = np.clip((column.values - mean) / deviation, -FARTHEST, FARTHEST)
                surprise = distances**2 / 2 + np.log(deviation)
                # Less the least, so that a wild value cannot drown the other columns by rounding.
                evidence -= np.fmax(surprise - surprise.min(axis=0), 0)
        return evidence
