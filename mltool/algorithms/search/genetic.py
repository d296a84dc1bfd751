"""A genetic algorithm."""

from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from mltool.algorithms.search.genetic_operators import GeneticOperators
from mltool.core.arrays import Floats, Ints
from mltool.interfaces.search_space import SearchSpace
from mltool.interfaces.searcher import Population, Random


class GeneticAlgorithm(GeneticOperators, frozen=True):
    """A genetic algorithm (Holland, 1975): selection, crossover and mutation on bits, choices, integers, real
    numbers and permutations."""

    selection: Annotated[Literal["tournament", "roulette", "rank"], Meta(description="How parents are picked")] = (
        "tournament"
    )
    tournament_size: Annotated[int, Meta(ge=1, le=100, description="Members that compete to be a parent")] = 2
    elitism: (
        Annotated[int, Meta(ge=0, le=10_000, description="Best parents that compete with the children; auto is all")]
        | None
    ) = None

    def start(self, space: SearchSpace, first: Population, budget: int) -> Population:
        return first.best(len(first))

    def ask(self, space: SearchSpace, state: Population, random: Random) -> tuple[Floats, Population]:
        mothers, fathers = state.points[self._parents(state, random)]
        return self.breed(space, mothers, fathers, random), state

    def _parents(self, members: Population, random: Random) -> Ints:
        """The rows of the mothers and of the fathers. Members come sorted, so the lowest row wins a tournament."""
        count = len(members)
        if self.selection == "tournament":
            return random.integers(count, size=(self.tournament_size, 2, count)).min(axis=0)
        weights = np.arange(count, 0.0, -1) if self.selection == "rank" else _fitness(members)
        return random.choice(count, (2, count), p=weights / weights.sum())

    def tell(self, space: SearchSpace, state: Population, scored: Population) -> Population:
        candidates = scored.joined(state.take(slice(self.elitism)))
        order = candidates.order()
        # Duplicates go to the back, or they would soon be the whole population.
        signatures = (candidates.points * np.sqrt(np.arange(2, space.width + 2) + np.pi)).sum(axis=1)
        is_duplicate = np.ones(len(candidates), bool)
        is_duplicate[np.unique(signatures[order], return_index=True)[1]] = False
        return candidates.take(order[np.argsort(is_duplicate, kind="stable")[: len(state)]]).best(len(state))


def _fitness(members: Population) -> Floats:
    """The roulette weights: each one's lead on the worst, in value, or in violation if none is feasible."""
    feasible = members.violations == 0
    costs = np.where(feasible, members.values[:, 0], np.inf) if feasible.any() else members.violations
    known = np.isfinite(costs)
    lead = np.where(known, costs[known].max(initial=-1e300) / 4 - costs / 4, 0) if known.any() else known * 0.0
    return lead / (lead.max() or 1) + 1e-9
