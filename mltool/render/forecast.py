"""What was inferred, how well it would have worked, and the future with its band."""

from typing import Any

import numpy as np

from mltool.core.errors import counted, quoted
from mltool.jobs.forecast.backtest import Backtest
from mltool.jobs.forecast.job import OUTPUTS, ForecastResult
from mltool.render.charts import Axis, Series, draw_chart
from mltool.render.page import Page
from mltool.tables import arrow
from mltool.validation.forecast_metrics import MEASURES

MOST_SERIES = 8
MOST_ROWS = 31
MOST_ROWS_BESIDE_FILE = 6


def _rows(result: ForecastResult, most: int | None = None) -> list[dict[str, Any]]:
    columns = {name: values[:most] for name, values in result.columns(False).items()}
    cells = [(values if name in OUTPUTS else arrow.as_text(values)).to_pylist() for name, values in columns.items()]
    return [dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True)]


def forecast_json(result: ForecastResult, path: str | None, model: str | None, with_rows: bool) -> dict[str, Any]:
    tested = result.backtest
    return result.summary() | {
        "baseline": tested.baseline if tested else {},
        "backtest": tested and {"origins": tested.origins, "forecasts": tested.forecasts},
        "requirements": result.requirements,
        "series": result.fits(),
        "rows": len(result.forecasts) * result.outlook.horizon,
        "path": path,
        "model": model,
        **({"forecasts": _rows(result)} if with_rows else {}),
    }


def draw_forecast(page: Page, result: ForecastResult, path: str | None, model: str | None) -> None:
    outlook, fits = result.outlook, result.fits()
    among = f" in {len(fits):,} series" if result.series.keys else ""
    page.heading(
        f"Forecasting {quoted(result.target)}{among}, {counted(outlook.horizon, 'step')} ahead, with {result.algorithm}"
    )
    seasons = (
        f"Season: {' and '.join(map(str, outlook.periods))} steps."
        if outlook.periods
        else "No season; --period sets one."
    )
    page.line(f"Step: {result.series.timeline.step_name}. {seasons}")
    if result.series.keys:
        page.line()
        page.table(["series", "values", "last", "form"], [list(fit.values()) for fit in fits], MOST_SERIES)
    else:
        page.line(f"Form: {fits[0]['form']}")
    if result.backtest:
        _draw_backtest(page, result, result.backtest)
    _draw_future(page, result, fits)
    page.line()
    shown, count = MOST_ROWS_BESIDE_FILE if path else MOST_ROWS, len(fits) * outlook.horizon
    rows = _rows(result, shown)
    page.table(list(rows[0]), [list(row.values()) for row in rows])
    if not all(outcome.met for outcome in result.requirements):
        page.line("Nothing was written, since a requirement was not met")
    elif path:
        page.line(f"Wrote {counted(count, 'row')} to {path}")
    elif count > shown:
        page.line(f"and {count - shown:,} more; -o FILE writes them all", "dim")
    if model:
        page.line(f"Saved the fitted forms to {model}")


def _draw_backtest(page: Page, result: ForecastResult, tested: Backtest) -> None:
    page.heading(f"Backtest from {counted(tested.origins, 'origin')}")
    rows = [(name, tested.metrics[name], tested.baseline[name], meaning) for name, meaning in MEASURES.items()]
    page.table(["metric", "model", "seasonal naive", "meaning"], rows)
    if tested.metrics["mase"] is None:
        page.line("mase is undefined: no history changes from one season to the next.", "dim")
    if result.requirements:
        from mltool.render.verdict import draw_requirements

        draw_requirements(page, result.requirements)


def _draw_future(page: Page, result: ForecastResult, fits: list[dict[str, Any]]) -> None:
    """The first series, with enough of its past to show the season."""
    outlook, found = result.outlook, result.forecasts[0]
    history = result.series.fill.filled(result.series.values[0])[-max(3 * outlook.horizon, 3 * outlook.period, 36) :]
    ahead = np.arange(1, outlook.horizon + 1)
    lines = [
        Series(ahead, found.lower, mark="-", label=f"{100 * outlook.coverage:g}% band"),
        Series(ahead, found.upper, mark="-"),
        Series(np.arange(1 - len(history), 1), history, label="history"),
        Series(ahead, found.mean, mark="*", label="forecast"),
    ]
    page.heading(fits[0]["name"])
    draw_chart(page, lines, Axis(f"steps from {fits[0]['last']}"), Axis(), height=12)
