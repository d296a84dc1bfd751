"""The backtest in the report of `forecast`: its metrics, and its errors by horizon and by series."""

from typing import Any

import numpy as np

from mltool.core.errors import counted, listed, quoted
from mltool.jobs.forecast.backtest import Backtest
from mltool.jobs.forecast.result import ForecastResult
from mltool.render.page import Page
from mltool.render.text import Numeral, percent
from mltool.validation.forecast_metrics import FORECAST_METRICS

MAX_HORIZON_ROWS = 7
MAX_WORST_SERIES = 5
_HEADERS = ["wape", "bias", "seasonal naive wape"]


def backtest_json(result: ForecastResult, backtest: Backtest) -> dict[str, Any]:
    """Return the backtest's part of the JSON report."""
    by_series = backtest.by_series.metrics()
    errors = backtest.by_series.model.absolute_error.tolist()
    return {
        "origins": backtest.origins,
        "forecasts": backtest.forecasts,
        "by_horizon": [{"horizon": step, **metrics} for step, metrics in enumerate(backtest.by_horizon.metrics(), 1)],
        "by_series": [
            {"name": result.series.names[index], "absolute_error": errors[index], **by_series[index]}
            for index in backtest.worst_first.tolist()
        ],
    }


def draw_backtest(page: Page, result: ForecastResult, backtest: Backtest) -> None:
    """Draw the metrics beside the baseline's, the requirements, and where the errors are."""
    page.heading(f"Backtest from {counted(backtest.origins, 'origin')}")
    rows = [
        (name, backtest.metrics[name], backtest.baseline[name], meaning) for name, meaning in FORECAST_METRICS.items()
    ]
    page.table(["metric", "model", "seasonal naive", "meaning"], rows)
    if backtest.metrics["mase"] is None:
        page.line("MASE is undefined: no history changes from one season to the next.", "dim")
    if known := [column.name for column in result.request.known]:
        page.line(
            f"The backtest took {listed(known)} as known. Where a plan or a forecast stands in, expect more error."
        )
    if result.requirements:
        from mltool.render.verdict import draw_requirements

        draw_requirements(page, result.requirements)
    if result.request.horizon > 1:
        _draw_by_horizon(page, backtest, result.request.horizon)
    if result.bottom_count > 1:
        _draw_worst_series(page, result, backtest)


def _cells(metrics: dict[str, float | None]) -> list[Numeral]:
    bias = metrics["bias"]
    return [
        percent(metrics["wape"]),
        Numeral("-" if bias is None else f"{bias:+z.1%}"),
        percent(metrics["baseline_wape"]),
    ]


def _draw_by_horizon(page: Page, backtest: Backtest, horizon: int) -> None:
    """Draw the errors for a few equal ranges of steps."""
    width = -(-horizon // MAX_HORIZON_ROWS)
    starts = np.arange(0, horizon, width)
    ranges = [(start + 1, min(start + width, horizon)) for start in starts.tolist()]
    labels = [f"{first}" if first == last else f"{first} to {last}" for first, last in ranges]
    page.heading("Error by horizon")
    rows = zip(labels, backtest.by_horizon.pooled(starts).metrics(), strict=True)
    page.table(["steps ahead", *_HEADERS], [[label, *_cells(metrics)] for label, metrics in rows])


def _draw_worst_series(page: Page, result: ForecastResult, backtest: Backtest) -> None:
    names = result.series.names
    metrics = backtest.by_series.metrics()
    errors = backtest.by_series.model.absolute_error
    worst = [index for index in backtest.worst_first.tolist() if index < result.bottom_count]
    whole = errors[worst].sum() or 1
    page.heading("Worst series, by absolute error")
    rows = [[names[index], percent(errors[index] / whole), *_cells(metrics[index])] for index in worst]
    page.table(["series", "share of error", *_HEADERS], rows, MAX_WORST_SERIES)
    highest = max(worst, key=lambda index: metrics[index]["wape"] or 0)
    if highest != worst[0]:
        page.line(f"For its size the worst is {quoted(names[highest])}, at {percent(metrics[highest]['wape'])}.")
    if result.total_count:
        wape, bias, baseline = _cells(metrics[-1])
        page.line(f"The grand total has a wape of {wape} (seasonal naive {baseline}), and a bias of {bias}.")
