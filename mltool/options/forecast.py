"""The options of `forecast`."""

from functools import partial
from typing import Annotated

from mltool.core.errors import UsageError, listed
from mltool.core.option_names import option
from mltool.options.declaration import Option, Options, OutputPath
from mltool.options.reading import ReadOptions
from mltool.options.shared import SETTINGS_HELP, DataArgument, RunOptions

MOST_HORIZON = 20_000
_series = partial(Option, section="Series")
_method = partial(Option, section="Method")
_FILL_HELP = "Missing times: zero, previous or interpolate. Repeated ones: sum, mean or last. Both: zero,sum."
_ALGORITHM_HELP = "auto-forecast, ets, arima, theta, lagged, naive or seasonal-naive."
_REQUIRE_HELP = "Exit 4 and write nothing unless the backtest meets this, as in 'mase<baseline_mase'."


class SeriesOptions(Options, frozen=True, kw_only=True):
    """How a table holds its time series."""

    target: Annotated[str | None, _series("The column to forecast.", "COL", short="t")] = None
    time: Annotated[str | None, _series("Dates, months, quarters, weeks or numbers; or DATE,HOUR.", "COL")] = None
    series: Annotated[list[str], _series("Columns that tell series apart.", "A,B", has_commas=True)] = []
    wide: Annotated[bool, _series("Each row is a series, and each column a time.")] = False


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
    columns: SeriesOptions = SeriesOptions()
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
    algorithm: Annotated[str, _method(_ALGORITHM_HELP, "NAME", short="a")] = "auto-forecast"
    settings: Annotated[dict[str, object], _method(SETTINGS_HELP, "NAME=VALUE", short="s", flag="set")] = {}
    interval: Annotated[float, _method("The prediction interval's coverage; 0.9 unless given.", "P")] = 0.9
    backtest: Annotated[
        int | None,
        _method("Also forecast the last K horizons of the past, and score that.", "K", least=1, shapes_model=False),
    ] = None
    require: Annotated[list[str], _method(_REQUIRE_HELP, "EXPR", shapes_model=False)] = []
    reading: ReadOptions = ReadOptions()
    running: RunOptions = RunOptions()
    returns_table: bool = False  # Not an option: a Python caller gets the forecasts, so the report need not have them.

    def __post_init__(self) -> None:
        if not 0 < self.interval < 1:
            raise UsageError(f"{option('interval')} takes the share of values that it should hold, such as 0.9")
        if not all(one.isdecimal() and int(one) for one in self.period):
            raise UsageError(f"{option('period')} takes a number of steps, such as 7, not {listed(self.period)}")

    @property
    def periods(self) -> list[int]:
        return list(map(int, self.period))
