"""The interface of learners that take no target. They are fitted, stored and applied as the others are."""

from typing import Any, ClassVar

from mltool.core.arrays import Floats
from mltool.interfaces.learner import Learner, Model


class UnsupervisedFit(Model, frozen=True):
    """What was found in a table: clusters, a boundary of the usual, or coordinates."""

    def outputs(self) -> dict[str, type]:
        """The name of each column that `predict` gives, and whether it holds an `int` or a `float`."""
        raise NotImplementedError

    def row_metrics(self, x: Any, outputs: Floats) -> dict[str, Floats]:
        """Each row's part in the metrics that need no other row."""
        return {}


class UnsupervisedLearner(Learner, frozen=True):
    example = "mltool train data.csv -o model.json"
    metrics: ClassVar[tuple[str, ...]]  # Those that need no labels, the main one first.
    numbers_only: ClassVar[bool] = False
