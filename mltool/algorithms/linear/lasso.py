"""The lasso."""

from collections.abc import Iterator, Sequence

from mltool.algorithms.linear.coordinate_descent import coordinate_path
from mltool.algorithms.linear.path import PenalisedLinearModel, SparseLearner
from mltool.encoders.linear import DesignMatrix
from mltool.interfaces.learner import Encoded
from mltool.runtime.run import Run


class Lasso(SparseLearner, frozen=True):
    """Least squares with an L1 penalty, which sets weak terms to zero (Tibshirani, 1996)."""

    keeps_monotone = True

    def path(self, data: Encoded[DesignMatrix], values: Sequence[float], run: Run) -> Iterator[PenalisedLinearModel]:
        return coordinate_path(data, values, 1.0, run)
