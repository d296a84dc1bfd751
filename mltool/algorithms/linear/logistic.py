"""Logistic regression with an L2 penalty."""

from collections.abc import Iterator, Mapping
from typing import Annotated

from msgspec import Meta

from mltool.algorithms.early_stopping import stage_of
from mltool.algorithms.linear.lbfgs import PATH_TOLERANCE, fit_by_lbfgs
from mltool.algorithms.linear.linear_model import LinearModel
from mltool.algorithms.linear.maximum_likelihood import (
    commonest_levels,
    is_small_enough,
    maximum_likelihood,
    wald_statistics,
)
from mltool.algorithms.linear.monotone import monotone_fit, monotone_path
from mltool.algorithms.losses import LogLoss
from mltool.core.arrays import Floats
from mltool.encoders.linear import DesignMatrix, LinearEncoder
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.dataset import Task
from mltool.interfaces.learner import Encoded, Learner, Stage
from mltool.runtime.run import Run

PENALTIES = [1000.0, 300.0, 100.0, 30.0, 10.0, 3.0, 1.0, 0.3, 0.1, 0.01]


class LogisticModel(LinearModel, frozen=True, omit_defaults=True):
    """A logistic regression, with standard errors if it had no penalty."""

    std_errors: Floats | None = None  # Shaped like `in_original_units`. NaN where there is none.

    def coefficient_statistics(self, coefficients: Floats) -> Mapping[str, Floats]:
        inference = {} if self.std_errors is None else wald_statistics(coefficients, self.std_errors)
        return {**inference, **super().coefficient_statistics(coefficients)}


class Logistic(Learner, frozen=True):
    """Logistic regression, multinomial for more than two classes (Cox, 1958)."""

    tasks = {Task.CLASSIFICATION}
    encoder = LinearEncoder
    keeps_monotone = True

    penalty: Annotated[
        float,
        Meta(ge=0, le=1e12, description="Strength of the L2 penalty, 1/C; 0 gives standard errors"),
        Tune(1e-3, 1e3),
    ] = 1.0

    def fit(self, data: Encoded[DesignMatrix], run: Run) -> LogisticModel:
        loss = LogLoss(data.classes)
        if self.penalty or not is_small_enough(data, run):
            model = monotone_fit(lambda data: fit_by_lbfgs(data, loss, self.penalty, run), data, loss)
            return LogisticModel(model.weights, model.intercepts, model.link)
        found = maximum_likelihood(data, loss, commonest_levels(data), run)
        found.warn_of_unidentified(self, data.dataset, run)
        model = found.centred(data.x)
        std_errors = found.std_errors(data.x, 1 / data.dataset.weight_scale, centre=True)
        return LogisticModel(model.weights, model.intercepts, model.link, std_errors)

    def stages(self, data: Encoded[DesignMatrix], run: Run) -> Iterator[Stage]:
        """From strong penalties to weak ones, each fit starting from the last."""
        loss = LogLoss(data.classes)
        penalties = [value for value in PENALTIES if len(data.y) * 1e-7 <= value <= len(data.y)]

        def path(data: Encoded[DesignMatrix]) -> Iterator[LinearModel]:
            model = None
            for penalty in penalties:
                model = fit_by_lbfgs(data, loss, penalty, run, start=model, tolerance=PATH_TOLERANCE)
                yield model

        for penalty, model in zip(penalties, monotone_path(path, data, loss), strict=True):
            yield stage_of(model, data, {"penalty": penalty})
