"""The interface of learners that take no target. They are fitted, stored and applied as the others are."""

from typing import Any, ClassVar

from mltool.core.arrays import Floats
from mltool.interfaces.learner import FittedModel, Learner


class UnsupervisedFit(FittedModel, frozen=True):
    """A model fitted without a target: clusters, an anomaly detector, or a projection."""

    def outputs(self) -> dict[str, type]:
        """Return the name of each column that `predict` gives, and whether it holds an `int` or a `float`."""
        raise NotImplementedError

    def row_metrics(self, x: Any, outputs: Floats) -> dict[str, Floats]:
        """Return each row's term of the metrics that can be computed row by row, such as reconstruction error."""
        return {}


class UnsupervisedLearner(Learner, frozen=True):
    """A learner that takes no target, and returns an `UnsupervisedFit`."""

    metrics: ClassVar[tuple[str, ...]]  # Those that need no labels, the main one first.
    numbers_only: ClassVar[bool] = False
