"""A single tree as indented rules."""

import heapq
from collections.abc import Iterator
from typing import Any, NamedTuple

from mltool.algorithms.trees.conditions import Path, branches
from mltool.algorithms.trees.trees import Trees
from mltool.encoders.tree import Meaning
from mltool.interfaces.learner import ReportTable

SHOWN_LINES = 40
MOST_LINES = 3000


class Line(NamedTuple):
    node: int
    depth: int
    feature: int  # The one that the parent tests.
    path: Path
    is_cut: bool  # Its own branches are left out.


def lines(trees: Trees, most: int) -> Iterator[Line]:
    """The first tree from the top down, in about `most` lines. The nodes with most rows are opened first."""
    opened: dict[int, list[tuple[int, Path]]] = {}
    closed: list[tuple[float, int, Path]] = [(0.0, 0, {})]
    while closed and most > 0:
        _, node, path = heapq.heappop(closed)
        if trees.lefts[node]:
            opened[node] = list(branches(trees, node, path))
            most -= len(opened[node])
            for child, longer in opened[node]:
                heapq.heappush(closed, (-float(trees.weights[child]), child, longer))
    pending: list[tuple[int, int, int, Path]] = [(0, 0, 0, {})]
    while pending:
        node, depth, feature, path = pending.pop()
        yield Line(node, depth, feature, path, bool(trees.lefts[node]) and node not in opened)
        pending += [(child, depth + 1, int(trees.features[node]), on) for child, on in opened.get(node, [])[::-1]]


def outline(trees: Trees, meanings: list[Meaning], labels: list[str]) -> list[ReportTable]:
    """The whole tree or, for a terminal, the top of a large one."""

    def row_of(line: Line) -> dict[str, Any]:
        rule = line.path[line.feature].spelled(meanings[line.feature]) if line.depth else "all"
        values = trees.values[line.node].tolist()
        return {
            "rule": "|  " * (line.depth - 1) + rule + " ..." * line.is_cut,
            "rows": round(trees.weights[line.node]),
            **({"prediction": labels[values.index(max(values))]} if labels else {}),
            "probability" if labels else "prediction": max(values),
        }

    whole, leaves = list(map(row_of, lines(trees, MOST_LINES))), len(trees.lefts) // 2 + 1
    if len(whole) <= SHOWN_LINES:
        return [ReportTable("tree", "The tree", whole, SHOWN_LINES)]
    top = list(map(row_of, lines(trees, SHOWN_LINES - 10)))
    return [
        ReportTable("tree_top", f"The top of a tree of {leaves:,} leaves; --json has more", top, SHOWN_LINES),
        ReportTable("tree", "The tree", whole, shown=0),
    ]
