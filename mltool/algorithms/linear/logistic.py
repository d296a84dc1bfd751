"""Logistic regression with an L2 penalty."""

from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta

from mltool.algorithms.early_stopping import stage_of
from mltool.algorithms.linear.lbfgs import PATH_TOLERANCE, fit_by_lbfgs
from mltool.algorithms.linear.linear_model import LinearModel
from mltool.algorithms.losses import LogLoss
from mltool.encoders.linear import DesignMatrix, LinearEncoder
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.dataset import Task
from mltool.interfaces.learner import Encoded, Learner, Stage
from mltool.runtime.run import Run

PENALTIES = [1000.0, 300.0, 100.0, 30.0, 10.0, 3.0, 1.0, 0.3, 0.1, 0.01]


class Logistic(Learner, frozen=True):
    """Logistic regression, multinomial for more than two classes (Cox, 1958)."""

    tasks = {Task.CLASSIFICATION}
    encoder = LinearEncoder

    penalty: Annotated[float, Meta(ge=0, le=1e12, description="Strength of the L2 penalty; 1/C"), Tune(1e-3, 1e3)] = 1.0

    def fit(self, data: Encoded[DesignMatrix], run: Run) -> LinearModel:
        return fit_by_lbfgs(data, LogLoss(data.classes), self.penalty, run)

    def stages(self, data: Encoded[DesignMatrix], run: Run) -> Iterator[Stage]:
        """From strong penalties to weak ones, each fit starting from the last."""
        model = None
        for penalty in (value for value in PENALTIES if len(data.y) * 1e-7 <= value <= len(data.y)):
            model = fit_by_lbfgs(
                data=data, loss=LogLoss(data.classes), penalty=penalty, run=run, start=model, tolerance=PATH_TOLERANCE
            )
            yield stage_of(model, data, {"penalty": penalty})
