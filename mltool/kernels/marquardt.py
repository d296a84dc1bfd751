"""Levenberg and Marquardt's least squares within a box. It is compiled into each recursion that it fits."""

import numpy as np

NUDGE = 1e-6  # Parameters are of the order of one.
MOST_STEPS = 50
LEAST_GAIN = 0.005  # In twice the log likelihood.


def dot(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for index in range(len(first)):
        total += first[index] * second[index]
    return total


def solve_damped(normal: np.ndarray, count: int, damping: float, step: np.ndarray) -> None:
    """Each of the first `count` rows of `normal` has its right-hand side after its `count` coefficients."""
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


def fill_normal(slopes: np.ndarray, residuals: np.ndarray, count: int, normal: np.ndarray) -> None:
    for row in range(count):
        normal[row, count] = -dot(slopes[row], residuals)
        for column in range(row + 1):
            normal[row, column] = dot(slopes[row], slopes[column])
            normal[column, row] = normal[row, column]


def minimise(fill: object, problem: tuple, point: np.ndarray, low: np.ndarray, high: np.ndarray, length: int) -> float:
    """Move `point` to a least sum of squares, and return that. `fill(problem, point, residuals)` is the model."""
    size, damping = len(point), 0.1
    residuals, others, slopes = np.zeros(length), np.zeros(length), np.zeros((size, length))
    normal, step, free, trial = np.zeros((size, size + 1)), np.zeros(size), np.zeros(size, np.int64), np.copy(point)
    fill(problem, point, residuals)
    least = dot(residuals, residuals)
    for _ in range(MOST_STEPS):
        count, before = 0, least
        for index in range(size):
            if low[index] < high[index] and 0.0 < least < np.inf:
                trial[index] = point[index] + NUDGE
                fill(problem, trial, others)
                trial[index] = point[index]
                for time in range(length):
                    slopes[count, time] = (others[time] - residuals[time]) * (1.0 / NUDGE)
                uphill = dot(slopes[count], residuals)
                if (uphill > 0.0 and point[index] > low[index]) or (uphill < 0.0 and point[index] < high[index]):
                    free[count] = index
                    count += 1
        fill_normal(slopes, residuals, count, normal)
        while count > 0 and least == before and damping < 1e5:
            solve_damped(normal, count, damping, step)
            for row in range(count):
                moved = int(free[row])
                trial[moved] = min(max(point[moved] + step[row], low[moved]), high[moved])
            fill(problem, trial, others)
            squares = dot(others, others)
            damping *= 0.3 if squares < least else 8.0
            if squares < least:
                least = squares
                point[:] = trial
                residuals[:] = others
        if not (before - least) * length > LEAST_GAIN * least:
            break
    return least
