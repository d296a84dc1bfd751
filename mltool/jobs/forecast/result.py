"""What `forecast` found, and the tables that it writes."""

from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct, to_builtins

from mltool.core.arrays import Floats, Ints
from mltool.interfaces.forecaster import Forecast, Forecaster, ForecastRequest
from mltool.jobs.forecast.backtest import Backtest
from mltool.jobs.forecast.forecasting import Predictions
from mltool.jobs.forecast.series import SeriesSet
from mltool.scoring.requirements import RequirementOutcome
from mltool.tables import arrow
from mltool.tables.arrow import Values

BACKTEST_COLUMNS = ("cutoff", "horizon", "actual", "baseline")


class Contribution(NamedTuple):
    """What a known column, or the holidays, add to a forecast against their usual values, over all series and steps."""

    name: str
    mean: float
    mean_absolute: float
    share: float | None  # The mean absolute contribution over the mean absolute forecast.


class ForecastResult(Struct, frozen=True):
    """The forecasts of every series, with the data and the backtest that the report shows."""

    algorithm: str
    forecaster: Forecaster
    target: str
    time: str
    holidays: str | None  # The country or region, or "file".
    series: SeriesSet
    bottom_count: int  # The series after these are totals.
    request: ForecastRequest
    histories: list[Floats]  # With missing values imputed.
    models: list[Forecast]  # As they were before any reconciliation.
    predictions: Predictions
    backtest: Backtest | None
    backtest_path: str | None
    requirements: list[RequirementOutcome]

    @property
    def total_count(self) -> int:
        return len(self.models) - self.bottom_count

    def positions_after(self, cutoffs: Ints) -> Ints:
        """Return a row for each cutoff, with the positions of the horizon that follows it."""
        return cutoffs[:, None] + self.series.timeline.step * np.arange(1, self.request.horizon + 1)

    def columns(self, typed: bool) -> dict[str, Values]:
        """Return the output table: a row for each series and future time. Times are text unless `typed`."""
        series = self.series
        return {
            **series.keys.take(np.arange(len(self.models)).repeat(self.request.horizon)).values,
            self.time: series.timeline.write(self.positions_after(series.last_positions).ravel(), typed),
            **{name: arrow.from_numpy(values.ravel()) for name, values in self.predictions.items()},
        }

    def backtest_columns(self, typed: bool) -> dict[str, Values]:
        """Return the backtest's table: a row for each series, origin and step that was scored."""
        assert self.backtest
        windows = self.backtest.windows
        timeline = self.series.timeline
        rows, steps = np.nonzero(~np.isnan(windows.actual))
        numbers = {"actual": windows.actual, **windows.predictions, "baseline": windows.baseline["forecast"]}
        return {
            **self.series.keys.take(windows.series[rows]).values,
            self.time: timeline.write(self.positions_after(windows.cutoffs)[rows, steps], typed),
            "cutoff": timeline.write(windows.cutoffs[rows], typed),
            "horizon": arrow.from_numpy(steps + 1),
            **{name: arrow.from_numpy(values[rows, steps]) for name, values in numbers.items()},
        }

    def summary(self) -> dict[str, Any]:
        """Return the fields that the JSON report and the model file share."""
        return {
            "algorithm": self.algorithm,
            "settings": to_builtins(self.forecaster),
            "target": self.target,
            "time": self.time,
            "step": self.series.timeline.step_name,
            "periods": list(self.request.periods),
            "horizon": self.request.horizon,
            "interval": self.request.coverage,
            "known": [column.name for column in self.request.known],
            "holidays": self.holidays,
            "metrics": self.backtest.metrics if self.backtest else {},
        }

    def fits(self) -> list[dict[str, Any]]:
        """Return each series' name, length, last time and fitted form, such as its ARIMA orders."""
        ends = arrow.as_text(self.series.timeline.write(self.series.last_positions, typed=False)).to_pylist()
        per_series = zip(self.series.names, self.series.values, ends, self.models, strict=True)
        return [
            {"name": name, "values": len(values), "last": end, "form": model.form}
            for name, values, end, model in per_series
        ]

    def contributions(self) -> list[Contribution]:
        """Return the contribution of each known column and of the holidays, the largest first."""
        names = [column.name for column in self.request.known] + ["(holidays)"] * bool(self.holidays)
        if not names:
            return []
        none = np.zeros((len(names), self.request.horizon))
        models = self.models[: self.bottom_count]
        effects: Floats = np.array([none if model.contributions is None else model.contributions for model in models])
        level = float(np.abs(self.predictions["forecast"][: self.bottom_count]).mean())
        means = zip(names, effects.mean(axis=(0, 2)).tolist(), np.abs(effects).mean(axis=(0, 2)).tolist(), strict=True)
        found = [Contribution(name, mean, size, share=size / level if level else None) for name, mean, size in means]
        return sorted(found, key=lambda one: -one.mean_absolute)
