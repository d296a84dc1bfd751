"""The two halves of k-means: spreading the first centres, and moving them to the means of their points."""

import math
from typing import NamedTuple

import numpy as np

from mltool.core.arrays import Floats, blocks
from mltool.encoders.distances import Distances, squared_lengths
from mltool.encoders.points import PointMatrix
from mltool.kernels.centres import find_doubtful, reassign
from mltool.runtime import spill
from mltool.runtime.run import Run
from mltool.runtime.shard_workers import ShardWorkers

MOST_ITERATIONS = 300
TOLERANCE = 2e-6  # The share of the inertia that an iteration must gain.
MOMENTUM = 0.8
CAREFUL_ROWS = 20_000
SHARD_ROWS = 1 << 15
BLOCK_ROWS = 4096
CORESET_ROWS, CORESET_ROWS_PER_CLUSTER = 8000, 50


class Solution(NamedTuple):
    centres: Floats
    sizes: Floats
    inertia: float


def coreset_of(points: PointMatrix, count: int, run: Run) -> tuple[Floats, Floats]:
    """Weighted points that stand for a large table (Bachem, Lucic and Krause, 2018).

    Far rows are drawn more often and weigh less, so that a small, distant cluster is not missed.
    """
    size = max(CORESET_ROWS, CORESET_ROWS_PER_CLUSTER * count)
    if len(points) <= size:
        return points[:], np.ones(len(points))
    lengths = np.concatenate(
        list(run.spread(lambda rows: squared_lengths(points[rows]), blocks(len(points), BLOCK_ROWS)))
    )
    chances = np.minimum(size / len(points) * (1 + lengths / (lengths.mean() or 1)) / 2, 1)
    drawn = np.flatnonzero(run.child("coreset").random().random(len(points)) < chances)
    return points[drawn], 1 / chances[drawn]


def best_start(points: Floats, weights: Floats, count: int, starts: int, run: Run) -> Floats:
    distances = Distances(points)

    def start(_: int, run: Run) -> Solution:
        return settle(points, weights, _spread_centres(points, distances, weights, count, run), run)

    return min(run.for_cells(points.size).each(start, range(starts)), key=lambda solution: solution.inertia).centres


def _spread_centres(points: Floats, distances: Distances, weights: Floats, count: int, run: Run) -> Floats:
    """Greedy k-means++: of a few points drawn by their squared distance, keep the one that helps most."""
    random = run.random()
    chosen: list[int] = []
    nearest, odds = np.full(len(points), np.inf), weights
    for _ in range(count):
        ends = np.cumsum(odds)
        drawn = np.searchsorted(ends, random.random(2 + int(math.log(count)) if chosen else 1) * ends[-1])
        outcomes = np.minimum(distances.squared(points[drawn]), nearest)
        best = (outcomes @ weights).argmin()
        chosen.append(drawn[best])
        nearest = outcomes[best]
        odds = weights * nearest
    return points[chosen]


def settle(points: PointMatrix, weights: Floats, centres: Floats, run: Run, held: Floats | None = None) -> Solution:
    """Lloyd's iterations. A row is measured again only once the centres have moved by its margin (Hamerly, 2010).

    `held` is the weight of further rows that never leave each cluster, and whose mean is its first centre.
    """
    count, start = len(centres), centres

    def shard_of(rows: slice) -> _Shard:
        shard = _Shard(spill.keep(points[rows]), weights[rows], count)
        if held is not None and not rows.start:
            shard.hold(start, held)
        return shard

    with run.shard_workers(shard_of, blocks(len(points), SHARD_ROWS)) as shards:
        if len(points) > CAREFUL_ROWS:
            # In many dimensions a move seldom heads for a row, so most of Hamerly's bound is slack. A row that is
            # looked at late only slows the descent, and the exact iterations that follow look at every row afresh.
            centres = _descend(shards, centres, MOMENTUM, min(1, 1.6 / math.sqrt(points.shape[1])), run).centres
        return _descend(shards, centres, 0, 1, run)


def _descend(shards: ShardWorkers["_Shard"], centres: Floats, momentum: float, caution: float, run: Run) -> Solution:
    energy, moves = sum(shards.each(lambda shard: shard.energy)), np.full(len(centres), np.inf)
    last = Solution(centres, moves, np.inf)
    for _ in range(MOST_ITERATIONS):
        run.advance(1 / MOST_ITERATIONS)
        means, sizes = _step(shards, centres, caution * (moves + moves.max()))
        found = Solution(means, sizes, max(0.0, energy - float(sizes @ squared_lengths(means))))
        gain = last.inertia - found.inertia
        if gain <= TOLERANCE * found.inertia and (sizes.all() or gain <= 0):
            break
        ahead = means + momentum * (means - last.centres)
        moves, centres, last = np.sqrt(squared_lengths(ahead - centres)), ahead, found
    return found


def _step(shards: ShardWorkers["_Shard"], centres: Floats, losses: Floats) -> tuple[Floats, Floats]:
    """The mean and the size of each cluster. A centre that has lost its points goes to a far one."""
    distances, losses = Distances(centres), np.append(losses, np.inf)
    totals = np.sum(shards.each(lambda shard: shard.assign(distances, losses)), axis=0)
    sizes = np.where(totals[:, -1] > 0.5, totals[:, -1], 0)  # No weight is below one, so the rest is rounding.
    means = totals[:, :-1] / np.maximum(sizes, 0.5)[:, None]
    for empty in np.flatnonzero(sizes == 0):
        means[empty] = max(shards.each(lambda shard: shard.farthest_from(means)), key=lambda both: both[0])[1]
    return means, sizes


class _Shard:
    def __init__(self, points: Floats, weights: Floats, count: int) -> None:
        self._points, self._weights = points, weights
        self.energy = float(weights @ squared_lengths(points))
        # Every row starts in one more cluster, which stands for none.
        self._labels, self._margins = np.full(len(points), count), np.zeros(len(points))
        self._doubtful, self._totals = np.empty(len(points), np.int64), np.zeros((count + 1, points.shape[1] + 1))

    def hold(self, centres: Floats, weights: Floats) -> None:
        self._totals[:-1] += np.column_stack([centres * weights[:, None], weights])
        self.energy += float(weights @ squared_lengths(centres))

    def assign(self, distances: Distances, losses: Floats) -> Floats:
        for block in distances.blocks(find_doubtful(self._labels, losses, self._margins, self._doubtful)):
            if len(rows := self._doubtful[block]):
                points = self._points.take(rows, axis=0)
                squared = distances.squared(points)
                reassign(points, squared, rows, self._weights, self._labels, self._margins, self._totals)
        return self._totals[:-1]

    def farthest_from(self, centres: Floats) -> tuple[float, Floats]:
        misses = squared_lengths(self._points - centres[Distances(centres).nearest(self._points)])
        return misses.max(), self._points[misses.argmax()]
