"""Diagrams made of text: bars, sparklines, dendrograms and self-organising maps."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from mltool.render.page import Page
from mltool.render.text import figure

BAR_WIDTH = 30
TREE_WIDTH = 44
_ASCII = str.maketrans("█▏▎▍▌▋▊▉─│┌└┬┴├┤┼", "#   ####-|+++++++")
_EIGHTHS = " ▏▎▍▌▋▊▉"


def _drawable(page: Page, text: str) -> str:
    return text if page.is_unicode else text.translate(_ASCII)


class Drawing(str):
    """A bar or a histogram in characters. It keeps its sizes, from 0 to 1, for a page that can draw it better."""

    length: float | None = None
    heights: list[float] | None = None


def bars(page: Page, values: Sequence[float]) -> list[str]:
    """Return a horizontal bar for each value. The largest fills the width."""

    def bar(length: float) -> Drawing:
        whole, eighths = divmod(round(8 * BAR_WIDTH * length), 8)
        drawing = Drawing(_drawable(page, "█" * whole + _EIGHTHS[eighths]).rstrip())
        drawing.length = length
        return drawing

    largest = max(values, default=0) or 1
    return [bar(value / largest) for value in values]


def sparkline(page: Page, counts: Sequence[int]) -> Drawing:
    """Return a histogram on one line. Only an empty bin is blank."""
    heights = [count / max(counts) for count in counts]
    glyphs = " ▁▂▃▄▅▆▇█" if page.is_unicode else " _.-:=+*#"
    line = Drawing("".join(glyphs[math.ceil(8 * height)] for height in heights))
    line.heights = heights
    return line


def draw_dendrogram(page: Page, nodes: Sequence[Mapping[str, Any]]) -> None:
    """Draw a dendrogram with its root on the left and a line for each leaf. `nodes` has parents before children."""
    top = max(node["height"] for node in nodes) or 1

    def lines_of(node: Mapping[str, Any], start: int) -> list[tuple[str, Mapping[str, Any]]]:
        children = [child for child in nodes if child["parent"] == node["node"]]
        if not children:
            return [("─" * (TREE_WIDTH - start), node)]
        fork = min(max(round((TREE_WIDTH - 2) * (1 - node["height"] / top)), start), TREE_WIDTH)
        upper, lower = (lines_of(child, fork + 1) for child in children)
        joints = ["┬", *"│" * (len(upper) - 1), "└", *" " * (len(lower) - 1)]
        return [
            ((" " if index else "─") * (fork - start) + joint + text, leaf)
            for index, (joint, (text, leaf)) in enumerate(zip(joints, upper + lower, strict=True))
        ]

    page.line(f"{'distance ' + figure(float(top)):<{TREE_WIDTH - 1}}0   rows  cluster", "dim")
    for text, leaf in lines_of(nodes[0], 0):
        page.line(f"{_drawable(page, text)}{leaf['rows']:>7,}  {leaf['cluster'] or 'several'}")


def draw_map(page: Page, units: Sequence[Mapping[str, Any]], sizes: Mapping[int, int]) -> None:
    """Draw a self-organising map as a grid, with the number of rows in each unit."""
    width = units[-1]["column"]
    cell = len(str(max(*sizes.values(), width))) + 1
    if 4 + width * cell > page.width:
        page.line("The map is too wide to show here.", "dim")
        return
    page.line("    " + "".join(f"{column + 1:>{cell}}" for column in range(width)), "dim")
    for start in range(0, len(units), width):
        counts = (sizes.get(unit["cluster"], ".") for unit in units[start : start + width])
        page.line(f"{units[start]['row']:>3} " + "".join(f"{count:>{cell}}" for count in counts))
    page.line(f"Clusters are numbered along the rows, from 1 to {len(units):,}.", "dim")
