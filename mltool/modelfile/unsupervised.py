"""A model that has no target."""

from typing import Self, cast

from msgspec.structs import replace

from mltool.algorithms.fitting import Fitted
from mltool.core.arrays import Floats
from mltool.core.errors import UsageError, require_match
from mltool.core.option_names import option
from mltool.interfaces.dataset import Column, Dataset, Task
from mltool.interfaces.unsupervised import UnsupervisedFit, UnsupervisedLearner
from mltool.modelfile.trained import TrainedModel
from mltool.runtime.run import Run


class UnsupervisedModel(TrainedModel, frozen=True):
    """A trained model for clustering, anomaly detection or dimensionality reduction."""

    kind = "unsupervised"

    task: Task

    def __post_init__(self) -> None:
        require_match(
            isinstance(self.structure, UnsupervisedFit) and self.task in self.learner.tasks, "task and algorithm"
        )

    @property
    def learner(self) -> UnsupervisedLearner:
        """The algorithm, with its settings."""
        return cast(UnsupervisedLearner, self.fitted.learner)

    @property
    def structure(self) -> UnsupervisedFit:
        """What it learned, such as clusters or components."""
        return cast(UnsupervisedFit, self.fitted.model)

    @property
    def width(self) -> int:
        return len(self.structure.outputs())

    def predict(self, columns: list[Column], rows: int, run: Run | None = None) -> Floats:
        return self.fitted.predict(Dataset.unlabelled(columns, rows), run)

    def with_threshold(self, threshold: float | None) -> Self:
        """This model with another threshold on its anomaly scores, or unchanged for None."""
        if threshold is None:
            return self
        if self.task != Task.ANOMALY:
            raise UsageError(f"{option('threshold')} needs a model with two classes, or one of anomalies")
        return replace(
            self, fitted=Fitted(self.learner, self.fitted.encoder, replace(self.structure, threshold=threshold))
        )
