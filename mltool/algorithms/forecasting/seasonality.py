"""Seasonality: finding its period, measuring its strength, and adjusting a series for it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from mltool.core.arrays import Floats
from mltool.interfaces.forecaster import Forecast, ForecastRequest

LONGEST_MODELLED = 24  # A longer season has too few cycles for a state or a lag of its own.
LONGEST_FOUND = 400
SEARCHED_SERIES = 200


def autocorrelations(values: Floats, count: int) -> Floats:
    """The autocorrelations at lags 0 to `count` - 1."""
    size = 1 << (len(values) + count).bit_length()
    covariances = np.fft.irfft(np.abs(np.fft.rfft(values - values.mean(), size)) ** 2)[:count]
    return covariances / (covariances[0] or 1)


def is_seasonal(values: Floats, period: int) -> bool:
    """Whether the autocorrelation at the period stands out, by Bartlett's formula at the 90% level."""
    if period == 1 or len(values) < 2 * period:
        return False
    found = autocorrelations(values, period + 1)
    return bool(abs(found[period]) > 1.645 * np.sqrt((1 + 2 * found[1:period] @ found[1:period]) / len(values)))


def find_periods(series: Sequence[Floats]) -> tuple[int, ...]:
    """The seasonal periods, from the peaks in the autocorrelation of changes over all the series.

    This serves times that say nothing of the calendar.
    """
    sums = np.zeros(LONGEST_FOUND + 2)
    counts = np.zeros(LONGEST_FOUND + 2)
    for values in series[:: -(-len(series) // SEARCHED_SERIES)]:
        if (lags := min(len(values) // 2 + 1, len(sums))) > 2:
            sums[:lags] += autocorrelations(np.diff(values), lags) * len(values)
            counts[:lags] += len(values)
    found = sums / np.maximum(counts, 1)
    is_peak = (found > np.roll(found, 1)) & (found >= np.roll(found, -1)) & (counts > 0)
    heights = np.where(is_peak & (found > 0.1) & (found * np.sqrt(counts) > 3.5), found, 0)
    heights[:2] = 0
    if not (best := int(heights.argmax())):
        return ()
    period = next(lag for lag in range(2, best + 1) if best % lag == 0 and heights[lag] > 0.6 * heights[best])
    return (period, 7 * period) if period in (24, 48, 96, 144, 288) else (period,)


def is_multiplicative(values: Floats, lag: int) -> bool:
    """Whether seasonality at this lag is multiplicative: steady ratios are likelier than steady differences."""
    if lag == 1 or len(values) <= lag or values.min() <= 0:
        return False
    logs = np.log(values)
    ratios = (logs[lag:] - logs[:-lag]).std() * np.exp(logs.mean())
    return bool(ratios < (values[lag:] - values[:-lag]).std())


def centred_moving_average(values: Floats, period: int) -> Floats:
    """The centred moving average over one period, which lacks `period // 2` values at each end."""
    sums = np.cumsum(np.append(0, values))
    means = (sums[period:] - sums[:-period]) / period
    return means if period % 2 else (means[1:] + means[:-1]) / 2


class Seasonality(NamedTuple):
    """A seasonal index for each phase, starting at that of the series' first value."""

    indices: Floats
    strength: float  # The fraction of the variance about the trend that the indices explain.

    @classmethod
    def of(cls, values: Floats, period: int, *, multiplicative: bool) -> "Seasonality":
        """The seasonal component of a classical decomposition."""
        trend = centred_moving_average(values, period)
        inner = values[period // 2 :][: len(trend)]
        detrended = inner / trend if multiplicative else inner - trend
        phases = (np.arange(len(trend)) + period // 2) % period
        means = np.bincount(phases, detrended, period) / np.bincount(phases, minlength=period)
        remainder = detrended - means[phases]
        centred = detrended - detrended.sum() / len(detrended)
        centre = means.sum() / period
        return cls(
            means / centre if multiplicative else means - centre,
            1 - float(remainder @ remainder / (centred @ centred or 1)),
        )

    def along(self, start: int, count: int) -> Floats:
        """The indices at `count` steps from position `start`."""
        return self.indices[np.arange(start, start + count) % len(self.indices)]


def smooth_season(values: Floats, period: int) -> Seasonality:
    """An additive season in which each harmonic is shrunk by how much it varies from one cycle to the next."""
    cycles = len(values) // period
    inner = centred_moving_average(values, period)
    beyond = np.arange(1, period // 2 + 1)
    early = (inner[period - 1] - inner[0]) / period
    late = (inner[-1] - inner[-period]) / period
    trend = np.concatenate([inner[0] - early * beyond[::-1], inner, inner[-1] + late * beyond])
    spectra = np.fft.rfft((values - trend)[-cycles * period :].reshape(cycles, period))
    mean = spectra.mean(axis=0)
    variances = spectra.var(axis=0, ddof=1) / cycles
    # Few cycles can agree by chance, so the neighbouring harmonics' noise counts too, and the bar is higher.
    noise = np.maximum(variances, np.convolve(np.pad(variances, 2, "edge"), np.ones(5) / 5, "valid")) * (
        1 + 3 / (cycles - 1)
    )
    shrinkage = np.maximum(0, 1 - noise / (np.abs(mean) ** 2 + 1e-300))
    shrinkage[0] = 0
    return Seasonality(np.roll(np.fft.irfft(mean * shrinkage, period), len(values) % period), strength=0)


def with_long_seasons(
    forecast: Callable[[Floats, ForecastRequest], Forecast], values: Floats, request: ForecastRequest
) -> Forecast:
    """Run `forecast` with one short season at most. The series is adjusted for the others, and reseasonalised after."""
    periods = [period for period in request.periods if len(values) >= 2 * period]
    modelled = tuple(period for period in periods if period <= LONGEST_MODELLED)[:1]
    removed = sorted(set(periods) - set(modelled))
    if not removed:
        return forecast(values, replace(request, periods=modelled))
    multiplicative = is_multiplicative(values, removed[-1])
    adjusted = np.log(values) if multiplicative else values
    future_season = np.zeros(request.horizon)
    indices = {}
    for period in removed:
        season = smooth_season(adjusted, period)
        adjusted = adjusted - season.along(0, len(values))
        future_season = future_season + season.along(len(values), request.horizon)
        indices[str(period)] = season.along(len(values), period)
    found = forecast(np.exp(adjusted) if multiplicative else adjusted, replace(request, periods=modelled))
    found = found.mapped(lambda part: part * np.exp(future_season) if multiplicative else part + future_season)
    form = found.form + "".join(f" {'x' if multiplicative else '+'} season[{period}]" for period in removed)
    return found.named(form, {"log_seasons" if multiplicative else "seasons": indices})
