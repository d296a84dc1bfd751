"""The few kinds of plot. Each is an SVG image inside an `img`, where nothing can run or load."""

import base64
import io
import logging
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mltool.core.arrays import Array
from mltool.render.text import harmless

Painter: TypeAlias = Callable[[Any], None]  # Draws on Matplotlib axes.
Groups: TypeAlias = Mapping[str, tuple[Array, Array]]  # The x and y of each named series.
COLOURS = ["#2f6fb0", "#e08214", "#1b9e77", "#c23b5a", "#7f5fb8", "#8c6d31", "#17a8c4", "#6b7785"]
MAX_LABEL_LENGTH = 20
MAX_ANNOTATED = 10
_STYLE = {
    "svg.fonttype": "none",  # The browser has more scripts than Matplotlib's font.
    "svg.hashsalt": "mltool",
    "text.parse_math": False,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "font.size": 9,
    "date.converter": "concise",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9aa5b1",
    "axes.formatter.limits": (-4, 7),
}
_LEGEND = {"fontsize": 8, "frameon": False, "markerscale": 1.6, "handletextpad": 0.4, "columnspacing": 0.8}


class Plot(NamedTuple):
    """A finished plot, whose `source` is a data URL."""

    title: str
    caption: str
    source: str
    is_wide: bool = False  # Whether it takes a whole row of the page.


@contextmanager
def _styled() -> Iterator[None]:
    """Use one style whatever the user's own Matplotlib settings, and keep silent about fonts and cache folders."""
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
    from matplotlib import style

    with style.context(_STYLE, after_reset=True), warnings.catch_warnings(action="ignore"):
        yield


def plot(title: str, caption: str, paint: Painter, x: str = "", y: str = "", *, is_wide: bool = False) -> Plot:
    """Draw a plot as an SVG image. `x` and `y` are the axes' titles."""
    with _styled():
        from matplotlib.figure import Figure

        figure = Figure(figsize=(11, 2.8) if is_wide else (3.9, 3.3), layout="constrained")
        image = io.BytesIO()
        paint(figure.add_subplot(xlabel=short_label(x, 45), ylabel=short_label(y, 40)))
        figure.savefig(image, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    source = f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
    return Plot(harmless(title), harmless(caption), source, is_wide)


def short_label(text: str, longest: int = MAX_LABEL_LENGTH) -> str:
    text = harmless(text).replace("\ufffe", "?").replace("\uffff", "?")  # XML cannot hold these two.
    return text if len(text) <= longest else f"{text[: longest - 1]}…"


def series(
    groups: Groups, slope: float | None = None, intercept: float = 0, *, square: bool = False, **line_style: Any
) -> Painter:
    """Return a painter of lines, beside a dashed one of this slope and intercept. A square plot runs from 0 to 1."""

    def paint(axes: Any) -> None:
        drawn = [
            axes.plot(*xy, color=colour, **line_style)[0] for xy, colour in zip(groups.values(), COLOURS, strict=False)
        ]
        if slope is not None:  # Anchored among the points, since the axes stretch to hold the anchor.
            anchor = float(np.mean(axes.get_xlim()))
            axes.axline((anchor, intercept + slope * anchor), slope=slope, color="#9aa5b1", linestyle="--", linewidth=1)
        if square:
            axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
        if len(groups) > 1:  # A leading space keeps Matplotlib from hiding a name such as _other.
            names = [f" {short_label(name, 16)}" for name in groups]
            across = min(len(names), 48 // (max(map(len, names)) + 5))
            axes.figure.legend(drawn, names, loc="outside lower center", ncols=across, **_LEGEND)
        axes.locator_params(nbins=5)
        axes.grid(color="#eef1f4")

    return paint


def points(groups: Groups, slope: float | None = None) -> Painter:
    """Return a painter of a scatter plot, beside a dashed line of this slope through the origin."""
    many = sum(len(x) for x, _ in groups.values()) > 400
    return series(
        groups,
        slope,
        linestyle="",
        marker="o",
        markersize=3 if many else 4,
        markeredgewidth=0,
        alpha=0.45 if many else 0.75,
    )


def ranking(names: Sequence[str], values: Sequence[float], errors: Sequence[float] | None = None) -> Painter:
    """Return a painter of horizontal bars, with error bars if given."""

    def paint(axes: Any) -> None:
        axes.barh(range(len(names)), values, 0.7, xerr=errors, color=COLOURS[0], ecolor="#1f2933", error_kw={"lw": 0.8})
        axes.set_yticks(range(len(names)), list(map(short_label, names)))
        axes.set_ylim(max(len(names), 5) - 0.4, -0.6)
        axes.locator_params("x", nbins=4)

    return paint


def histogram(values: Array) -> Painter:
    """Return a painter of the values' histogram."""

    def paint(axes: Any) -> None:
        spread = max(np.ptp(values), 1e-9 * np.abs(values).max()) or 1
        axes.hist(values, 30, (values.min(), values.min() + 1.001 * spread), color=COLOURS[0], rwidth=0.9)
        axes.locator_params(nbins=5)

    return paint


def heatmap(shades: Array, rows: Sequence[str], columns: Sequence[str], counts: Array | None = None) -> Painter:
    """Return a painter of a heatmap. Shades run from -1 to 1, or from 0 where they are fractions of `counts`."""

    def paint(axes: Any) -> None:
        colours = {"cmap": "RdBu", "vmin": -1} if counts is None else {"cmap": "Blues", "vmin": 0}
        mesh = axes.pcolormesh(shades, vmax=1, **colours)
        size = 9 if max(shades.shape) <= MAX_ANNOTATED else 6.5
        across = [short_label(name, 14) for name in columns]
        axes.set_xticks(np.arange(len(columns)) + 0.5, across, size=size, rotation=90 * (len("  ".join(across)) > 45))
        axes.set_yticks(np.arange(len(rows)) + 0.5, [short_label(name, 14) for name in rows], size=size)
        axes.invert_yaxis()
        if max(shades.shape) > MAX_ANNOTATED:
            axes.figure.colorbar(mesh)
            return
        for (row, column), shade in np.ndenumerate(shades):
            text = f"{shade:z.2f}" if counts is None else f"{counts[row, column]:,}"
            ink = "white" if abs(shade) > 0.6 else "#1f2933"
            fitting = min(10, 40 / len(columns))
            axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=ink, size=fitting)

    return paint
