"""The theta method."""

import numpy as np

from mltool.algorithms.forecasting.ets import ALPHA, EtsForm, FittedEts
from mltool.algorithms.forecasting.intervals import with_interval
from mltool.algorithms.forecasting.seasonality import Seasonality, is_seasonal, with_long_seasons
from mltool.core.arrays import Floats
from mltool.interfaces.forecaster import Forecast, Forecaster, ForecastRequest


class Theta(Forecaster, frozen=True):
    """Simple smoothing with half the long-run slope, on adjusted values (Assimakopoulos and Nikolopoulos, 2000)."""

    def forecast_one(self, values: Floats, request: ForecastRequest) -> Forecast:
        return with_long_seasons(_adjusted_theta, values, request)


def _adjusted_theta(values: Floats, request: ForecastRequest) -> Forecast:
    """The theta forecast, with seasonal adjustment if the series is seasonal."""
    if not is_seasonal(values, request.period):
        return _theta(values, request)
    multiplicative = bool(values.min() > 0)
    season = Seasonality.of(values, request.period, multiplicative=multiplicative)
    past = season.along(0, len(values))
    future = season.along(len(values), request.horizon)
    found = _theta(values / past if multiplicative else values - past, request, seasonal_parameters=request.period - 1)
    found = found.mapped(lambda part: part * future if multiplicative else part + future)
    form = f"theta {'x' if multiplicative else '+'} season[{request.period}]"
    return found.named(form, {"season": season.along(len(values), request.period)})


def _theta(values: Floats, request: ForecastRequest, seasonal_parameters: int = 0) -> Forecast:
    """The theta forecast as simple exponential smoothing with drift (Hyndman and Billah, 2003).

    `seasonal_parameters` were estimated before, and cost degrees of freedom.
    """
    scale = float(np.abs(values).mean()) or 1.0
    count = len(values)
    steps = np.arange(request.horizon)
    smoothed = FittedEts.best(values / scale, (EtsForm("A", "N", "N"),), 1)
    alpha = float(smoothed.parameters[ALPHA])
    level = float(smoothed.state[1]) * scale
    degrees_of_freedom = smoothed.degrees_of_freedom - seasonal_parameters
    times = np.arange(count) - (count - 1) / 2
    drift = float(values @ times / (times @ times)) / 2
    variance = smoothed.sum_of_squares / degrees_of_freedom * scale**2
    mean = level + drift * (steps + (1 - (1 - alpha) ** count) / alpha)
    return with_interval(
        "theta",
        {"alpha": alpha, "level": level, "drift": drift, "variance": variance},
        mean=mean,
        variance=variance * (1 + alpha**2 * steps),
        coverage=request.coverage,
        degrees_of_freedom=degrees_of_freedom,
    )
