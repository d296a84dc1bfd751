"""A model that predicts a target."""

import numpy as np

from mltool.core.arrays import Floats
from mltool.core.dataset import Column, Dataset
from mltool.core.errors import require
from mltool.core.learner import Exhibit
from mltool.core.run import Run
from mltool.features.target import Target
from mltool.models.fingerprint import Fingerprint
from mltool.models.trained import TrainedModel
from mltool.validation.conformal import Residuals


class SupervisedModel(TrainedModel, frozen=True):
    kind = "supervised"

    target: Target
    fingerprint: Fingerprint
    residuals: Residuals | None = None  # Of a regression, on held-out rows.
    exhibits: list[Exhibit] = []  # How the model described itself, which may have taken the training rows.
    group_columns: list[str] = []  # Those whose values were held out whole, so that new values are expected.

    def __post_init__(self) -> None:
        require(self.fingerprint.smallest.ndim == 1, "its fingerprint is not a list")

    @property
    def width(self) -> int:
        return len(self.target.baseline)

    def predict(self, columns: list[Column], rows: int, run: Run | None = None) -> Floats:
        dataset = Dataset(columns, np.full(rows, np.nan), len(self.target.labels))
        return self.target.from_model(self.fitted.predict(dataset, run))
