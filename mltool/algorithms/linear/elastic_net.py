"""The elastic net."""

from collections.abc import Iterator, Sequence
from typing import Annotated

from msgspec import Meta

from mltool.algorithms.linear.coordinate_descent import coordinate_path
from mltool.algorithms.linear.path import PenalisedLinearModel, SparseLearner
from mltool.encoders.linear import DesignMatrix
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.learner import Encoded
from mltool.runtime.run import Run


class ElasticNet(SparseLearner, frozen=True):
    """Least squares with L1 and L2 penalties, which keeps correlated terms together (Zou and Hastie, 2005)."""

    keeps_monotone = True

    l1_ratio: Annotated[
        float, Meta(ge=0, le=1, description="The fraction of the penalty that is L1"), Tune(0.1, 0.99)
    ] = 0.5

    def path(self, data: Encoded[DesignMatrix], values: Sequence[float], run: Run) -> Iterator[PenalisedLinearModel]:
        return coordinate_path(data, values, self.l1_ratio, run)
