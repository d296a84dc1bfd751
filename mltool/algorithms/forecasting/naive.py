"""The naive and seasonal naive forecasts, which are the baselines."""

import numpy as np

from mltool.algorithms.forecasting.intervals import with_interval
from mltool.core.arrays import Floats
from mltool.interfaces.forecaster import Forecast, Forecaster, ForecastRequest


def naive_form(period: int) -> str:
    """The name of the forecast that repeats the last `period` values."""
    return "naive" if period == 1 else f"seasonal naive[{period}]"


def repeat_last(values: Floats, period: int, request: ForecastRequest) -> Forecast:
    """The last `period` values over and over, with the prediction interval of a random walk."""
    changes = values[period:] - values[:-period]
    steps = np.arange(request.horizon)
    # With no change to go by, the interval reaches about as far as the value's own size.
    variance = float(np.mean(changes**2)) if len(changes) else float(values[-1] / 6) ** 2
    return with_interval(
        naive_form(period),
        {"variance": variance},
        mean=values[-period:][steps % period],
        variance=variance * (steps // period + 1),
        coverage=request.coverage,
        degrees_of_freedom=len(changes),
    )


class Naive(Forecaster, frozen=True):
    """The last value, repeated."""

    takes_any_series = True

    def forecast_one(self, values: Floats, request: ForecastRequest) -> Forecast:
        return repeat_last(values, 1, request)


class SeasonalNaive(Forecaster, frozen=True):
    """The last season, repeated. A series that is no longer than a season repeats its last value."""

    takes_any_series = True

    def forecast_one(self, values: Floats, request: ForecastRequest) -> Forecast:
        return repeat_last(values, request.period if len(values) > request.period else 1, request)
