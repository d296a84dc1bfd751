"""The inner loops of linear fits: coordinate descent, and steps row by row."""

import math

import numpy as np

SQUARED = 0
PERCEPTRON = 2
FETCHED_ROWS = 64


def shrunk(pull: float, l1: float, curvature: float) -> float:
    if pull > l1:
        return (pull - l1) / curvature
    if pull < -l1:
        return (pull + l1) / curvature
    return 0.0


# pythran export sweep_gram(float64[:,:] order(C), float64[], float, float64[], int64[], float, float, float, int)
def sweep_gram(
    gram: np.ndarray, slopes: np.ndarray, noise: float, weights: np.ndarray, terms: np.ndarray,
    l1: float, l2: float, tolerance: float, sweeps: int,
) -> float:  # fmt: skip
    """`slopes` is kept as each term's product with the residuals. Gives the last sweep's largest gain."""
    largest = 0.0
    for _ in range(sweeps):
        largest = 0.0
        for place in range(len(terms)):
            term = int(terms[place])
            square = gram[term, term]
            if square <= noise:
                continue
            new = shrunk(slopes[term] + square * weights[term], l1, square + l2)
            change = new - weights[term]
            if change != 0:
                weights[term] = new
                largest = max(largest, square * change * change)
                for other in range(len(slopes)):
                    slopes[other] -= change * gram[term, other]
        if largest <= tolerance:
            break
    return largest


# pythran export sweep_residuals(float64[:,:] order(C), int64[], int32[], float64[], float64[], float64[], float64[], float64[], int64[], float, float, float, int)
def sweep_residuals(
    numbers: np.ndarray, starts: np.ndarray, rows: np.ndarray, row_weights: np.ndarray, centres: np.ndarray,
    squares: np.ndarray, residuals: np.ndarray, weights: np.ndarray, terms: np.ndarray,
    l1: float, l2: float, tolerance: float, sweeps: int,
) -> float:  # fmt: skip
    """The same for a wide table, whose indicator `i` is one in `rows[starts[i] : starts[i + 1]]`.

    The residuals are not centred, which would touch every row; their sum stands in for that.
    """
    total, summed, largest = 0.0, 0.0, 0.0
    for row in range(len(residuals)):
        total += row_weights[row]
        summed += row_weights[row] * residuals[row]
    for _ in range(sweeps):
        largest = 0.0
        for place in range(len(terms)):
            term = int(terms[place])
            if squares[term] <= 0:
                continue
            slope = residual_product(numbers, starts, rows, row_weights, residuals, term) - centres[term] * summed
            new = shrunk(slope + squares[term] * weights[term], l1, squares[term] + l2)
            change = new - weights[term]
            if change != 0:
                weights[term] = new
                largest = max(largest, squares[term] * change * change)
                summed -= change * centres[term] * total
                take_from_residuals(numbers, starts, rows, residuals, term, change)
        if largest <= tolerance:
            break
    return largest


def residual_product(
    numbers: np.ndarray, starts: np.ndarray, rows: np.ndarray, row_weights: np.ndarray, residuals: np.ndarray, term: int
) -> float:
    product, count = 0.0, len(numbers)
    if term < count:
        for row in range(len(residuals)):
            product += numbers[term, row] * row_weights[row] * residuals[row]
    else:
        for entry in range(int(starts[term - count]), int(starts[term - count + 1])):
            product += row_weights[int(rows[entry])] * residuals[int(rows[entry])]
    return product


def take_from_residuals(
    numbers: np.ndarray, starts: np.ndarray, rows: np.ndarray, residuals: np.ndarray, term: int, amount: float
) -> None:
    count = len(numbers)
    if term < count:
        for row in range(len(residuals)):
            residuals[row] -= amount * numbers[term, row]
    else:
        for entry in range(int(starts[term - count]), int(starts[term - count + 1])):
            residuals[int(rows[entry])] -= amount


def score_row(
    numbers: np.ndarray,
    starts: np.ndarray,
    ids: np.ndarray,
    row: int,
    point: np.ndarray,
    scores: np.ndarray,
    place: int,
) -> None:
    count = int(numbers.shape[1])
    for output in range(len(point)):
        score = point[output, int(point.shape[1]) - 1]
        for term in range(count):
            score += point[output, term] * numbers[row, term]
        for entry in range(int(starts[row]), int(starts[row + 1])):
            score += point[output, count + int(ids[entry])]
        scores[place, output] = score


