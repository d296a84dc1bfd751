"""Fully connected and element-wise layers."""

from typing import Literal, TypeAlias

import numpy as np

from mltool.algorithms.neural.layers.layer import (
    ForwardPass,
    Layer,
    Random,
    TrainableLayer,
    affine,
    affine_gradient,
    sigmoid,
)
from mltool.core.arrays import Array, Singles

ActivationFunction: TypeAlias = Literal["silu", "relu", "tanh", "sigmoid"]
SCALE_RATE_FACTOR = 6  # The scales learn this much faster than other weights.


class Dense(TrainableLayer, frozen=True):
    """A fully connected layer."""

    def forward(self, x: Array, random: "Random | None") -> ForwardPass:
        def input_gradient(gradient: Array) -> Array:
            slopes = self.weights[:, :-1].T
            return np.dot(slopes, gradient) if len(gradient) == 1 else slopes @ gradient  # `@` is slow for one output.

        return ForwardPass(affine(self.weights, x), input_gradient, lambda gradient: affine_gradient(gradient, x))


class InputScaling(TrainableLayer, frozen=True, tag="scale"):
    """Multiplies each input by a learned factor, as a soft feature selection."""

    offset: float = 1  # The factor that a weight of zero gives, and so the one that weight decay leads to.

    def forward(self, x: Array, random: "Random | None") -> ForwardPass:
        factors = (self.offset + SCALE_RATE_FACTOR * self.weights)[:, None]
        return ForwardPass(
            x * factors,
            lambda gradient: gradient * factors,
            lambda gradient: SCALE_RATE_FACTOR * np.vecdot(gradient, x),
        )


class Centre(Layer, frozen=True):
    """Subtracts fixed means, and multiplies by a fixed factor."""

    means: Singles
    factor: float

    def forward(self, x: Array, random: "Random | None") -> ForwardPass:
        return ForwardPass((x - self.means[:, None]) * self.factor, lambda gradient: gradient * self.factor)


class PeriodicEmbedding(TrainableLayer, frozen=True, tag="periodic"):
    """Periodic embeddings of numeric features (Gorishniy, Rubachev and Babenko, 2022).

    It outputs each input, and then sines of it with learned frequencies and phases.
    """

    def forward(self, x: Array, random: "Random | None") -> ForwardPass:
        frequencies, phases = self.weights[..., None]
        angles = frequencies * x
        angles += phases

        def weight_gradient(gradient: Array) -> Array:
            slopes = np.cos(angles)
            slopes *= gradient[len(x) :].reshape(angles.shape)
            return np.array([np.vecdot(slopes, x), slopes @ np.ones(x.shape[1], x.dtype)])

        return ForwardPass(np.concatenate([x, *np.sin(angles)]), None, weight_gradient)


class ColumnwiseDense(TrainableLayer, frozen=True, tag="columnwise"):
    """Follows a `PeriodicEmbedding`, and mixes each number's own waves into fewer. The numbers pass through.

    Its weights are `[number, output, wave]`.
    """

    def forward(self, x: Array, random: "Random | None") -> ForwardPass:
        numbers, outputs, waves = self.weights.shape

        def by_number(rows: Array) -> Array:
            return rows[numbers:].reshape(len(rows) // numbers - 1, numbers, x.shape[1]).swapaxes(0, 1)

        def mixed(weights: Array, rows: Array, size: int) -> Array:
            result = np.empty(((1 + size) * numbers, x.shape[1]), x.dtype)
            result[:numbers] = rows[:numbers]
            np.matmul(weights, by_number(rows), out=by_number(result))
            return result

        return ForwardPass(
            mixed(self.weights, x, outputs),
            lambda gradient: mixed(self.weights.mT, gradient, waves),
            lambda gradient: by_number(gradient) @ by_number(x).mT,
        )


class Activation(Layer, frozen=True):
    """An element-wise activation function."""

    function: ActivationFunction

    def forward(self, x: Array, random: "Random | None") -> ForwardPass:
        if self.function == "relu":
            is_on = (x > 0).astype(x.dtype)
            return ForwardPass(x * is_on, lambda gradient: gradient * is_on)
        if self.function == "tanh":
            y = np.tanh(x)
            return ForwardPass(y, lambda gradient: (1 - y * y) * gradient)
        gate = sigmoid(x)
        if self.function == "sigmoid":
            return ForwardPass(gate, lambda gradient: (1 - gate) * gate * gradient)
        y = x * gate
        return ForwardPass(y, lambda gradient: ((1 - gate) * y + gate) * gradient)


class Dropout(Layer, frozen=True):
    """Inverted dropout: in training, zeroes this fraction of its inputs and scales up the rest."""

    rate: float

    def forward(self, x: Array, random: "Random | None") -> ForwardPass:
        dropped = round(256 * self.rate)  # A random byte for each number is ten times as quick as a random float.
        if random is None or not dropped:
            return ForwardPass(x, lambda gradient: gradient)
        draws = random.bit_generator.random_raw(x.size // 8 + 1).view(np.uint8)[: x.size].reshape(x.shape)
        factors = (draws >= dropped).astype(x.dtype)
        factors *= 256 / (256 - dropped)
        return ForwardPass(x * factors, lambda gradient: gradient * factors)
