"""The exact nearest points to any queries.

Points lie in the leaves of a k-d tree (Bentley, 1975) that are large enough for matrix products. In few dimensions
a query skips most leaves; in many this becomes a blocked search of them all.
"""

from typing import NamedTuple

import numpy as np

from mltool.core.arrays import Floats, Ints, Rows, blocks, scattered, spread_sample
from mltool.core.errors import require
from mltool.encoders.compact import CompactPoints
from mltool.encoders.distances import Distances, squared_lengths
from mltool.encoders.points import PointMatrix
from mltool.kernels.neighbours import keep_nearest, list_reachable
from mltool.runtime.run import Run

LEAF_ROWS = 1024
QUERY_ROWS = 2048
PRODUCT_ROWS = 128
READY_CELLS = 1 << 25  # Leaves past so many coordinates are made ready for products at each visit.


class Nearest(NamedTuple):
    """A row for each query, nearest first."""

    places: Ints
    distances: Floats

    def take(self, queries: Rows) -> "Nearest":
        return Nearest(self.places[queries], self.distances[queries])

    def first(self, count: int) -> "Nearest":
        return Nearest(self.places[:, :count], self.distances[:, :count])


def leaf_order(points: CompactPoints) -> Ints:
    """The order that makes a search fast: halved again and again along the most spread coordinate."""

    def ordered(rows: Ints) -> Ints:
        if len(rows) <= LEAF_ROWS or not points.shape[1]:
            return rows
        widest = points[rows[spread_sample(len(rows), 256)]].var(axis=0).argmax()
        half = -(-len(rows) // LEAF_ROWS) // 2 * LEAF_ROWS
        rows = rows[np.argpartition(points.coordinate(int(widest), rows), half)]
        return np.concatenate([ordered(rows[:half]), ordered(rows[half:])])

    # Ties go to the point found first, which in a file sorted by its target would favour one class.
    return ordered(np.argsort(scattered(np.arange(len(points)))))


def search_seconds(queries: int, points: int, width: int) -> float:
    """An estimate for one core. The leaves that a query must visit double with every two dimensions."""
    return queries * min(points, LEAF_ROWS * 2 ** min(width / 2, 30)) * (width + 10) * 2.5e-11


class Neighbourhood:
    """Right for points in any order, and fastest for those in `leaf_order`."""

    def __init__(self, points: PointMatrix) -> None:
        self._points, self._leaves = points, blocks(len(points), LEAF_ROWS)
        self._ready: list[Distances] = []
        self._boxes, middles = [], []
        for rows in self._leaves:
            leaf = points[rows]
            self._boxes.append(np.array([leaf.min(axis=0), leaf.max(axis=0)]))
            middles.append(leaf.mean(axis=0))
            if rows.start * points.shape[1] < READY_CELLS:
                self._ready.append(Distances(leaf, np.float32))
        self._middles = Distances(np.array(middles))

    def nearest(self, queries: PointMatrix, count: int, run: Run | None = None, block: int = QUERY_ROWS) -> Nearest:
        """The `count` nearest points, or all if there are fewer."""
        require(queries.shape[1] == self._points.shape[1], "its points do not match its columns")
        run, parts = run or Run(), blocks(len(queries), block)

        def search(rows: slice) -> Nearest:
            run.advance(1 / len(parts))
            return self._search(queries[rows], min(count, len(self._points)))

        return Nearest(*map(np.concatenate, zip(*run.map(search, parts), strict=True)))

    def _search(self, queries: Floats, count: int) -> Nearest:
        squares, found = np.full((len(queries), count), np.inf), np.zeros((len(queries), count), np.int64)
        lifted, lengths = self._ready[0].lifted(queries), np.sqrt(squared_lengths(queries))
        homes, listed = self._middles.nearest(queries), np.empty(len(queries), np.int64)

        def visit(leaf: int, chosen: Ints) -> None:
            if not len(chosen):
                return
            points = self._points[self._leaves[leaf]]
            distances = self._ready[leaf] if leaf < len(self._ready) else Distances(points, np.float32)
            for part in blocks(len(chosen), PRODUCT_ROWS):
                rough = distances.products(lifted.take(chosen[part], axis=0))
                keep_nearest(rough, chosen[part], queries, lengths, points, leaf * LEAF_ROWS, squares, found)

        with np.errstate(all="ignore"):  # A rough distance that overflows is measured exactly.
            for leaf in np.flatnonzero(np.bincount(homes)).tolist():
                visit(leaf, np.flatnonzero(homes == leaf))
            for leaf, box in enumerate(self._boxes):
                visit(leaf, listed[: list_reachable(queries, box, squares, homes != leaf, listed)])
        order = np.argsort(squares, axis=1, kind="stable")
        return Nearest(np.take_along_axis(found, order, 1), np.sqrt(np.take_along_axis(squares, order, 1)))
