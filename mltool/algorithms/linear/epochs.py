"""Passes over the rows in random order, which gradient descent and the perceptron share."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np

from mltool.algorithms.linear.hyperplane import Hyperplane
from mltool.algorithms.losses import Link
from mltool.core.arrays import Floats, blocks, shuffled
from mltool.encoders.linear import DesignMatrix
from mltool.interfaces.learner import Encoded
from mltool.kernels.linear import step_through
from mltool.runtime import spill
from mltool.runtime.run import Run

ROWS_A_CALL = 16_384
RULES = {"identity": 0, "logit": 1, "perceptron": 2}  # As the kernel numbers them.


class Epochs:
    """A point that steps, and its average over the steps. It has a row for each output, with the intercept last."""

    def __init__(self, data: Encoded[DesignMatrix], rule: Link | Literal["perceptron"], batch: int, run: Run) -> None:
        x, self._rule, self._batch, self._random = data.x, RULES[rule], batch, run.random()
        self._run, self._weights = run, np.ascontiguousarray(data.dataset.row_weights())
        numbers = spill.empty((len(x), len(x.unscaled)), shuffled=True)
        self.lengths = np.diff(x.indicators.starts) + 1.0  # Each row's, squared.
        for rows in x.blocks():
            numbers[rows] = x.block(rows).numbers.T
            self.lengths[rows] += np.vecdot(numbers[rows], numbers[rows])
            spill.trim()
        table = numbers, x.indicators.starts, x.indicators.ids, np.ascontiguousarray(data.y)
        self._step: Callable[..., int] = partial(step_through, *table)
        # A row bears its share of the penalty on the terms that it has, so that a step need touch no others.
        counts = x.indicators.column_sums(np.ones((1, len(x))))[0]
        self._shares = 1 / np.concatenate([np.full(numbers.shape[1], len(x)), np.maximum(counts, 1), [np.inf]])
        self.start(np.zeros((data.classes if data.classes > 2 else 1, x.width + 1)))

    def start(self, point: Floats) -> None:
        self.point, self._lag, self.steps = point.copy(), np.zeros(point.shape), 0

    def run(self, rate: float = 1.0, penalty: float = 0.0, curvature: float = 0.0) -> int:
        """One pass; how many rows moved the point. A row's step is cut short where it would overshoot."""
        order = shuffled(len(self.lengths), self._random)
        rates = rate * self._weights / np.maximum(1, rate * curvature * self._weights * self.lengths)
        decays, moved = np.minimum(rate * penalty * self._shares, 1 / self._batch), 0
        for part in blocks(len(order), self._batch * max(1, ROWS_A_CALL // self._batch)):
            self._run.advance(0)
            spill.trim()
            moved += self._step(rates, decays, order[part], self._batch, self._rule, self.point, self._lag, self.steps)
            self.steps += -(-len(order[part]) // self._batch)
        return moved

    def average(self) -> Floats:
        return self.point - self._lag / self.steps


def as_hyperplane(point: Floats, link: Link) -> Hyperplane:
    return Hyperplane(point[:, :-1].copy(), point[:, -1].copy(), link)
