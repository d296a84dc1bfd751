"""Particle swarm optimisation."""

from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import replace

from mltool.core.arrays import Floats, Ints
from mltool.interfaces.search_space import SearchSpace
from mltool.interfaces.searcher import Population, Random, Searcher


class Swarm(Struct, frozen=True, forbid_unknown_fields=True):
    """The state of a particle swarm."""

    positions: Floats
    velocities: Floats
    bests: Population  # The best position that each particle has been.


class ParticleSwarm(Searcher, frozen=True):
    """Particle swarm optimisation (Kennedy and Eberhart, 1995): each particle is drawn towards its own best
    position and that of its neighbours. The defaults are Clerc's constriction values."""

    patience = 100

    inertia: Annotated[float, Meta(ge=0, le=1, description="Share of its velocity that a particle keeps")] = 0.7298
    cognitive: Annotated[float, Meta(ge=0, le=4, description="Pull towards the particle's own best")] = 1.49618
    social: Annotated[float, Meta(ge=0, le=4, description="Pull towards its neighbours' best")] = 1.49618
    topology: Annotated[
        Literal["ring", "global"], Meta(description="Whom a particle follows: those next to it, or the whole swarm")
    ] = "ring"

    def default_population(self, space: SearchSpace, budget: int, restarts: int) -> int:
        return min(40, super().default_population(space, budget, restarts))

    def start(self, space: SearchSpace, first: Population, budget: int) -> Swarm:
        return Swarm(first.points, (np.roll(first.points, 1, axis=0) - first.points) / 2, first)

    def ask(self, space: SearchSpace, state: Swarm, random: Random) -> tuple[Floats, Swarm]:
        bests = state.bests.points
        cognitive_draws, social_draws = random.random((2, *state.positions.shape))
        velocities = self.inertia * state.velocities + self.cognitive * cognitive_draws * (bests - state.positions)
        velocities += self.social * social_draws * (bests[self._leaders(state.bests)] - state.positions)
        moved = state.positions + velocities
        positions = np.clip(moved, 0, 1)
        return positions, replace(state, velocities=np.where(positions == moved, velocities, -velocities / 2))

    def _leaders(self, bests: Population) -> Ints:
        """The row of the best personal best in each particle's neighbourhood."""
        order = bests.order()
        if self.topology == "global":
            return order[:1]
        ranks = order.argsort()
        return order[np.min([np.roll(ranks, shift) for shift in range(-2, 3)], axis=0)]

    def tell(self, space: SearchSpace, state: Swarm, scored: Population) -> Swarm:
        return Swarm(scored.points, state.velocities, scored.unless(state.bests.beats(scored), state.bests))
