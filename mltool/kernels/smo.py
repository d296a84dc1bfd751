"""Sequential minimal optimisation (Platt, 1998), with the second-order choice of pairs of Fan, Chen and Lin (2005).

It minimises `betas @ gram @ betas / 2 - targets @ betas + epsilon * sum(abs(betas))`, with the betas between their
bounds and their sum fixed. That is the dual of both classification and regression.
"""

import numpy as np

from .dual_state import BETA, DIAGONAL, FALL, LOWER_BOUND, RESIDUAL, RISE, UPPER_BOUND

MIN_CURVATURE = 1e-12


def set_beta(state: np.ndarray, row: int, beta: float, epsilon: float) -> None:
    """Set a point's dual coefficient, and the RISE and FALL that follow from it."""
    state[BETA, row] = beta
    state[RISE, row] = -np.inf if beta >= state[UPPER_BOUND, row] else (epsilon if beta < 0.0 else -epsilon)
    state[FALL, row] = np.inf if beta <= state[LOWER_BOUND, row] else (-epsilon if beta > 0.0 else epsilon)


def best_to_raise(state: np.ndarray) -> int:
    """Return the point whose beta gains most from rising."""
    best = 0
    best_gain = -np.inf
    for row in range(state.shape[1]):
        gain = float(state[RESIDUAL, row] + state[RISE, row])
        if gain > best_gain:
            best = row
            best_gain = gain
    return best


def curvature(gram: np.ndarray, state: np.ndarray, up: int, down: int) -> float:
    """Return the objective's second derivative along a step that raises one beta and lowers another."""
    return max(float(state[DIAGONAL, up] + state[DIAGONAL, down] - 2.0 * gram[up, down]), MIN_CURVATURE)


def best_to_lower(gram: np.ndarray, state: np.ndarray, up: int, tolerance: float) -> int:
    """Return the partner with which a step gains most, or -1 if none has a slope above the tolerance."""
    best = -1
    best_gain = 0.0
    steepest = 0.0
    gain = float(state[RESIDUAL, up] + state[RISE, up])
    for row in range(state.shape[1]):
        slope = gain - float(state[RESIDUAL, row] + state[FALL, row])
        steepest = max(steepest, slope)
        if slope * abs(slope) > best_gain * curvature(
            gram, state, up, row
        ):  # A test of its sign would be mispredicted.
            best = row
            best_gain = slope * slope / curvature(gram, state, up, row)
    return best if steepest > tolerance else -1


# pythran export optimise_pairs(float64[:,:] order(C), float64[:,:] order(C), float, float, int)
def optimise_pairs(gram: np.ndarray, state: np.ndarray, epsilon: float, tolerance: float, max_steps: int) -> int:
    """Optimise pairs of betas until no slope exceeds the tolerance, and return the number of steps taken.

    gram: (points, points) the kernel matrix.
    state: (7, points) as dual_state.py lays it out; its BETA, RESIDUAL, RISE and FALL are updated.
    """
    for step in range(max_steps):
        up = best_to_raise(state)
        down = best_to_lower(gram, state, up, tolerance)
        if down < 0:
            return step
        raised, lowered = float(state[BETA, up]), float(state[BETA, down])
        # A step stops at zero too, where the slope changes.
        ceiling = 0.0 if raised < 0.0 else float(state[UPPER_BOUND, up])
        floor = 0.0 if lowered > 0.0 else float(state[LOWER_BOUND, down])
        slope = float(state[RESIDUAL, up] + state[RISE, up] - state[RESIDUAL, down] - state[FALL, down])
        length = min(slope / curvature(gram, state, up, down), min(ceiling - raised, lowered - floor))
        set_beta(state, up, ceiling if length == ceiling - raised else raised + length, epsilon)
        set_beta(state, down, floor if length == lowered - floor else lowered - length, epsilon)
        for row in range(state.shape[1]):
            state[RESIDUAL, row] -= length * (gram[up, row] - gram[down, row])
    return max_steps
