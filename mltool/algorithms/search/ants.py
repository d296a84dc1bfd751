from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from mltool.algorithms.search.tours import adjacent_on, nearness, walked
from mltool.core.arrays import Floats, Ints, Mask
from mltool.interfaces.search_space import Cities, SearchSpace
from mltool.interfaces.searcher import Population, Random, Searcher

MAX_TRAILS = 1_000_000


class Colony(Struct, frozen=True, forbid_unknown_fields=True):
    trails: Floats  # At most 1, from each city to each of its neighbours, or from each gene to each level.
    best: Population
    ants: int
    generations: int


class AntColony(Searcher, frozen=True):
    """The MAX-MIN ant system (Stützle and Hoos, 2000): ants build tours, or other discrete points, along the
    trails that the best ones left. Every tour then gets a 3-opt local search."""

    example = "mltool evolve --tour cities.csv"
    patience = 80

    evaporation: Annotated[float, Meta(gt=0, le=1, description="Share of a trail lost each generation")] = 0.2
    alpha: Annotated[float, Meta(ge=0, le=10, description="The power of the trail in an ant's choice")] = 1.0
    beta: Annotated[float, Meta(ge=0, le=10, description="The power of nearness in it, for tours")] = 2.0

    def objection(self, space: SearchSpace) -> str | None:
        if not space.levels.all():
            return "it builds tours and other discrete points, and cannot vary a real number"
        if not space.cities and space.width * int(space.levels.max()) > MAX_TRAILS:
            return f"variables times values is past its limit of {MAX_TRAILS:,}"
        return None

    def usual_population(self, space: SearchSpace, budget: int, restarts: int) -> int:
        return int(np.clip(budget**0.5 / 4, 8, 24))

    def start(self, space: SearchSpace, first: Population, budget: int) -> Colony:
        shape = space.cities.neighbours.shape if space.cities else (space.width, space.levels.max())
        return Colony(np.ones(shape), first.best(), len(first), 0)

    def ask(self, space: SearchSpace, state: Colony, random: Random) -> tuple[Floats, Colony]:
        if space.cities:
            return space.encode(self._tours(space.cities, state, random)), state
        return space.encode(_assignments(space, state.trails**self.alpha, state.ants, random)), state

    def _tours(self, cities: Cities, state: Colony, random: Random) -> Ints:
        appeal = state.trails**self.alpha * nearness(cities) ** self.beta
        # The best tour's long legs are on no list of neighbours, yet the ants must be able to follow them.
        adjacent = adjacent_on(state.best.points[0].argsort())
        is_long = ~_is_among(adjacent, cities.neighbours)
        options, appeal = np.hstack([cities.neighbours, adjacent]), np.hstack([appeal, is_long])
        return walked(cities, options, appeal, random.random((state.ants, len(options))))

    def tell(self, space: SearchSpace, state: Colony, scored: Population) -> Colony:
        best = scored.joined(state.best).best()
        # The generation's best ant lays the trail at first, and the best of all more and more often.
        leader = best if state.generations % max(1, 5 - state.generations // 10) == 0 else scored.best()
        if space.cities:
            used = _is_among(space.cities.neighbours, adjacent_on(leader.points[0].argsort()))
        else:
            used = np.arange(state.trails.shape[1]) == space.decode(leader.points).T
        floor = 1 / (2 * space.width if space.cities else space.width * np.maximum(space.levels[:, None] - 1, 1) + 1)
        trails = np.maximum((1 - self.evaporation) * state.trails + self.evaporation * used, floor)
        return Colony(trails, best, state.ants, state.generations + 1)


def _is_among(cities: Ints, others: Ints) -> Mask:
    """Row by row."""
    return (cities[:, :, None] == others[:, None]).any(axis=2)


def _assignments(space: SearchSpace, appeal: Floats, ants: int, random: Random) -> Ints:
    """The largest appeal over exponential noise is a draw in proportion to appeal."""
    bids = (appeal + 1e-200) / (random.standard_exponential((ants, *appeal.shape)) + 1e-100)
    bids *= np.arange(appeal.shape[1]) < space.levels[:, None]
    values = bids.argmax(axis=2)
    for genes in space.permutations:
        for gene in random.permutation(np.arange(genes.start, genes.stop)):
            values[:, gene] = bids[:, gene].argmax(axis=1)
            bids[np.arange(ants), genes, values[:, gene]] = 0
    return values
