"""The plots of a forecast: history, forecast and prediction interval, and the backtest's error by horizon."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mltool.core.arrays import Array, Ints
from mltool.jobs.forecast.result import ForecastResult
from mltool.render.html.plots import COLOURS, Painter, Plot, plot, series
from mltool.tables.times.calendars import DAY

MAX_LARGEST = 4
MAX_WORST = 2
MAX_HISTORY = 1500
_HISTORY_COLOUR = "#3e4c59"


def forecast_plots(result: ForecastResult) -> Iterator[Plot]:
    """Yield a plot for each of the series that matter most, and one of the backtest's errors."""
    for index, caption in _shown_series(result).items():
        yield plot(result.series.names[index], caption, _series_painter(result, index), y=result.target, is_wide=True)
    if result.backtest and result.request.horizon > 1:
        model, baseline = result.backtest.by_horizon
        steps = np.arange(1, result.request.horizon + 1)
        # Not WAPE, which would peak at every quiet hour.
        paint = series({"model": (steps, model.absolute_error), "seasonal naive": (steps, baseline.absolute_error)})
        caption = "Summed over the backtest's series and origins."
        yield plot("Error by horizon", caption, paint, x="steps ahead", y="absolute error", is_wide=True)


def _shown_series(result: ForecastResult) -> dict[int, str]:
    """Return the grand total, the series with the largest forecasts and those with the worst errors, with captions."""
    shown = {len(result.models) - 1: "The grand total."} if result.total_count else {}
    sizes = np.abs(result.predictions["forecast"][: result.bottom_count]).sum(axis=1)
    caption = "Among the largest forecasts." if result.bottom_count > MAX_LARGEST else ""
    shown |= dict.fromkeys(np.argsort(-sizes, kind="stable")[:MAX_LARGEST].tolist(), caption)
    for index in result.backtest.worst_first[:MAX_WORST].tolist() if result.backtest else ():
        shown.setdefault(index, "Among the largest errors in the backtest.")
    return shown


def _series_painter(result: ForecastResult, index: int) -> Painter:
    timeline = result.series.timeline
    request = result.request
    end = result.series.last_positions[index : index + 1]
    origins = result.backtest.origins if result.backtest else 0
    steps_shown = min(max(max(4, origins + 1) * request.horizon, 3 * request.period, 90), MAX_HISTORY)
    history = result.histories[index][-steps_shown:]
    past = end + timeline.step * np.arange(1 - len(history), 1)

    def times(positions: Ints) -> Array:
        days = timeline.days(positions)
        return timeline.calendar.times(positions) if days is None else np.rint(days * DAY).astype("M8[ms]")

    def paint(axes: Any) -> None:
        dots = {"marker": "o", "markersize": 3} if request.horizon < 4 else {}
        axes.plot(times(past), history, color=_HISTORY_COLOUR, linewidth=1, label="history")
        if result.backtest:
            windows = result.backtest.windows
            rows = np.flatnonzero((windows.series == index) & (windows.cutoffs >= past[0]))
            tested = times(result.positions_after(windows.cutoffs[rows]).ravel())
            forecasts = windows.predictions["forecast"][rows].ravel()
            axes.plot(tested, forecasts, color=COLOURS[1], linewidth=1, label="backtest", **dots)
        ahead = times(result.positions_after(end)[0])
        mean, lower, upper = (result.predictions[name][index] for name in ("forecast", "lower", "upper"))
        axes.plot(ahead, mean, color=COLOURS[0], linewidth=1.5, label="forecast", **dots)
        label = f"{100 * request.coverage:g}% prediction interval"
        width = 6 if request.horizon == 1 else 0  # One step has no area, so its edge is drawn.
        axes.fill_between(ahead, lower, upper, color=COLOURS[0], alpha=0.2, linewidth=width, label=label)
        axes.figure.legend(loc="outside lower center", ncols=4, frameon=False, fontsize=8)
        axes.margins(x=0.01)
        axes.grid(color="#eef1f4")

    return paint
