from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from msgspec import Struct

from mltool.core.arrays import Array, Singles

Random: TypeAlias = "np.random.Generator"


class Pass(NamedTuple):
    """A layer's outputs, and the functions that take a gradient back from them."""

    outputs: Array
    to_inputs: Callable[[Array], Array] | None = None  # None in a layer that only ever comes first.
    to_weights: Callable[[Array], Array] | None = None


class Layer(Struct, frozen=True, forbid_unknown_fields=True, tag_field="layer", tag=str.lower):
    def forward(self, x: Array, random: "Random | None") -> Pass:
        """Works in the precision of `x`. There is a source of randomness only in training."""
        raise NotImplementedError


class Weighted(Layer, frozen=True):
    weights: Singles

    def cost(self, outputs: Array) -> int:
        """Roughly the multiplications that gave one row's outputs."""
        return self.weights.size


def drawn_weights(outputs: int, inputs: int, gain: float, random: Random) -> Singles:
    """A row for each output, whose last entry is its bias. The signal's spread is multiplied by `gain`."""
    weights = random.standard_normal((outputs, inputs + 1), np.float32)
    weights *= gain / max(inputs, 1) ** 0.5
    weights[:, -1] = 0
    return weights


def affine(weights: Array, x: Array) -> Array:
    outputs = weights[:, :-1] @ x
    outputs += weights[:, -1:]
    return outputs


def affine_gradient(gradient: Array, x: Array) -> Array:
    result = np.empty((len(gradient), len(x) + 1), gradient.dtype)
    np.matmul(gradient, x.T, out=result[:, :-1])
    result[:, -1] = gradient @ np.ones(x.shape[1], gradient.dtype)
    return result


def sigmoid(x: Array) -> Array:
    """Through tanh, which is quicker than exp and cannot overflow."""
    result = x * 0.5
    np.tanh(result, out=result)
    result *= 0.5
    result += 0.5
    return result
