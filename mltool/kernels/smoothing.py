"""Exponential smoothing in its error-correction form, and the fit of its parameters.

A point holds alpha, beta as a share of alpha, gamma as a share of 1 - alpha, the damping, and the first level
and slope. Shares make the usual region of the parameters a box.
"""

import math

import numpy as np

from .marquardt import minimise

MULTIPLYING = 2  # The kind of season, after none and additive, that needs relative errors.


def fill_errors(problem: tuple, point: np.ndarray, errors: np.ndarray) -> None:
    """One-step errors, scaled so that the least sum of their squares is the greatest likelihood."""
    values, first_season, relative, multiplies, state = problem
    alpha, damping, level, slope = point[0], point[3], point[4], point[5]
    beta, gamma = alpha * point[1], (1.0 - alpha) * point[2]
    season, phase, product, logs = np.copy(first_season), 0, 1.0, 0.0
    for time in range(len(values)):
        slope *= damping
        level += slope
        expected = level * season[phase] if multiplies else level + season[phase]
        if relative and not (expected > 1e-9 and level > 1e-9):
            errors[:] = np.inf
            return
        error = values[time] - expected
        shift = error * (1.0 / season[phase]) if multiplies else error
        season[phase] += gamma * error / level if multiplies else gamma * error
        level += alpha * shift
        slope += beta * shift
        phase = phase + 1 if phase + 1 < len(season) else 0
        errors[time] = error / expected if relative else error
        if relative:
            product *= expected
            if not 1e-100 < product < 1e100:  # A logarithm at every step would cost more than all the rest.
                logs += math.log(product)
                product = 1.0
    typical = math.exp((logs + math.log(product)) / len(values))
    for time in range(len(values)):
        errors[time] *= typical
    state[0] = typical
    state[1] = level
    state[2] = slope
    for ahead in range(len(season)):
        state[3 + ahead] = season[(phase + ahead) % len(season)]


# pythran export fit_smoothing(float64[], bool[], int64[], float64[:,:] order(C), float64[:,:,:] order(C), float64[:,:] order(C))
def fit_smoothing(
    values: np.ndarray,
    relative: np.ndarray,
    kinds: np.ndarray,
    seasons: np.ndarray,
    boxes: np.ndarray,
    states: np.ndarray,
) -> np.ndarray:
    """Fit several forms in one call, so that threads seldom wait for Python. Returns their sums of squares.

    A form's errors may be `relative`, and its kind picks its first season. Its box has three rows: the point,
    which is moved, and its least and greatest values. Its state gets what the errors were scaled by, the last
    level and slope, and the coming season.
    """
    squares, season, state = np.zeros(len(kinds)), np.zeros(seasons.shape[1]), np.zeros(states.shape[1])
    point, low, high = np.zeros(6), np.zeros(6), np.zeros(6)
    for form in range(len(kinds)):
        for index in range(6):
            point[index] = boxes[form, 0, index]
            low[index] = boxes[form, 1, index]
            high[index] = boxes[form, 2, index]
        season[:] = seasons[int(kinds[form])]
        problem = (values, season, bool(relative[form]), bool(kinds[form] == MULTIPLYING), state)
        squares[form] = minimise(fill_errors, problem, point, low, high, len(values))
        fill_errors(problem, point, np.zeros(len(values)))
        for index in range(6):
            boxes[form, 0, index] = point[index]
        states[form] = state
    return squares
