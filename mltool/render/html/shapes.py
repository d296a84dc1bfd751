"""The plots of an additive model: each shape with its confidence band, and each pair as a heatmap."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mltool.core.arrays import Array
from mltool.interfaces.learner import ReportTable
from mltool.render.html.plots import COLOURS, Painter, Plot, plot, short_label
from mltool.render.shapes import Bins, bins_by_term, commonest, has_limits

MAX_PLOTS = 100  # Of shapes, and of pairs.
MAX_CATEGORIES = 31  # The days of a month.
MAX_SKEW = 20  # Of the largest edge over the median one. Past it, most rows would be squeezed into a corner.
GREY = "#9aa5b1"


def shape_plots(result: object) -> Iterator[Plot]:
    """Yield the plots of any shapes and pairs among a result's report tables."""
    for report_table in getattr(result, "report_tables", []):
        if report_table.key in ("shapes", "pairs"):
            yield from _plots(report_table)


def _plots(report_table: ReportTable) -> Iterator[Plot]:
    caption = report_table.title[0].upper() + report_table.title[1:]
    for name, bins in bins_by_term(report_table)[:MAX_PLOTS]:
        if report_table.key == "pairs":
            yield plot(
                name, f"{caption}. Blank cells had no rows.", _heatmap(bins), bins[0]["second"], bins[0]["first"]
            )
        elif has_limits(bins[0]):
            yield plot(name, f"{caption}, with a 95% band.", _steps(bins), x=bins[0]["term"])
        else:
            cut = f" The {MAX_CATEGORIES} commonest of {len(bins)}." * (len(bins) > MAX_CATEGORIES)
            yield plot(name, f"{caption}, with 95% intervals.{cut}", _dots(commonest(bins, MAX_CATEGORIES)))


def _column(bins: Bins, key: str) -> Array:
    return np.array([row[key] for row in bins])


def _steps(bins: Bins) -> Painter:
    """Return a painter of a step function and its band. Missing values get a point of their own, at the right."""
    ranges = list(filter(has_limits, bins))
    inner = _column(ranges[1:], "above")
    is_date = inner.dtype.kind == "U"
    inner = inner.astype("datetime64[s]").astype(float) / 86_400 if is_date else inner  # Matplotlib's days.
    margins = [inner[1] - inner[0], inner[-1] - inner[-2]] if len(inner) > 1 else [1, 1]
    edges = np.concatenate([[inner[0] - margins[0]], inner, [inner[-1] + margins[1]]])

    def paint(axes: Any) -> None:
        axes.axhline(0, color=GREY, linewidth=0.8)
        band = {"baseline": _column(ranges, "low"), "fill": True, "alpha": 0.2, "linewidth": 0}
        axes.stairs(_column(ranges, "high"), edges, color=COLOURS[0], **band).sticky_edges.y.clear()
        axes.stairs(_column(ranges, "value"), edges, baseline=None, color=COLOURS[0], linewidth=1.4)
        axes.locator_params(nbins=5)
        if is_date:
            axes.xaxis_date()
            axes.tick_params("x", rotation=30)
        elif 0 < (typical := np.median(np.abs(edges))) < np.abs(edges).max() / MAX_SKEW:
            _compress_tails(axes, edges, typical)
        for row in bins[len(ranges) :]:
            beside = axes.inset_axes((1.04, 0, 0.06, 1), sharey=axes)
            beside.errorbar(0, row["value"], row["high"] - row["value"], fmt="o", color=COLOURS[1], markersize=4)
            beside.set_xticks([0], ["missing"], rotation=90)
            beside.tick_params(left=False, labelleft=False)
            beside.spines["left"].set_visible(False)

    return paint


def _compress_tails(axes: Any, edges: Array, typical: float) -> None:
    """Make the x axis linear up to about the typical value, and logarithmic beyond."""
    axes.set_xscale("asinh", linear_width=typical / 2)
    powers = 10 ** np.arange(np.ceil(np.log10(typical / 2)), np.log10(np.abs(edges).max()))
    ticks = [tick for tick in (*-powers, 0, *powers) if edges[0] <= tick <= edges[-1]]
    axes.set_xticks(ticks, [f"{tick:,.10g}" for tick in ticks], rotation=30)
    axes.set_xticks([], minor=True)
    axes.set_xlabel(f"{axes.get_xlabel()} (log scale away from 0)")


def _dots(bins: Bins) -> Painter:
    """Return a painter of a dot with an error bar for each category."""

    def paint(axes: Any) -> None:
        values = _column(bins, "value")
        axes.axvline(0, color=GREY, linewidth=0.8)
        axes.errorbar(
            values, range(len(bins)), xerr=_column(bins, "high") - values, fmt="o", color=COLOURS[0], markersize=4
        )
        axes.set_yticks(range(len(bins)), [short_label(row["bin"]) for row in bins], size=min(9, 190 / len(bins)))
        axes.set_ylim(len(bins) - 0.4, -0.6)
        axes.locator_params("x", nbins=5)

    return paint


def _heatmap(cells: Bins) -> Painter:
    """Return a painter of a pair's table, red where it adds and blue where it takes away."""
    across = [row["second_bin"] for row in cells if row["first_bin"] == cells[0]["first_bin"]]
    down = [row["first_bin"] for row in cells[:: len(across)]]
    values = np.where(_column(cells, "share") > 0, _column(cells, "value"), np.nan).reshape(len(down), len(across))
    largest = np.nanmax(np.abs(values)) or 1

    def paint(axes: Any) -> None:
        axes.figure.colorbar(axes.pcolormesh(values, cmap="RdBu_r", vmin=-largest, vmax=largest))
        axes.set_xticks(np.arange(len(across)) + 0.5, [short_label(name, 30) for name in across], size=6, rotation=90)
        axes.set_yticks(np.arange(len(down)) + 0.5, [short_label(name, 30) for name in down], size=6)

    return paint
