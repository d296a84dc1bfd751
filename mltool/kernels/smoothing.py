"""Exponential smoothing (ETS) in its error-correction form, and the fit of its parameters.

The six parameters are alpha, beta as a fraction of alpha, gamma as a fraction of 1 - alpha, the damping, and the
initial level and slope. Fractions give each parameter of the usual region fixed bounds.
"""

import math

import numpy as np

from .marquardt import minimise

MULTIPLICATIVE_SEASON = 2  # The kind of season, after none and additive, that needs relative errors.


def fill_errors(problem: tuple, parameters: np.ndarray, errors: np.ndarray) -> None:
    """Write the one-step errors, scaled so that the least sum of their squares is the greatest likelihood.

    The last array of `problem` gets the final state, as `fit_smoothing` describes it.
    """
    values, initial_season, relative, is_multiplicative, state = problem
    alpha, damping, level, slope = parameters[0], parameters[3], parameters[4], parameters[5]
    beta = alpha * parameters[1]
    gamma = (1.0 - alpha) * parameters[2]
    season = np.copy(initial_season)
    phase = 0
    product = 1.0
    log_sum = 0.0
    for time in range(len(values)):
        slope *= damping
        level += slope
        expected = level * season[phase] if is_multiplicative else level + season[phase]
        if relative and not (expected > 1e-9 and level > 1e-9):
            errors[:] = np.inf
            return
        error = values[time] - expected
        shift = error * (1.0 / season[phase]) if is_multiplicative else error
        season[phase] += gamma * error / level if is_multiplicative else gamma * error
        level += alpha * shift
        slope += beta * shift
        phase = phase + 1 if phase + 1 < len(season) else 0
        errors[time] = error / expected if relative else error
        if relative:
            product *= expected
            if not 1e-100 < product < 1e100:  # A logarithm at every step would cost more than all the rest.
                log_sum += math.log(product)
                product = 1.0
    error_scale = math.exp((log_sum + math.log(product)) / len(values))
    for time in range(len(values)):
        errors[time] *= error_scale
    state[0] = error_scale
    state[1] = level
    state[2] = slope
    for ahead in range(len(season)):
        state[3 + ahead] = season[(phase + ahead) % len(season)]


# pythran export fit_smoothing(float64[], bool[], int64[], float64[:,:] order(C), float64[:,:,:] order(C), float64[:,:] order(C))
def fit_smoothing(
    values: np.ndarray,
    relative: np.ndarray,
    season_kinds: np.ndarray,
    initial_seasons: np.ndarray,
    bounded_parameters: np.ndarray,
    states: np.ndarray,
) -> np.ndarray:
    """Fit several forms of the model, and return their sums of squares.

    values: (times,) the series.
    relative: (forms,) whether the errors are multiplicative.
    season_kinds: (forms,) 0 for none, 1 for additive, 2 for multiplicative.
    initial_seasons: (kinds, period).
    bounded_parameters: (forms, 3, 6) the parameters, which are updated, then their lower and upper bounds.
    states: (forms, 3 + period) written: what the errors were scaled by, the last level and slope, and the coming
        season.

    All are fitted in one call, so that threads seldom wait for Python.
    """
    # These stay tuple assignments: as separate ones they compile to a seventh more instructions.
    squares, season, state = np.zeros(len(season_kinds)), np.zeros(initial_seasons.shape[1]), np.zeros(states.shape[1])
    parameters, low, high = np.zeros(6), np.zeros(6), np.zeros(6)
    for form in range(len(season_kinds)):
        for index in range(6):
            parameters[index] = bounded_parameters[form, 0, index]
            low[index] = bounded_parameters[form, 1, index]
            high[index] = bounded_parameters[form, 2, index]
        season[:] = initial_seasons[int(season_kinds[form])]
        problem = (values, season, bool(relative[form]), bool(season_kinds[form] == MULTIPLICATIVE_SEASON), state)
        squares[form] = minimise(fill_errors, problem, parameters, low, high, len(values))
        fill_errors(problem, parameters, np.zeros(len(values)))
        for index in range(6):
            bounded_parameters[form, 0, index] = parameters[index]
        states[form] = state
    return squares
