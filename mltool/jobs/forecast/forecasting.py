"""Forecasting every series from one origin. A backtest and the final forecast take this same path."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from mltool.algorithms.forecasting.fallbacks import SeriesForecast, forecast_all
from mltool.algorithms.forecasting.seasonality import find_periods
from mltool.core.arrays import Floats, Ints, Rows
from mltool.interfaces.forecaster import Forecaster, ForecastRequest, Series
from mltool.jobs.forecast.series import SeriesSet
from mltool.jobs.forecast.totals import Hierarchy
from mltool.runtime.run import Run
from mltool.tables.times.timeline import Timeline
from mltool.validation.quantile_metrics import quantile_name

# The name of each output column, with a row for each series and a column for each step.
Predictions = dict[str, Floats]


def prediction_names(quantiles: Sequence[float]) -> list[str]:
    """Return the names of the output's own columns."""
    return ["forecast", "lower", "upper", *(quantile_name("quantile", level) for level in quantiles)]


class Origin(NamedTuple):
    """All that was known at one forecast origin, of the series that had begun by then."""

    indices: Ints  # Of those series among all.
    histories: list[Series]
    request: ForecastRequest


class ForecastProblem(NamedTuple):
    """The series to forecast, and what is asked of them."""

    series: SeriesSet  # With any totals after the bottom series.
    hierarchy: Hierarchy | None
    request: ForecastRequest  # Without its periods, which each origin has its own of.
    periods: tuple[int, ...] | None  # None if they are to be inferred.

    @property
    def bottom_count(self) -> int:
        """The number of series that are no totals."""
        return self.hierarchy.bottom_count if self.hierarchy else len(self.series.values)

    def origin(self, lengths: Ints) -> Origin:
        """Cut each series after so many values. Imputation, totals and seasons use nothing that comes later."""
        series = self.series
        horizon = self.request.horizon
        cut = zip(series.values[: self.bottom_count], lengths.tolist(), strict=False)
        values = [series.fill.impute(whole[:length]) for whole, length in cut]
        if self.hierarchy:
            values += self.hierarchy.sums(values)

        @cache  # Most series share their times.
        def days(first: int, count: int) -> Floats | None:
            return series.timeline.days(first + series.timeline.step * np.arange(count))

        indices = np.flatnonzero(lengths)
        firsts = series.first_positions.tolist()
        keys = series.keys.codes.tolist()
        histories = [
            Series(
                values[index],
                days=days(firsts[index], len(values[index]) + horizon),
                known=series.known[index][:, : len(values[index]) + horizon] if series.known else None,
                keys=tuple(keys[index]),
            )
            for index in indices.tolist()
        ]
        periods = self.periods
        if periods is None:
            periods = _inferred_periods(series.timeline, [history.values for history in histories])
        return Origin(indices, histories, replace(self.request, periods=periods))

    def forecast(self, forecaster: Forecaster, origin: Origin, run: Run) -> tuple[Predictions, list[SeriesForecast]]:
        """Return the predictions from an origin, reconciled if there are totals, and the models that made them."""
        predictions, outcomes = base_forecast(forecaster, origin, run)
        if self.hierarchy:
            predictions = _reconciled(predictions, self.hierarchy, origin.indices)
        return predictions, outcomes


def base_forecast(forecaster: Forecaster, origin: Origin, run: Run) -> tuple[Predictions, list[SeriesForecast]]:
    """Return the predictions before any reconciliation, and the models that made them."""
    outcomes = forecast_all(forecaster, origin.histories, origin.request, run)
    forecasts = [outcome.forecast for outcome in outcomes]
    parts = [(one.mean, one.lower, one.upper, *(() if one.quantiles is None else one.quantiles)) for one in forecasts]
    names = prediction_names(origin.request.quantiles)
    return dict(zip(names, np.array(parts).transpose(1, 0, 2), strict=True)), outcomes


def taken(predictions: Predictions, rows: Rows) -> Predictions:
    """Return the predictions of only these series."""
    return {name: values[rows] for name, values in predictions.items()}


def _reconciled(predictions: Predictions, hierarchy: Hierarchy, indices: Ints) -> Predictions:
    """Make the forecasts add up, moving most those whose intervals are widest.

    Quantiles do not add up, so each series keeps its own. Its interval only stretches to hold the new forecast.
    """
    from mltool.jobs.forecast.reconciliation import reconcile  # It loads SciPy.

    is_bottom = indices < hierarchy.bottom_count
    summing = hierarchy.summing_matrix()[indices[~is_bottom] - hierarchy.bottom_count][:, indices[is_bottom]]
    lower, upper = predictions["lower"], predictions["upper"]
    mean = reconcile(summing, predictions["forecast"], variances=((upper - lower) ** 2).mean(axis=1))
    return predictions | {"forecast": mean, "lower": np.minimum(lower, mean), "upper": np.maximum(upper, mean)}


def _inferred_periods(timeline: Timeline, histories: Sequence[Floats]) -> tuple[int, ...]:
    """Return the calendar's seasonal periods, or else those found in the values, that the histories can show.

    The first period needs more than one cycle, and the others two.
    """
    periods = timeline.calendar.periods(timeline.step)
    if periods is None:
        periods = find_periods(histories)
    longest = max(map(len, histories))
    return tuple(period for period in periods if longest >= (period + 1 if period == periods[0] else 2 * period))
