from typing import Annotated

from msgspec import Meta

from mltool.algorithms.linear.descent import descend
from mltool.algorithms.linear.hyperplane import Hyperplane
from mltool.algorithms.losses import LogLoss
from mltool.core.algorithm import Tune
from mltool.core.dataset import Task
from mltool.core.learner import Encoded, Learner
from mltool.core.run import Run
from mltool.features.standardized import Design, Standardized


class Logistic(Learner, frozen=True):
    """Logistic regression, multinomial for more than two classes (Cox, 1958)."""

    tasks = {Task.CLASSIFICATION}
    view = Standardized

    penalty: Annotated[float, Meta(ge=0, le=1e12, description="Strength of the L2 penalty; 1/C"), Tune(1e-3, 1e3)] = 1.0

    def fit(self, data: Encoded[Design], run: Run) -> Hyperplane:
        return descend(data, LogLoss(data.classes), self.penalty, run)
