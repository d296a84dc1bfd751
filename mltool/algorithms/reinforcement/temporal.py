"""Learning by trial: each step moves a choice's value towards its reward plus the value of what follows."""

import math
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta

from mltool.algorithms.reinforcement.agent import Agent, Learned
from mltool.algorithms.reinforcement.mdp import Mdp
from mltool.core.arrays import Floats, blocks
from mltool.kernels.rewards import practise
from mltool.runtime.run import Run

HALVINGS = 10
LEAST_ROUND = 16  # Episodes.
MOST_EPISODES = 1_000_000
MOST_UPDATES = 2_000_000_000
UPDATES_PER_CALL = 4_000_000


class TemporalDifference(Agent, frozen=True):
    round = "episode"
    on_policy: ClassVar[bool]  # Whether what follows is the choice really made next, or the best one.

    exploration: Annotated[float, Meta(ge=0, le=1, description="Share of moves that are made at random")] = 0.1
    learning_rate: (
        Annotated[float, Meta(gt=0, le=1, description="Size of each update; auto falls as values settle")] | None
    ) = None
    episodes: (
        Annotated[int, Meta(ge=1, le=MOST_EPISODES, description="Episodes to play; auto stops when values settle")]
        | None
    ) = None

    def learn(self, world: Mdp, run: Run) -> Learned:
        """The rate is halved whenever the values stop moving one way and only jitter (Kesten, 1958)."""
        totals, start_totals = (np.append(0, np.cumsum(chances)) for chances in (world.chances, world.starts))
        arrays = (world.first_choices, world.first_outcomes, world.successors, totals, world.rewards)
        values, dice, steps = np.zeros(len(world.actions)), np.array([run.seed, 0]), _longest_episode(world)
        updates = steps + len(values)  # At most, in an episode.
        returns = np.zeros(self.episodes or min(MOST_EPISODES, MOST_UPDATES // updates))
        played, halvings, change = 0, 0, None
        while played < len(returns) and (self.episodes or halvings < HALVINGS):
            pace = 2 ** min(halvings, HALVINGS - 1)
            manner = (world.discount, self.learning_rate or 1 / pace, float(self.exploration), self.on_policy)
            before, upcoming = values.copy(), returns[played : played + max(LEAST_ROUND, 2 * pace)]
            for part in blocks(len(upcoming), 1 + UPDATES_PER_CALL // updates):
                practise(arrays, manner, start_totals, steps, dice, values, upcoming[part])
                played += part.stop - part.start
                run.advance(0)
                if run.is_late:
                    return Learned(values, returns[:played], False)
            earlier, change = change, values - before
            if earlier is not None and not _goes_on(earlier, change, world.tolerance):
                halvings += 1
                run.advance(0.5 ** (HALVINGS + 1 - halvings) * (halvings <= HALVINGS))
        return Learned(values, returns[:played], halvings >= HALVINGS or not np.any(values != before))


def _goes_on(earlier: Floats, change: Floats, tolerance: float) -> bool:
    """Whether two changes point much the same way."""
    return bool(
        np.abs(change).max() > tolerance and earlier @ change > np.linalg.norm(earlier) * np.linalg.norm(change) / 2
    )


def _longest_episode(world: Mdp) -> int:
    """Enough to reach every state, or for later rewards to count for nothing."""
    if world.discount == 1:
        return 4 * len(world) + 100
    return min(10_000 + 4 * len(world), math.ceil(10 / (1 - world.discount)))
