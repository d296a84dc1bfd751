"""Linear regression by ordinary least squares."""

from typing import Annotated

from msgspec import Meta

from mltool.algorithms.linear.inference import LeastSquaresFit, least_squares
from mltool.algorithms.linear.monotone import monotone_fit
from mltool.algorithms.losses import SquaredLoss
from mltool.encoders.infrequent import without_rare_words
from mltool.encoders.linear import DesignMatrix, LinearEncoder
from mltool.interfaces.dataset import Dataset, Task
from mltool.interfaces.learner import Encoded, Learner
from mltool.runtime.run import Run


class LeastSquares(Learner, frozen=True):
    """Ordinary least squares, with standard errors (Legendre, 1805). Redundant columns share their effect."""

    tasks = {Task.REGRESSION}
    encoder = LinearEncoder
    keeps_monotone = True

    intercept: Annotated[bool, Meta(description="Fit a constant term")] = True

    def fit_encoder(self, dataset: Dataset) -> LinearEncoder:
        return without_rare_words(dataset)

    def fit(self, data: Encoded[DesignMatrix], run: Run) -> LeastSquaresFit:
        return monotone_fit(lambda data: least_squares(data, self.intercept, run), data, SquaredLoss())
