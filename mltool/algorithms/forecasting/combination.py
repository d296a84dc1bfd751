"""The default forecaster: a weighted combination of ETS, ARIMA and theta."""

import numpy as np
from msgspec.structs import replace

from mltool.algorithms.forecasting.arima import Arima
from mltool.algorithms.forecasting.ets import Ets
from mltool.algorithms.forecasting.theta import Theta
from mltool.core.arrays import Floats
from mltool.interfaces.forecaster import Forecast, Forecaster, ForecastRequest
from mltool.validation.distributions import student_quantile

LONG_SERIES = 300  # From here on the members' variances are known well enough to favour the best more sharply.
SLOPE_UNCERTAINTY = 3  # A fixed slope's error would make this 1. Real slopes also change; M1, M3 and tourism set it.


class ForecastCombination(Forecaster, frozen=True):
    """ETS, ARIMA and theta, each weighted by the inverse of its forecasts' variance (Bates and Granger, 1969)."""

    def forecast_one(self, values: Floats, request: ForecastRequest) -> Forecast:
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
        ranked = sorted(zip(weights.tolist(), members, strict=True), key=lambda pair: -pair[0])
        form = ", ".join(f"{weight:.0%} {one.form}" for weight, one in ranked if weight >= 0.005)
        parts = [{"weight": weight, "form": one.form, "parameters": one.parameters} for weight, one in ranked]
        return Forecast(form, {"members": parts}, mean=mean, lower=mean - below, upper=mean + above)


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
    if len(request.periods) > 1 and len(values) >= 2 * request.periods[1]:
        # A second season rests on few cycles, so the third member is one that does without it.
        return [*found, Arima().forecast_one(values, replace(request, periods=request.periods[:1]))]
    return [*found, Theta().forecast_one(values, request)]
