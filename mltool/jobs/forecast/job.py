"""The whole job: read, backtest, forecast, and write the table and the model together."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec import Struct, to_builtins

from mltool.algorithms.forecasting.fallbacks import SeriesForecast, forecast_all
from mltool.algorithms.forecasting.seasonality import find_periods
from mltool.algorithms.settings import created
from mltool.core.arrays import Floats
from mltool.core.errors import DataError, listed
from mltool.core.option_names import option
from mltool.interfaces.forecaster import Forecast, Forecaster, ForecastRequest
from mltool.jobs.files import checked_outputs, open_table
from mltool.jobs.forecast.backtest import FIGURES, Backtest, backtest
from mltool.jobs.forecast.observations import read_observations
from mltool.jobs.forecast.series import Fill, SeriesSet, arrange
from mltool.jobs.outcome import JobOutcome, failure_of
from mltool.modelfile.codec import to_plain
from mltool.modelfile.file import write_model
from mltool.modelfile.forecast import KIND, ForecastRecord, SeriesFit
from mltool.modelfile.provenance import Provenance, checksum_of_data
from mltool.options.forecast import ForecastOptions
from mltool.runtime.listener import Listener
from mltool.runtime.run import Run
from mltool.scoring import requirements
from mltool.tables import arrow
from mltool.tables.arrow import Values
from mltool.tables.output import Output, writing
from mltool.tables.table import Table
from mltool.tables.writing import format_for, prepare, table_writer

MOST_ROWS = 100_000_000
ORIGINS_FOR_REQUIRE = 3
OUTPUTS = ("forecast", "lower", "upper")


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


def forecast(options: ForecastOptions, run: Run) -> JobOutcome[ForecastResult]:
    """Backtest and forecast every series. Nothing is written if a requirement fails."""
    forecasting = Forecasting(options)
    outputs, format = checked_outputs(options), format_for(options.output or "-")
    result = forecasting.run(open_table(options.data, options.reading, run), run)
    failure = failure_of(result.requirements)
    if "output" in outputs and not failure:
        columns = result.columns(format.parquet)
        with writing([outputs["output"]]) as [file], table_writer(file, format, list(columns)) as write:
            write(prepare(columns, format))
    if "model" in outputs and not failure:
        _save_record(result, options, outputs["model"])
    return JobOutcome(result, table=lambda: pa.table(result.columns(typed=True)), failure=failure)


def _save_record(result: ForecastResult, options: ForecastOptions, output: Output) -> None:
    pairs = zip(result.fits(), result.forecasts, strict=True)
    record = ForecastRecord(
        **result.summary(), series=[SeriesFit(**fit, parameters=one.parameters) for fit, one in pairs]
    )
    series = result.series
    provenance = Provenance.of(options, checksum_of_data(series.names, series.lasts, *series.values))
    write_model(KIND, to_plain(record), output, provenance=to_plain(provenance))


class Forecasting:
    """Slips in the options are found on creation, before any reading."""

    def __init__(self, options: ForecastOptions) -> None:
        self._options, self._fill = options, Fill.of(",".join(options.fill).replace(",", " ").split())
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
                f"{len(series.values):,} series with this {option('horizon')} are past the limit of {MOST_ROWS:,} rows"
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
