"""Optimisers, which turn gradients into steps. They overwrite the gradient, to save an array for every batch."""

import numpy as np

from mltool.core.arrays import Array

MOMENTUM = 0.9  # Also Adam's beta 1.
BETA_2 = 0.99
SUBNORMAL_GUARD = 1e-15  # Keeps the sums of an idle weight from decaying to subnormal numbers, which are slow.


class Momentum:
    """Stochastic gradient descent with heavy-ball momentum (Polyak, 1964)."""

    def __init__(self, weights: Array) -> None:
        self._velocity = np.zeros_like(weights)

    def step(self, gradient: Array, learning_rate: float) -> Array:
        """Return the step to subtract from the weights."""
        gradient += SUBNORMAL_GUARD
        self._velocity *= MOMENTUM
        self._velocity += gradient
        return np.multiply(self._velocity, learning_rate, out=gradient)


class Adam(Momentum):
    """Adam: momentum, divided by the root mean square of each weight's recent gradients (Kingma and Ba, 2015)."""

    def __init__(self, weights: Array) -> None:
        super().__init__(weights)
        self._squares = np.zeros_like(weights)
        self._steps = 0

    def step(self, gradient: Array, learning_rate: float) -> Array:
        gradient += SUBNORMAL_GUARD
        self._velocity *= MOMENTUM
        self._velocity += gradient
        self._squares *= BETA_2
        self._squares += np.square(gradient, out=gradient)
        self._steps += 1
        # Bias correction. Both moments are kept as sums, which these factors turn into means.
        velocity_correction, squares_correction = ((1 - beta) / (1 - beta**self._steps) for beta in (MOMENTUM, BETA_2))
        denominators = np.sqrt(self._squares, out=gradient)
        denominators += 1e-8 / squares_correction**0.5
        step = np.divide(self._velocity, denominators, out=gradient)
        step *= learning_rate * velocity_correction / squares_correction**0.5
        return step
