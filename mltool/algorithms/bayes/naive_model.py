"""The model of the naive Bayes learners, in which each column's evidence simply adds up."""

import numpy as np

from mltool.algorithms.bayes.base import BayesModel
from mltool.core.arrays import Floats, Mask, blocks
from mltool.encoders.discrete import DiscreteMatrix

GROUP_CELLS = 1 << 15  # Short columns are taken many at a time.
MAX_Z_SCORE = 1e100  # In deviations. Its square is still finite.


class NaiveBayesModel(BayesModel, frozen=True):
    """A naive Bayes model: the columns are independent given the class.

    It keeps just the class statistics, so that models of two batches of rows merge by adding them.
    """

    smoothing: float

    def gaussian_log_likelihood(self, x: DiscreteMatrix, used: Mask) -> Floats:
        """The log likelihood of the `used` numbers, each a Gaussian in each class."""
        log_likelihood = np.zeros((len(self.statistics.rows), len(x)))
        means, deviations = (part.T[:, :, None] for part in self.statistics.numbers.gaussians(self.smoothing))
        columns = [column.values for column in x.numbers.values()]
        informative = np.flatnonzero(used & (np.ptp(means, axis=1) + np.ptp(deviations, axis=1) > 0)[:, 0])
        for group in (
            blocks(len(informative), max(1, GROUP_CELLS // max(log_likelihood.size, 1))) if len(informative) else []
        ):
            indices = informative[group]
            values = np.array([columns[index] for index in indices])[:, None]
            z_scores = np.clip((values - means[indices]) / deviations[indices], -MAX_Z_SCORE, MAX_Z_SCORE)
            negative_logs = z_scores**2 / 2 + np.log(deviations[indices])
            # Less the least, so that a wild value cannot drown the other columns by rounding.
            log_likelihood -= np.fmax(negative_logs - negative_logs.min(axis=1, keepdims=True), 0).sum(axis=0)
        return log_likelihood
