"""The interface of a layer, and the arithmetic that layers share."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from msgspec import Struct

from mltool.core.arrays import Array, Singles

Random: TypeAlias = "np.random.Generator"


class ForwardPass(NamedTuple):
    """The result of a layer's forward pass: its outputs, and its backward pass as functions of their gradient."""

    outputs: Array
    input_gradient: Callable[[Array], Array] | None = None  # None in a layer that only ever comes first.
    weight_gradient: Callable[[Array], Array] | None = None  # None in a layer with no trainable weights.


class Layer(Struct, frozen=True, forbid_unknown_fields=True, tag_field="layer", tag=str.lower):
    """One layer of a network. Model files know it by its tag: its class's name in lower case, unless it gives one."""

    def forward(self, x: Array, random: "Random | None") -> ForwardPass:
        """Run the forward pass, in the precision of `x`. `random` is given only in training."""
        raise NotImplementedError


class TrainableLayer(Layer, frozen=True):
    """A layer with trainable weights."""

    weights: Singles

    def cost(self, outputs: Array) -> int:
        """Return roughly how many multiplications gave one row's outputs."""
        return self.weights.size


def initial_weights(outputs: int, inputs: int, gain: float, random: Random) -> Singles:
    """Return random initial weights: a row for each output, whose last entry is its bias.

    `gain` is 1 for LeCun initialisation, and the square root of 2 for He's.
    """
    weights = random.standard_normal((outputs, inputs + 1), np.float32)
    weights *= gain / max(inputs, 1) ** 0.5
    weights[:, -1] = 0
    return weights


def affine(weights: Array, x: Array) -> Array:
    """Return `W @ x + b`, where the biases `b` are the last column of `weights`."""
    outputs = weights[:, :-1] @ x
    outputs += weights[:, -1:]
    return outputs


def affine_gradient(gradient: Array, x: Array) -> Array:
    """Return the gradient of `affine` with respect to its weights, given that of its outputs."""
    result = np.empty((len(gradient), len(x) + 1), gradient.dtype)
    np.matmul(gradient, x.T, out=result[:, :-1])
    result[:, -1] = gradient @ np.ones(x.shape[1], gradient.dtype)
    return result


def sigmoid(x: Array) -> Array:
    """Return the logistic function, through tanh, which is quicker than exp and cannot overflow."""
    result = x * 0.5
    np.tanh(result, out=result)
    result *= 0.5
    result += 0.5
    return result
