"""A stack of layers, and back-propagation through it."""

from collections.abc import Iterator, Sequence
from typing import Self, TypeAlias

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from mltool.algorithms.losses import Loss
from mltool.algorithms.neural.batches import MiniBatch
from mltool.algorithms.neural.boltzmann import MeanFieldLayer
from mltool.algorithms.neural.layers.convolution import Convolution, Flatten, ImageInput, MaxPooling
from mltool.algorithms.neural.layers.dense import (
    Activation,
    Centre,
    ColumnwiseDense,
    Dense,
    Dropout,
    InputScaling,
    PeriodicEmbedding,
)
from mltool.algorithms.neural.layers.layer import ForwardPass, Layer, Random, TrainableLayer
from mltool.algorithms.neural.layers.recurrent import ElmanLayer, LstmLayer
from mltool.core.arrays import Array, blocks
from mltool.encoders.points import PointMatrix

AnyLayer: TypeAlias = (
    Dense
    | InputScaling
    | Centre
    | PeriodicEmbedding
    | ColumnwiseDense
    | Activation
    | Dropout
    | ImageInput
    | Convolution
    | MaxPooling
    | Flatten
    | ElmanLayer
    | LstmLayer
    | MeanFieldLayer
)
BLOCK_CELLS = 25_000  # The activations of a block stay in cache.
MAX_BLOCK_ROWS = 512


class NeuralNetwork(Struct, frozen=True, forbid_unknown_fields=True):
    """A network in two parts: a body, such as convolutions or embeddings, and a head of dense layers.

    The body reads the first `body_inputs` inputs. The head reads the body's outputs, and then the other inputs.
    """

    body_inputs: int = field(name="reads")
    body: list[AnyLayer]
    head: list[AnyLayer]

    def flat_weights(self) -> Array:
        """Return all the trainable weights as one vector."""
        return np.concatenate(
            [layer.weights.ravel() for layer in self.body + self.head if isinstance(layer, TrainableLayer)]
        )

    def with_weights(self, flat: Array) -> Self:
        """Return this network with views of `flat` as its weights, so that an optimiser can update them all at once."""
        layers = self.body + self.head
        start = 0
        for index, layer in enumerate(layers):
            if isinstance(layer, TrainableLayer):
                layers[index] = replace(
                    layer, weights=flat[start : start + layer.weights.size].reshape(layer.weights.shape)
                )
                start += layer.weights.size
        return replace(self, body=layers[: len(self.body)], head=layers[len(self.body) :])

    def outputs(self, x: PointMatrix, precision: type = np.float64) -> Array:
        """Return `scores[output, row]`. In float64, a row's result does not depend on the rows beside it."""
        return np.hstack([self._passes(block, None)[-1].outputs for block in transposed_blocks(x, precision)])

    def gradient(self, loss: Loss, batch: MiniBatch, random: Random) -> tuple[float, Array]:
        """Return the weighted sum of the rows' losses, and its gradient with respect to the flat weights."""
        passes = self._passes(batch.x, random)
        scores = passes[-1].outputs
        gradient = (loss.derivatives(batch.y, scores)[0] * batch.weights).astype(scores.dtype, copy=False)
        first = next(index for index, step in enumerate(passes) if step.weight_gradient)
        parts = []
        for step in reversed(passes[first:]):
            if step.weight_gradient:
                parts.append(step.weight_gradient(gradient).ravel())
            if step.input_gradient and step is not passes[first]:
                gradient = step.input_gradient(gradient)
        return float(loss.values(batch.y, scores) @ batch.weights), np.concatenate(parts[::-1])

    def cost(self, inputs: int) -> int:
        """Return roughly how many multiplications one row takes."""
        layers = [*self.body, None, *self.head]
        passes = self._passes(np.zeros((inputs, 1), np.float32), None)
        return sum(
            layer.cost(step.outputs)
            for layer, step in zip(layers, passes, strict=True)
            if isinstance(layer, TrainableLayer)
        )

    def _passes(self, x: Array, random: "Random | None") -> list[ForwardPass]:
        body = forward_passes(self.body, x[: self.body_inputs], random)
        body_outputs = body[-1].outputs if body else x
        joined = (
            np.concatenate([body_outputs, x[self.body_inputs :]])
            if body and len(x) > self.body_inputs
            else body_outputs
        )
        return [
            *body,
            ForwardPass(joined, lambda gradient: gradient[: len(body_outputs)]),
            *forward_passes(self.head, joined, random),
        ]


def forward_passes(layers: Sequence[Layer], x: Array, random: "Random | None" = None) -> list[ForwardPass]:
    """Run the layers in turn, and return each one's forward pass."""
    passes = []
    for layer in layers:
        passes.append(layer.forward(x, random))
        x = passes[-1].outputs
    return passes


def transposed_blocks(x: PointMatrix, precision: type = np.float64) -> Iterator[Array]:
    """Yield cache-sized blocks of rows, each as `[input, row]`."""
    size = min(MAX_BLOCK_ROWS, max(32, BLOCK_CELLS // max(x.shape[1], 1)))
    return (np.ascontiguousarray(x[rows].T, precision) for rows in blocks(len(x), size))
