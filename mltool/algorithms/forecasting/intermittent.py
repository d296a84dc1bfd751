"""Intermittent demand, by the TSB method (Teunter, Syntetos and Babai, 2011).

The probability of a demand and its size are smoothed apart, and the forecast is their product. One series has too few
demands to choose the smoothing by, so all of them choose it together.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from mltool.algorithms.forecasting.effects import Effects
from mltool.algorithms.forecasting.panel import Panel
from mltool.core.arrays import Floats, systematic_sample
from mltool.interfaces.forecaster import Forecast, ForecastRequest, Series

PROBABILITY_SMOOTHING = np.array([0.003, 0.01, 0.03, 0.06, 0.1, 0.15, 0.25])
SIZE_SMOOTHING = np.array([0.05, 0.15, 0.3])
BACKTEST_SERIES = 1_000
BACKTEST_ORIGINS = 8
PRIOR_DEMANDS = 100  # So many demands in the backtests move the forecasts halfway to having no bias there.
REMEMBERED_DEMANDS = 10  # The quantiles are those of the values back to about so many demands ago.
MIN_FACTOR = 0.1


def intermittent_forecasts(series: Sequence[Series], request: ForecastRequest) -> list[Forecast]:
    """Forecast series that are mostly zero. The calendar and known columns multiply the rate of demand."""
    panel = Panel.of(series, request)
    effects = Effects.of(panel, with_cycle=True)
    # Effects are in units of a series' mean, of which they make up a part.
    bases = panel.spread(np.array([max(1 - effects.total[history].mean(), MIN_FACTOR) for history in panel.histories]))
    factors = np.maximum(1 + effects.total / bases, MIN_FACTOR)
    histories = [one.values / factors[history] for one, history in zip(series, panel.histories, strict=True)]
    probability_index, size_index, correction = _backtested(histories, request.horizon)
    parameters = {
        "probability_smoothing": float(PROBABILITY_SMOOTHING[probability_index]),
        "size_smoothing": float(SIZE_SMOOTHING[size_index]),
    }
    tail = (1 - request.coverage) / 2

    def forecast(history: Floats, ahead: slice) -> Forecast:
        rate = float(_rates(history)[probability_index, size_index] * correction)
        mean = rate * factors[ahead]
        quantiles = _recent_quantiles(history, [tail, 1 - tail, *request.quantiles])[:, None] * factors[ahead]
        withouts = [np.maximum(factors[ahead] - named[ahead] / bases[ahead], MIN_FACTOR) for named in effects.named]
        return Forecast(
            "TSB",
            parameters | {"rate": rate},
            mean=mean,
            lower=np.minimum(quantiles[0], mean),
            upper=np.maximum(quantiles[1], mean),
            quantiles=quantiles[2:] if request.quantiles else None,
            contributions=mean - rate * np.array(withouts) if withouts else None,
        )

    return list(map(forecast, histories, map(slice, panel.ends, panel.starts[1:])))


def _smoothed(values: Floats, constants: Floats) -> Floats:
    """The exponentially weighted mean of the values for each smoothing constant, or 0 if there are none."""
    weights = np.exp(np.log1p(-constants)[:, None] * np.arange(len(values))[::-1])
    return weights @ values / np.maximum(weights.sum(axis=1), 1)


def _rates(values: Floats) -> Floats:
    """The expected demand in a step, for each smoothing of the probability and each of the size."""
    is_demand = values != 0
    return np.outer(_smoothed(is_demand * 1.0, PROBABILITY_SMOOTHING), _smoothed(values[is_demand], SIZE_SMOOTHING))


def _backtested(histories: list[Floats], horizon: int) -> tuple[int, int, float]:
    """The two smoothings with the least scaled squared error from rolling origins, and the factor that mends a bias.

    Such a bias is usual, since parts go out of use more often than they catch on.
    """
    sample = np.arange(len(histories))[systematic_sample(len(histories), BACKTEST_SERIES)]
    forecasts = []
    actuals = []
    demands = 0
    for index, back in itertools.product(sample.tolist(), range(1, BACKTEST_ORIGINS + 1)):
        values = histories[index]
        spacing = max(1, len(values) // (2 * BACKTEST_ORIGINS))
        origin = max(1, len(values) - back * spacing)
        scale = np.sqrt(np.mean(np.diff(values) ** 2))
        forecasts.append(_rates(values[:origin]) / scale)
        actuals.append(values[origin:][:horizon].mean() / scale)
        demands += int(np.count_nonzero(values[origin:][: min(horizon, spacing)]))
    rates = np.array(forecasts)
    wanted = np.array(actuals)[:, None, None]
    slopes = (rates * wanted).sum(axis=0) / ((rates**2).sum(axis=0) + 1e-300)
    corrections = 1 + (np.clip(slopes, 0.8, 1.2) - 1) * demands / (demands + PRIOR_DEMANDS)
    losses = ((rates * corrections - wanted) ** 2).sum(axis=0)
    best = np.unravel_index(losses.argmin(), losses.shape)
    return int(best[0]), int(best[1]), float(corrections[best])


def _recent_quantiles(values: Floats, levels: list[float]) -> Floats:
    """The quantiles of the values, with weights that fall exponentially with age."""
    memory = REMEMBERED_DEMANDS * len(values) / np.count_nonzero(values)
    order = values.argsort(kind="stable")
    cumulative = np.exp((order - len(values)) / memory).cumsum()
    return values[order[cumulative.searchsorted(np.array(levels) * cumulative[-1])]]
