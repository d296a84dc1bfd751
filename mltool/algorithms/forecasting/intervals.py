"""Prediction intervals from the variance of a forecast's errors, and the AICc that selects among models."""

import math
from typing import Any

from mltool.core.arrays import Array, Floats
from mltool.interfaces.forecaster import Forecast
from mltool.validation.distributions import student_quantile


def with_interval(
    form: str, parameters: dict[str, Any], *, mean: Floats, variance: Array, coverage: float, degrees_of_freedom: int
) -> Forecast:
    """A forecast with Student's t prediction interval, from the variance of its error at each step."""
    margin = student_quantile(coverage, degrees_of_freedom) * variance**0.5
    return Forecast(form, parameters, mean=mean, lower=mean - margin, upper=mean + margin)


def aicc(sum_of_squares: float, count: int, parameters: int) -> float:
    """Akaike's information criterion for small samples, up to a constant. The variance counts as one more parameter."""
    if count <= parameters + 2 or not sum_of_squares < math.inf:
        return math.inf
    return count * math.log(max(sum_of_squares / count, 1e-20)) + 2 * (parameters + 1) * count / (
        count - parameters - 2
    )
