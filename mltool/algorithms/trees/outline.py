"""A single tree as indented rules."""

import heapq
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mltool.algorithms.trees.conditions import DecisionPath, branches
from mltool.algorithms.trees.trees import Trees
from mltool.encoders.tree import TreeFeature
from mltool.interfaces.learner import ReportTable
from mltool.interfaces.output_features import OutputFeature

SHOWN_LINES = 40
MAX_LINES = 3000


class OutlineLine(NamedTuple):
    """One node of a tree as a line of text shows it."""

    node: int
    depth: int
    feature: int  # The one that the parent tests.
    path: DecisionPath
    is_cut: bool  # Its own branches are left out.


def lines(trees: Trees, x: list[TreeFeature], max_lines: int) -> Iterator[OutlineLine]:
    """The first tree from the top down, in about `max_lines` lines. The nodes with most rows are opened first.

    `x` is the training rows. A feature in which they had no missing value gets no mention of one.
    """
    has_missing = np.array([np.isnan(feature.values).any() for feature in x])
    opened: dict[int, list[tuple[int, DecisionPath]]] = {}
    closed: list[tuple[float, int, DecisionPath]] = [(0.0, 0, {})]
    while closed and max_lines > 0:
        _, node, path = heapq.heappop(closed)
        if trees.lefts[node]:
            opened[node] = list(branches(trees, node, path, has_missing))
            max_lines -= len(opened[node])
            for child, child_path in opened[node]:
                heapq.heappush(closed, (-float(trees.weights[child]), child, child_path))
    pending: list[tuple[int, int, int, DecisionPath]] = [(0, 0, 0, {})]
    while pending:
        node, depth, feature, path = pending.pop()
        yield OutlineLine(
            node=node, depth=depth, feature=feature, path=path, is_cut=bool(trees.lefts[node]) and node not in opened
        )
        pending += [
            (child, depth + 1, int(trees.features[node]), child_path)
            for child, child_path in opened.get(node, [])[::-1]
        ]


def outline(trees: Trees, x: list[TreeFeature], features: list[OutputFeature], labels: list[str]) -> list[ReportTable]:
    """Report tables of the whole tree and, for a terminal, of the top of a large one."""

    def row_of(line: OutlineLine) -> dict[str, Any]:
        rule = line.path[line.feature].spelled(features[line.feature]) if line.depth else "all"
        values = trees.values[line.node].tolist()
        return {
            "rule": "|  " * (line.depth - 1) + rule + " ..." * line.is_cut,
            "rows": round(trees.weights[line.node]),
            **({"prediction": labels[values.index(max(values))]} if labels else {}),
            "probability" if labels else "prediction": max(values),
        }

    whole = list(map(row_of, lines(trees, x, MAX_LINES)))
    leaves = len(trees.lefts) // 2 + 1
    if len(whole) <= SHOWN_LINES:
        return [ReportTable("tree", "The tree", whole, SHOWN_LINES)]
    top = list(map(row_of, lines(trees, x, SHOWN_LINES - 10)))
    return [
        ReportTable("tree_top", f"The top of a tree of {leaves:,} leaves; the JSON report has more", top, SHOWN_LINES),
        ReportTable("tree", "The tree", whole, shown=0),
    ]
