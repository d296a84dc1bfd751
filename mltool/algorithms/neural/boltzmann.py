"""The arithmetic of restricted and deep Boltzmann machines, which have layers of binary units.

A coupling is the weight matrix between two layers, with a row for each upper unit and a column for each lower one. Its
last row and last column hold the biases.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mltool.algorithms.neural.layers.layer import ForwardPass, Layer, Random, affine, affine_gradient, sigmoid
from mltool.core.arrays import Array, Singles

MEAN_FIELD_SWEEPS = 5


def input_from_below(coupling: Array, below: Array) -> Array:
    """Return the input that each upper unit gets from the layer below."""
    return affine(coupling[:-1], below)


def input_from_above(coupling: Array, above: Array) -> Array:
    """Return the input that each lower unit gets from the layer above."""
    return affine(coupling.T[:-1], above)


def sample_units(probabilities: Array, random: Random) -> Array:
    """Sample binary units that are on with these probabilities."""
    return (random.random(probabilities.shape, np.float32) < probabilities).astype(probabilities.dtype)


def correlations(below: Array, above: Array) -> Array:
    """Return how often each pair of units is on together, over the rows: minus the energy's gradient by a coupling."""
    return affine_gradient(np.vstack([above, np.ones_like(above[:1])]), below)


class RestrictedBoltzmannMachine(NamedTuple):
    """A restricted Boltzmann machine (RBM).

    `up` and `down` multiply the input of the hidden and of the visible layer. They are 2 in pre-training for a layer
    that will get input from both sides in a deep machine.
    """

    coupling: Array
    up: int = 1
    down: int = 1

    def hidden(self, visible: Array) -> Array:
        """Return the probability that each hidden unit is on."""
        return sigmoid(self.up * input_from_below(self.coupling, visible))

    def visible(self, hidden: Array) -> Array:
        """Return the probability that each visible unit is on."""
        return sigmoid(self.down * input_from_above(self.coupling, hidden))

    def gradient(self, visible: Array, random: Random) -> tuple[float, Array]:
        """Return the squared reconstruction error, and the gradient by one step of contrastive divergence (Hinton,
        2002).
        """
        hidden = self.hidden(visible)
        reconstruction = self.visible(sample_units(hidden, random))
        gradient = correlations(reconstruction, self.hidden(reconstruction)) - correlations(visible, hidden)
        return float(np.square(reconstruction - visible).sum()), gradient.ravel()


def mean_field(couplings: Sequence[Array], visible: Array) -> tuple[Array, Array]:
    """Return the probability that each unit of the middle and the top layer is on, by mean-field inference."""
    lower, upper = couplings
    from_below = input_from_below(lower, visible)
    middle = sigmoid(2 * from_below)
    for _ in range(MEAN_FIELD_SWEEPS):
        middle = sigmoid(from_below + input_from_above(upper, sigmoid(input_from_below(upper, middle))))
    return middle, sigmoid(input_from_below(upper, middle))


class PersistentChains:
    """Estimates a deep Boltzmann machine's gradient, from Gibbs chains that persist from batch to batch."""

    def __init__(self, couplings: Sequence[Array]) -> None:
        self._couplings = couplings
        self._chains: Array | None = None  # The middle layer's states.

    def gradient(self, visible: Array, random: Random) -> tuple[float, Array]:
        """Return the squared reconstruction error, and the gradient of minus the log likelihood's variational bound."""
        lower, upper = self._couplings
        middle, top = mean_field(self._couplings, visible)
        chains = sample_units(middle, random) if self._chains is None else self._chains
        bottoms, tops = (
            sample_units(sigmoid(field), random)
            for field in (input_from_above(lower, chains), input_from_below(upper, chains))
        )
        middles = sigmoid(input_from_below(lower, bottoms) + input_from_above(upper, tops))
        self._chains = sample_units(middles, random)
        rows_per_chain = visible.shape[1] / chains.shape[1]
        gradients = [
            rows_per_chain * correlations(bottoms, middles) - correlations(visible, middle),
            rows_per_chain * correlations(middles, tops) - correlations(middle, top),
        ]
        return float(np.square(sigmoid(input_from_above(lower, middle)) - visible).sum()), np.concatenate(
            gradients, axis=None
        )


class MeanFieldLayer(Layer, frozen=True, tag="inference"):
    """A fixed layer that outputs its inputs, and then the mean-field probabilities of a deep machine's top layer."""

    couplings: tuple[Singles, Singles]

    def forward(self, x: Array, random: "Random | None") -> ForwardPass:
        return ForwardPass(np.concatenate([x, mean_field(self.couplings, x)[1]]))
