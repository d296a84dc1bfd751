"""Layers on images, laid out as `[channel, height, width, row]`. A sequence is an image of height one."""

import itertools
import math
from typing import Literal

import numpy as np

from mltool.algorithms.neural.layers.layer import ForwardPass, Layer, Random, TrainableLayer, affine, affine_gradient
from mltool.core.arrays import Array
from mltool.core.errors import require


class ImageInput(Layer, frozen=True, tag="picture"):
    """Reshapes a row's columns into an image, line by line, with the channels of a pixel side by side."""

    height: int
    width: int
    channels: int

    def forward(self, x: Array, random: "Random | None") -> ForwardPass:
        return ForwardPass(x.reshape(self.height, self.width, self.channels, x.shape[-1]).transpose(2, 0, 1, 3))


class Flatten(Layer, frozen=True):
    """Reshapes each row's image into a vector."""

    def forward(self, x: Array, random: "Random | None") -> ForwardPass:
        return ForwardPass(x.reshape(math.prod(x.shape[:-1]), -1), lambda gradient: gradient.reshape(x.shape))


class Convolution(TrainableLayer, frozen=True):
    """A 2-D convolution with zero padding that keeps the size, computed as one matrix product (im2col)."""

    height: int
    width: int

    def __post_init__(self) -> None:
        is_valid = min(self.height, self.width) >= 1 and self.height * self.width <= self.weights.size
        require(is_valid and self.weights.ndim == 2, "a filter does not match its weights")

    def cost(self, outputs: Array) -> int:
        return self.weights.size * outputs[0].size

    def forward(self, x: Array, random: "Random | None") -> ForwardPass:
        channels, height, width, rows = x.shape
        shifts = itertools.product(range(self.height), range(self.width))
        windows = [np.s_[:, down : down + height, across : across + width] for down, across in shifts]
        middle = windows[self.height // 2 * self.width + self.width // 2]
        padded = np.zeros((channels, height + self.height - 1, width + self.width - 1, rows), x.dtype)
        padded[middle] = x
        patches = np.concatenate([padded[window] for window in windows]).reshape(len(windows) * channels, -1)

        def input_gradient(gradient: Array) -> Array:
            parts = self.weights[:, :-1].T @ gradient.reshape(len(gradient), -1)
            total = np.zeros_like(padded)
            for window, part in zip(windows, parts.reshape(-1, *x.shape), strict=True):
                total[window] += part
            return total[middle]

        outputs = affine(self.weights, patches).reshape(len(self.weights), height, width, rows)
        return ForwardPass(
            outputs, input_gradient, lambda gradient: affine_gradient(gradient.reshape(len(gradient), -1), patches)
        )


class MaxPooling(Layer, frozen=True, tag="pooling"):
    """Max pooling of pairs along the height (axis 1) or the width (axis 2). An odd one at the end is dropped."""

    axis: Literal[1, 2]

    def forward(self, x: Array, random: "Random | None") -> ForwardPass:
        end = x.shape[self.axis] // 2 * 2
        firsts, seconds = ((*[slice(None)] * self.axis, slice(start, end, 2)) for start in (0, 1))

        def input_gradient(gradient: Array) -> Array:
            result = np.empty_like(x) if end == x.shape[self.axis] else np.zeros_like(x)
            np.multiply(gradient, (x[firsts] >= x[seconds]).astype(x.dtype), out=result[firsts])
            np.subtract(gradient, result[firsts], out=result[seconds])
            return result

        return ForwardPass(np.maximum(x[firsts], x[seconds]), input_gradient)
