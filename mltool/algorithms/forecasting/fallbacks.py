"""The one way to run a forecaster. Series that would defeat it get a simple forecast, and never fail the others."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from mltool.algorithms.forecasting.intermittent import intermittent_forecasts
from mltool.algorithms.forecasting.intervals import with_quantiles
from mltool.algorithms.forecasting.naive import repeat_last
from mltool.algorithms.forecasting.seasonality import Seasonality
from mltool.core.arrays import Floats
from mltool.interfaces.forecaster import Forecast, Forecaster, ForecastRequest, Series
from mltool.runtime.run import Run

MIN_VALUES = 8
MAX_VALUES = 5_000  # Or five of the longest season. Older ones cost time, and say little about what comes next.
MIN_POOLED_VALUES = 500  # In the other series, for a global model to forecast a short one from.


class FallbackReason(StrEnum):
    """Why a series gets a fallback forecast. Each value completes "N series ..."."""

    SHORT = f"with fewer than {MIN_VALUES} values: the last value is repeated"
    CONSTANT = "with one value throughout: it is repeated"
    MOSTLY_ZERO = "with mostly zeros: the forecast is by TSB, a method for intermittent demand"
    UNSTABLE = "whose model diverged: the last value is repeated"


class SeriesForecast(NamedTuple):
    """A series' forecast, with the reason if it is a fallback."""

    forecast: Forecast
    fallback: FallbackReason | None


def forecast_all(
    forecaster: Forecaster, series: Sequence[Series], request: ForecastRequest, run: Run
) -> list[SeriesForecast]:
    """Forecast each series, with a fallback for those that are short, constant or intermittent, or that diverge.

    A series with no negative value gets no negative forecast.
    """
    offsets = [0.0] * len(series)
    reasons: list[FallbackReason | None] = [None] * len(series)
    if not forecaster.takes_any_series:
        if not forecaster.is_global:
            series = [one.since(max(0, len(one.values) - most_values(request))) for one in series]
        series = list(map(_since_launch, series))
        offsets = [_offset(one.values) for one in series]
        reasons = [_fallback_reason(one.values, request.period) for one in series]
    if forecaster.takes_short_series:
        reasons = _with_short_series_served(series, reasons)
    regular = [
        replace(one, values=one.values - offset) if offset else one
        for one, offset, reason in zip(series, offsets, reasons, strict=True)
        if not reason
    ]
    intermittent = [one for one, reason in zip(series, reasons, strict=True) if reason is FallbackReason.MOSTLY_ZERO]
    found = iter(forecaster.forecast(regular, request, run) if regular else [])
    found_intermittent = iter(intermittent_forecasts(intermittent, request) if intermittent else [])

    def finished(values: Floats, offset: float, reason: FallbackReason | None) -> SeriesForecast:
        if reason is FallbackReason.MOSTLY_ZERO:
            forecast = next(found_intermittent)
        elif reason:
            forecast = repeat_last(values, 1, request)
        elif not (forecast := next(found)).is_finite:
            forecast = repeat_last(values, 1, request)
            reason = FallbackReason.UNSTABLE
        elif offset:
            forecast = forecast.mapped(lambda part: part + offset).named(forecast.form, {"offset": offset})
        forecast = with_quantiles(forecast, request)
        return SeriesForecast(
            forecast.mapped(lambda part: np.maximum(part, 0)) if values.min() >= 0 else forecast, reason
        )

    return list(map(finished, (one.values for one in series), offsets, reasons))


def most_values(request: ForecastRequest) -> int:
    """How many of a series' latest values a local model is fitted to."""
    return max(MAX_VALUES, 5 * max(request.periods, default=0))


def _since_launch(series: Series) -> Series:
    """The series without a long run of leading zeros, from before the thing existed."""
    values = series.values
    start = int((values != 0).argmax())
    is_launch = start >= MIN_VALUES and len(values) - start >= MIN_VALUES and values[start:].all()
    return series.since(start) if is_launch else series


def _fallback_reason(values: Floats, period: int) -> FallbackReason | None:
    """Why the series needs a fallback forecast, or None."""
    if len(values) < MIN_VALUES:
        return FallbackReason.SHORT
    if values.min() == values.max():
        return FallbackReason.CONSTANT
    if 2 * np.count_nonzero(values) >= len(values):
        return None
    if period == 1 or len(values) < 3 * period:
        return FallbackReason.MOSTLY_ZERO
    # Zeros may be the nights or the winters, which a season predicts. Few cycles overstate its strength.
    correction = (len(values) - period) / (len(values) - 2 * period)
    return (
        None
        if (1 - Seasonality.of(values, period, multiplicative=False).strength) * correction < 0.5
        else FallbackReason.MOSTLY_ZERO
    )


def _with_short_series_served(
    series: Sequence[Series], reasons: list[FallbackReason | None]
) -> list[FallbackReason | None]:
    """The reasons, but none for a short series that is not all zeros, if the others have enough to learn from."""
    pairs = list(zip(series, reasons, strict=True))
    if sum(len(one.values) for one, reason in pairs if not reason) < MIN_POOLED_VALUES:
        return reasons
    return [None if reason is FallbackReason.SHORT and one.values.any() else reason for one, reason in pairs]


def _offset(values: Floats) -> float:
    """What to subtract from values such as 1.7e9, whose changes would be lost in rounding."""
    low = float(values.min())
    high = float(values.max())
    return low - 100 * (high - low) if 0 < high - low < 1e-4 * abs(low) else 0.0
