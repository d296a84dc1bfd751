"""The `forecast` job: read the time series, backtest, forecast, and write the table and the model."""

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
from mltool.jobs.forecast.backtest import BACKTEST_METRICS, Backtest, backtest
from mltool.jobs.forecast.observations import Observations, read_observations
from mltool.jobs.forecast.series import FillRules, SeriesSet, to_series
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
from mltool.tables.times.timeline import Timeline
from mltool.tables.writing import format_for, prepare, table_writer

MAX_OUTPUT_ROWS = 100_000_000
DEFAULT_ORIGINS_FOR_REQUIREMENTS = 3
OUTPUT_COLUMNS = ("forecast", "lower", "upper")


class ForecastResult(Struct, frozen=True):
    """The forecasts of every series, with the data and the backtest that the report shows."""

    algorithm: str
    forecaster: Forecaster
    target: str
    time: str
    series: SeriesSet
    request: ForecastRequest
    forecasts: list[Forecast]
    backtest: Backtest | None
    requirements: list[requirements.RequirementOutcome]

    def columns(self, typed: bool) -> dict[str, Values]:
        """Return the output table: a row for each series and future time. Times are text unless `typed`."""
        horizon = self.request.horizon
        timeline = self.series.timeline
        series_ids = np.repeat(np.arange(len(self.forecasts)), horizon)
        positions = (self.series.last_positions[:, None] + timeline.step * np.arange(1, horizon + 1)).ravel()
        parts = zip(*((forecast.mean, forecast.lower, forecast.upper) for forecast in self.forecasts), strict=True)
        return {
            **{name: arrow.take(keys, series_ids) for name, keys in self.series.keys.items()},
            self.time: timeline.write(positions, typed),
            **{name: arrow.from_numpy(np.concatenate(part)) for name, part in zip(OUTPUT_COLUMNS, parts, strict=True)},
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
            "metrics": self.backtest.metrics if self.backtest else {},
        }

    def fits(self) -> list[dict[str, Any]]:
        """Return each series' name, length, last time and fitted form, such as its ARIMA orders."""
        ends = arrow.as_text(self.series.timeline.write(self.series.last_positions, typed=False)).to_pylist()
        per_series = zip(self.series.names, self.series.values, ends, self.forecasts, strict=True)
        return [
            {"name": name, "values": len(values), "last": end, "form": forecast.form}
            for name, values, end, forecast in per_series
        ]


def forecast(options: ForecastOptions, run: Run) -> JobOutcome[ForecastResult]:
    """Backtest and forecast every series. Nothing is written if a requirement fails."""
    job = _ForecastJob(options)
    outputs = checked_outputs(options)
    format = format_for(options.output or "-")
    result = job.run(open_table(options.data, options.reading, run), run)
    failure = failure_of(result.requirements)
    if "output" in outputs and not failure:
        columns = result.columns(typed=format.is_typed)
        with writing([outputs["output"]]) as [file], table_writer(file, format, list(columns)) as write:
            write(prepare(columns, format))
    if "model" in outputs and not failure:
        _save_record(result, options, outputs["model"])
    return JobOutcome(result, table=lambda: pa.table(result.columns(typed=True)), failure=failure)


def _save_record(result: ForecastResult, options: ForecastOptions, output: Output) -> None:
    """Write the model file, which records what was fitted to each series."""
    pairs = zip(result.fits(), result.forecasts, strict=True)
    record = ForecastRecord(
        **result.summary(), series=[SeriesFit(**fit, parameters=forecast.parameters) for fit, forecast in pairs]
    )
    series = result.series
    provenance = Provenance.of(options, checksum_of_data(series.names, series.last_positions, *series.values))
    write_model(KIND, to_plain(record), output, provenance=to_plain(provenance))


