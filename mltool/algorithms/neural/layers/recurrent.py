"""Recurrent layers, which read a sequence and output their last hidden state. They back-propagate through time."""

import numpy as np

from mltool.algorithms.neural.layers.layer import ForwardPass, Random, TrainableLayer
from mltool.core.arrays import Array
from mltool.core.errors import require


def _step_inputs(x: Array, weights: Array, units: int) -> Array:
    """Return what the weights multiply at each step: the last hidden state, the inputs, and a one for the biases."""
    features = weights.shape[1] - units - 1
    require(features >= 1, "a recurrent layer has no inputs")
    steps = len(x) // features
    rows = x.shape[1]
    step_inputs = np.zeros((steps + 1, weights.shape[1], rows), x.dtype)
    step_inputs[:-1, units:-1] = x.reshape(steps, features, rows)
    step_inputs[:, -1] = 1
    return step_inputs


class ElmanLayer(TrainableLayer, frozen=True, tag="recurrent"):
    """A simple (Elman) recurrent layer, with tanh."""

    def forward(self, x: Array, random: "Random | None") -> ForwardPass:
        units = len(self.weights)
        weights = self.weights.astype(x.dtype, copy=False)
        step_inputs = _step_inputs(x, weights, units)
        states = step_inputs[1:, :units]
        for inputs, state in zip(step_inputs, states, strict=False):
            np.tanh(np.matmul(weights, inputs, out=state), out=state)

        def weight_gradient(gradient: Array) -> Array:
            derivatives = 1 - states * states
            recurrent_weights = weights[:, :units].T.copy()
            for derivative in derivatives[::-1]:
                derivative *= gradient
                gradient = recurrent_weights @ derivative
            return _summed_over_time(derivatives, step_inputs)

        return ForwardPass(states[-1], None, weight_gradient)


class LstmLayer(TrainableLayer, frozen=True, tag="lstm"):
    """An LSTM layer. The rows of its weights are the output gates, input gates, forget gates and cell candidates."""

    def forward(self, x: Array, random: "Random | None") -> ForwardPass:
        units = len(self.weights) // 4
        weights = self.weights.astype(x.dtype)
        weights[: 3 * units] *= 0.5  # Then one tanh serves all four, since a sigmoid is (1 + tanh(x / 2)) / 2.
        step_inputs = _step_inputs(x, weights, units)
        steps = len(step_inputs) - 1
        rows = x.shape[1]
        gates = np.empty((steps, 4, units, rows), x.dtype)
        cells = np.zeros((steps + 1, units, rows), x.dtype)
        tanh_cells = np.empty_like(cells[1:])
        states = step_inputs[1:, :units]
        half = np.array(0.5, x.dtype)
        for step, sums in enumerate(gates.reshape(steps, 4 * units, rows)):
            sigmoids = np.tanh(np.matmul(weights, step_inputs[step], out=sums), out=sums)[: 3 * units]
            sigmoids *= half
            sigmoids += half
            output_gate, input_gate, forget_gate, candidate = gates[step]
            cell = np.multiply(forget_gate, cells[step], out=cells[step + 1])
            cell += input_gate * candidate
            np.multiply(output_gate, np.tanh(cell, out=tanh_cells[step]), out=states[step])

        def weight_gradient(gradient: Array) -> Array:
            derivatives, state_by_cell = _lstm_derivatives(gates, cells, tanh_cells)
            recurrent_weights = self.weights[:, :units].T.copy()
            cell_gradient = np.zeros_like(gradient)
            flat = derivatives.reshape(steps, 4 * units, rows)
            for step in reversed(range(steps)):
                cell_gradient += gradient * state_by_cell[step]
                output_gate_gradient = derivatives[step, 0]
                other_gates_gradient = derivatives[step, 1:]
                output_gate_gradient *= gradient
                other_gates_gradient *= cell_gradient
                cell_gradient *= gates[step, 2]
                gradient = recurrent_weights @ flat[step]
            return _summed_over_time(flat, step_inputs)

        return ForwardPass(states[-1], None, weight_gradient)


def _lstm_derivatives(gates: Array, cells: Array, tanh_cells: Array) -> tuple[Array, Array]:
    """Return, for all steps, the derivatives of the state or cell by each gate's sum, and of the state by the cell."""
    output_gate, input_gate, _, candidate = gates.swapaxes(0, 1)
    derivatives = 1 - gates
    derivatives[:, :3] *= gates[:, :3]
    derivatives[:, 3] *= 1 + candidate
    for derivative, factor in zip(
        derivatives.swapaxes(0, 1), (tanh_cells, candidate, cells[:-1], input_gate), strict=True
    ):
        derivative *= factor
    return derivatives, output_gate * (1 - tanh_cells * tanh_cells)


def _summed_over_time(derivatives: Array, step_inputs: Array) -> Array:
    total = derivatives[0] @ step_inputs[0].T
    for derivative, inputs in zip(derivatives[1:], step_inputs[1:], strict=False):
        total += derivative @ inputs.T
    return total
