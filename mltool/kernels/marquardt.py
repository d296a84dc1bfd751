"""Levenberg and Marquardt's least squares within bounds. It is compiled into each recursion that it fits."""

import numpy as np

DIFFERENCE_STEP = 1e-6  # For finite differences. Parameters are of the order of one.
MAX_ITERATIONS = 50
MIN_IMPROVEMENT = 0.005  # In twice the log likelihood.


def dot(first: np.ndarray, second: np.ndarray) -> float:
    """Return the dot product of two vectors."""
    total = 0.0
    for index in range(len(first)):
        total += first[index] * second[index]
    return total


def solve_damped(normal: np.ndarray, count: int, damping: float, step: np.ndarray) -> None:
    """Write the solution of the damped normal equations to `step`.

    Each of the first `count` rows of `normal` has its right-hand side after its `count` coefficients.
    """
    rows = np.copy(normal)
    for pivot in range(count):
        rows[pivot, pivot] += damping * normal[pivot, pivot] + 1e-12
        for row in range(pivot + 1, count):
            factor = rows[row, pivot] / rows[pivot, pivot]
            for column in range(pivot, count + 1):
                rows[row, column] -= factor * rows[pivot, column]
    for row in range(count - 1, -1, -1):
        total = rows[row, count]
        for column in range(row + 1, count):
            total -= rows[row, column] * step[column]
        step[row] = total / rows[row, row]


def fill_normal(jacobian: np.ndarray, residuals: np.ndarray, count: int, normal: np.ndarray) -> None:
    """Write the normal equations of the first `count` rows of `jacobian`, which has a row for each free parameter."""
    for row in range(count):
        normal[row, count] = -dot(jacobian[row], residuals)
        for column in range(row + 1):
            normal[row, column] = dot(jacobian[row], jacobian[column])
            normal[column, row] = normal[row, column]


def minimise(
    fill_residuals: object,
    problem: tuple,
    parameters: np.ndarray,
    lower_bounds: np.ndarray,
    upper_bounds: np.ndarray,
    length: int,
) -> float:
    """Move `parameters` to a least sum of squares, and return that sum.

    `fill_residuals(problem, parameters, residuals)` is the model, and writes `length` residuals.
    """
    size = len(parameters)
    damping = 0.1
    residuals = np.zeros(length)
    trial_residuals = np.zeros(length)
    jacobian = np.zeros((size, length))
    normal = np.zeros((size, size + 1))
    step = np.zeros(size)
    free = np.zeros(size, np.int64)
    trial = np.copy(parameters)
    fill_residuals(problem, parameters, residuals)
    best_squares = dot(residuals, residuals)
    for _ in range(MAX_ITERATIONS):
        count = 0
        before = best_squares
        for index in range(size):
            if lower_bounds[index] < upper_bounds[index] and 0.0 < best_squares < np.inf:
                trial[index] = parameters[index] + DIFFERENCE_STEP
                fill_residuals(problem, trial, trial_residuals)
                trial[index] = parameters[index]
                for time in range(length):
                    jacobian[count, time] = (trial_residuals[time] - residuals[time]) * (1.0 / DIFFERENCE_STEP)
                gradient = dot(jacobian[count], residuals)
                if (gradient > 0.0 and parameters[index] > lower_bounds[index]) or (
                    gradient < 0.0 and parameters[index] < upper_bounds[index]
                ):
                    free[count] = index
                    count += 1
        fill_normal(jacobian, residuals, count, normal)
        while count > 0 and best_squares == before and damping < 1e5:
            solve_damped(normal, count, damping, step)
            for row in range(count):
                moved = int(free[row])
                trial[moved] = min(max(parameters[moved] + step[row], lower_bounds[moved]), upper_bounds[moved])
            fill_residuals(problem, trial, trial_residuals)
            squares = dot(trial_residuals, trial_residuals)
            damping *= 0.3 if squares < best_squares else 8.0
            if squares < best_squares:
                best_squares = squares
                parameters[:] = trial
                residuals[:] = trial_residuals
        if not (before - best_squares) * length > MIN_IMPROVEMENT * best_squares:
            break
    return best_squares
