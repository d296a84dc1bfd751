"""The shapes of an additive model, in text."""

from itertools import groupby
from typing import Any, TypeAlias

import numpy as np

from mltool.core.option_names import option
from mltool.interfaces.learner import ReportTable
from mltool.render.page import Page
from mltool.render.text import percent

Bins: TypeAlias = list[dict[str, Any]]  # The rows of a report table that are of one term and class.
MAX_BINS = 12
BAND_WIDTH = 25


def bins_by_term(report_table: ReportTable) -> list[tuple[str, Bins]]:
    """Return the name and the rows of each term, and of more than two classes, for each class apart."""
    groups = groupby(report_table.rows, lambda row: (row["term"], row.get("class")))
    return [(term if label is None else f"{term}, for {label}", list(bins)) for (term, label), bins in groups]


def has_limits(row: dict[str, Any]) -> bool:
    """Return whether a bin is a range of numbers or dates."""
    return row["above"] is not None or row["up_to"] is not None


def commonest(bins: Bins, count: int) -> Bins:
    """Return so many of the bins with the most rows, in their own order."""
    return [bins[index] for index in sorted(np.argsort([-row["share"] for row in bins], kind="stable")[:count])]


def draw_shapes(page: Page, report_table: ReportTable) -> None:
    """Draw the leading shapes, each as some of its bins with their confidence bands."""
    if page.has_plots:
        return
    for name, bins in bins_by_term(report_table)[: report_table.shown]:
        shown = _sample(bins)
        page.heading(f"Shape of {name}: {report_table.title}")
        figures = [key for key in ("value", "relativity") if key in shown[0]]
        rows = [
            [row["bin"], percent(row["share"]), *(row[key] for key in figures), row["high"] - row["value"], band]
            for row, band in zip(shown, _bands(page, shown), strict=True)
        ]
        page.table(["bin", "share", *figures, "+/- (95%)", ""], rows)
        if len(shown) < len(bins):
            page.line(f"{len(shown)} of its {len(bins)} bins", "dim")
    page.line(f"Every shape is in {option('json')}, and drawn by {option('html')} of train and inspect.", "dim")


def _sample(bins: Bins) -> Bins:
    """Return the commonest categories, or some ranges from the first to the last and then the missing values."""
    if len(bins) <= MAX_BINS or not has_limits(bins[0]):
        return commonest(bins, MAX_BINS)
    ranges = list(filter(has_limits, bins))
    return [ranges[round(place)] for place in np.linspace(0, len(ranges) - 1, MAX_BINS - 1)] + bins[len(ranges) :]


def _bands(page: Page, bins: Bins) -> list[str]:
    """Draw each bin's value as a dot on the line of its band, with a bar at zero."""
    line, dot, zero = "─●│" if page.is_unicode else "-o|"
    points = np.array([[row["low"], row["value"], row["high"], 0] for row in bins])
    places = np.rint((points - points.min()) / (np.ptp(points) or 1) * (BAND_WIDTH - 1)).astype(int)
    bands = []
    for low, value, high, origin in places:
        characters = np.full(BAND_WIDTH, " ")
        characters[low : high + 1] = line
        characters[origin] = zero
        characters[value] = dot
        bands.append("".join(characters))
    return bands
