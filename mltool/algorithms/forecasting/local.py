"""The local models of `auto-forecast`: a weighted combination of ETS, ARIMA and theta, fitted to one series."""

from typing import Any, TypedDict

import numpy as np
from msgspec.structs import replace

from mltool.algorithms.forecasting.arima import Arima
from mltool.algorithms.forecasting.ets import Ets
from mltool.algorithms.forecasting.theta import Theta
from mltool.core.arrays import Floats
from mltool.interfaces.forecaster import Forecast, ForecastRequest
from mltool.validation.distributions import student_quantile

LONG_SERIES = 300  # From here on the members' variances are known well enough to favour the best more sharply.
SLOPE_UNCERTAINTY = 3  # A fixed slope's error would make this 1. Real slopes also change; M1, M3 and tourism set it.


class Part(TypedDict):
    """A model in a combination, as the model file records it."""

    weight: float
    form: str
    parameters: dict[str, Any]


def described(parts: list[Part]) -> tuple[str, dict[str, Any]]:
    """The form and the parameters of a combination of these models."""
    ranked = sorted((part for part in parts if part["weight"]), key=lambda part: -part["weight"])
    form = ", ".join(f"{part['weight']:.0%} {part['form']}" for part in ranked if part["weight"] >= 0.005)
    return form, {"members": ranked}


def local_forecast(values: Floats, request: ForecastRequest) -> Forecast:
    """ETS, ARIMA and theta, each weighted by the inverse of its forecasts' variance (Bates and Granger, 1969)."""
    found = _members(values, request)
    members = [one for one in found if one.is_finite] or found
    means, lowers, uppers = np.array([(one.mean, one.lower, one.upper) for one in members]).transpose(1, 0, 2)
    widths = (uppers - lowers).mean(axis=1) + 1e-12 * np.abs(values).max()
    weights = (widths.min() / widths) ** (2 if len(values) < LONG_SERIES else 4)
    weights /= weights.sum()
    mean = weights @ means
    # Each member's interval assumes that its model is right. Their disagreement shows by how much it may not be.
    disagreement = 2 * student_quantile(request.coverage, len(values)) ** 2 * (weights @ (means - mean) ** 2)
    squared_margins = ((weights @ margins) ** 2 + disagreement for margins in (means - lowers, uppers - means))
    below, above = (np.sqrt(_with_unknown_slope(side, len(values))) for side in squared_margins)
    parts = [
        Part(weight=weight, form=one.form, parameters=one.parameters)
        for weight, one in zip(weights.tolist(), members, strict=True)
    ]
    return Forecast(*described(parts), mean=mean, lower=mean - below, upper=mean + above)


def _with_unknown_slope(variances: Floats, count: int) -> Floats:
    """The variances, widened for the error in the slope, which the members take as known.

    A slope estimated from `count` values adds steps / count of the variance that accumulates.
    """
    accumulated = np.maximum(variances - variances[0], 0)
    steps = np.arange(1, len(variances) + 1)
    return variances + SLOPE_UNCERTAINTY * accumulated * steps / count


def _members(values: Floats, request: ForecastRequest) -> list[Forecast]:
    """The forecasts that are combined."""
    found = [Ets().forecast_one(values, request), Arima().forecast_one(values, request)]
    if _has_doubtful_second_season(values, request.periods):
        return [*found, Arima().forecast_one(values, replace(request, periods=request.periods[:1]))]
    return [*found, Theta().forecast_one(values, request)]


def _has_doubtful_second_season(values: Floats, periods: tuple[int, ...]) -> bool:
    """Whether a second season will be fitted, although values differ more over its period than over the first."""
    if len(periods) < 2 or len(values) < 2 * periods[1]:
        return False
    first, second = (np.abs(values[period:] - values[:-period]).mean() for period in periods[:2])
    return bool(second > first)
