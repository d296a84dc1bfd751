"""Ant colony optimisation."""

from typing import Annotated

import numpy as np
from msgspec import Meta, Struct, field

from mltool.algorithms.search.tours import adjacent_on, construct_tours, nearness
from mltool.core.arrays import Floats, Ints, Mask
from mltool.interfaces.search_space import Cities, SearchSpace
from mltool.interfaces.searcher import Population, Random, Searcher

MAX_PHEROMONE_CELLS = 1_000_000


class Colony(Struct, frozen=True, forbid_unknown_fields=True):
    """The state of an ant colony."""

    # At most 1, from each city to each of its neighbours, or from each gene to each of its values.
    pheromone: Floats = field(name="trails")
    best: Population
    ants: int
    generations: int


class AntColony(Searcher, frozen=True):
    """The MAX-MIN ant system (Stützle and Hoos, 2000): ants build tours, or other discrete points, along the
    pheromone trails that the best ones left. Every tour then gets a 3-opt local search."""

    patience = 80

    evaporation: Annotated[float, Meta(gt=0, le=1, description="Share of the pheromone lost each generation")] = 0.2
    alpha: Annotated[float, Meta(ge=0, le=10, description="The power of the pheromone in an ant's choice")] = 1.0
    beta: Annotated[float, Meta(ge=0, le=10, description="The power of nearness in it, for tours")] = 2.0

    def objection(self, space: SearchSpace) -> str | None:
        if not space.cardinalities.all():
            return "it builds tours and other discrete points, and cannot vary a real number"
        if not space.cities and space.width * int(space.cardinalities.max()) > MAX_PHEROMONE_CELLS:
            return f"variables times values is past its limit of {MAX_PHEROMONE_CELLS:,}"
        return None

    def default_population(self, space: SearchSpace, budget: int, restarts: int) -> int:
        return int(np.clip(budget**0.5 / 4, 8, 24))

    def start(self, space: SearchSpace, first: Population, budget: int) -> Colony:
        shape = space.cities.neighbours.shape if space.cities else (space.width, space.cardinalities.max())
        return Colony(pheromone=np.ones(shape), best=first.best(), ants=len(first), generations=0)

    def ask(self, space: SearchSpace, state: Colony, random: Random) -> tuple[Floats, Colony]:
        if space.cities:
            return space.encode(self._tours(space.cities, state, random)), state
        return space.encode(_assignments(space, state.pheromone**self.alpha, state.ants, random)), state

    def _tours(self, cities: Cities, state: Colony, random: Random) -> Ints:
        """A tour for each ant, built from the pheromone and the nearness of each city's neighbours."""
        desirability = state.pheromone**self.alpha * nearness(cities) ** self.beta
        # The best tour's long edges are on no list of neighbours, yet the ants must be able to follow them.
        adjacent = adjacent_on(state.best.points[0].argsort())
        is_long = ~_is_among(adjacent, cities.neighbours)
        candidates = np.hstack([cities.neighbours, adjacent])
        desirability = np.hstack([desirability, is_long])
        return construct_tours(cities, candidates, desirability, random.random((state.ants, len(candidates))))

    def tell(self, space: SearchSpace, state: Colony, scored: Population) -> Colony:
        best = scored.joined(state.best).best()
        # The generation's best ant deposits the pheromone at first, and the best of all more and more often.
        depositor = best if state.generations % max(1, 5 - state.generations // 10) == 0 else scored.best()
        if space.cities:
            used = _is_among(space.cities.neighbours, adjacent_on(depositor.points[0].argsort()))
        else:
            used = np.arange(state.pheromone.shape[1]) == space.decode(depositor.points).T
        min_pheromone = 1 / (
            2 * space.width if space.cities else space.width * np.maximum(space.cardinalities[:, None] - 1, 1) + 1
        )
        pheromone = np.maximum((1 - self.evaporation) * state.pheromone + self.evaporation * used, min_pheromone)
        return Colony(pheromone=pheromone, best=best, ants=state.ants, generations=state.generations + 1)


def _is_among(cities: Ints, others: Ints) -> Mask:
    """Whether each city is among the `others` of its row."""
    return (cities[:, :, None] == others[:, None]).any(axis=2)


def _assignments(space: SearchSpace, desirability: Floats, ants: int, random: Random) -> Ints:
    """Each ant's value for each gene, drawn in proportion to its desirability.

    The largest desirability over exponential noise is such a draw.
    """
    bids = (desirability + 1e-200) / (random.standard_exponential((ants, *desirability.shape)) + 1e-100)
    bids *= np.arange(desirability.shape[1]) < space.cardinalities[:, None]
    values = bids.argmax(axis=2)
    for genes in space.permutations:
        for gene in random.permutation(np.arange(genes.start, genes.stop)):
            values[:, gene] = bids[:, gene].argmax(axis=1)
            bids[np.arange(ants), genes, values[:, gene]] = 0
    return values
