"""The arcs of a belief network, by BIC: a search over orders of the nodes, in which each node takes its best
parents from those before it (Andrews and others, 2023)."""

import math
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from mltool.algorithms.bayes.elimination import largest_table
from mltool.core.arrays import Codes, Floats, Ints
from mltool.kernels.counting import count_family
from mltool.runtime.run import Run

MAX_CANDIDATES = 16
MAX_TABLE_CELLS = 100_000  # Of any table that inference may need.
MIN_GAIN = 1e-4  # Orders that mean the same differ by rounding.


def family_counts(codes: Codes, sizes: Ints, weights: Floats, family: Sequence[int]) -> tuple[Floats, float]:
    """A table with an axis for each member, and the log likelihood of the last given the others."""
    members = np.array(family, np.int64)
    counts = np.zeros(sizes[members])
    return counts, count_family(codes, members, sizes, weights, counts.reshape(-1, counts.shape[-1]))


def _members(nodes: int) -> Iterator[int]:
    """Sets of nodes are the bits of an integer, which makes a cheap key."""
    while nodes:
        yield (nodes & -nodes).bit_length() - 1
        nodes &= nodes - 1


class StructureSearch:
    """Structure learning by BIC, on rows with no missing values."""

    def __init__(self, codes: Codes, sizes: Ints, weights: Floats, penalty: float, max_parents: int) -> None:
        self._codes = codes
        self._size_array = sizes
        self._weights = weights
        self._sizes = sizes.tolist()
        self._max_parents = max_parents
        self._cost = penalty * math.log(max(len(weights), 2)) / 2
        self._score = cache(self._find_score)
        self._best = cache(self._find_best)
        self._candidates = [0] * len(sizes)

    def families(self, order: list[int], run: Run) -> list[list[int]]:
        """Each node's parents, and then itself. `order` is the start, and is improved in place."""
        self._choose_candidates(run)
        while not run.is_past_deadline and sum(self._move(node, order, run) for node in order.copy()):
            pass
        parents = [
            self._best_in(node, sum(1 << one for one in order[: order.index(node)]))[1] for node in sorted(order)
        ]
        while (
            largest_table(families := [[*_members(p), n] for n, p in enumerate(parents)], self._size_array)
            > MAX_TABLE_CELLS
        ):
            _, node, parent = min((self.strength(one, p), one[-1], p) for one in families for p in one[:-1])
            parents[node] &= ~(1 << parent)
        return families

    def strength(self, family: Sequence[int], parent: int) -> float:
        """How much the score would fall without an arc."""
        node = family[-1]
        parents = sum(1 << one for one in family[:-1])
        return self._score(node, parents) - self._score(node, parents & ~(1 << parent))

    def _choose_candidates(self, run: Run) -> None:
        """A node's parents come from those that it depends on most, and those that depend most on it."""
        count = len(self._sizes)
        gains = np.zeros((count, count))

        def measure(node: int) -> None:
            run.advance(0)
            gains[node, :node] = [self.strength([other, node], other) for other in range(node)]

        list(run.for_cells(count * len(self._weights)).map(measure, range(count)))
        gains += gains.T
        for node, best in enumerate(np.argsort(-gains.round(6), axis=1, kind="stable")[:, :MAX_CANDIDATES].tolist()):
            for other in (other for other in best if gains[node, other] > 0):
                self._candidates[node] |= 1 << other
                self._candidates[other] |= 1 << node

    def _move(self, node: int, order: list[int], run: Run) -> bool:
        """Slide a node through the order, and leave it where the score is best."""
        run.advance(0)
        place = order.index(node)
        before = 0
        scores = [0.0]
        order.remove(node)
        for other in order:
            passing = self._best_in(node, before | 1 << other)[0] - self._best_in(node, before)[0]
            passed = self._best_in(other, before)[0] - self._best_in(other, before | 1 << node)[0]
            scores.append(scores[-1] + passing + passed)
            before |= 1 << other
        enough = max(scores) - MIN_GAIN
        best = place if scores[place] >= enough else next(at for at, score in enumerate(scores) if score >= enough)
        order.insert(best, node)
        return best != place

    def _best_in(self, node: int, allowed: int) -> tuple[float, int]:
        return self._best(node, allowed & self._candidates[node])

    def _find_best(self, node: int, allowed: int) -> tuple[float, int]:
        """The score and the parents: add or remove one at a time, while that helps."""
        best = (self._score(node, 0), 0)
        while True:
            parents = best[1]
            changes = [parents ^ 1 << other for other in _members(allowed)]
            found = max([best, *((self._score(node, changed), changed) for changed in changes)])
            if found[0] <= best[0] + MIN_GAIN:
                return best
            best = found

    def _find_score(self, node: int, parents: int) -> float:
        members = list(_members(parents))
        combinations = math.prod(self._sizes[parent] for parent in members)
        cost = self._cost * combinations * (self._sizes[node] - 1)
        if parents and (
            len(members) > self._max_parents
            or combinations * self._sizes[node] > MAX_TABLE_CELLS
            or -cost < self._score(node, 0)  # Not even a perfect fit would pay.
        ):
            return -math.inf
        return family_counts(self._codes, self._size_array, self._weights, [*members, node])[1] - cost