def into_slopes(scores: np.ndarray, place: int, y: float, rule: int) -> None:
    """Replace a row's scores by the gradient of its loss. Two classes have one score."""
    outputs, first = int(scores.shape[1]), scores[place, 0]
    if rule == SQUARED:
        scores[place, 0] = first - y
    elif outputs == 1 and rule == PERCEPTRON:
        scores[place, 0] = 1 - 2 * y if first * (2 * y - 1) <= 0 else 0.0
    elif outputs == 1:
        scores[place, 0] = 1 / (1 + math.exp(min(-first, 700.0))) - y
    else:
        truth = int(y)
        rival = 1 if truth == 0 else 0
        for output in range(outputs):
            if output != truth and scores[place, output] > scores[place, rival]:
                rival = output
        is_wrong = scores[place, rival] >= scores[place, truth]
        highest, total = max(scores[place, rival], scores[place, truth]), 0.0
        for output in range(outputs):
            if rule == PERCEPTRON:
                scores[place, output] = 1.0 if output == (rival if is_wrong else truth) else 0.0
            else:
                scores[place, output] = math.exp(scores[place, output] - highest)
            total += scores[place, output]
        for output in range(outputs):
            scores[place, output] /= total
        scores[place, truth] -= 1


def move(point: np.ndarray, lag: np.ndarray, output: int, term: int, change: float, clock: float) -> None:
    point[output, term] -= change
    lag[output, term] -= clock * change


def fetch(numbers: np.ndarray, starts: np.ndarray, y: np.ndarray, rates: np.ndarray, rows: np.ndarray) -> float:
    """Touch these rows in a loop with no waits, so that the processor fetches many of them at once."""
    total, last = 0.0, int(numbers.shape[1]) - 1
    for place in range(len(rows)):
        row = int(rows[place])
        total += y[row] + rates[row] + float(starts[row])
        for term in range(0, last + 8 if last >= 0 else 0, 8):
            total += numbers[row, min(term, last)]
    return total


# pythran export step_through(float64[:,:] order(C), int64[], int32[], float64[], float64[], float64[], int64[], int, int, float64[:,:] order(C), float64[:,:] order(C), int)
def step_through(
    numbers: np.ndarray, starts: np.ndarray, ids: np.ndarray, y: np.ndarray, rates: np.ndarray, decays: np.ndarray,
    order: np.ndarray, batch: int, rule: int, point: np.ndarray, lag: np.ndarray, steps: int,
) -> int:  # fmt: skip
    """A step for each batch of these rows. Gives how many rows had a slope.

    `lag` sums each change times the steps before it, so the point's average is `point - lag / steps`.
    """
    count, last, moved = int(numbers.shape[1]), int(point.shape[1]) - 1, 0
    slopes = np.empty((batch, len(point)))
    for first in range(0, len(order), batch):
        if batch < FETCHED_ROWS and first % FETCHED_ROWS < batch:  # The sum is stored so that its loop is compiled.
            slopes[0, 0] = fetch(numbers, starts, y, rates, order[first : first + FETCHED_ROWS])
        size, clock = min(batch, len(order) - first), float(steps + first // batch)
        for place in range(size):
            row = int(order[first + place])
            score_row(numbers, starts, ids, row, point, slopes, place)
            into_slopes(slopes, place, y[row], rule)
        for place in range(size):
            row, has_moved = int(order[first + place]), 0
            for output in range(len(point)):
                step = slopes[place, output] * rates[row]
                if step == 0 and rule == PERCEPTRON:
                    continue
                has_moved = 1
                move(point, lag, output, last, step, clock)
                for term in range(count):
                    move(
                        point, lag, output, term, step * numbers[row, term] + decays[term] * point[output, term], clock
                    )
                for entry in range(int(starts[row]), int(starts[row + 1])):
                    level = count + int(ids[entry])
                    move(point, lag, output, level, step + decays[level] * point[output, level], clock)
            moved += has_moved
    return moved
