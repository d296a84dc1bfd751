import numpy as np

from mltool.algorithms.forecasting.bands import banded
from mltool.core.arrays import Floats
from mltool.interfaces.forecaster import Forecast, Forecaster, ForecastRequest


def repeated(values: Floats, period: int, outlook: ForecastRequest) -> Forecast:
    """The last `period` values over and over, with the band of a random walk."""
    changes, steps = values[period:] - values[:-period], np.arange(outlook.horizon)
    # With no change to go by, the band reaches about as far as the value's own size.
    variance = float(np.mean(changes**2)) if len(changes) else float(values[-1] / 6) ** 2
    limits = banded(values[-period:][steps % period], variance * (steps // period + 1), outlook.coverage, len(changes))
    return Forecast("naive" if period == 1 else f"seasonal naive[{period}]", {"variance": variance}, *limits)


class Naive(Forecaster, frozen=True):
    """The last value, repeated."""

    takes_any_series = True

    def forecast_one(self, values: Floats, outlook: ForecastRequest) -> Forecast:
        return repeated(values, 1, outlook)


class SeasonalNaive(Forecaster, frozen=True):
    """The last season, repeated. A series that is no longer than a season repeats its last value."""

    takes_any_series = True

    def forecast_one(self, values: Floats, outlook: ForecastRequest) -> Forecast:
        return repeated(values, outlook.period if len(values) > outlook.period else 1, outlook)
