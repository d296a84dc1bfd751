"""The options of `forecast`."""

from functools import partial
from typing import Annotated, Literal

from mltool.core.errors import UsageError, listed
from mltool.core.option_names import option
from mltool.options.declaration import Data, Option, Options, OutputPath, TableSource
from mltool.options.reading import ReadOptions
from mltool.options.shared import SETTINGS_HELP, DataArgument, Html, RunOptions

MOST_HORIZON = 20_000
_series = partial(Option, section="Series")
_future = partial(Option, section="Known in advance")
_method = partial(Option, section="Method")
_backtest = partial(Option, section="Backtest", shapes_model=False)
_EVERY_HELP = "Sum the rows by day, week or month; one with no rows is zero."
_KNOWN_HELP = "Columns whose future values are known, such as prices: in rows with an empty target."
_HOLIDAYS_HELP = "A country or region, such as US or DE-BY, or a table of dates and names."
_FILL_HELP = "Missing times: zero, previous or interpolate. Repeated ones: sum, mean or last. Both: zero,sum."
_ALGORITHM_HELP = "auto-forecast, ets, arima, theta, lagged, naive or seasonal-naive."
_REQUIRE_HELP = "Exit 4 and write nothing unless the backtest meets this, as in 'mase<baseline_mase'."


class SeriesOptions(Options, frozen=True, kw_only=True):
    """How a table holds its time series."""

    target: Annotated[str | None, _series("The column to forecast.", "COL", short="t")] = None
    time: Annotated[str | None, _series("Dates, months, quarters, weeks or numbers; or DATE,HOUR.", "COL")] = None
    series: Annotated[list[str], _series("Columns that tell series apart.", "A,B", has_commas=True)] = []
    wide: Annotated[bool, _series("Each row is a series, and each column a time.")] = False
    every: Annotated[Literal["day", "week", "month"] | None, _series(_EVERY_HELP, "PERIOD")] = None
    known: Annotated[list[str], _future(_KNOWN_HELP, "A,B", has_commas=True)] = []
    future: Annotated[
        TableSource | None, Data, _future("A table with the known columns' future values, by series and time.", "FILE")
    ] = None

    def __post_init__(self) -> None:
        if self.wide and self.time:
            raise UsageError(f"with {option('wide')} the times are the columns' names, so leave out {option('time')}")
        if self.wide and self.known:
            raise UsageError(f"{option('known')} needs a row for each time, so it cannot go with {option('wide')}")
        if self.future is not None and not (self.known and self.time):
            raise UsageError(f"{option('future')} needs {option('known', 'A,B')} and {option('time', 'COL')}")


class ForecastOptions(Options, frozen=True, kw_only=True):
    """Continue time series into the future, with a prediction interval. The step and the season are inferred from
    the times."""

    data: DataArgument
    horizon: Annotated[int, Option("How many steps ahead.", "H", least=1, most=MOST_HORIZON)]
    output: Annotated[
        str | None,
        OutputPath,
        Option("Write the forecasts: .csv, .tsv, .parquet, .jsonl, .arrow or -.", "FILE", short="o"),
    ] = None
    model: Annotated[str | None, OutputPath, Option("Write the fitted forms and parameters.", "FILE")] = None
    html: Html = None
    columns: SeriesOptions = SeriesOptions()
    holidays: Annotated[TableSource | None, Data, _future(_HOLIDAYS_HELP, "CODE|FILE")] = None
    period: Annotated[
        list[str],
        _series(
            "Steps in a season, or several as 24,168; 1 for none.",
            "N",
            has_commas=True,
            python_type="float | str | Sequence[float]",
        ),
    ] = []
    fill: Annotated[list[str], _series(_FILL_HELP, "HOW", has_commas=True)] = []
    totals: Annotated[bool, _series("Also forecast the sums over the series columns, and make them add up.")] = False
    algorithm: Annotated[str, _method(_ALGORITHM_HELP, "NAME", short="a")] = "auto-forecast"
    settings: Annotated[dict[str, object], _method(SETTINGS_HELP, "NAME=VALUE", short="s", flag="set")] = {}
    interval: Annotated[float, _method("The prediction interval's coverage; 0.9 unless given.", "P")] = 0.9
    quantiles: Annotated[
        list[str],
        _method(
            "Also write these quantiles, such as 0.5,0.95.",
            "P,Q",
            has_commas=True,
            python_type="float | str | Sequence[float]",
        ),
    ] = []
    backtest: Annotated[
        int | None, _backtest("Also forecast the last K horizons of the past, and score that.", "K", least=1)
    ] = None
    backtest_output: Annotated[
        str | None, OutputPath, _backtest("Write the backtest's forecasts beside the actual values.", "FILE")
    ] = None
    require: Annotated[list[str], _backtest(_REQUIRE_HELP, "EXPR")] = []
    reading: ReadOptions = ReadOptions()
    running: RunOptions = RunOptions()
    returns_table: bool = False  # Not an option: a Python caller gets the forecasts, so the report need not have them.

    def __post_init__(self) -> None:
        if not 0 < self.interval < 1:
            raise UsageError(f"{option('interval')} takes the share of values that it should hold, such as 0.9")
        if not all(one.isdecimal() and int(one) for one in self.period):
            raise UsageError(f"{option('period')} takes a number of steps, such as 7, not {listed(self.period)}")
        if not all(map(_is_probability, self.quantiles)):
            raise UsageError(
                f"{option('quantiles')} takes levels between 0 and 1, such as 0.5,0.95, not {listed(self.quantiles)}"
            )
        if self.totals and not self.columns.series:
            raise UsageError(f"{option('totals')} needs {option('series', 'A,B')}, the columns to sum over")

    @property
    def periods(self) -> list[int]:
        return list(map(int, self.period))

    @property
    def quantile_levels(self) -> tuple[float, ...]:
        return tuple(sorted(set(map(float, self.quantiles))))


def _is_probability(text: str) -> bool:
    try:
        return 0 < float(text) < 1
    except ValueError:
        return False
