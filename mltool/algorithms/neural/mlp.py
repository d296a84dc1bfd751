from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from mltool.algorithms.neural.layers.dense import Activation, Dense, Dropout, Function, Periodic, Scale
from mltool.algorithms.neural.layers.layer import Random, drawn_weights
from mltool.algorithms.neural.network import AnyLayer, Network
from mltool.algorithms.neural.settings import DropoutRate, Layers, Units
from mltool.algorithms.neural.supervised import NetworkLearner
from mltool.encoders.neural import NeuralInputs
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.learner import Encoded

SMALL_TABLE, MEDIUM_TABLE = 2500, 8000  # On fewer rows, averaging networks gains much and costs little.
MOST_WAVES = 6
FREQUENCY = 2.0  # The spread of the first frequencies, in radians for each standard deviation.


class Size(NamedTuple):
    units: int
    waves: int  # For all the numbers together.


NARROW, WIDE = Size(units=64, waves=128), Size(units=128, waves=64)


class MultilayerPerceptron(NetworkLearner, frozen=True):
    """A multilayer perceptron, with defaults for tables after RealMLP (Holzmüller, Grinsztajn and Steinwart, 2024)."""

    layers: Layers = 2
    units: Units | None = None
    activation: Annotated[Function, Meta(description="What a hidden unit does with its sum")] = "silu"
    dropout: DropoutRate = 0.1
    waves: (
        Annotated[
            int, Meta(ge=0, le=64, description="Learned sine waves of each number; auto falls with columns"), Tune(0, 8)
        ]
        | None
    ) = None

    def usual_members(self, rows: int) -> int:
        return 5 if rows < SMALL_TABLE else 3 if rows < MEDIUM_TABLE else 1

    def hidden(self, data: Encoded[NeuralInputs], random: Random) -> Network:
        x, size = data.x, NARROW if len(data.x) < MEDIUM_TABLE else WIDE
        numbers, units = x.numbers.shape[1], self.units or size.units
        shape = (min(size.waves // max(numbers, 1), MOST_WAVES) if self.waves is None else self.waves, numbers)
        waves = np.array([random.normal(0, FREQUENCY, shape), random.uniform(-np.pi, np.pi, shape)], np.float32)
        width = x.shape[1] + waves[0].size
        head: list[AnyLayer] = [Scale(np.zeros(width, np.float32))]
        for inputs in [width] + [units] * (self.layers - 1):
            head += [Dense(drawn_weights(units, inputs, 1, random)), Activation(self.activation), Dropout(self.dropout)]
        return Network(numbers, [Periodic(waves)] if waves.size else [], head)
