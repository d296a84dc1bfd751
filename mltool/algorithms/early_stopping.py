"""Early stopping: keep the step with the lowest validation loss, and stop once better ones no longer come.

`EarlyStopping` is the one rule. A step is a batch of boosting rounds, a neural network's epoch, or a value on a
linear model's regularisation path.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any, Self

from mltool.core.arrays import Floats
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Encoded, FittedModel, Stage
from mltool.runtime.run import Goal
from mltool.validation.held_out_loss import held_out_loss

STAGE_PATIENCE = 3
STAGE_RELATIVE_MIN_DELTA = 5e-4
LARGEST_LOSS = 1e300  # Stands in for an infinite loss in products.


class EarlyStopping:
    """Follows a validation loss, and says which step is the best so far and when to stop.

    - `patience`: stop after this many steps in a row without an improvement.
    - `patience_growth`: but wait at least this fraction of the steps that led up to the best one.
    - `min_delta`, `relative_min_delta`: an improvement beats the best step by both this amount and this fraction.
    - `tolerance`: a loss within this fraction of the lowest also restarts the count, so that a plateau is crossed.
    - `allows_slow_start`: gains that are too small but keep doubling, as under a strong penalty, are not counted.
    """

    def __init__(
        self,
        patience: int,
        *,
        patience_growth: float = 0,
        min_delta: float = 0,
        relative_min_delta: float = 0,
        tolerance: float | None = None,
        allows_slow_start: bool = False,
    ) -> None:
        self._patience = patience
        self._patience_growth = patience_growth
        self._min_delta = min_delta
        self._relative_min_delta = relative_min_delta
        self._tolerance = tolerance
        self._allows_slow_start = allows_slow_start

        self.best_step = 0  # Counted from 1.
        self.steps_waited = 0  # Those that count against the patience.
        self._steps = 0
        self._lowest_loss = math.inf
        self._loss_to_beat = math.inf
        self._best_tie_break = math.inf
        self._last_gain = 0.0

    @classmethod
    def for_stages(cls, held_out: Dataset, goal: Goal) -> Self:
        """The rule for `Learner.stages`, with which boosting and the candidates of `auto` stop."""
        uses_default_loss = goal.metric is None
        # A large table's validation loss is steady, and its stages are long and costly.
        patience = 1 if held_out.is_large else STAGE_PATIENCE
        return cls(
            patience=patience if uses_default_loss else 2 * patience,  # Other metrics are noisier.
            # Where classes are separable, the log loss falls for ever. A gain must be worth part of one row's loss.
            min_delta=0.2 / len(held_out) if held_out.classes and uses_default_loss else 0,
            relative_min_delta=STAGE_RELATIVE_MIN_DELTA * (2 if held_out.is_large else 1),
            allows_slow_start=True,
        )

    def update(self, loss: float, tie_break: float | None = None) -> bool:
        """Record the next step's loss, and return whether that step is now the best. The first always is.

        Between equal losses, as are common with a metric such as accuracy, the lower `tie_break` wins.
        """
        self._steps += 1
        has_finite_loss = self._lowest_loss < math.inf
        if tie_break is not None and self.best_step and loss == self._loss_to_beat:
            is_best = tie_break < self._best_tie_break
        else:
            is_best = loss < self._loss_to_beat or not has_finite_loss
        gain = self._lowest_loss - loss if has_finite_loss else math.inf

        if is_best:
            self.best_step = self._steps
            self._loss_to_beat = loss - max(self._min_delta, self._relative_min_delta * min(abs(loss), LARGEST_LOSS))
            self._best_tie_break = math.inf if tie_break is None else tie_break
        if is_best or self._is_on_plateau(loss):
            self.steps_waited = 0
        elif not self._is_slow_start(gain):
            self.steps_waited += 1
        self._last_gain = gain
        self._lowest_loss = min(self._lowest_loss, loss)
        return is_best

    @property
    def should_stop(self) -> bool:
        """Whether the patience has run out."""
        return self.steps_waited >= max(self._patience, self._patience_growth * self.best_step)

    def _is_on_plateau(self, loss: float) -> bool:
        return self._tolerance is not None and loss <= self._lowest_loss + self._tolerance * abs(self._lowest_loss)

    def _is_slow_start(self, gain: float) -> bool:
        is_first_gain = self._last_gain == math.inf
        return self._allows_slow_start and gain > 0 and (is_first_gain or gain > 2 * self._last_gain > 0)


def stage_of(model: FittedModel, data: Encoded[Any], settings: dict[str, Any]) -> Stage:
    """Wrap a finished model as a `Stage`, with its predictions for the validation rows."""
    assert data.held_out
    return Stage(predictions=model.predict(data.held_out.x), model=lambda: model, settings=settings)


def best_stage(
    stages: Iterable[Stage], held_out: Dataset, goal: Goal, loss_of: Callable[[Floats], float] | None = None
) -> Stage:
    """Run through the stages until early stopping ends them, and return the best.

    `loss_of` scores a stage's predictions, in place of the goal's metric.
    """
    early_stopping = EarlyStopping.for_stages(held_out, goal)
    for stage in stages:
        loss = loss_of(stage.predictions) if loss_of else held_out_loss(held_out, stage.predictions, goal)
        if early_stopping.update(loss):
            best = stage
        if early_stopping.should_stop:
            break
    return best
