"""Seasonal ARMA models: their likelihood, its maximum, and their forecasts.

orders: (factors, 3) for each factor, such as the plain and the seasonal one: its lag, and its numbers of AR and MA
    terms.
parameters: (1 + terms,) the mean, then each factor's AR and MA terms as partial autocorrelations, so that all
    values within the bounds are stationary and invertible.
"""

import math

import numpy as np

from .marquardt import minimise

# The two sides of a model, which are also their columns in `orders`.
AR = 1
MA = 2

# What `apply_side` does with a polynomial.
MULTIPLY = False
DIVIDE = True


def step_up(coefficients: np.ndarray, start: int, order: int) -> None:
    """Do Durbin and Levinson's step, in place: the partial autocorrelation of this order joins the terms before it."""
    partial = coefficients[start + order - 1]
    for index in range(order // 2):
        near, far = coefficients[start + index], coefficients[start + order - 2 - index]
        coefficients[start + index] = near - partial * far
        coefficients[start + order - 2 - index] = far - partial * near


def coefficients_of(orders: np.ndarray, parameters: np.ndarray) -> np.ndarray:
    """Return the coefficients, laid out as the parameters are. Both sides are written as 1 - c1 B - c2 B^2 ..."""
    coefficients = np.copy(parameters)
    start = 1
    for factor in range(len(orders)):
        for side in range(1, 3):
            for order in range(2, int(orders[factor, side]) + 1):
                step_up(coefficients, start, order)
            start += int(orders[factor, side])
    return coefficients


def apply_side(series: np.ndarray, orders: np.ndarray, coefficients: np.ndarray, side: int, divide: bool) -> None:
    """Multiply or divide a series, in place, by the AR or MA polynomial, a factor at a time."""
    start = 1
    for factor in range(len(orders)):
        lag, count = int(orders[factor, 0]), int(orders[factor, side])
        first = start + (side - 1) * int(orders[factor, AR])
        start += int(orders[factor, AR] + orders[factor, MA])
        if count > 0 and divide:
            for time in range(lag, len(series)):
                total = series[time]
                for term in range(count - 1, -1, -1):
                    if time >= (term + 1) * lag:
                        total += coefficients[first + term] * series[time - (term + 1) * lag]
                series[time] = total
        elif count > 0:
            before = np.copy(series)
            for term in range(count):
                weight = coefficients[first + term]
                shift = (term + 1) * lag
                for time in range(shift, len(series)):
                    series[time] -= weight * before[time - shift]


def degree_of(orders: np.ndarray, side: int) -> int:
    """Return the degree of the AR or MA polynomial."""
    degree = 0
    for factor in range(len(orders)):
        degree += int(orders[factor, 0] * orders[factor, side])
    return degree


def polynomial(orders: np.ndarray, coefficients: np.ndarray, side: int, length: int) -> np.ndarray:
    """Return the first `length` coefficients of the AR or MA polynomial, with its factors multiplied out."""
    product = np.zeros(length)
    product[0] = 1.0
    apply_side(product, orders, coefficients, side, MULTIPLY)
    return product


def ar_covariances(ar: np.ndarray, degree: int, count: int) -> np.ndarray:
    """Return the autocovariances of a pure autoregression with unit shocks.

    The recursion goes down to its partial autocorrelations, and up again.
    """
    coefficients = np.zeros(degree + 1)
    covariances = np.zeros(count)
    for index in range(degree):
        coefficients[index] = -ar[index + 1]
    covariances[0] = 1.0
    for order in range(degree, 0, -1):
        partial = coefficients[order - 1]
        growth = 1.0 / max(1.0 - partial * partial, 1e-12)
        covariances[0] *= growth
        for index in range(order // 2):
            near, far = coefficients[index], coefficients[order - 2 - index]
            coefficients[index] = (near + partial * far) * growth
            coefficients[order - 2 - index] = (far + partial * near) * growth
    for lag in range(1, count):
        if lag <= degree:
            step_up(coefficients, 0, lag)
        total = 0.0
        for index in range(min(lag, degree)):
            total += coefficients[index] * covariances[lag - 1 - index]
        covariances[lag] = total
    return covariances


def covariances_of(orders: np.ndarray, coefficients: np.ndarray, ar: np.ndarray) -> np.ndarray:
    """Return the first `len(ar)` autocovariances of the whole model, with unit shocks."""
    degree = degree_of(orders, MA)
    ma = polynomial(orders, coefficients, MA, degree + 1)
    covariances = np.zeros(len(ar))
    pure = ar_covariances(ar, degree_of(orders, AR), len(ar) + degree)
    for shift in range(degree + 1):
        weight = 0.0
        for index in range(degree + 1 - shift):
            weight += ma[index] * ma[index + shift]
        if weight != 0.0:
            for lag in range(len(ar)):
                covariances[lag] += weight * (pure[lag + shift] + pure[abs(lag - shift)]) * (1.0 if shift else 0.5)
    return covariances


def kalman_filter(
    values: np.ndarray, orders: np.ndarray, coefficients: np.ndarray, errors: np.ndarray, forecasts: np.ndarray
) -> float:
    """Write the standardised one-step errors and the forecasts, and return the geometric mean of the errors' variances.

    It uses Chandrasekhar's recursions, which need no matrix. The state and the gain's change slide along their
    arrays, which spares shifting them at each step.
    """
    size = max(degree_of(orders, AR), degree_of(orders, MA) + 1)
    count = len(values)
    ar = polynomial(orders, coefficients, AR, size + 1)
    covariances = covariances_of(orders, coefficients, ar)
    variance = covariances[0]
    gain = np.zeros(size)
    log_sum = 0.0
    product = 1.0
    gain[:] = covariances[1:]
    apply_side(gain, orders, coefficients, AR, MULTIPLY)
    state = np.zeros(count + len(forecasts) + size + 1)
    change = np.zeros(count + size + 1)
    change[:size] = gain
    for time in range(count):
        if not variance > 0.5:  # It is at least 1, unless rounding has broken the recursion.
            errors[:] = np.inf
            return 1.0
        expected = state[time]
        lead = change[time]
        scaled_innovation = (values[time] - coefficients[0] - expected) / variance
        fading = lead / variance
        errors[time] = scaled_innovation * math.sqrt(variance)
        for index in range(size):
            moved = change[time + 1 + index] - ar[index + 1] * lead
            state[time + 1 + index] += gain[index] * scaled_innovation - ar[index + 1] * expected
            change[time + 1 + index] = moved - gain[index] * fading
            gain[index] -= moved * fading
        product *= variance
        if product > 1e100:
            log_sum += math.log(product)
            product = 1.0
        variance -= lead * fading
    for time in range(count, count + len(forecasts)):
        forecasts[time - count] = state[time] + coefficients[0]
        for index in range(size):
            state[time + 1 + index] -= ar[index + 1] * state[time]
    return math.exp((log_sum + math.log(product)) / count)


def fill_errors(problem: tuple, parameters: np.ndarray, errors: np.ndarray) -> None:
    """Write the one-step errors, scaled so that the least sum of their squares is the greatest likelihood."""
    values, orders, exact = problem
    coefficients = coefficients_of(orders, parameters)
    if exact:
        scale = math.sqrt(kalman_filter(values, orders, coefficients, errors, np.zeros(0)))
        for time in range(len(values)):
            errors[time] *= scale
    else:
        for time in range(len(values)):
            errors[time] = values[time] - coefficients[0]
        apply_side(errors, orders, coefficients, AR, MULTIPLY)
        apply_side(errors, orders, coefficients, MA, DIVIDE)


# pythran export fit_arma(float64[], int64[:,:] order(C), bool, float64[], float64[])
def fit_arma(values: np.ndarray, orders: np.ndarray, exact: bool, parameters: np.ndarray, bounds: np.ndarray) -> float:
    """Fit a model by maximum likelihood, and return the sum of its squared, scaled errors.

    values: (times,) the differenced series. Unless `exact`, all before it is taken as zero (conditional sum of
        squares).
    orders: (factors, 3) see the module's docstring.
    parameters: (1 + terms,) updated: from the starting values to the fitted ones.
    bounds: (1 + terms,) each parameter stays within plus or minus its bound.
    """
    return minimise(fill_errors, (values, orders, exact), parameters, np.copy(-bounds), bounds, len(values))


# pythran export project_arma(float64[], int64[:,:] order(C), float64[], float64[], float64[], float64[])
def project_arma(
    values: np.ndarray,
    orders: np.ndarray,
    parameters: np.ndarray,
    errors: np.ndarray,
    forecasts: np.ndarray,
    impulse_response: np.ndarray,
) -> np.ndarray:
    """Forecast with a fitted model, and return its coefficients.

    values: (times,) the differenced series.
    orders, parameters: see the module's docstring.
    errors: (times,) written: the standardised one-step errors.
    forecasts: (horizon,) written.
    impulse_response: (steps,) written: the response to one shock (the psi weights).
    """
    coefficients = coefficients_of(orders, parameters)
    kalman_filter(values, orders, coefficients, errors, forecasts)
    impulse_response[:] = polynomial(orders, coefficients, MA, len(impulse_response))
    apply_side(impulse_response, orders, coefficients, AR, DIVIDE)
    return coefficients
