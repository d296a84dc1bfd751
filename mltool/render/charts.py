"""Line and scatter plots in text. They use no colour, so a log file shows them as a terminal does."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mltool.core.arrays import Array, Floats, Ints
from mltool.render.page import Page

MAX_WIDTH = 78
# A Braille character is four rows of two dots; these are their bits.
_DOT_BITS = np.array([[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]])
_IN_ASCII = str.maketrans("│┤└─", "|++-") | dict.fromkeys(range(0x2800, 0x2900), ord("*"))


class ChartSeries(NamedTuple):
    """The points of one line or scatter."""

    x: Array
    y: Array
    joined: bool = True  # A line, or else separate points.
    marker: str | None = None  # A character that tells it from other series, instead of fine dots.
    label: str = ""


class Axis(NamedTuple):
    """An axis's title, scale and limits."""

    label: str = ""
    log: bool = False
    limits: tuple[float, float] | None = None  # Otherwise those of the data.


class _Scale:
    """Maps the values on one axis to dots, and to tick labels."""

    def __init__(self, axis: Axis, values: Floats) -> None:
        self._log = axis.log
        self._low, self._high = self._transformed(np.array(axis.limits or (values.min(), values.max())))

    def _transformed(self, values: Floats) -> Floats:
        return np.log10(values) if self._log else values / 2  # Halved, so that no difference overflows.

    def dots(self, values: Floats, count: int) -> Ints:
        """Return the position of each value among `count` dots."""
        fractions = (
            (self._transformed(values) - self._low) / (self._high - self._low) if self._high > self._low else 0.5
        )
        return np.rint(np.broadcast_to(np.clip(fractions, 0, 1), values.shape) * (count - 1)).astype(np.int64)

    def labels(self, count: int) -> list[str]:
        """Return evenly spaced tick labels, with as many digits as tell them apart."""
        spaced = np.linspace(self._low, self._high, count)
        values = (10 ** np.minimum(spaced, 308.25) if self._log else spaced * 2).tolist()
        for digits in range(3, 17):
            labels = [f"{x:,.0f}" if 10**digits / 10 <= abs(x) < 1e12 else f"{x:.{digits}g}" for x in values]
            if len(set(labels)) == len(set(values)):
                break
        return labels


def draw_chart(page: Page, series: Sequence[ChartSeries], x: Axis, y: Axis, height: int = 9) -> None:
    """Draw a chart that fits the page, in ASCII if the page cannot show Braille."""
    for line in chart(series, x, y=y, width=min(page.width, MAX_WIDTH), height=height):
        page.line(line if page.is_unicode else line.translate(_IN_ASCII))


def chart(series: Sequence[ChartSeries], x: Axis, y: Axis, width: int, height: int) -> list[str]:
    """Return the lines of a plot, later series over earlier ones. Points that an axis cannot show are left out."""
    series = [shown for one in series if len((shown := _showable(one, x, y)).x)]
    if not series:
        return []
    across = _Scale(x, np.concatenate([one.x for one in series]))
    up = _Scale(y, np.concatenate([one.y for one in series]))
    ticks = dict(zip((height - 1, height // 2, 0), up.labels(3), strict=True))
    margin = max(map(len, ticks.values()))
    columns = max(10, width - margin - 2)
    cells = np.full((height, columns), " ")
    for one in series:
        _plot(cells, one, across.dots(one.x, 2 * columns), 4 * height - 1 - up.dots(one.y, 4 * height))
    rows = [f"{ticks.get(row, ''):>{margin}} {'│┤'[row in ticks]}{''.join(cells[row])}" for row in range(height)]
    left, right = across.labels(2)
    footer = left + _titled(x).center(max(0, columns - len(left) - len(right))) + right
    legend = "   ".join(f"{one.marker or '⠒'} {one.label}" for one in series if one.label)
    lines = [_titled(y), *rows, " " * margin + " └" + "─" * columns, " " * (margin + 2) + footer, legend]
    return [line.rstrip() for line in lines if line]


def _titled(axis: Axis) -> str:
    return axis.label + " (log scale)" * axis.log


def _showable(series: ChartSeries, x: Axis, y: Axis) -> ChartSeries:
    xs = np.asarray(series.x, float)
    ys = np.asarray(series.y, float)
    keep = np.isfinite(xs) & np.isfinite(ys) & (xs > (0 if x.log else -math.inf)) & (ys > (0 if y.log else -math.inf))
    return series._replace(x=xs[keep], y=ys[keep])


def _plot(cells: Array, series: ChartSeries, across: Ints, down: Ints) -> None:
    """Draw a series into the grid of characters. `across` and `down` are its points' positions in dots."""
    dots = np.column_stack([down, across])
    if series.joined:
        corners = dots[np.append(True, (across[1:] != across[:-1]) | (down[1:] != down[:-1]))]
        strokes = [np.linspace(start, end, np.abs(end - start).max() + 1) for start, end in pairwise(corners)]
        dots = np.rint(np.concatenate([corners, *strokes])).astype(np.int64)
    bits = np.zeros(cells.shape, np.uint32)
    np.bitwise_or.at(
        bits, (dots[:, 0] // 4, dots[:, 1] // 2), _DOT_BITS[dots[:, 0] % 4, dots[:, 1] % 2].astype(np.uint32)
    )
    codes = cells.view(np.uint32)
    drawn = bits > 0
    earlier = np.where(codes >> 8 == 0x28, codes, 0x2800)
    codes[drawn] = ord(series.marker) if series.marker else (earlier | bits)[drawn]
