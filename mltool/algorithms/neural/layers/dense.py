"""Layers on flat signals, and those that treat each number alone."""

from typing import Literal, TypeAlias

import numpy as np

from mltool.algorithms.neural.layers.layer import Layer, Pass, Random, Weighted, affine, affine_gradient, sigmoid
from mltool.core.arrays import Array, Singles

Function: TypeAlias = Literal["silu", "relu", "tanh", "sigmoid"]
SCALE_PACE = 6  # The scales learn this much faster than other weights.


class Dense(Weighted, frozen=True):
    def forward(self, x: Array, random: "Random | None") -> Pass:
        def to_inputs(gradient: Array) -> Array:
            slopes = self.weights[:, :-1].T
            return np.dot(slopes, gradient) if len(gradient) == 1 else slopes @ gradient  # `@` is slow for one output.

        return Pass(affine(self.weights, x), to_inputs, lambda gradient: affine_gradient(gradient, x))


class Scale(Weighted, frozen=True):
    """A learned factor for each input, with which a network can mute the useless ones. Zero weights change nothing."""

    def forward(self, x: Array, random: "Random | None") -> Pass:
        factors = (1 + SCALE_PACE * self.weights)[:, None]
        return Pass(
            x * factors, lambda gradient: gradient * factors, lambda gradient: SCALE_PACE * np.vecdot(gradient, x)
        )


class Centre(Layer, frozen=True):
    """Subtracts fixed means, and multiplies by a fixed factor."""

    means: Singles
    factor: float

    def forward(self, x: Array, random: "Random | None") -> Pass:
        return Pass((x - self.means[:, None]) * self.factor, lambda gradient: gradient * self.factor)


class Periodic(Weighted, frozen=True):
    """Each input, then waves of it with learned frequencies and phases (Gorishniy, Rubachev and Babenko, 2022)."""

    def forward(self, x: Array, random: "Random | None") -> Pass:
        frequencies, phases = self.weights[..., None]
        angles = frequencies * x
        angles += phases

        def to_weights(gradient: Array) -> Array:
            slopes = np.cos(angles)
            slopes *= gradient[len(x) :].reshape(angles.shape)
            return np.array([np.vecdot(slopes, x), slopes @ np.ones(x.shape[1], x.dtype)])

        return Pass(np.concatenate([x, *np.sin(angles)]), None, to_weights)


class Activation(Layer, frozen=True):
    function: Function

    def forward(self, x: Array, random: "Random | None") -> Pass:
        if self.function == "relu":
            is_on = (x > 0).astype(x.dtype)
            return Pass(x * is_on, lambda gradient: gradient * is_on)
        if self.function == "tanh":
            y = np.tanh(x)
            return Pass(y, lambda gradient: (1 - y * y) * gradient)
        gate = sigmoid(x)
        if self.function == "sigmoid":
            return Pass(gate, lambda gradient: (1 - gate) * gate * gradient)
        y = x * gate
        return Pass(y, lambda gradient: ((1 - gate) * y + gate) * gradient)


class Dropout(Layer, frozen=True):
    rate: float

    def forward(self, x: Array, random: "Random | None") -> Pass:
        dropped = round(256 * self.rate)  # A random byte for each number is ten times as quick as a random float.
        if random is None or not dropped:
            return Pass(x, lambda gradient: gradient)
        draws = random.bit_generator.random_raw(x.size // 8 + 1).view(np.uint8)[: x.size].reshape(x.shape)
        factors = (draws >= dropped).astype(x.dtype)
        factors *= 256 / (256 - dropped)
        return Pass(x * factors, lambda gradient: gradient * factors)
