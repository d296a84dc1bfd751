"""The whole job: read, backtest, forecast, and write the table and the model together."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from msgspec import Struct, to_builtins

from mltool.algorithms.forecasting.seasons import find_periods
from mltool.algorithms.forecasting.triage import SeriesForecast, forecast_all
from mltool.algorithms.settings import created
from mltool.core.arrays import Floats
from mltool.core.errors import DataError, UsageError, listed
from mltool.interfaces.forecaster import Forecast, Forecaster, ForecastRequest
from mltool.jobs.forecast.backtest import FIGURES, Backtest, backtest
from mltool.jobs.forecast.observations import Columns, read_observations
from mltool.jobs.forecast.series import Fill, SeriesSet, arrange
from mltool.runtime.listener import Listener
from mltool.runtime.run import Run
from mltool.scoring import requirements
from mltool.tables import arrow
from mltool.tables.arrow import Values
from mltool.tables.table import Table

MOST_HORIZON = 20_000
MOST_ROWS = 100_000_000
ORIGINS_FOR_REQUIRE = 3
OUTPUTS = ("forecast", "lower", "upper")


class ForecastOptions(Struct, frozen=True):
    columns: Columns
    horizon: int
    algorithm: str = "auto-forecast"
    settings: Mapping[str, object] = {}
    periods: Sequence[int] = ()
    fill: Sequence[str] = ()
    interval: float = 0.9
    backtest: int | None = None
    require: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not 1 <= self.horizon <= MOST_HORIZON:
            raise UsageError(f"--horizon takes a number of steps from 1 to {MOST_HORIZON:,}")
        if not 0 < self.interval < 1:
            raise UsageError("--interval takes the share of values that the band should hold, such as 0.9")
        if min(self.periods, default=1) < 1 or (self.backtest is not None and self.backtest < 1):
            raise UsageError("--period and --backtest take whole numbers from 1 up")


class ForecastResult(Struct, frozen=True):
    algorithm: str
    forecaster: Forecaster
    target: str
    time: str
    series: SeriesSet
    outlook: ForecastRequest
    forecasts: list[Forecast]
    backtest: Backtest | None
    requirements: list[requirements.RequirementOutcome]

    @property
    def meets_requirements(self) -> bool:
        return all(outcome.met for outcome in self.requirements)

    def columns(self, typed: bool) -> dict[str, Values]:
        """The output table: a row for each series and future time."""
        horizon, timeline = self.outlook.horizon, self.series.timeline
        owners = np.repeat(np.arange(len(self.forecasts)), horizon)
        positions = (self.series.lasts[:, None] + timeline.step * np.arange(1, horizon + 1)).ravel()
        parts = zip(*((one.mean, one.lower, one.upper) for one in self.forecasts), strict=True)
        return {
            **{name: arrow.take(keys, owners) for name, keys in self.series.keys.items()},
            self.time: timeline.write(positions, typed),
            **{name: arrow.from_numpy(np.concatenate(part)) for name, part in zip(OUTPUTS, parts, strict=True)},
        }

    def summary(self) -> dict[str, Any]:
        """What the report and the model file share."""
        return {
            "algorithm": self.algorithm,
            "settings": to_builtins(self.forecaster),
            "target": self.target,
            "time": self.time,
            "step": self.series.timeline.step_name,
            "periods": list(self.outlook.periods),
            "horizon": self.outlook.horizon,
            "interval": self.outlook.coverage,
            "metrics": self.backtest.metrics if self.backtest else {},
        }

    def fits(self) -> list[dict[str, Any]]:
        ends = arrow.as_text(self.series.timeline.write(self.series.lasts, False)).to_pylist()
        about = zip(self.series.names, self.series.values, ends, self.forecasts, strict=True)
        return [
            {"name": name, "values": len(values), "last": end, "form": one.form} for name, values, end, one in about
        ]


class Forecasting:
    """Slips in the options are found on creation, before any reading."""

    def __init__(self, options: ForecastOptions) -> None:
        self._options, self._fill = options, Fill.of(options.fill)
        self._forecaster = created(options.algorithm, Forecaster, options.settings)
        self._requirements = requirements.Requirements(options.require)
        self._requirements.check_names(FIGURES)

    def run(self, table: Table, run: Run) -> ForecastResult:
        options, found = self._options, read_observations(table, self._options.columns, run)
        if clashing := [name for name in (*found.keys, found.times.name) if name in OUTPUTS]:
            raise DataError(f"the output has its own column {listed(clashing)}. Rename the one in {table.label}.")
        series = arrange(found, table.types.get(found.times.name), self._fill, run.listener)
        if len(series.values) * options.horizon > MOST_ROWS:
            raise DataError(
                f"{len(series.values):,} series with this --horizon are past the limit of {MOST_ROWS:,} rows"
            )
        origins, tested = options.backtest or ORIGINS_FOR_REQUIRE * bool(self._requirements), None
        if origins:
            trials = run.child("backtest", origins / (origins + 1))
            tested = backtest(
                self._forecaster, series, origins, options.horizon, lambda past: self._outlook(series, past), trials
            )
        histories = [series.fill.filled(values) for values in series.values]
        outlook = self._outlook(series, histories)
        outcomes = forecast_all(self._forecaster, histories, outlook, run.child("final", 1 / (origins + 1)))
        self._remark(series, outlook, outcomes, run.listener)
        judged = self._requirements.judge(tested.figures() if tested else {})
        forecasts = [outcome.forecast for outcome in outcomes]
        return ForecastResult(
            options.algorithm,
            self._forecaster,
            found.target,
            found.times.name,
            series,
            outlook,
            forecasts,
            tested,
            judged,
        )

    def _outlook(self, series: SeriesSet, histories: Sequence[Floats]) -> ForecastRequest:
        """The seasons are those given, or else the calendar's that the values can show, or else found in the values."""
        periods = tuple(sorted(set(self._options.periods) - {1}))
        if not self._options.periods:
            usual, longest = series.timeline.calendar.periods(series.timeline.step), max(map(len, histories))
            usual = find_periods(histories) if usual is None else usual
            periods = tuple(period for period in usual if longest >= (period + 1 if period == usual[0] else 2 * period))
        return ForecastRequest(self._options.horizon, periods, self._options.interval)

    def _remark(
        self, series: SeriesSet, outlook: ForecastRequest, outcomes: list[SeriesForecast], listener: Listener
    ) -> None:
        names = defaultdict(list)
        for name, values, (_, trouble) in zip(series.names, series.values, outcomes, strict=True):
            if trouble:
                names[str(trouble)].append(name)
            elif len(values) < 2 * outlook.period and not self._forecaster.takes_any_series:
                names[f"with less than two seasons of {outlook.period}: no season is fitted"].append(name)
        for remark, found in names.items():
            listener.note(f"{len(found):,} series {remark} ({listed(found, 3)})")
