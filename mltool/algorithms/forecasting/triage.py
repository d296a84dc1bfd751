"""The one way to run a forecaster. Series that would defeat it get a simple forecast, and never fail the others."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from mltool.algorithms.forecasting.naive import repeated
from mltool.algorithms.forecasting.seasons import Season
from mltool.core.arrays import Floats
from mltool.interfaces.forecaster import Forecast, Forecaster, ForecastRequest
from mltool.runtime.run import Run

FEWEST_VALUES = 8
MOST_VALUES = 5_000  # Or five of the longest season. Older ones cost time, and say little about what comes next.


class Trouble(StrEnum):
    """Each completes "N series ..."."""

    SHORT = f"with fewer than {FEWEST_VALUES} values: the last value is repeated"
    CONSTANT = "with one value throughout: it is repeated"
    MOSTLY_ZERO = "with mostly zeros: the forecast is the recent mean"
    UNSTABLE = "whose model ran away: the last value is repeated"


class SeriesForecast(NamedTuple):
    forecast: Forecast
    trouble: Trouble | None


def forecast_all(
    forecaster: Forecaster, series: Sequence[Floats], outlook: ForecastRequest, run: Run
) -> list[SeriesForecast]:
    recent, offsets = list(series), [0.0] * len(series)
    troubles: list[Trouble | None] = [None] * len(series)
    if not forecaster.takes_any_series:
        most = None if forecaster.pools_series else max(MOST_VALUES, 5 * max(outlook.periods, default=0))
        recent = [_since_launch(values[-most:] if most else values) for values in series]
        offsets, troubles = list(map(_offset, recent)), [_trouble(values, outlook.period) for values in recent]
    sound = [values - offset for values, offset, trouble in zip(recent, offsets, troubles, strict=True) if not trouble]
    found = iter(forecaster.forecast(sound, outlook, run) if sound else [])

    def finished(values: Floats, offset: float, trouble: Trouble | None) -> SeriesForecast:
        if trouble:
            forecast = _sparse(values, outlook) if trouble is Trouble.MOSTLY_ZERO else repeated(values, 1, outlook)
        elif not (forecast := next(found)).is_finite:
            forecast, trouble = repeated(values, 1, outlook), Trouble.UNSTABLE
        elif offset:
            forecast = forecast.mapped(lambda part: part + offset).named(forecast.form, {"offset": offset})
        return SeriesForecast(
            forecast.mapped(lambda part: np.maximum(part, 0)) if values.min() >= 0 else forecast, trouble
        )

    return list(map(finished, recent, offsets, troubles))


def _since_launch(values: Floats) -> Floats:
    """Without a long run of zeros from before the thing existed."""
    start = int((values != 0).argmax())
    is_launch = start >= FEWEST_VALUES and len(values) - start >= FEWEST_VALUES and values[start:].all()
    return values[start:] if is_launch else values


def _trouble(values: Floats, period: int) -> Trouble | None:
    if len(values) < FEWEST_VALUES:
        return Trouble.SHORT
    if values.min() == values.max():
        return Trouble.CONSTANT
    if 2 * np.count_nonzero(values) >= len(values):
        return None
    if period == 1 or len(values) < 3 * period:
        return Trouble.MOSTLY_ZERO
    # Zeros may be the nights or the winters, which a season predicts. Few cycles flatter its strength.
    flattery = (len(values) - period) / (len(values) - 2 * period)
    return None if (1 - Season.of(values, period, False).strength) * flattery < 0.5 else Trouble.MOSTLY_ZERO


def _offset(values: Floats) -> float:
    """What to take from values such as 1.7e9, whose changes would be lost in rounding."""
    low, high = float(values.min()), float(values.max())
    return low - 100 * (high - low) if 0 < high - low < 1e-4 * abs(low) else 0.0


def _sparse(values: Floats, outlook: ForecastRequest) -> Forecast:
    """A mean that remembers about the last ten events, with the quantiles of the same values as its band."""
    memory = 10 * len(values) / np.count_nonzero(values)
    weights, tail = np.exp(np.arange(1 - len(values), 1) / memory), (1 - outlook.coverage) / 2
    mean = float(np.average(values, weights=weights))
    lower, upper = np.quantile(values, [tail, 1 - tail], weights=weights, method="inverted_cdf")
    limits = (np.full(outlook.horizon, level) for level in (mean, min(lower, mean), max(upper, mean)))
    return Forecast("recent mean", {"mean": mean, "memory": memory}, *limits)
