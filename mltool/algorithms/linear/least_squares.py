from typing import Annotated

from msgspec import Meta

from mltool.algorithms.linear.inference import LeastSquaresFit, least_squares
from mltool.core.dataset import Dataset, Task
from mltool.core.learner import Encoded, Learner
from mltool.core.run import Run
from mltool.features.rarities import without_rare_words
from mltool.features.standardized import Design, Standardized


class LeastSquares(Learner, frozen=True):
    """Ordinary least squares, with standard errors (Legendre, 1805). Redundant columns share their effect."""

    tasks = {Task.REGRESSION}
    view = Standardized

    intercept: Annotated[bool, Meta(description="Fit a constant term")] = True

    def fit_view(self, dataset: Dataset) -> Standardized:
        return without_rare_words(dataset)

    def fit(self, data: Encoded[Design], run: Run) -> LeastSquaresFit:
        return least_squares(data, self.intercept, run)