class _ForecastJob:
    """Backtests and forecasts a table. Mistakes in the options are found on creation, before any reading."""

    def __init__(self, options: ForecastOptions) -> None:
        self._options = options
        self._fill = FillRules.of(",".join(options.fill).replace(",", " ").split())
        self._forecaster = created(options.algorithm, Forecaster, options.settings)
        self._requirements = requirements.Requirements(options.require)
        self._requirements.check_names(BACKTEST_METRICS)

    def run(self, table: Table, run: Run) -> ForecastResult:
        """Read the series, backtest if the options or a requirement ask for it, and forecast from all the values."""
        options = self._options
        observations = read_observations(table, options.columns, run)
        series = self._checked_series(observations, table, run.listener)
        origins = options.backtest or (DEFAULT_ORIGINS_FOR_REQUIREMENTS if self._requirements else 0)
        backtested = None
        if origins:
            backtested = backtest(
                self._forecaster,
                series,
                origins=origins,
                horizon=options.horizon,
                request_for=lambda histories: self._request(series, histories),
                run=run.child("backtest", origins / (origins + 1)),
            )
        histories = [series.fill.impute(values) for values in series.values]
        request = self._request(series, histories)
        outcomes = forecast_all(self._forecaster, histories, request, run.child("final", 1 / (origins + 1)))
        self._note_fallbacks(series, request, outcomes, run.listener)
        return ForecastResult(
            algorithm=options.algorithm,
            forecaster=self._forecaster,
            target=observations.target,
            time=observations.times.name,
            series=series,
            request=request,
            forecasts=[outcome.forecast for outcome in outcomes],
            backtest=backtested,
            requirements=self._requirements.judge(backtested.all_metrics() if backtested else {}),
        )

    def _checked_series(self, observations: Observations, table: Table, listener: Listener) -> SeriesSet:
        """Return the evenly spaced series, unless their forecasts could not be written."""
        time = observations.times.name
        if clashing := [name for name in (*observations.keys, time) if name in OUTPUT_COLUMNS]:
            raise DataError(f"the output has its own column {listed(clashing)}. Rename the one in {table.label}.")
        series = to_series(observations, table.types.get(time), self._fill, listener)
        if len(series.values) * self._options.horizon > MAX_OUTPUT_ROWS:
            raise DataError(
                f"{len(series.values):,} series with this {option('horizon')} "
                f"are past the limit of {MAX_OUTPUT_ROWS:,} rows"
            )
        return series

    def _request(self, series: SeriesSet, histories: Sequence[Floats]) -> ForecastRequest:
        given = self._options.periods
        periods = tuple(sorted(set(given) - {1})) if given else _inferred_periods(series.timeline, histories)
        return ForecastRequest(self._options.horizon, periods, self._options.interval)

    def _note_fallbacks(
        self, series: SeriesSet, request: ForecastRequest, outcomes: list[SeriesForecast], listener: Listener
    ) -> None:
        """Say which series got a simpler model than was asked for, with one note for each reason."""
        names_by_reason = defaultdict(list)
        for name, values, (_, fallback_reason) in zip(series.names, series.values, outcomes, strict=True):
            if fallback_reason:
                names_by_reason[str(fallback_reason)].append(name)
            elif len(values) < 2 * request.period and not self._forecaster.takes_any_series:
                names_by_reason[f"with less than two seasons of {request.period}: no season is fitted"].append(name)
        for reason, names in names_by_reason.items():
            listener.note(f"{len(names):,} series {reason} ({listed(names, 3)})")


def _inferred_periods(timeline: Timeline, histories: Sequence[Floats]) -> tuple[int, ...]:
    """Return the calendar's seasonal periods, or else those found in the values, that the histories can show.

    The first period needs more than one cycle, and the others two.
    """
    periods = timeline.calendar.periods(timeline.step)
    if periods is None:
        periods = find_periods(histories)
    longest = max(map(len, histories))
    return tuple(period for period in periods if longest >= (period + 1 if period == periods[0] else 2 * period))
