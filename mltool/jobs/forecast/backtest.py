"""Rolling origins: forecast stretches of the past from what came before them, beside the seasonal naive forecast."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from mltool.algorithms.forecasting.fallbacks import MIN_VALUES, forecast_all
from mltool.algorithms.forecasting.naive import SeasonalNaive
from mltool.core.arrays import Floats
from mltool.core.errors import DataError
from mltool.core.option_names import option
from mltool.interfaces.forecaster import Forecaster, ForecastRequest
from mltool.jobs.forecast.series import SeriesSet
from mltool.runtime.run import Run
from mltool.validation.forecast_metrics import FORECAST_METRICS, mean_metrics, metrics_per_forecast, seasonal_scale

FIGURES = [*FORECAST_METRICS, *(f"baseline_{name}" for name in FORECAST_METRICS)]


class Backtest(Struct, frozen=True):
    origins: int
    forecasts: int  # One for each series and origin that could be tested.
    metrics: dict[str, float | None]
    baseline: dict[str, float | None]

    def figures(self) -> dict[str, float | None]:
        return self.metrics | {f"baseline_{name}": value for name, value in self.baseline.items()}


class _Window(NamedTuple):
    history: Floats
    actual: Floats  # NaN where there is nothing to score.


def _windows(series: SeriesSet, back: int, horizon: int, at_one_time: bool) -> list[_Window]:
    """Each series cut `back` steps before its end, or with `at_one_time` before the end of the whole table."""
    early = (series.lasts.max() - series.lasts) // series.timeline.step * at_one_time
    windows = []
    for values, steps_early in zip(series.values, early.tolist(), strict=True):
        cut, actual = len(values) - max(0, back - steps_early), np.full(horizon, np.nan)
        if cut >= max(2, min(MIN_VALUES, len(values) // 2)):
            ahead = values[cut : cut + horizon]
            actual[: len(ahead)] = series.fill.filled(ahead) if series.fill.missing == "zero" else ahead
            windows.append(_Window(series.fill.filled(values[:cut]), actual))
    return windows


def backtest(
    forecaster: Forecaster,
    series: SeriesSet,
    origins: int,
    horizon: int,
    outlook_for: Callable[[Sequence[Floats]], ForecastRequest],
    run: Run,
) -> Backtest:
    """A forecaster that pools series must not learn one's future from another, so it has them all cut at one time."""
    ours: list[Floats] = []
    theirs: list[Floats] = []
    used = 0
    for origin in range(1, origins + 1):
        if not (windows := _windows(series, origin * horizon, horizon, forecaster.is_global)):
            break
        histories, actual = [window.history for window in windows], np.array([window.actual for window in windows])
        outlook, used = outlook_for(histories), origin
        scales = np.array([seasonal_scale(history, outlook.period) for history in histories])
        for algorithm, scores, share in ((forecaster, ours, 1 / origins), (SeasonalNaive(), theirs, 0)):
            found = [one.forecast for one in forecast_all(algorithm, histories, outlook, run.child(origin, share))]
            mean, lower, upper = np.array([(one.mean, one.lower, one.upper) for one in found]).transpose(1, 0, 2)
            scores.append(metrics_per_forecast(actual, mean, lower, upper, scales))
    if not (tested := sum(map(len, ours))):
        raise DataError(
            f"no series is long enough to hold back {horizon:,} steps for {option('backtest')}. "
            f"Use a shorter {option('horizon')}."
        )
    if tested < origins * len(series.values):
        wanted = origins * len(series.values)
        run.listener.note(
            f"the backtest has {tested:,} of {wanted:,} forecasts; the others had no history or no values"
        )
    return Backtest(used, tested, mean_metrics(np.concatenate(ours)), mean_metrics(np.concatenate(theirs)))
