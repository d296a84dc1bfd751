"""A model of clusters, anomalies or coordinates."""

from typing import Self, cast

from msgspec.structs import replace

from mltool.algorithms.fitting import Fitted
from mltool.core.arrays import Floats
from mltool.core.dataset import Column, Dataset, Task
from mltool.core.errors import UsageError, require_match
from mltool.core.run import Run
from mltool.core.unsupervised import Structure, UnsupervisedLearner
from mltool.models.trained import TrainedModel


class UnsupervisedModel(TrainedModel, frozen=True):
    kind = "unsupervised"

    task: Task

    def __post_init__(self) -> None:
        require_match(isinstance(self.structure, Structure) and self.task in self.learner.tasks, "task and algorithm")

    @property
    def learner(self) -> UnsupervisedLearner:
        return cast(UnsupervisedLearner, self.fitted.learner)

    @property
    def structure(self) -> Structure:
        return cast(Structure, self.fitted.model)

    @property
    def width(self) -> int:
        return len(self.structure.outputs())

    def predict(self, columns: list[Column], rows: int, run: Run | None = None) -> Floats:
        return self.fitted.predict(Dataset.unlabelled(columns, rows), run)

    def with_threshold(self, threshold: float | None) -> Self:
        if threshold is None:
            return self
        if self.task != Task.ANOMALY:
            raise UsageError("--threshold needs a model with two classes, or one of anomalies")
        return replace(
            self, fitted=Fitted(self.learner, self.fitted.view, replace(self.structure, threshold=threshold))
        )
