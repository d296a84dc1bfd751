import numpy as np

from mltool.algorithms.forecasting.bands import banded
from mltool.algorithms.forecasting.ets import Form, Smoothed
from mltool.algorithms.forecasting.seasons import Season, is_seasonal, with_long_seasons
from mltool.core.arrays import Floats
from mltool.interfaces.forecaster import Forecast, Forecaster, ForecastRequest


class Theta(Forecaster, frozen=True):
    """Simple smoothing with half the long-run slope, on adjusted values (Assimakopoulos and Nikolopoulos, 2000)."""

    def forecast_one(self, values: Floats, outlook: ForecastRequest) -> Forecast:
        return with_long_seasons(_adjusted_theta, values, outlook)


def _adjusted_theta(values: Floats, outlook: ForecastRequest) -> Forecast:
    if not is_seasonal(values, outlook.period):
        return _theta(values, outlook)
    multiplies = bool(values.min() > 0)
    season = Season.of(values, outlook.period, multiplies)
    past, ahead = season.along(0, len(values)), season.along(len(values), outlook.horizon)
    found = _theta(values / past if multiplies else values - past, outlook, outlook.period - 1)
    found = found.mapped(lambda part: part * ahead if multiplies else part + ahead)
    form = f"theta {'x' if multiplies else '+'} season[{outlook.period}]"
    return found.named(form, {"season": season.along(len(values), outlook.period)})


def _theta(values: Floats, outlook: ForecastRequest, indices: int = 0) -> Forecast:
    """In the form of Hyndman and Billah (2003). `indices` seasonal ones were estimated before."""
    unit, count, steps = float(np.abs(values).mean()) or 1.0, len(values), np.arange(outlook.horizon)
    smoothed = Smoothed.best(values / unit, (Form("A", "N", "N"),), 1)
    alpha, level, freedom = float(smoothed.point[0]), float(smoothed.state[1]) * unit, smoothed.freedom - indices
    times = np.arange(count) - (count - 1) / 2
    drift, variance = float(values @ times / (times @ times)) / 2, smoothed.squares / freedom * unit**2
    mean = level + drift * (steps + (1 - (1 - alpha) ** count) / alpha)
    limits = banded(mean, variance * (1 + alpha**2 * steps), outlook.coverage, freedom)
    return Forecast("theta", {"alpha": alpha, "level": level, "drift": drift, "variance": variance}, *limits)
