"""Rules that turn gradients into steps. They overwrite the gradient, which spares an array for every batch."""

import numpy as np

from mltool.core.arrays import Array

MOMENTUM, SQUARES_MEMORY = 0.9, 0.99
TRACE = 1e-15  # Keeps the sums of an idle weight from decaying to subnormal numbers, which are slow.


class Momentum:
    """Stochastic gradient descent with a heavy ball (Polyak, 1964)."""

    def __init__(self, weights: Array) -> None:
        self._velocity = np.zeros_like(weights)

    def step(self, gradient: Array, rate: float) -> Array:
        gradient += TRACE
        self._velocity *= MOMENTUM
        self._velocity += gradient
        return np.multiply(self._velocity, rate, out=gradient)


class Adam(Momentum):
    """Momentum, divided by the recent size of each weight's gradient (Kingma and Ba, 2015)."""

    def __init__(self, weights: Array) -> None:
        super().__init__(weights)
        self._squares, self._steps = np.zeros_like(weights), 0

    def step(self, gradient: Array, rate: float) -> Array:
        gradient += TRACE
        self._velocity *= MOMENTUM
        self._velocity += gradient
        self._squares *= SQUARES_MEMORY
        self._squares += np.square(gradient, out=gradient)
        self._steps += 1
        # Both are kept as sums. These factors make them means over the steps so far.
        of_velocity, of_squares = ((1 - memory) / (1 - memory**self._steps) for memory in (MOMENTUM, SQUARES_MEMORY))
        sizes = np.sqrt(self._squares, out=gradient)
        sizes += 1e-8 / of_squares**0.5
        step = np.divide(self._velocity, sizes, out=gradient)
        step *= rate * of_velocity / of_squares**0.5
        return step
