"""Seasonal ARMA models: their likelihood, its maximum, and their forecasts.

`orders` has a row for each factor: its lag, and its numbers of AR and MA terms. A point holds the mean, then
those terms as partial autocorrelations, so that every point in a box is stationary and invertible.
"""

import math

import numpy as np

from .marquardt import minimise


def step_up(terms: np.ndarray, start: int, order: int) -> None:
    """Durbin and Levinson's step, in place: the partial autocorrelation of this order joins the terms before it."""
    partial = terms[start + order - 1]
    for index in range(order // 2):
        near, far = terms[start + index], terms[start + order - 2 - index]
        terms[start + index] = near - partial * far
        terms[start + order - 2 - index] = far - partial * near


def coefficients_of(orders: np.ndarray, point: np.ndarray) -> np.ndarray:
    """In the layout of a point. Both sides are written as 1 - c1 B - c2 B^2 ..."""
    terms, start = np.copy(point), 1
    for factor in range(len(orders)):
        for side in range(1, 3):
            for order in range(2, int(orders[factor, side]) + 1):
                step_up(terms, start, order)
            start += int(orders[factor, side])
    return terms


def apply_side(series: np.ndarray, orders: np.ndarray, terms: np.ndarray, side: int, divide: bool) -> None:
    """Multiply or divide a series by the AR (1) or MA (2) polynomial, a factor at a time."""
    start = 1
    for factor in range(len(orders)):
        lag, count = int(orders[factor, 0]), int(orders[factor, side])
        first = start + (side - 1) * int(orders[factor, 1])
        start += int(orders[factor, 1] + orders[factor, 2])
        if count > 0 and divide:
            for time in range(lag, len(series)):
                total = series[time]
                for term in range(count - 1, -1, -1):
                    if time >= (term + 1) * lag:
                        total += terms[first + term] * series[time - (term + 1) * lag]
                series[time] = total
        elif count > 0:
            before = np.copy(series)
            for term in range(count):
                weight, shift = terms[first + term], (term + 1) * lag
                for time in range(shift, len(series)):
                    series[time] -= weight * before[time - shift]


def degree_of(orders: np.ndarray, side: int) -> int:
    degree = 0
    for factor in range(len(orders)):
        degree += int(orders[factor, 0] * orders[factor, side])
    return degree


def polynomial(orders: np.ndarray, terms: np.ndarray, side: int, length: int) -> np.ndarray:
    product = np.zeros(length)
    product[0] = 1.0
    apply_side(product, orders, terms, side, False)
    return product


def ar_covariances(ar: np.ndarray, degree: int, count: int) -> np.ndarray:
    """Of a pure autoregression with unit shocks: down to its partial autocorrelations, and up again."""
    terms, covariances = np.zeros(degree + 1), np.zeros(count)
    for index in range(degree):
        terms[index] = -ar[index + 1]
    covariances[0] = 1.0
    for order in range(degree, 0, -1):
        partial = terms[order - 1]
        growth = 1.0 / max(1.0 - partial * partial, 1e-12)
        covariances[0] *= growth
        for index in range(order // 2):
            near, far = terms[index], terms[order - 2 - index]
            terms[index] = (near + partial * far) * growth
            terms[order - 2 - index] = (far + partial * near) * growth
    for lag in range(1, count):
        if lag <= degree:
            step_up(terms, 0, lag)
        total = 0.0
        for index in range(min(lag, degree)):
            total += terms[index] * covariances[lag - 1 - index]
        covariances[lag] = total
    return covariances


def covariances_of(orders: np.ndarray, terms: np.ndarray, ar: np.ndarray) -> np.ndarray:
    degree = degree_of(orders, 2)
    ma, covariances = polynomial(orders, terms, 2, degree + 1), np.zeros(len(ar))
    pure = ar_covariances(ar, degree_of(orders, 1), len(ar) + degree)
    for shift in range(degree + 1):
        weight = 0.0
        for index in range(degree + 1 - shift):
            weight += ma[index] * ma[index + shift]
        if weight != 0.0:
            for lag in range(len(ar)):
                covariances[lag] += weight * (pure[lag + shift] + pure[abs(lag - shift)]) * (1.0 if shift else 0.5)
    return covariances


def filter_exactly(
    values: np.ndarray, orders: np.ndarray, terms: np.ndarray, errors: np.ndarray, future: np.ndarray
) -> float:
    """Kalman's filter by Chandrasekhar's recursions, which need no matrix. Returns the errors' typical variance.

    The state and the gain's change slide along their arrays, which spares shifting them at each step.
    """
    size, count = max(degree_of(orders, 1), degree_of(orders, 2) + 1), len(values)
    ar = polynomial(orders, terms, 1, size + 1)
    covariances = covariances_of(orders, terms, ar)
    variance, gain, logs, product = covariances[0], np.zeros(size), 0.0, 1.0
    gain[:] = covariances[1:]
    apply_side(gain, orders, terms, 1, False)
    state, change = np.zeros(count + len(future) + size + 1), np.zeros(count + size + 1)
    change[:size] = gain
    for time in range(count):
        if not variance > 0.5:  # It is at least 1, unless rounding has broken the recursion.
            errors[:] = np.inf
            return 1.0
        expected, lead = state[time], change[time]
        surprise, fading = (values[time] - terms[0] - expected) / variance, lead / variance
        errors[time] = surprise * math.sqrt(variance)
        for index in range(size):
            moved = change[time + 1 + index] - ar[index + 1] * lead
            state[time + 1 + index] += gain[index] * surprise - ar[index + 1] * expected
            change[time + 1 + index] = moved - gain[index] * fading
            gain[index] -= moved * fading
        product *= variance
        if product > 1e100:
            logs += math.log(product)
            product = 1.0
        variance -= lead * fading
    for time in range(count, count + len(future)):
        future[time - count] = state[time] + terms[0]
        for index in range(size):
            state[time + 1 + index] -= ar[index + 1] * state[time]
    return math.exp((logs + math.log(product)) / count)


def fill_errors(problem: tuple, point: np.ndarray, errors: np.ndarray) -> None:
    """One-step errors, scaled so that the least sum of their squares is the greatest likelihood."""
    values, orders, exact = problem
    terms = coefficients_of(orders, point)
    if exact:
        scale = math.sqrt(filter_exactly(values, orders, terms, errors, np.zeros(0)))
        for time in range(len(values)):
            errors[time] *= scale
    else:
        for time in range(len(values)):
            errors[time] = values[time] - terms[0]
        apply_side(errors, orders, terms, 1, False)
        apply_side(errors, orders, terms, 2, True)


# pythran export fit_arma(float64[], int64[:,:] order(C), bool, float64[], float64[])
def fit_arma(values: np.ndarray, orders: np.ndarray, exact: bool, point: np.ndarray, limits: np.ndarray) -> float:
    """Fit `point` within plus or minus `limits`. Unless `exact`, all before the first value is taken as zero."""
    return minimise(fill_errors, (values, orders, exact), point, np.copy(-limits), limits, len(values))


# pythran export project_arma(float64[], int64[:,:] order(C), float64[], float64[], float64[], float64[])
def project_arma(
    values: np.ndarray,
    orders: np.ndarray,
    point: np.ndarray,
    errors: np.ndarray,
    future: np.ndarray,
    response: np.ndarray,
) -> np.ndarray:
    """Fill in the standardised errors, the forecasts and the response to one shock. Returns the coefficients."""
    terms = coefficients_of(orders, point)
    filter_exactly(values, orders, terms, errors, future)
    response[:] = polynomial(orders, terms, 2, len(response))
    apply_side(response, orders, terms, 1, True)
    return terms
