"""Passes over the rows in random order, which gradient descent and the perceptron share."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np

from mltool.algorithms.linear.linear_model import LinearModel
from mltool.algorithms.losses import Link
from mltool.core.arrays import Floats, blocks, shuffled_order
from mltool.encoders.linear import DesignMatrix
from mltool.interfaces.learner import Encoded
from mltool.kernels.linear import step_through
from mltool.runtime import spill
from mltool.runtime.run import Run

ROWS_PER_CALL = 16_384
RULES = {"identity": 0, "logit": 1, "perceptron": 2}  # As the kernel numbers them.


class EpochRunner:
    """Runs epochs of stochastic updates, and keeps the weights' average over the steps.

    `point` holds the weights: a row for each output, with the intercept last.
    """

    def __init__(self, data: Encoded[DesignMatrix], rule: Link | Literal["perceptron"], batch: int, run: Run) -> None:
        x = data.x
        self._rule = RULES[rule]
        self._batch = batch
        self._random = run.random()
        self._run = run
        self._weights = np.ascontiguousarray(data.dataset.row_weights())
        numbers = spill.empty((len(x), len(x.unscaled)), shuffled=True)
        self.lengths = np.diff(x.one_hot.starts) + 1.0  # Each row's squared norm.
        for rows in x.blocks():
            numbers[rows] = x.block(rows).numbers.T
            self.lengths[rows] += np.vecdot(numbers[rows], numbers[rows])
            spill.trim()
        table = numbers, x.one_hot.starts, x.one_hot.ids, np.ascontiguousarray(data.y)
        self._step: Callable[..., int] = partial(step_through, *table)
        # A row bears its part of the penalty on the terms that it has, so that a step need touch no others.
        counts = x.one_hot.column_sums(np.ones((1, len(x))))[0]
        self._penalty_fractions = 1 / np.concatenate(
            [np.full(numbers.shape[1], len(x)), np.maximum(counts, 1), [np.inf]]
        )
        self.start(np.zeros((data.classes if data.classes > 2 else 1, x.width + 1)))

    def start(self, point: Floats) -> None:
        """Start again from these weights."""
        self.point = point.copy()
        self._lag = np.zeros(point.shape)
        self.steps = 0

    def run(self, rate: float = 1.0, penalty: float = 0.0, curvature: float = 0.0) -> int:
        """Run one epoch, and return how many rows changed the weights. A step is cut short where it would overshoot."""
        order = shuffled_order(len(self.lengths), self._random)
        rates = rate * self._weights / np.maximum(1, rate * curvature * self._weights * self.lengths)
        decays = np.minimum(rate * penalty * self._penalty_fractions, 1 / self._batch)
        moved = 0
        for part in blocks(len(order), self._batch * max(1, ROWS_PER_CALL // self._batch)):
            self._run.advance(0)
            spill.trim()
            moved += self._step(rates, decays, order[part], self._batch, self._rule, self.point, self._lag, self.steps)
            self.steps += -(-len(order[part]) // self._batch)
        return moved

    def average(self) -> Floats:
        """The weights averaged over every step since `start` (Polyak averaging)."""
        return self.point - self._lag / self.steps


def as_linear_model(point: Floats, link: Link) -> LinearModel:
    """The linear model of weights whose last column is the intercept."""
    return LinearModel(point[:, :-1].copy(), point[:, -1].copy(), link)
