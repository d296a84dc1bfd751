import math
from typing import Annotated

from msgspec import Meta

from mltool.algorithms.neural.layers.convolution import Convolution, Flatten, Picture, Pooling
from mltool.algorithms.neural.layers.dense import Activation
from mltool.algorithms.neural.layers.layer import Random, drawn_weights
from mltool.algorithms.neural.network import AnyLayer, Network
from mltool.algorithms.neural.settings import DropoutRate, Units
from mltool.algorithms.neural.shaped import ShapedLearner, dense_block
from mltool.encoders.neural import NeuralInputs
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.learner import Encoded

SHORTEST_POOLED = 6
LAST_SIDE = 8  # Convolutions are added until pooling leaves no longer side than this.
MOST_LAYERS, MOST_GROWTH = 6, 4


class Convolutional(ShapedLearner, frozen=True):
    """Convolutions and max pooling, then a dense layer, for pictures and signals (LeCun and others, 1998)."""

    example = "mltool train digits.csv -t digit -s shape=28x28 -o model.json"
    forms = ("LENGTH", "HEIGHTxWIDTH", "HEIGHTxWIDTHxCHANNELS")
    usual_rate = 0.005
    usual_epochs = (3, 60)
    usual_rows = 40_000

    layers: Annotated[int, Meta(ge=1, le=12, description="Convolutions; auto grows with the shape")] | None = None
    filters: Annotated[
        int, Meta(ge=1, le=256, description="In the first convolution; they double twice"), Tune(8, 32)
    ] = 8
    kernel: Annotated[int, Meta(ge=1, le=31, description="A filter's side; auto is 3, or 5 in a sequence")] | None = (
        None
    )
    units: Units = 64
    dropout: DropoutRate = 0.1

    def hidden(self, data: Encoded[NeuralInputs], random: Random) -> Network:
        *sides, channels = sizes = self.sizes(data.dataset)
        cells, kernel = math.prod(sizes), self.kernel or (3 if min(sides) > 1 else 5)
        body: list[AnyLayer] = [Picture(*sizes)]
        for layer in range(self.layers or min(math.ceil(math.log2(max(2, max(sides) / LAST_SIDE))), MOST_LAYERS)):
            height, width = (kernel if side > 1 else 1 for side in sides)
            inputs, channels = height * width * channels, self.filters * min(2**layer, MOST_GROWTH)
            body.append(Convolution(drawn_weights(channels, inputs, 2**0.5, random), height, width))
            for axis in (1, 2):
                if sides[axis - 1] >= SHORTEST_POOLED:
                    body.append(Pooling(axis))
                    sides[axis - 1] //= 2
            body.append(Activation("relu"))  # After pooling it gives the same, for less work.
        head = dense_block(self.units, channels * math.prod(sides) + data.x.shape[1] - cells, self.dropout, random)
        return Network(cells, [*body, Flatten()] if cells else [], head)
