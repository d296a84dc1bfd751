"""The inner loops of linear models: coordinate descent, and stochastic gradient descent.

A model's terms are its numeric features, and then its one-hot features, which are held sparse.
"""

import math

import numpy as np

# The losses. Any other number is the log loss.
SQUARED_LOSS = 0
PERCEPTRON_LOSS = 2

PREFETCHED_ROWS = 64


def soft_threshold(correlation: float, l1: float, curvature: float) -> float:
    """Return the coefficient that minimises the elastic net's objective along one coordinate."""
    if correlation > l1:
        return (correlation - l1) / curvature
    if correlation < -l1:
        return (correlation + l1) / curvature
    return 0.0


# pythran export sweep_gram(float64[:,:] order(C), float64[], float, float64[], int64[], float, float, float, int)
def sweep_gram(
    gram: np.ndarray,
    correlations: np.ndarray,
    min_square: float,
    coefficients: np.ndarray,
    terms: np.ndarray,
    l1: float,
    l2: float,
    tolerance: float,
    max_sweeps: int,
) -> float:
    """Run coordinate descent on a Gram matrix, and return the last sweep's largest gain.

    gram: (all terms, all terms). A term whose diagonal is at most `min_square` is skipped, as rounding noise.
    correlations: (all terms,) updated: each term's product with the residuals.
    coefficients: (all terms,) updated.
    terms: (active terms,) those to sweep.
    """
    largest_gain = 0.0
    for _ in range(max_sweeps):
        largest_gain = 0.0
        for place in range(len(terms)):
            term = int(terms[place])
            square = gram[term, term]
            if square <= min_square:
                continue
            new = soft_threshold(correlations[term] + square * coefficients[term], l1, square + l2)
            change = new - coefficients[term]
            if change != 0:
                coefficients[term] = new
                largest_gain = max(largest_gain, square * change * change)
                for other in range(len(correlations)):
                    correlations[other] -= change * gram[term, other]
        if largest_gain <= tolerance:
            break
    return largest_gain


# pythran export sweep_residuals(float64[:,:] order(C), int64[], int32[], float64[], float64[], float64[], float64[], float64[], int64[], float, float, float, int)
def sweep_residuals(
    numbers: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    row_weights: np.ndarray,
    centres: np.ndarray,
    squares: np.ndarray,
    residuals: np.ndarray,
    coefficients: np.ndarray,
    terms: np.ndarray,
    l1: float,
    l2: float,
    tolerance: float,
    max_sweeps: int,
) -> float:
    """Run coordinate descent on the residuals of a wide table, and return the last sweep's largest gain.

    numbers: (numeric features, rows).
    starts, rows: in CSR form, the rows in which each one-hot feature is 1.
    row_weights: (rows,).
    centres: (all terms,) each term's mean.
    squares: (all terms,) the diagonal of the centred Gram matrix.
    residuals: (rows,) updated. They are not centred, which would touch every row; their sum stands in for that.
    coefficients: (all terms,) updated.
    terms: (active terms,) those to sweep.
    """
    total_weight = 0.0
    residual_sum = 0.0
    largest_gain = 0.0
    for row in range(len(residuals)):
        total_weight += row_weights[row]
        residual_sum += row_weights[row] * residuals[row]
    for _ in range(max_sweeps):
        largest_gain = 0.0
        for place in range(len(terms)):
            term = int(terms[place])
            if squares[term] <= 0:
                continue
            correlation = (
                residual_product(numbers, starts, rows, row_weights, residuals, term) - centres[term] * residual_sum
            )
            new = soft_threshold(correlation + squares[term] * coefficients[term], l1, squares[term] + l2)
            change = new - coefficients[term]
            if change != 0:
                coefficients[term] = new
                largest_gain = max(largest_gain, squares[term] * change * change)
                residual_sum -= change * centres[term] * total_weight
                take_from_residuals(numbers, starts, rows, residuals, term, change)
        if largest_gain <= tolerance:
            break
    return largest_gain


def residual_product(
    numbers: np.ndarray, starts: np.ndarray, rows: np.ndarray, row_weights: np.ndarray, residuals: np.ndarray, term: int
) -> float:
    """Return the weighted product of one term with the residuals."""
    product = 0.0
    numeric_count = len(numbers)
    if term < numeric_count:
        for row in range(len(residuals)):
            product += numbers[term, row] * row_weights[row] * residuals[row]
    else:
        for entry in range(int(starts[term - numeric_count]), int(starts[term - numeric_count + 1])):
            product += row_weights[int(rows[entry])] * residuals[int(rows[entry])]
    return product


def take_from_residuals(
    numbers: np.ndarray, starts: np.ndarray, rows: np.ndarray, residuals: np.ndarray, term: int, amount: float
) -> None:
    """Subtract `amount` times one term from the residuals."""
    numeric_count = len(numbers)
    if term < numeric_count:
        for row in range(len(residuals)):
            residuals[row] -= amount * numbers[term, row]
    else:
        for entry in range(int(starts[term - numeric_count]), int(starts[term - numeric_count + 1])):
            residuals[int(rows[entry])] -= amount


