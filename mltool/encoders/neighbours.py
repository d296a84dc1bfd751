"""The exact nearest points to any queries.

Points lie in the leaves of a k-d tree (Bentley, 1975) that are large enough for matrix products. In few dimensions
a query skips most leaves; in many this becomes a blocked search of them all.
"""

from typing import NamedTuple

import numpy as np

from mltool.core.arrays import Floats, Ints, Rows, blocks, low_discrepancy, systematic_sample
from mltool.core.errors import require
from mltool.encoders.compact import CompactPoints
from mltool.encoders.distances import Distances, squared_lengths
from mltool.encoders.points import PointMatrix
from mltool.kernels.neighbours import keep_nearest, list_reachable
from mltool.runtime.run import Run

LEAF_ROWS = 1024
QUERY_ROWS = 2048
PRODUCT_ROWS = 128
PREPARED_CELLS = 1 << 25  # Leaves past so many coordinates are made ready for products at each visit.


class NearestPoints(NamedTuple):
    """The indices of, and distances to, each query's nearest points: a row for each query, nearest first."""

    places: Ints
    distances: Floats

    def take(self, queries: Rows) -> "NearestPoints":
        """The neighbours of some of the queries."""
        return NearestPoints(self.places[queries], self.distances[queries])

    def first(self, count: int) -> "NearestPoints":
        """Only the `count` nearest of each query."""
        return NearestPoints(self.places[:, :count], self.distances[:, :count])


def leaf_order(points: CompactPoints) -> Ints:
    """The order of points that makes a k-d tree: split at the median of the widest coordinate, recursively."""

    def ordered(rows: Ints) -> Ints:
        if len(rows) <= LEAF_ROWS or not points.shape[1]:
            return rows
        widest = points[rows[systematic_sample(len(rows), 256)]].var(axis=0).argmax()
        half = -(-len(rows) // LEAF_ROWS) // 2 * LEAF_ROWS
        rows = rows[np.argpartition(points.coordinate(int(widest), rows), half)]
        return np.concatenate([ordered(rows[:half]), ordered(rows[half:])])

    # Ties go to the point found first, which in a file sorted by its target would favour one class.
    return ordered(np.argsort(low_discrepancy(np.arange(len(points)))))


def search_seconds(queries: int, points: int, width: int) -> float:
    """The estimated time of a search on one core. The leaves that a query visits double every two dimensions."""
    return queries * min(points, LEAF_ROWS * 2 ** min(width / 2, 30)) * (width + 10) * 2.5e-11


class NeighbourIndex:
    """An index for exact nearest-neighbour search. It is right in any order, and fastest in `leaf_order`."""

    def __init__(self, points: PointMatrix) -> None:
        self._points = points
        self._leaves = blocks(len(points), LEAF_ROWS)
        self._prepared: list[Distances] = []
        self._bounding_boxes = []
        centroids = []
        for rows in self._leaves:
            leaf = points[rows]
            self._bounding_boxes.append(np.array([leaf.min(axis=0), leaf.max(axis=0)]))
            centroids.append(leaf.mean(axis=0))
            if rows.start * points.shape[1] < PREPARED_CELLS:
                self._prepared.append(Distances(leaf, np.float32))
        self._centroids = Distances(np.array(centroids))

    def nearest(
        self, queries: PointMatrix, count: int, run: Run | None = None, block: int = QUERY_ROWS
    ) -> NearestPoints:
        """The `count` nearest points, or all if there are fewer."""
        require(queries.shape[1] == self._points.shape[1], "its points do not match its columns")
        run = run or Run()
        parts = blocks(len(queries), block)

        def search(rows: slice) -> NearestPoints:
            run.advance(1 / len(parts))
            return self._search(queries[rows], min(count, len(self._points)))

        return NearestPoints(*map(np.concatenate, zip(*run.map(search, parts), strict=True)))

    def _search(self, queries: Floats, count: int) -> NearestPoints:
        squares = np.full((len(queries), count), np.inf)
        found = np.zeros((len(queries), count), np.int64)
        lifted = self._prepared[0].lifted(queries)
        norms = np.sqrt(squared_lengths(queries))
        nearest_leaves = self._centroids.nearest(queries)
        reachable = np.empty(len(queries), np.int64)

        def visit(leaf: int, chosen: Ints) -> None:
            if not len(chosen):
                return
            points = self._points[self._leaves[leaf]]
            distances = self._prepared[leaf] if leaf < len(self._prepared) else Distances(points, np.float32)
            for part in blocks(len(chosen), PRODUCT_ROWS):
                approximate = distances.products(lifted.take(chosen[part], axis=0))
                keep_nearest(approximate, chosen[part], queries, norms, points, leaf * LEAF_ROWS, squares, found)

        with np.errstate(all="ignore"):  # A rough distance that overflows is measured exactly.
            for leaf in np.flatnonzero(np.bincount(nearest_leaves)).tolist():
                visit(leaf, np.flatnonzero(nearest_leaves == leaf))
            for leaf, box in enumerate(self._bounding_boxes):
                visit(leaf, reachable[: list_reachable(queries, box, squares, nearest_leaves != leaf, reachable)])
        order = np.argsort(squares, axis=1, kind="stable")
        return NearestPoints(np.take_along_axis(found, order, 1), np.sqrt(np.take_along_axis(squares, order, 1)))
