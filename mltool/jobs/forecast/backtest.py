"""Rolling-origin backtesting (time series cross-validation), with the seasonal naive forecast as the baseline."""

from collections.abc import Callable, Sequence
from functools import partial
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

BACKTEST_METRICS = [*FORECAST_METRICS, *(f"baseline_{name}" for name in FORECAST_METRICS)]


class Backtest(Struct, frozen=True):
    """The mean metrics of a backtest, for the forecaster and for the seasonal naive baseline."""

    origins: int
    forecasts: int  # One for each series and origin that could be tested.
    metrics: dict[str, float | None]
    baseline: dict[str, float | None]

    def all_metrics(self) -> dict[str, float | None]:
        """Return both sets of metrics, under the names that a requirement uses."""
        return self.metrics | {f"baseline_{name}": value for name, value in self.baseline.items()}


class _Window(NamedTuple):
    """One series, split at a forecast origin."""

    history: Floats
    actual: Floats  # NaN where there is nothing to score.


def _windows(series: SeriesSet, *, steps_back: int, horizon: int, common_origin: bool) -> list[_Window]:
    """Split each series `steps_back` before its own end, or with `common_origin` before the end of the whole table.

    A series that would be left with too short a history has no window.
    """
    ends = series.last_positions
    steps_short_of_end = (ends.max() - ends) // series.timeline.step * common_origin
    windows = []
    for values, steps_short in zip(series.values, steps_short_of_end.tolist(), strict=True):
        origin = len(values) - max(0, steps_back - steps_short)
        if origin >= max(2, min(MIN_VALUES, len(values) // 2)):
            future = values[origin : origin + horizon]
            actual = np.full(horizon, np.nan)
            # An imputed zero is a true value, but other imputed values are estimates, and are not scored.
            actual[: len(future)] = series.fill.impute(future) if series.fill.missing == "zero" else future
            windows.append(_Window(series.fill.impute(values[:origin]), actual))
    return windows


def _score(
    forecaster: Forecaster, windows: list[_Window], request: ForecastRequest, scales: Floats, run: Run
) -> Floats:
    """Forecast from each window's history, and return a row of metrics for each."""
    outcomes = forecast_all(forecaster, [window.history for window in windows], request, run)
    forecasts = [outcome.forecast for outcome in outcomes]
    mean, lower, upper = np.array([(one.mean, one.lower, one.upper) for one in forecasts]).transpose(1, 0, 2)
    actual = np.array([window.actual for window in windows])
    return metrics_per_forecast(actual, mean, lower=lower, upper=upper, scales=scales)


def backtest(
    forecaster: Forecaster,
    series: SeriesSet,
    *,
    origins: int,
    horizon: int,
    request_for: Callable[[Sequence[Floats]], ForecastRequest],
    run: Run,
) -> Backtest:
    """Score forecasts from up to `origins` origins, each one horizon earlier than the last.

    To avoid leakage, `request_for` finds the seasons from the histories alone, and a global forecaster has all series
    split at one time, so that it cannot learn one's future from another.
    """
    scores: list[Floats] = []
    baseline_scores: list[Floats] = []
    for origin in range(1, origins + 1):
        windows = _windows(series, steps_back=origin * horizon, horizon=horizon, common_origin=forecaster.is_global)
        if not windows:
            break
        histories = [window.history for window in windows]
        request = request_for(histories)
        scales = np.array([seasonal_scale(history, request.period) for history in histories])
        score = partial(_score, windows=windows, request=request, scales=scales)
        scores.append(score(forecaster, run=run.child(origin, share=1 / origins)))
        baseline_scores.append(score(SeasonalNaive(), run=run.child(origin, share=0)))
    tested = sum(map(len, scores))
    if not tested:
        raise DataError(
            f"no series is long enough to hold back {horizon:,} steps for {option('backtest')}. "
            f"Use a shorter {option('horizon')}."
        )
    if tested < (wanted := origins * len(series.values)):
        run.listener.note(
            f"the backtest has {tested:,} of {wanted:,} forecasts; the others had no history or no values"
        )
    return Backtest(
        origins=len(scores),
        forecasts=tested,
        metrics=mean_metrics(np.concatenate(scores)),
        baseline=mean_metrics(np.concatenate(baseline_scores)),
    )
