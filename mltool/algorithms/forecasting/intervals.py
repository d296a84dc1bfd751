"""Prediction intervals from the variance of a forecast's errors, and the AICc that selects among models."""

import math
from statistics import NormalDist
from typing import Any

import numpy as np
from msgspec.structs import replace

from mltool.core.arrays import Array, Floats
from mltool.interfaces.forecaster import Forecast, ForecastRequest
from mltool.validation.distributions import student_quantile


def with_interval(
    form: str, parameters: dict[str, Any], *, mean: Floats, variance: Array, coverage: float, degrees_of_freedom: int
) -> Forecast:
    """A forecast with Student's t prediction interval, from the variance of its error at each step."""
    margin = student_quantile(coverage, degrees_of_freedom) * variance**0.5
    return Forecast(form, parameters, mean=mean, lower=mean - margin, upper=mean + margin)


def with_quantiles(forecast: Forecast, request: ForecastRequest) -> Forecast:
    """The forecast with quantiles. If it has none, each side of its interval is taken as half a normal distribution."""
    if forecast.quantiles is not None or not request.quantiles:
        return forecast
    normal = NormalDist().inv_cdf
    multiples = np.array([[normal(level)] for level in request.quantiles]) / normal((1 + request.coverage) / 2)
    margins = np.where(multiples < 0, forecast.mean - forecast.lower, forecast.upper - forecast.mean)
    return replace(forecast, quantiles=forecast.mean + multiples * margins)


def aicc(sum_of_squares: float, count: int, parameters: int) -> float:
    """Akaike's information criterion for small samples, up to a constant. The variance counts as one more parameter."""
    if count <= parameters + 2 or not sum_of_squares < math.inf:
        return math.inf
    return count * math.log(max(sum_of_squares / count, 1e-20)) + 2 * (parameters + 1) * count / (
        count - parameters - 2
    )
