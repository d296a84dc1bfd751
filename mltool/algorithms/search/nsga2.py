"""NSGA-II, the non-dominated sorting genetic algorithm."""

import numpy as np

from mltool.algorithms.search.genetic_operators import GeneticOperators
from mltool.algorithms.search.pareto import least_crowded_first, pareto_ranks
from mltool.core.arrays import Floats
from mltool.interfaces.search_space import SearchSpace
from mltool.interfaces.searcher import ONE_OBJECTIVE, SEVERAL_OBJECTIVES, Population, Random


class Nsga2(GeneticOperators, frozen=True):
    """NSGA-II (Deb and others, 2002): a genetic algorithm for several objectives, which prefers points that few
    others dominate, and among those the least crowded."""

    tasks = {ONE_OBJECTIVE, SEVERAL_OBJECTIVES}

    def start(self, space: SearchSpace, first: Population, budget: int) -> Population:
        return _survivors(first, len(first))

    def ask(self, space: SearchSpace, state: Population, random: Random) -> tuple[Floats, Population]:
        mothers, fathers = state.points[random.integers(len(state), size=(2, 2, len(state))).min(axis=0)]
        return self.breed(space, mothers, fathers, random), state

    def tell(self, space: SearchSpace, state: Population, scored: Population) -> Population:
        return _survivors(state.joined(scored), len(state))


def _survivors(candidates: Population, count: int) -> Population:
    """The best `count` points, by front and then by crowding distance, so that the lower row wins a tournament."""
    ranks = pareto_ranks(candidates)
    order = np.argsort(ranks, kind="stable")
    start = 0
    for size in np.bincount(ranks).tolist():
        if size > 2 and start < count:
            rows = order[start : start + size]
            order[start : start + size] = rows[least_crowded_first(candidates.values[rows], count - start)]
        start += size
    return candidates.take(order[:count])
