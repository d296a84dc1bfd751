"""Differential evolution, with the success-history adaptation and shrinking population of L-SHADE."""

from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import replace

from mltool.core.arrays import Floats
from mltool.interfaces.search_space import SearchSpace
from mltool.interfaces.searcher import Population, Random, Searcher

MEMORY = 6  # Entries in the success history.
ELITE_FRACTION = 0.11  # The p of current-to-pbest.
FINAL_POPULATION = 6


class ShadeState(Struct, frozen=True, forbid_unknown_fields=True):
    """The state of differential evolution."""

    members: Population  # The best first.
    archive: Floats  # Members that were lately replaced, which still give useful directions.
    memory: Floats  # The success history: weights (F) and crossover rates (CR) that lately did well.
    tried: Floats  # The weight and the rate of each point last asked.
    first_size: int
    budget: int
    spent: int


class DifferentialEvolution(Searcher, frozen=True):
    """Differential evolution (Storn and Price, 1997): steps are differences between members. As in L-SHADE
    (Tanabe and Fukunaga, 2014), its rates follow what worked, and the population shrinks as the budget is spent."""

    strategy: Annotated[
        Literal["current-to-pbest", "rand", "best"], Meta(description="The point to which a difference is added")
    ] = "current-to-pbest"
    weight: Annotated[float, Meta(gt=0, le=2, description="F, which multiplies a difference; auto adapts")] | None = (
        None
    )
    crossover_rate: (
        Annotated[float, Meta(ge=0, le=1, description="CR, the share of a point's genes that change; auto adapts")]
        | None
    ) = None

    def default_population(self, space: SearchSpace, budget: int, restarts: int) -> int:
        return int(np.clip(min(18 * space.width, budget / (12 * space.width)), min(20, max(8, budget // 15)), 400))

    def start(self, space: SearchSpace, first: Population, budget: int) -> ShadeState:
        memory = np.full((MEMORY, 2), 0.5)
        return ShadeState(
            members=first.best(len(first)),
            archive=first.points[:0],
            memory=memory,
            tried=memory,
            first_size=len(first),
            budget=budget,
            spent=len(first),
        )

    def ask(self, space: SearchSpace, state: ShadeState, random: Random) -> tuple[Floats, ShadeState]:
        points = state.members.points
        count = len(points)
        donors = np.concatenate([points, state.archive])
        rows = np.arange(count)
        # One draw for all, since on a small population the calls cost more than the numbers.
        ranges = [[MEMORY], [count - 1], [len(donors) - 1], [max(2, round(ELITE_FRACTION * count))], [space.width]]
        memories, first, second, elite, forced = (random.random((5, count)) * ranges).astype(np.int64)
        weights, rates = self._draw_rates(state.memory[memories], random)
        one = (rows + 1 + first) % count
        steps = points[one] - donors[(one + 1 + second) % len(donors)]
        if self.strategy == "current-to-pbest":
            steps = weights[:, None] * (steps + points[elite] - points)
        else:
            bases = points[:1] if self.strategy == "best" else points[random.permutation(count)]
            steps = weights[:, None] * steps + bases - points
        crossed = random.random(points.shape, np.float32) < rates.astype(np.float32)[:, None]
        crossed[rows, forced] = True
        trials = points + crossed * steps
        outside = (trials < 0) | (trials > 1)
        trials[outside] = (points[outside] + (trials[outside] > 1)) / 2  # Halfway to the bound that was crossed.
        return trials, replace(state, tried=np.column_stack([weights, rates]))

    def _draw_rates(self, centres: Floats, random: Random) -> tuple[Floats, Floats]:
        """A weight and a crossover rate for each point, drawn about these entries of the success history."""
        # The Cauchy distribution, without its part below zero.
        lowest = np.arctan(-10 * centres[:, 0])
        angles = lowest + (np.pi / 2 - lowest) * random.random(len(centres))
        weights = (centres[:, 0] + 0.1 * np.tan(angles)).clip(1e-6, 1)
        rates = (centres[:, 1] + 0.1 * random.standard_normal(len(centres))).clip(0, 1)
        if self.weight is not None:
            weights[:] = self.weight
        if self.crossover_rate is not None:
            rates[:] = self.crossover_rate
        return weights, rates

    def tell(self, space: SearchSpace, state: ShadeState, scored: Population) -> ShadeState:
        old = state.members
        spent = state.spent + len(scored)
        won = scored.beats(old)
        last_size = min(max(FINAL_POPULATION, state.first_size // 25), state.first_size)
        size = round(last_size + (state.first_size - last_size) * max(0, 1 - spent / state.budget))
        return replace(
            state,
            members=scored.unless(old.beats(scored), old).best(size),
            archive=np.concatenate([old.points[won], state.archive])[:size],
            memory=_updated_history(state, scored) if won.any() else state.memory,
            spent=spent,
        )


def _updated_history(state: ShadeState, scored: Population) -> Floats:
    """The success history with a new entry: the means of the winners' F and CR, weighted by how much they gained."""
    old = state.members
    won = scored.beats(state.members)
    with np.errstate(all="ignore"):
        gains = np.where(old.violations > 0, old.violations - scored.violations, (old.values - scored.values)[:, 0])
    gain_weights = np.fmin(np.fmax(gains[won], 1e-200), 1e200)
    weights, rates = state.tried[won].T
    means = [gain_weights @ weights**2 / (gain_weights @ weights), gain_weights @ rates / gain_weights.sum()]
    return np.vstack([state.memory[1:], means])
