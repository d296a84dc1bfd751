"""Sequential minimal optimisation (Platt, 1998), with the second-order choice of pairs of Fan, Chen and Lin (2005).

It minimises `betas @ gram @ betas / 2 - targets @ betas + tube * sum(abs(betas))`, with the betas between their
bounds and their sum fixed. That is the dual of both classification and regression.
"""

import numpy as np

from .dual_state import BETA, DIAGONAL, FALL, HIGH, LOW, RESIDUAL, RISE

FLATTEST = 1e-12


def set_beta(state: np.ndarray, row: int, beta: float, tube: float) -> None:
    state[BETA, row] = beta
    state[RISE, row] = -np.inf if beta >= state[HIGH, row] else (tube if beta < 0.0 else -tube)
    state[FALL, row] = np.inf if beta <= state[LOW, row] else (-tube if beta > 0.0 else tube)


def best_to_raise(state: np.ndarray) -> int:
    best, most = 0, -np.inf
    for row in range(state.shape[1]):
        gain = float(state[RESIDUAL, row] + state[RISE, row])
        if gain > most:
            best, most = row, gain
    return best


def curvature(gram: np.ndarray, state: np.ndarray, up: int, down: int) -> float:
    return max(float(state[DIAGONAL, up] + state[DIAGONAL, down] - 2.0 * gram[up, down]), FLATTEST)


def best_to_lower(gram: np.ndarray, state: np.ndarray, up: int, tolerance: float) -> int:
    """The partner with which a step gains most, or -1 if none has a slope above the tolerance."""
    best, most, steepest = -1, 0.0, 0.0
    gain = float(state[RESIDUAL, up] + state[RISE, up])
    for row in range(state.shape[1]):
        slope = gain - float(state[RESIDUAL, row] + state[FALL, row])
        steepest = max(steepest, slope)
        if slope * abs(slope) > most * curvature(gram, state, up, row):  # A test of its sign would be mispredicted.
            best, most = row, slope * slope / curvature(gram, state, up, row)
    return best if steepest > tolerance else -1


# pythran export optimise_pairs(float64[:,:] order(C), float64[:,:] order(C), float, float, int)
def optimise_pairs(gram: np.ndarray, state: np.ndarray, tube: float, tolerance: float, most_steps: int) -> int:
    for step in range(most_steps):
        up = best_to_raise(state)
        down = best_to_lower(gram, state, up, tolerance)
        if down < 0:
            return step
        raised, lowered = float(state[BETA, up]), float(state[BETA, down])
        # A step stops at zero too, where the slope changes.
        ceiling = 0.0 if raised < 0.0 else float(state[HIGH, up])
        floor = 0.0 if lowered > 0.0 else float(state[LOW, down])
        slope = float(state[RESIDUAL, up] + state[RISE, up] - state[RESIDUAL, down] - state[FALL, down])
        length = min(slope / curvature(gram, state, up, down), min(ceiling - raised, lowered - floor))
        set_beta(state, up, ceiling if length == ceiling - raised else raised + length, tube)
        set_beta(state, down, floor if length == lowered - floor else lowered - length, tube)
        for row in range(state.shape[1]):
            state[RESIDUAL, row] -= length * (gram[up, row] - gram[down, row])
    return most_steps
