"""A multilayer perceptron (MLP) for tables, with periodic embeddings of the numeric columns."""

from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from mltool.algorithms.losses import LogLoss, Loss
from mltool.algorithms.neural.layers.dense import (
    SCALE_RATE_FACTOR,
    Activation,
    ActivationFunction,
    ColumnwiseDense,
    Dense,
    Dropout,
    InputScaling,
    PeriodicEmbedding,
)
from mltool.algorithms.neural.layers.layer import Random, TrainableLayer, initial_weights
from mltool.algorithms.neural.network import AnyLayer, NeuralNetwork
from mltool.algorithms.neural.settings import DropoutRate, Layers, Units
from mltool.algorithms.neural.supervised import NetworkLearner, TargetTransform
from mltool.core.arrays import Array, Floats
from mltool.encoders.neural import NeuralInputs
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.learner import Encoded

# On fewer rows than these, averaging networks gains much and costs little.
SMALL_TABLE = 2500
MEDIUM_TABLE = 8000
MANY_CLASSES = 10
MAX_WAVES = 8
EMBEDDING_SIZE = 4  # More waves than this are mixed into so many inputs.
FREQUENCY = 3.0  # The spread of the first frequencies, in radians for each standard deviation.
# Multiples of the learning rate.
FREQUENCY_RATE = 6
SCALING_RATE = 10
DENSE_RATE = 10  # Over the square root of the layer's inputs, as in the neural tangent parametrisation.


class _DefaultSize(NamedTuple):
    """The default size of a network."""

    layers: int
    units: int
    waves: int  # Periodic embeddings, for all the numeric columns together.


DEEP = _DefaultSize(layers=3, units=64, waves=256)
WIDE = _DefaultSize(layers=3, units=128, waves=256)  # For many classes.
QUICK = _DefaultSize(layers=2, units=128, waves=64)  # For a large table.


class SmoothedLogLoss(LogLoss, frozen=True):
    """The log loss, with the gradient of label smoothing: a share of each label is spread over all the classes."""

    smoothing: float

    def derivatives(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        gradients, hessians = super().derivatives(y, scores)
        labels = y if self.classes == 2 else y == np.arange(self.classes)[:, None]
        gradients += self.smoothing * (labels - 1 / self.classes)
        return gradients, hessians


class MultilayerPerceptron(NetworkLearner, frozen=True):
    """A multilayer perceptron, with defaults for tables after RealMLP (Holzmüller, Grinsztajn and Steinwart, 2024)."""

    layers: Layers | None = None
    units: Units | None = None
    activation: Annotated[ActivationFunction, Meta(description="The hidden layers' activation function")] = "silu"
    dropout: DropoutRate = 0.1
    waves: (
        Annotated[
            int, Meta(ge=0, le=64, description="Periodic embeddings per number; auto falls with columns"), Tune(0, 8)
        ]
        | None
    ) = None
    label_smoothing: Annotated[
        float, Meta(ge=0, le=0.5, description="Share of each label spread over all classes; it lowers confidence")
    ] = 0

    def default_members(self, rows: int) -> int:
        return 5 if rows < SMALL_TABLE else 3 if rows < MEDIUM_TABLE else 1

    def training_loss(self, readout: TargetTransform) -> Loss:
        is_smoothed = readout.classes and self.label_smoothing
        return SmoothedLogLoss(readout.classes, self.label_smoothing) if is_smoothed else readout.loss

    def rate_factors(self, network: NeuralNetwork) -> Array | None:
        if self.optimiser != "adam":  # Only Adam's steps have one size, whatever the gradient's.
            return None
        layers = (layer for layer in network.body + network.head if isinstance(layer, TrainableLayer))
        return np.concatenate([_rate_factors(layer).ravel() for layer in layers])

    def hidden(self, data: Encoded[NeuralInputs], random: Random) -> NeuralNetwork:
        size = QUICK if data.dataset.is_large else WIDE if data.classes > MANY_CLASSES else DEEP
        numbers = data.x.numbers.shape[1]
        units = self.units or size.units
        waves = min(size.waves // max(numbers, 1), MAX_WAVES) if self.waves is None else self.waves
        width = data.x.shape[1] + numbers * min(waves, EMBEDDING_SIZE)
        # Every factor starts at one, and decays to zero unless its input is of use.
        head: list[AnyLayer] = [InputScaling(np.full(width, 1 / SCALE_RATE_FACTOR, np.float32), offset=0)]
        for inputs in [width] + [units] * ((self.layers or size.layers) - 1):
            head += [
                Dense(initial_weights(units, inputs, 1, random)),
                Activation(self.activation),
                Dropout(self.dropout),
            ]
        return NeuralNetwork(numbers, _embedding(numbers, waves, random), head)


def _embedding(numbers: int, waves: int, random: Random) -> list[AnyLayer]:
    """Return the layers that give each number some learned, smooth functions of itself."""
    if not numbers * waves:
        return []
    shape = (waves, numbers)
    periodic = np.array([random.normal(0, FREQUENCY, shape), random.uniform(-np.pi, np.pi, shape)], np.float32)
    if waves <= EMBEDDING_SIZE:
        return [PeriodicEmbedding(periodic)]
    mixing = random.uniform(-1, 1, (numbers, EMBEDDING_SIZE, waves)) / waves**0.5
    return [PeriodicEmbedding(periodic), ColumnwiseDense(mixing.astype(np.float32))]


def _rate_factors(layer: TrainableLayer) -> Array:
    """Return a multiple of the learning rate for each of a layer's weights."""
    factors = np.ones_like(layer.weights)
    if isinstance(layer, PeriodicEmbedding):
        factors[0] = FREQUENCY_RATE
    elif isinstance(layer, InputScaling):
        factors[:] = SCALING_RATE
    elif isinstance(layer, Dense):
        factors[:, :-1] = DENSE_RATE / max(factors.shape[1] - 1, 1) ** 0.5
    return factors
