"""A multilayer perceptron (MLP) for tables, with periodic embeddings of the numeric columns."""

from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from mltool.algorithms.neural.layers.dense import (
    Activation,
    ActivationFunction,
    Dense,
    Dropout,
    InputScaling,
    PeriodicEmbedding,
)
from mltool.algorithms.neural.layers.layer import Random, initial_weights
from mltool.algorithms.neural.network import AnyLayer, NeuralNetwork
from mltool.algorithms.neural.settings import DropoutRate, Layers, Units
from mltool.algorithms.neural.supervised import NetworkLearner
from mltool.encoders.neural import NeuralInputs
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.learner import Encoded

# On fewer rows than these, averaging networks gains much and costs little.
SMALL_TABLE = 2500
MEDIUM_TABLE = 8000
MAX_WAVES = 6
FREQUENCY = 2.0  # The spread of the first frequencies, in radians for each standard deviation.


class _DefaultSize(NamedTuple):
    """The default size of a network."""

    units: int
    waves: int  # Periodic embeddings, for all the numeric columns together.


NARROW = _DefaultSize(units=64, waves=128)
WIDE = _DefaultSize(units=128, waves=64)


class MultilayerPerceptron(NetworkLearner, frozen=True):
    """A multilayer perceptron, with defaults for tables after RealMLP (Holzmüller, Grinsztajn and Steinwart, 2024)."""

    layers: Layers = 2
    units: Units | None = None
    activation: Annotated[ActivationFunction, Meta(description="The hidden layers' activation function")] = "silu"
    dropout: DropoutRate = 0.1
    waves: (
        Annotated[
            int, Meta(ge=0, le=64, description="Periodic embeddings per number; auto falls with columns"), Tune(0, 8)
        ]
        | None
    ) = None

    def default_members(self, rows: int) -> int:
        return 5 if rows < SMALL_TABLE else 3 if rows < MEDIUM_TABLE else 1

    def hidden(self, data: Encoded[NeuralInputs], random: Random) -> NeuralNetwork:
        x = data.x
        size = NARROW if len(data.x) < MEDIUM_TABLE else WIDE
        numbers = x.numbers.shape[1]
        units = self.units or size.units
        shape = (min(size.waves // max(numbers, 1), MAX_WAVES) if self.waves is None else self.waves, numbers)
        waves = np.array([random.normal(0, FREQUENCY, shape), random.uniform(-np.pi, np.pi, shape)], np.float32)
        width = x.shape[1] + waves[0].size
        head: list[AnyLayer] = [InputScaling(np.zeros(width, np.float32))]
        for inputs in [width] + [units] * (self.layers - 1):
            head += [
                Dense(initial_weights(units, inputs, 1, random)),
                Activation(self.activation),
                Dropout(self.dropout),
            ]
        return NeuralNetwork(numbers, [PeriodicEmbedding(waves)] if waves.size else [], head)
