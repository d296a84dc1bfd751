"""A stack of layers, and back-propagation through it."""

from collections.abc import Iterator, Sequence
from typing import Self, TypeAlias

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from mltool.algorithms.losses import Loss
from mltool.algorithms.neural.batches import Batch
from mltool.algorithms.neural.layers.convolution import Convolution, Flatten, Picture, Pooling
from mltool.algorithms.neural.layers.dense import Activation, Centre, Dense, Dropout, Periodic, Scale
from mltool.algorithms.neural.layers.layer import Layer, Pass, Random, Weighted
from mltool.algorithms.neural.layers.recurrent import Memory, Recurrent
from mltool.algorithms.neural.machine import Inference
from mltool.core.arrays import Array, blocks
from mltool.encoders.points import PointMatrix

AnyLayer: TypeAlias = (
    Dense
    | Scale
    | Centre
    | Periodic
    | Activation
    | Dropout
    | Picture
    | Convolution
    | Pooling
    | Flatten
    | Recurrent
    | Memory
    | Inference
)
BLOCK_CELLS, MOST_BLOCK_ROWS = 25_000, 512  # The signals of a block stay in cache.


class Network(Struct, frozen=True, forbid_unknown_fields=True):
    """The body reads the first `reads` inputs. The head reads the body's outputs, and then the other inputs."""

    reads: int
    body: list[AnyLayer]
    head: list[AnyLayer]

    def flat_weights(self) -> Array:
        return np.concatenate([one.weights.ravel() for one in self.body + self.head if isinstance(one, Weighted)])

    def on(self, flat: Array) -> Self:
        """This network with encoders of `flat` as its weights, so that an optimiser can move them all at once."""
        layers, start = self.body + self.head, 0
        for index, layer in enumerate(layers):
            if isinstance(layer, Weighted):
                layers[index] = replace(
                    layer, weights=flat[start : start + layer.weights.size].reshape(layer.weights.shape)
                )
                start += layer.weights.size
        return replace(self, body=layers[: len(self.body)], head=layers[len(self.body) :])

    def outputs(self, x: PointMatrix, precision: type = np.float64) -> Array:
        """A column for each row of `x`. In float64, a row's result does not depend on the rows beside it."""
        return np.hstack([self._passes(block, None)[-1].outputs for block in transposed_blocks(x, precision)])

    def gradient(self, loss: Loss, batch: Batch, random: Random) -> tuple[float, Array]:
        """The weighted sum of the rows' losses, and its gradient by the flat weights."""
        passes = self._passes(batch.x, random)
        scores = passes[-1].outputs
        gradient = (loss.derivatives(batch.y, scores)[0] * batch.weights).astype(scores.dtype, copy=False)
        first = next(index for index, step in enumerate(passes) if step.to_weights)
        parts = []
        for step in reversed(passes[first:]):
            if step.to_weights:
                parts.append(step.to_weights(gradient).ravel())
            if step.to_inputs and step is not passes[first]:
                gradient = step.to_inputs(gradient)
        return float(loss.values(batch.y, scores) @ batch.weights), np.concatenate(parts[::-1])

    def cost(self, inputs: int) -> int:
        """Roughly the multiplications that one row takes."""
        layers = [*self.body, None, *self.head]
        passes = self._passes(np.zeros((inputs, 1), np.float32), None)
        return sum(
            layer.cost(step.outputs) for layer, step in zip(layers, passes, strict=True) if isinstance(layer, Weighted)
        )

    def _passes(self, x: Array, random: "Random | None") -> list[Pass]:
        body = passes_through(self.body, x[: self.reads], random)
        found = body[-1].outputs if body else x
        joined = np.concatenate([found, x[self.reads :]]) if body and len(x) > self.reads else found
        return [
            *body,
            Pass(joined, lambda gradient: gradient[: len(found)]),
            *passes_through(self.head, joined, random),
        ]


def passes_through(layers: Sequence[Layer], x: Array, random: "Random | None" = None) -> list[Pass]:
    passes = []
    for layer in layers:
        passes.append(layer.forward(x, random))
        x = passes[-1].outputs
    return passes


def transposed_blocks(x: PointMatrix, precision: type = np.float64) -> Iterator[Array]:
    size = min(MOST_BLOCK_ROWS, max(32, BLOCK_CELLS // max(x.shape[1], 1)))
    return (np.ascontiguousarray(x[rows].T, precision) for rows in blocks(len(x), size))
