"""The layers of a neural network in operations."""

import numpy as np

from mltool.algorithms.neural.layers.dense import (
    SCALE_RATE_FACTOR,
    Activation,
    ColumnwiseDense,
    Dense,
    Dropout,
    InputScaling,
    PeriodicEmbedding,
)
from mltool.algorithms.neural.layers.layer import Layer
from mltool.algorithms.neural.network import NeuralNetwork
from mltool.exporting.operations import NotExportable, Values, apply, clip, exp, side_by_side


def sigmoid(scores: Values) -> Values:
    return 1 / (1 + exp(-scores))


def network_outputs(network: NeuralNetwork, x: Values) -> Values:
    """The counterpart of `NeuralNetwork.outputs`."""
    body = x[: network.body_inputs]
    for layer in network.body:
        body = _forward(layer, body)
    x = side_by_side([body, x[network.body_inputs :]])
    for layer in network.head:
        x = _forward(layer, x)
    return x


def _forward(layer: Layer, x: Values) -> Values:
    match layer:
        case Dense(weights=weights):
            return x @ weights[:, :-1].T + weights[:, -1]
        case InputScaling(weights=weights, offset=offset):
            return x * (offset + SCALE_RATE_FACTOR * weights)
        case PeriodicEmbedding(weights=weights):
            frequencies, phases = weights.reshape(2, -1)
            repeated = x[np.arange(len(phases)) % x.width]
            return side_by_side([x, apply("sin", repeated * frequencies + phases)])
        case ColumnwiseDense(weights=weights):
            numbers, _, waves = weights.shape
            mixing = np.einsum("now,nm->wnom", weights, np.eye(numbers)).reshape(waves * numbers, -1)
            return side_by_side([x[:numbers], x[numbers:] @ mixing])
        case Activation(function="silu"):
            return x * sigmoid(x)
        case Activation(function="relu"):
            return clip(x, low=0)
        case Activation(function="sigmoid"):
            return sigmoid(x)
        case Activation(function="tanh"):
            return 2 * sigmoid(2 * x) - 1
        case Dropout():
            return x
    raise NotExportable(f"the layer {type(layer).__name__} cannot be exported")
