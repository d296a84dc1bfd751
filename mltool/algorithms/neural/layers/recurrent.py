"""Layers that read a sequence step by step, and give their last state. Gradients go back through time."""

import numpy as np

from mltool.algorithms.neural.layers.layer import Pass, Random, Weighted
from mltool.core.arrays import Array
from mltool.core.errors import require


def _timeline(x: Array, weights: Array, units: int) -> Array:
    """For each step, all that the weights multiply: the state before it, its inputs, and a one for the biases."""
    features = weights.shape[1] - units - 1
    require(features >= 1, "a recurrent layer has no inputs")
    steps, rows = len(x) // features, x.shape[1]
    timeline = np.zeros((steps + 1, weights.shape[1], rows), x.dtype)
    timeline[:-1, units:-1] = x.reshape(steps, features, rows)
    timeline[:, -1] = 1
    return timeline


class Recurrent(Weighted, frozen=True):
    def forward(self, x: Array, random: "Random | None") -> Pass:
        units, weights = len(self.weights), self.weights.astype(x.dtype, copy=False)
        timeline = _timeline(x, weights, units)
        states = timeline[1:, :units]
        for before, state in zip(timeline, states, strict=False):
            np.tanh(np.matmul(weights, before, out=state), out=state)

        def to_weights(gradient: Array) -> Array:
            slopes, back = 1 - states * states, weights[:, :units].T.copy()
            for slope in slopes[::-1]:
                slope *= gradient
                gradient = back @ slope
            return _summed_over_time(slopes, timeline)

        return Pass(states[-1], None, to_weights)


class Memory(Weighted, frozen=True, tag="lstm"):
    """The rows of its weights are the output gates, the input gates, the forget gates and the candidates."""

    def forward(self, x: Array, random: "Random | None") -> Pass:
        units, weights = len(self.weights) // 4, self.weights.astype(x.dtype)
        weights[: 3 * units] *= 0.5  # Then one tanh serves all four, since a sigmoid is (1 + tanh(x / 2)) / 2.
        timeline = _timeline(x, weights, units)
        steps, rows = len(timeline) - 1, x.shape[1]
        gates, cells = np.empty((steps, 4, units, rows), x.dtype), np.zeros((steps + 1, units, rows), x.dtype)
        squashed, states, half = np.empty_like(cells[1:]), timeline[1:, :units], np.array(0.5, x.dtype)
        for step, sums in enumerate(gates.reshape(steps, 4 * units, rows)):
            sigmoids = np.tanh(np.matmul(weights, timeline[step], out=sums), out=sums)[: 3 * units]
            sigmoids *= half
            sigmoids += half
            output, entry, forget, candidate = gates[step]
            cell = np.multiply(forget, cells[step], out=cells[step + 1])
            cell += entry * candidate
            np.multiply(output, np.tanh(cell, out=squashed[step]), out=states[step])

        def to_weights(gradient: Array) -> Array:
            slopes, through = _lstm_slopes(gates, cells, squashed)
            back, of_cell = self.weights[:, :units].T.copy(), np.zeros_like(gradient)
            flat = slopes.reshape(steps, 4 * units, rows)
            for step in reversed(range(steps)):
                of_cell += gradient * through[step]
                of_output, of_others = slopes[step, 0], slopes[step, 1:]
                of_output *= gradient
                of_others *= of_cell
                of_cell *= gates[step, 2]
                gradient = back @ flat[step]
            return _summed_over_time(flat, timeline)

        return Pass(states[-1], None, to_weights)


def _lstm_slopes(gates: Array, cells: Array, squashed: Array) -> tuple[Array, Array]:
    """For all steps at once: how each gate's sum moves the state or the cell, and how the cell moves the state."""
    output, entry, _, candidate = gates.swapaxes(0, 1)
    slopes = 1 - gates
    slopes[:, :3] *= gates[:, :3]
    slopes[:, 3] *= 1 + candidate
    for slope, partner in zip(slopes.swapaxes(0, 1), (squashed, candidate, cells[:-1], entry), strict=True):
        slope *= partner
    return slopes, output * (1 - squashed * squashed)


def _summed_over_time(slopes: Array, timeline: Array) -> Array:
    total = slopes[0] @ timeline[0].T
    for slope, inputs in zip(slopes[1:], timeline[1:], strict=False):
        total += slope @ inputs.T
    return total
