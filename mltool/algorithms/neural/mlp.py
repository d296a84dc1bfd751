from typing import Annotated

import numpy as np
from msgspec import Meta

from mltool.algorithms.neural.layers.dense import Activation, Dense, Dropout, Function, Periodic, Scale
from mltool.algorithms.neural.layers.layer import Random, drawn_weights
from mltool.algorithms.neural.network import AnyLayer, Network
from mltool.algorithms.neural.settings import DropoutRate, Layers, Units
from mltool.algorithms.neural.supervised import NetworkLearner
from mltool.core.algorithm import Tune
from mltool.core.learner import Encoded
from mltool.features.signals import Inputs

SMALL_TABLE = 2500  # Rows below which several narrow networks do better than one wide one.
WAVE_INPUTS, MOST_WAVES = 64, 6
FREQUENCY = 2.0  # The spread of the first frequencies, in radians for each standard deviation.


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
        return 5 if rows < SMALL_TABLE else 1

    def hidden(self, data: Encoded[Inputs], random: Random) -> Network:
        x = data.x
        numbers, units = x.numbers.shape[1], self.units or (64 if len(x) < SMALL_TABLE else 128)
        shape = (min(WAVE_INPUTS // max(numbers, 1), MOST_WAVES) if self.waves is None else self.waves, numbers)
        waves = np.array([random.normal(0, FREQUENCY, shape), random.uniform(-np.pi, np.pi, shape)], np.float32)
        width = x.shape[1] + waves[0].size
        head: list[AnyLayer] = [Scale(np.zeros(width, np.float32))]
        for inputs in [width] + [units] * (self.layers - 1):
            head += [Dense(drawn_weights(units, inputs, 1, random)), Activation(self.activation), Dropout(self.dropout)]
        return Network(numbers, [Periodic(waves)] if waves.size else [], head)
