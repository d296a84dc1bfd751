"""Early stopping: the best of the models that a learner passes through."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from mltool.core.arrays import Floats
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Encoded, Model, Stage
from mltool.runtime.run import Goal
from mltool.validation.held_out_loss import held_out_loss

PATIENCE = 3  # Stages without a worthwhile gain.


class EarlyStopping:
    """Follows a held-out loss from stage to stage."""

    def __init__(self, held_out: Dataset, goal: Goal) -> None:
        self.lowest, self._bar, self._gain, self._idle = np.inf, np.inf, 0.0, 0
        self._limit = PATIENCE if goal.metric is None else 2 * PATIENCE  # Other metrics move in fits and starts.
        # Where classes separate, the loss creeps down for ever. A gain must be worth part of one row's loss.
        self._creep = 0.2 / len(held_out) if held_out.classes and goal.metric is None else 0

    def is_best(self, loss: float) -> bool:
        """Whether this stage gains enough to be preferred to a simpler one."""
        gain = self.lowest - loss if self.lowest < np.inf else np.inf
        # Gains that are small but growing, as under a strong penalty, are a start and not an end.
        is_starting, self._gain = gain > 0 and (gain > 2 * self._gain > 0 or self._gain == np.inf), gain
        self._idle += not is_starting
        if is_worthwhile := loss < self._bar or self.lowest == np.inf:
            self._bar, self._idle = loss - max(self._creep, 5e-4 * min(abs(loss), 1e300)), 0
        self.lowest = min(loss, self.lowest)
        return is_worthwhile

    @property
    def is_spent(self) -> bool:
        return self._idle >= self._limit


def stage_of(model: Model, data: Encoded[Any], settings: dict[str, Any]) -> Stage:
    assert data.held_out
    return Stage(model.predict(data.held_out.x), lambda: model, settings)


def best_stage(
    stages: Iterable[Stage], held_out: Dataset, goal: Goal, loss: Callable[[Floats], float] | None = None
) -> Stage:
    patience = EarlyStopping(held_out, goal)
    for stage in stages:
        if patience.is_best(loss(stage.predictions) if loss else held_out_loss(held_out, stage.predictions, goal)):
            best = stage
        if patience.is_spent:
            break
    return best
