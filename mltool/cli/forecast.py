from functools import partial
from typing import TYPE_CHECKING, Annotated

from mltool.cli.options import Data, algorithm_option, command, names, option, pairs
from mltool.core.errors import UsageError, listed
from mltool.render.terminal import Terminal
from mltool.tables.options import ReadOptions

if TYPE_CHECKING:
    from mltool.runtime.run import Run

_series = partial(option, section="Series")
_method = partial(option, section="Method")


@command
def forecast(
    data: Data,
    *,
    horizon: Annotated[int, option("--horizon", metavar="H", help="How many steps ahead.")],
    output: Annotated[
        str | None, option("-o", "--output", metavar="FILE", help="Write the forecasts: .csv, .tsv, .parquet or -.")
    ] = None,
    model: Annotated[
        str | None, option("--model", metavar="FILE", help="Write the fitted forms and parameters.")
    ] = None,
    target: Annotated[str | None, _series("-t", "--target", metavar="COL", help="The column to forecast.")] = None,
    time: Annotated[
        str | None, _series("--time", metavar="COL", help="Dates, months, quarters, weeks or numbers; or DATE,HOUR.")
    ] = None,
    series: Annotated[
        list[str] | None, _series("--series", metavar="A,B", help="Columns that tell series apart.")
    ] = None,
    wide: Annotated[bool, _series("--wide", help="Each row is a series, and each column a time.")] = False,
    period: Annotated[
        list[str] | None, _series("--period", metavar="N", help="Steps in a season, or several as 24,168; 1 for none.")
    ] = None,
    fill: Annotated[
        list[str] | None,
        _series(
            "--fill",
            metavar="HOW",
            help="Missing times: zero, previous or interpolate. Repeated ones: sum, mean or last. Both: zero,sum.",
        ),
    ] = None,
    algorithm: Annotated[
        str,
        algorithm_option("forecast", "auto-forecast, ets, arima, theta, lagged, naive or seasonal-naive.", "Method"),
    ] = "auto-forecast",
    settings: Annotated[
        list[str] | None, _method("-s", "--set", metavar="NAME=VALUE", help="A setting of the algorithm. Repeatable.")
    ] = None,
    interval: Annotated[float, _method("--interval", metavar="P", help="The band's coverage; 0.9 unless given.")] = 0.9,
    backtest: Annotated[
        int | None,
        _method("--backtest", metavar="K", help="Also forecast the last K horizons of the past, and score that."),
    ] = None,
    require: Annotated[
        list[str] | None,
        _method(
            "--require",
            metavar="EXPR",
            help="Exit 4 and write nothing unless the backtest meets this, as in 'mase<baseline_mase'.",
        ),
    ] = None,
    reading: ReadOptions,
    terminal: Terminal,
    run: "Run",
) -> None:
    """Continue series into the future, with a band. The step and the season are inferred from the times.

    \b
    mltool forecast passengers.csv -t passengers --time month --horizon 12 --backtest 3
    mltool forecast sales.csv -t units --time day --series store --horizon 28 -o next.csv
    """
    from mltool.jobs.forecast.job import Forecasting, ForecastOptions
    from mltool.jobs.forecast.observations import Columns
    from mltool.jobs.forecast.saving import Destinations
    from mltool.render.forecast import draw_forecast, forecast_json
    from mltool.scoring.requirements import enforce
    from mltool.tables.output import is_standard_output
    from mltool.tables.table import Table

    if not all(map(str.isdecimal, names(period))):
        raise UsageError(f"--period takes a number of steps, such as 7, not {listed(names(period))}")
    columns, given = Columns(target, time, names(series), wide), pairs(settings, "--set", "NAME=VALUE")
    periods = list(map(int, names(period)))
    job = Forecasting(
        ForecastOptions(columns, horizon, algorithm, given, periods, names(fill), interval, backtest, require or [])
    )
    table = Table.open(data, reading, run)
    destinations = Destinations(table, output, model)
    with terminal.progress("Forecasting"):
        result = job.run(table, run)
    if result.meets_requirements:
        destinations.save(result)
    path, saved = (output, model) if result.meets_requirements else (None, None)
    terminal.report(
        lambda page: draw_forecast(page, result, path, saved),
        lambda: forecast_json(result, path, saved, with_rows=output is None),
        is_standard_output(output) or is_standard_output(model),
    )
    enforce(result.requirements)
