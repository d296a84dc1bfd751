"""Boltzmann machines of binary units in layers. With one hidden layer, such a machine is restricted."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mltool.algorithms.neural.layers.layer import Layer, Pass, Random, affine, affine_gradient, sigmoid
from mltool.core.arrays import Array, Singles

MEAN_FIELD_SWEEPS = 5


def upwards(coupling: Array, below: Array) -> Array:
    """A coupling has a row for each upper unit and a column for each lower one. The last of each holds biases."""
    return affine(coupling[:-1], below)


def downwards(coupling: Array, above: Array) -> Array:
    return affine(coupling.T[:-1], above)


def drawn(chances: Array, random: Random) -> Array:
    return (random.random(chances.shape, np.float32) < chances).astype(chances.dtype)


def agreement(below: Array, above: Array) -> Array:
    """How often units are on together, summed over the rows: minus the energy's gradient by a coupling."""
    return affine_gradient(np.vstack([above, np.ones_like(above[:1])]), below)


class Restricted(NamedTuple):
    """A layer that will get input from both sides in a deep machine gets twice its one side's in pre-training."""

    coupling: Array
    up: int = 1
    down: int = 1

    def hidden(self, visible: Array) -> Array:
        return sigmoid(self.up * upwards(self.coupling, visible))

    def visible(self, hidden: Array) -> Array:
        return sigmoid(self.down * downwards(self.coupling, hidden))

    def gradient(self, visible: Array, random: Random) -> tuple[float, Array]:
        """The squared reconstruction error, and one step of contrastive divergence (Hinton, 2002)."""
        hidden = self.hidden(visible)
        dreamt = self.visible(drawn(hidden, random))
        gradient = agreement(dreamt, self.hidden(dreamt)) - agreement(visible, hidden)
        return float(np.square(dreamt - visible).sum()), gradient.ravel()


def mean_field(couplings: Sequence[Array], visible: Array) -> tuple[Array, Array]:
    """The chance that each unit of the middle and the top layer is on, where each layer suits the other."""
    lower, upper = couplings
    from_below = upwards(lower, visible)
    middle = sigmoid(2 * from_below)
    for _ in range(MEAN_FIELD_SWEEPS):
        middle = sigmoid(from_below + downwards(upper, sigmoid(upwards(upper, middle))))
    return middle, sigmoid(upwards(upper, middle))


class Deep:
    """A machine with two hidden layers, and chains of Gibbs samples that persist from batch to batch."""

    def __init__(self, couplings: Sequence[Array]) -> None:
        self._couplings = couplings
        self._chains: Array | None = None  # The middle layer's states.

    def gradient(self, visible: Array, random: Random) -> tuple[float, Array]:
        """The squared reconstruction error, and an estimate of the gradient of minus the log likelihood's bound."""
        (lower, upper), (middle, top) = self._couplings, mean_field(self._couplings, visible)
        chains = drawn(middle, random) if self._chains is None else self._chains
        bottoms, tops = (drawn(sigmoid(field), random) for field in (downwards(lower, chains), upwards(upper, chains)))
        middles = sigmoid(upwards(lower, bottoms) + downwards(upper, tops))
        self._chains, rows_per_chain = drawn(middles, random), visible.shape[1] / chains.shape[1]
        gradients = [
            rows_per_chain * agreement(bottoms, middles) - agreement(visible, middle),
            rows_per_chain * agreement(middles, tops) - agreement(middle, top),
        ]
        return float(np.square(sigmoid(downwards(lower, middle)) - visible).sum()), np.concatenate(gradients, axis=None)


class Inference(Layer, frozen=True):
    """A fixed layer that gives its inputs, and then a deep machine's beliefs about its top layer."""

    couplings: tuple[Singles, Singles]

    def forward(self, x: Array, random: "Random | None") -> Pass:
        return Pass(np.concatenate([x, mean_field(self.couplings, x)[1]]))
