"""Hyperparameter selection along a regularisation path, which gives a model for every value at little extra cost."""

from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from mltool.algorithms.early_stopping import EarlyStopping, stage_of
from mltool.algorithms.linear.linear_model import LinearModel
from mltool.algorithms.linear.sufficient_statistics import SufficientStatistics
from mltool.core.arrays import Floats
from mltool.encoders.linear import DesignMatrix, LinearEncoder
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.dataset import Dataset, Task
from mltool.interfaces.learner import Encoded, Learner, ReportTable, Stage
from mltool.runtime.run import Run
from mltool.validation.held_out_loss import held_out_loss

LOSS_TOLERANCE = 0.002  # The loss may lie flat between the common terms and the rare ones.
WORST_LOSS = 1e300  # Stands for an undefined one, and can be added up.


class PathLearner(Learner, frozen=True):
    """A learner that selects one hyperparameter, `setting`, on validation rows.

    Unless the setting is given, it takes the value whose validation loss is lowest over all the folds.

    Its models have a field `losses`, in which a trial keeps the loss at each value that it reached.
    """

    setting: ClassVar[str]
    grid: ClassVar[Sequence[float]]  # From the simplest model on.
    fallback: ClassVar[float]  # For a table too small to hold rows out.
    patience: ClassVar[int]  # A trial ends once this many values in a row do clearly worse than an earlier one.

    def path(self, data: Encoded[DesignMatrix], values: Sequence[Any], run: Run) -> Iterator[Any]:
        """A model for each value in turn. It may end early where the rest would be the same."""
        raise NotImplementedError

    @property
    def needs_validation(self) -> bool:
        return getattr(self, self.setting) is None

    def with_choices(self, trials: Sequence[Any], growth: float) -> Self:
        if getattr(self, self.setting) is not None:
            return self
        curves = [np.pad(trial.losses, (0, len(self.grid) - len(trial.losses)), "edge") for trial in trials]
        value = self.grid[int(np.sum(curves, axis=0).argmin())] if trials else self.fallback
        return replace(self, **{self.setting: value})

    def stages(self, data: Encoded[DesignMatrix], run: Run) -> Iterator[Stage]:
        for value, model in zip(self.grid, self.path(data, self.grid, run), strict=False):
            yield stage_of(model, data, {self.setting: value})

    def best(
        self, data: Encoded[DesignMatrix], run: Run, path: Callable[[Sequence[Any]], Iterator[Any]] | None = None
    ) -> Any:
        """The model of the path with the lowest validation loss or, with no validation rows, that of the setting.

        `path` stands in for the learner's own, where several searches share some of their work.
        """
        given = getattr(self, self.setting)
        path = path or (lambda values: self.path(data, values, run))
        if data.held_out is None:
            return next(path([self.fallback if given is None else given]))
        values = self.grid if given is None else [given]
        early_stopping = EarlyStopping(self.patience, tolerance=LOSS_TOLERANCE)
        losses: list[float] = []
        for model in path(values):
            run.advance(1 / len(values))
            loss = min(held_out_loss(data.held_out.dataset, model.predict(data.held_out.x), run.goal), WORST_LOSS)
            if early_stopping.update(loss):
                best = model
            losses.append(loss)
            if run.is_past_deadline or early_stopping.should_stop:
                break
        return replace(best, losses=losses)


class PenalisedLinearModel(LinearModel, frozen=True):
    """A linear model fitted with a penalty."""

    penalty: float
    losses: list[float] = []

    @classmethod
    def of(cls, statistics: SufficientStatistics, centred_weights: Floats, penalty: float) -> Self:
        """The regression model with these weights on the centred features."""
        weights, intercepts = statistics.with_intercept(centred_weights)
        return cls(weights, intercepts, "identity", penalty)

    def describe(self, encoder: LinearEncoder, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        kept = {"terms": self.weights.size, "terms_kept": int(np.count_nonzero(self.weights))}
        shrinkage = ReportTable("shrinkage", "Regularisation", [{"penalty": self.penalty, **kept}])
        return [*super().describe(encoder, dataset, labels), shrinkage]


class SparseLearner(PathLearner, frozen=True):
    """Regression that leaves terms out. Its penalty is for a target of unit variance, so any unit suits it."""

    tasks = {Task.REGRESSION}
    encoder = LinearEncoder

    setting = "penalty"
    grid = [10 ** (sixth / 6) for sixth in range(3, -43, -1)]
    fallback = 0.01
    patience = 4

    penalty: (
        Annotated[
            float,
            Meta(ge=0, le=1e6, description="From 0, which keeps every term, to about 1; auto cross-validates"),
            Tune(1e-5, 1),
        ]
        | None
    ) = None

    def fit(self, data: Encoded[DesignMatrix], run: Run) -> PenalisedLinearModel:
        return self.best(data, run)
