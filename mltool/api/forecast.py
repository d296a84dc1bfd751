import os
from collections.abc import Mapping, Sequence
from numbers import Integral, Real

import pandas as pd
import pyarrow as pa

from mltool.api.arguments import Data, Names, as_column, as_names, as_path, as_texts, expect
from mltool.api.calls import running, table_of
from mltool.jobs.forecast.job import Forecasting, ForecastOptions
from mltool.jobs.forecast.observations import Columns
from mltool.jobs.forecast.saving import Destinations
from mltool.render.forecast import forecast_json
from mltool.render.terminal import plain_report
from mltool.scoring.requirements import enforce
from mltool.tables.options import ReadOptions


def forecast(
    data: Data,
    target: str | None = None,
    algorithm: str = "auto-forecast",
    *,
    horizon: int,
    time: str | None = None,
    series: Names = (),
    wide: bool = False,
    period: int | Sequence[int] = (),
    fill: Names = (),
    interval: float = 0.9,
    backtest: int | None = None,
    require: Names = (),
    settings: Mapping[str, object] | None = None,
    types: Mapping[str, str] | None = None,
    model: str | os.PathLike[str] | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> pd.DataFrame:
    """The table of `mltool forecast`, with what `--json` prints in `attrs["report"]`. An index can hold the times."""
    periods = list(period) if isinstance(period, Sequence) else [period]
    for keyword, value in (("horizon", horizon), ("backtest", backtest or 0), *(("period", one) for one in periods)):
        expect(keyword, value, Integral, "a whole number")
    expect("interval", interval, Real, "a share, such as 0.9")
    expect("settings", settings, Mapping | None, "a dictionary, such as {'trend': 'damped'}")
    if isinstance(data, pd.DataFrame) and time is None and isinstance(data.index, pd.DatetimeIndex | pd.PeriodIndex):
        time = str(data.index.name or "time")
        data = data.rename_axis(time).reset_index()
    columns = Columns(as_column("target", target), as_column("time", time), as_names(series), wide)
    ways, gates, saved = (
        ",".join(as_names(fill)).replace(",", " ").split(),
        as_names(require),
        as_path("model", model) if model else None,
    )
    periods, interval, backtest = list(map(int, periods)), float(interval), backtest and int(backtest)
    job = Forecasting(
        ForecastOptions(columns, int(horizon), str(algorithm), settings or {}, periods, ways, interval, backtest, gates)
    )
    with running(seed, threads) as run:
        table = table_of(data, ReadOptions(types=as_texts("types", types, "{'day': 'date:dmy'}")), run)
        destinations, result = Destinations(table, None, saved), job.run(table, run)
        enforce(result.requirements)
        destinations.save(result)
        frame = pa.table(result.columns(typed=True)).to_pandas()
        frame.attrs["report"] = plain_report(forecast_json(result, None, saved, with_rows=False), run.listener)
        return frame
