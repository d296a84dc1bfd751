"""Layers against finite differences, and against their definitions."""

from typing import get_args

import numpy as np
import pytest
from scipy import signal, special

from mltool.algorithms.losses import LogLoss, SquaredLoss
from mltool.algorithms.neural.autoencoder import ReconstructionLoss
from mltool.algorithms.neural.batches import MiniBatch
from mltool.algorithms.neural.boltzmann import MeanFieldLayer
from mltool.algorithms.neural.layers.convolution import Convolution, Flatten, ImageInput, MaxPooling
from mltool.algorithms.neural.layers.dense import (
    Activation,
    ActivationFunction,
    Centre,
    ColumnwiseDense,
    Dense,
    Dropout,
    InputScaling,
    PeriodicEmbedding,
)
from mltool.algorithms.neural.layers.recurrent import ElmanLayer, LstmLayer
from mltool.algorithms.neural.network import AnyLayer, NeuralNetwork

RANDOM = np.random.default_rng(0)


def noise(*shape):
    return RANDOM.normal(0, 0.5, shape)


def convolutions(picture, height, width, *pooled):
    first, second = noise(3, height * width * picture.channels + 1), noise(2, height * width * 3 + 1)
    layers = [Convolution(first, height, width), *map(MaxPooling, pooled), Convolution(second, height, width)]
    return [picture, *layers, Flatten()]


# Each reads 30 inputs. A layer with no weights follows one with some, whose gradient has to pass through it.
BODIES = {
    **{function: [Dense(noise(4, 31)), Activation(function)] for function in get_args(ActivationFunction)},
    "dropout": [Dense(noise(4, 31)), Dropout(0.4)],
    "centre": [Dense(noise(4, 31)), Centre(noise(4), 3.0)],
    "waves": [PeriodicEmbedding(noise(2, 2, 30)), InputScaling(noise(90) / 9)],
    "mixed waves": [
        PeriodicEmbedding(noise(2, 3, 30)),
        ColumnwiseDense(noise(30, 2, 3)),
        InputScaling(noise(90) / 9, offset=0),
    ],
    "picture": convolutions(ImageInput(5, 3, 2), 3, 3, 1, 2),
    "even filter": convolutions(ImageInput(5, 6, 1), 2, 4, 2),
    "signal": convolutions(ImageInput(1, 10, 3), 1, 5, 2),
    "rnn": [ElmanLayer(noise(3, 3 + 5 + 1))],
    "lstm": [LstmLayer(noise(12, 3 + 5 + 1))],
    "mean field": [MeanFieldLayer((noise(4, 31), noise(3, 4))), Dense(noise(2, 33))],
}
LOSSES = [
    (SquaredLoss(), noise(5), 1),
    (LogLoss(2), np.arange(5.0) % 2, 1),
    (LogLoss(3), np.arange(5.0) % 3, 3),
    (ReconstructionLoss(), noise(4, 5), 4),
]


def test_every_layer_is_checked():
    assert {type(layer) for body in BODIES.values() for layer in body} == set(get_args(AnyLayer))


@pytest.mark.parametrize("name", BODIES)
def test_gradients_match_finite_differences(name):
    loss, y, outputs = LOSSES[list(BODIES).index(name) % len(LOSSES)]
    random = np.random.default_rng(1)
    batch = MiniBatch(random.normal(size=(32, 5)), y, random.uniform(0.5, 2, 5))
    width = len(NeuralNetwork(30, BODIES[name], []).outputs(batch.x.T))
    network = NeuralNetwork(30, BODIES[name], [Dense(random.normal(size=(outputs, width + 1)))])

    def at(weights):
        return network.with_weights(weights).gradient(loss, batch, np.random.default_rng(0))

    weights = network.flat_weights()
    slopes = [(at(weights + step)[0] - at(weights - step)[0]) / 2e-6 for step in 1e-6 * np.eye(len(weights))]
    np.testing.assert_allclose(at(weights)[1], slopes, rtol=1e-5, atol=1e-6)


def test_convolution_and_pooling_match_their_definitions():
    x, weights = noise(2, 6, 7, 1), noise(1, 19)
    filters = weights[0, :-1].reshape(3, 3, 2).transpose(2, 0, 1)
    expected = sum(signal.correlate2d(x[channel, ..., 0], filters[channel], "same") for channel in range(2))
    found = Convolution(weights, 3, 3).forward(x, None).outputs
    np.testing.assert_allclose(found[0, ..., 0], expected + weights[0, -1])
    pooled = MaxPooling(2).forward(MaxPooling(1).forward(x, None).outputs, None).outputs
    np.testing.assert_array_equal(pooled, x[:, :, :6].reshape(2, 3, 2, 3, 2, 1).max(axis=(2, 4)))


def test_an_lstm_matches_its_equations():
    x, weights, (state, cell) = noise(4, 2), noise(12, 6), np.zeros((2, 3))
    for step in x:
        output, entry, forget, candidate = (weights @ [*state, *step, 1]).reshape(4, 3)
        cell = special.expit(forget) * cell + special.expit(entry) * np.tanh(candidate)
        state = special.expit(output) * np.tanh(cell)
    np.testing.assert_allclose(LstmLayer(weights).forward(x.reshape(8, 1), None).outputs[:, 0], state)


def test_dropout_keeps_the_mean_and_rests_in_prediction():
    x = np.ones((100, 100))
    dropped = Dropout(0.25).forward(x, np.random.default_rng(0)).outputs
    assert ((dropped == 0).mean(), dropped.mean()) == pytest.approx((0.25, 1), abs=0.02)
    assert Dropout(0.25).forward(x, None).outputs is x
