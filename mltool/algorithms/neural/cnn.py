"""A convolutional neural network, for rows whose numeric columns form an image or a signal."""

import math
from typing import Annotated

from msgspec import Meta

from mltool.algorithms.neural.layers.convolution import Convolution, Flatten, ImageInput, MaxPooling
from mltool.algorithms.neural.layers.dense import Activation
from mltool.algorithms.neural.layers.layer import Random, initial_weights
from mltool.algorithms.neural.network import AnyLayer, NeuralNetwork
from mltool.algorithms.neural.settings import DropoutRate, Units
from mltool.algorithms.neural.shaped import ShapedLearner, dense_block
from mltool.encoders.neural import NeuralInputs
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.learner import Encoded

MIN_POOLED_SIDE = 6
LAST_SIDE = 8  # Convolutions are added until pooling leaves no longer side than this.
MAX_DEFAULT_LAYERS = 6
MAX_FILTER_GROWTH = 4


class Convolutional(ShapedLearner, frozen=True):
    """Convolutions and max pooling, then a dense layer, for images and signals (LeCun and others, 1998)."""

    forms = ("LENGTH", "HEIGHTxWIDTH", "HEIGHTxWIDTHxCHANNELS")
    default_learning_rate = 0.005
    default_epoch_range = (3, 60)
    default_total_rows = 40_000

    layers: Annotated[int, Meta(ge=1, le=12, description="Convolutions; auto grows with the shape")] | None = None
    filters: Annotated[
        int, Meta(ge=1, le=256, description="In the first convolution; they double twice"), Tune(8, 32)
    ] = 8
    kernel: Annotated[int, Meta(ge=1, le=31, description="A filter's side; auto is 3, or 5 in a sequence")] | None = (
        None
    )
    units: Units = 64
    dropout: DropoutRate = 0.1

    def hidden(self, data: Encoded[NeuralInputs], random: Random) -> NeuralNetwork:
        *sides, channels = sizes = self.sizes(data.dataset)
        cells = math.prod(sizes)
        kernel = self.kernel or (3 if min(sides) > 1 else 5)
        body: list[AnyLayer] = [ImageInput(*sizes)]
        for layer in range(
            self.layers or min(math.ceil(math.log2(max(2, max(sides) / LAST_SIDE))), MAX_DEFAULT_LAYERS)
        ):
            height, width = (kernel if side > 1 else 1 for side in sides)
            inputs = height * width * channels
            channels = self.filters * min(2**layer, MAX_FILTER_GROWTH)
            body.append(Convolution(initial_weights(channels, inputs, 2**0.5, random), height, width))
            for axis in (1, 2):
                if sides[axis - 1] >= MIN_POOLED_SIDE:
                    body.append(MaxPooling(axis))
                    sides[axis - 1] //= 2
            body.append(Activation("relu"))  # After pooling it gives the same, for less work.
        head = dense_block(self.units, channels * math.prod(sides) + data.x.shape[1] - cells, self.dropout, random)
        return NeuralNetwork(cells, [*body, Flatten()] if cells else [], head)
