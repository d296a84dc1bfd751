"""Finding seasons, measuring them, and taking them out of a series."""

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
    """At lags 0 to `count` - 1."""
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
    """For times that say nothing of the calendar: the lag at which changes repeat, over all the series."""
    sums, counts = np.zeros(LONGEST_FOUND + 2), np.zeros(LONGEST_FOUND + 2)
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


def grows_by_ratios(values: Floats, lag: int) -> bool:
    """Whether there is a season of this length, over which even ratios are likelier than even differences."""
    if lag == 1 or len(values) <= lag or values.min() <= 0:
        return False
    logs = np.log(values)
    ratios = (logs[lag:] - logs[:-lag]).std() * np.exp(logs.mean())
    return bool(ratios < (values[lag:] - values[:-lag]).std())


def centred_average(values: Floats, period: int) -> Floats:
    """Over one period, so it lacks `period // 2` values at each end."""
    sums = np.cumsum(np.append(0, values))
    means = (sums[period:] - sums[:-period]) / period
    return means if period % 2 else (means[1:] + means[:-1]) / 2


class Season(NamedTuple):
    """A classical decomposition's index for each phase, from that of the first value."""

    indices: Floats
    strength: float  # The share of the variance about the trend that the indices explain.

    @classmethod
    def of(cls, values: Floats, period: int, multiplies: bool) -> "Season":
        trend = centred_average(values, period)
        inner = values[period // 2 :][: len(trend)]
        rest, phases = inner / trend if multiplies else inner - trend, (np.arange(len(trend)) + period // 2) % period
        means = np.bincount(phases, rest, period) / np.bincount(phases, minlength=period)
        left, whole = rest - means[phases], rest - rest.sum() / len(rest)
        centre = means.sum() / period
        return cls(means / centre if multiplies else means - centre, 1 - float(left @ left / (whole @ whole or 1)))

    def along(self, start: int, count: int) -> Floats:
        return self.indices[np.arange(start, start + count) % len(self.indices)]


def smooth_season(values: Floats, period: int) -> Season:
    """An additive season in which each harmonic is shrunk by how much it varies from one cycle to the next."""
    cycles, inner, beyond = len(values) // period, centred_average(values, period), np.arange(1, period // 2 + 1)
    early, late = (inner[period - 1] - inner[0]) / period, (inner[-1] - inner[-period]) / period
    trend = np.concatenate([inner[0] - early * beyond[::-1], inner, inner[-1] + late * beyond])
    spectra = np.fft.rfft((values - trend)[-cycles * period :].reshape(cycles, period))
    mean, own = spectra.mean(axis=0), spectra.var(axis=0, ddof=1) / cycles
    # Few cycles can agree by chance, so the neighbouring harmonics' noise counts too, and the bar is higher.
    noise = np.maximum(own, np.convolve(np.pad(own, 2, "edge"), np.ones(5) / 5, "valid")) * (1 + 3 / (cycles - 1))
    kept = np.maximum(0, 1 - noise / (np.abs(mean) ** 2 + 1e-300))
    kept[0] = 0
    return Season(np.roll(np.fft.irfft(mean * kept, period), len(values) % period), 0)


def with_long_seasons(
    forecast: Callable[[Floats, ForecastRequest], Forecast], values: Floats, outlook: ForecastRequest
) -> Forecast:
    """Give `forecast` one short season at most. The others are taken out before, and put back after."""
    periods = [period for period in outlook.periods if len(values) >= 2 * period]
    modelled = tuple(period for period in periods if period <= LONGEST_MODELLED)[:1]
    removed = sorted(set(periods) - set(modelled))
    if not removed:
        return forecast(values, replace(outlook, periods=modelled))
    multiplies = grows_by_ratios(values, removed[-1])
    rest, ahead, indices = np.log(values) if multiplies else values, np.zeros(outlook.horizon), {}
    for period in removed:
        season = smooth_season(rest, period)
        rest, ahead = rest - season.along(0, len(values)), ahead + season.along(len(values), outlook.horizon)
        indices[str(period)] = season.along(len(values), period)
    found = forecast(np.exp(rest) if multiplies else rest, replace(outlook, periods=modelled))
    found = found.mapped(lambda part: part * np.exp(ahead) if multiplies else part + ahead)
    form = found.form + "".join(f" {'x' if multiplies else '+'} season[{period}]" for period in removed)
    return found.named(form, {"log_seasons" if multiplies else "seasons": indices})