def score_row(
    numbers: np.ndarray,
    starts: np.ndarray,
    ids: np.ndarray,
    row: int,
    coefficients: np.ndarray,
    scores: np.ndarray,
    place: int,
) -> None:
    """Write one row's raw scores to `scores[place]`."""
    numeric_count = int(numbers.shape[1])
    for output in range(len(coefficients)):
        score = coefficients[output, int(coefficients.shape[1]) - 1]
        for term in range(numeric_count):
            score += coefficients[output, term] * numbers[row, term]
        for entry in range(int(starts[row]), int(starts[row + 1])):
            score += coefficients[output, numeric_count + int(ids[entry])]
        scores[place, output] = score


def scores_to_gradients(scores: np.ndarray, place: int, y: float, loss: int) -> None:
    """Replace a row's scores by the gradient of its loss. Two classes have one score."""
    outputs = int(scores.shape[1])
    first = scores[place, 0]
    if loss == SQUARED_LOSS:
        scores[place, 0] = first - y
    elif outputs == 1 and loss == PERCEPTRON_LOSS:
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
        highest = max(scores[place, rival], scores[place, truth])
        total = 0.0
        for output in range(outputs):
            if loss == PERCEPTRON_LOSS:
                scores[place, output] = 1.0 if output == (rival if is_wrong else truth) else 0.0
            else:
                scores[place, output] = math.exp(scores[place, output] - highest)
            total += scores[place, output]
        for output in range(outputs):
            scores[place, output] /= total
        scores[place, truth] -= 1


def update_coefficient(
    coefficients: np.ndarray, lag: np.ndarray, output: int, term: int, change: float, steps_before: float
) -> None:
    """Subtract `change` from one coefficient, and keep `lag` in step."""
    coefficients[output, term] -= change
    lag[output, term] -= steps_before * change


def prefetch(
    numbers: np.ndarray, starts: np.ndarray, y: np.ndarray, learning_rates: np.ndarray, rows: np.ndarray
) -> float:
    """Touch these rows in a loop with no waits, so that the processor fetches many of them at once."""
    total = 0.0
    last = int(numbers.shape[1]) - 1
    for place in range(len(rows)):
        row = int(rows[place])
        total += y[row] + learning_rates[row] + float(starts[row])
        for term in range(0, last + 8 if last >= 0 else 0, 8):
            total += numbers[row, min(term, last)]
    return total


# pythran export step_through(float64[:,:] order(C), int64[], int32[], float64[], float64[], float64[], int64[], int, int, float64[:,:] order(C), float64[:,:] order(C), int)
def step_through(
    numbers: np.ndarray,
    starts: np.ndarray,
    ids: np.ndarray,
    y: np.ndarray,
    learning_rates: np.ndarray,
    decays: np.ndarray,
    order: np.ndarray,
    batch_size: int,
    loss: int,
    coefficients: np.ndarray,
    lag: np.ndarray,
    steps: int,
) -> int:
    """Take a gradient step for each mini-batch of rows, and return how many rows led to an update.

    numbers: (rows, numeric features).
    starts, ids: in CSR form, the one-hot features that are 1 in each row.
    y: (rows,) the target, or class numbers.
    learning_rates: (rows,).
    decays: (at least terms,) each coefficient's weight decay, at each row that has its term.
    order: (rows to visit,).
    coefficients: (outputs, terms + 1) updated; the intercept is last.
    lag: (outputs, terms + 1) updated: the sum of each change times the steps before it, so the averaged model is
        `coefficients - lag / steps`.
    """
    numeric_count = int(numbers.shape[1])
    intercept = int(coefficients.shape[1]) - 1
    updated_rows = 0
    gradients = np.empty((batch_size, len(coefficients)))
    for first in range(0, len(order), batch_size):
        if (
            batch_size < PREFETCHED_ROWS and first % PREFETCHED_ROWS < batch_size
        ):  # The sum is stored so that its loop is compiled.
            gradients[0, 0] = prefetch(numbers, starts, y, learning_rates, order[first : first + PREFETCHED_ROWS])
        size = min(batch_size, len(order) - first)
        steps_before = float(steps + first // batch_size)
        for place in range(size):
            row = int(order[first + place])
            score_row(numbers, starts, ids, row, coefficients, gradients, place)
            scores_to_gradients(gradients, place, y[row], loss)
        for place in range(size):
            row = int(order[first + place])
            has_updated = 0
            for output in range(len(coefficients)):
                step = gradients[place, output] * learning_rates[row]
                if step == 0 and loss == PERCEPTRON_LOSS:
                    continue
                has_updated = 1
                update_coefficient(coefficients, lag, output, intercept, step, steps_before)
                for term in range(numeric_count):
                    update_coefficient(
                        coefficients,
                        lag,
                        output,
                        term,
                        step * numbers[row, term] + decays[term] * coefficients[output, term],
                        steps_before,
                    )
                for entry in range(int(starts[row]), int(starts[row + 1])):
                    one_hot_term = numeric_count + int(ids[entry])
                    update_coefficient(
                        coefficients,
                        lag,
                        output,
                        one_hot_term,
                        step + decays[one_hot_term] * coefficients[output, one_hot_term],
                        steps_before,
                    )
            updated_rows += has_updated
    return updated_rows
