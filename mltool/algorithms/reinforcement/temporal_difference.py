"""Temporal-difference learning: each step moves an action value towards its reward plus the value of what follows."""

import math
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta

from mltool.algorithms.reinforcement.agent import ActionValues, Agent
from mltool.algorithms.reinforcement.mdp import Mdp
from mltool.core.arrays import Floats, blocks
from mltool.kernels.rewards import practise
from mltool.runtime.run import Run

HALVINGS = 10  # Of the learning rate, after which the values count as converged.
MIN_ROUND_EPISODES = 16  # Episodes.
MAX_EPISODES = 1_000_000
MAX_UPDATES = 2_000_000_000
UPDATES_PER_CALL = 4_000_000


class TemporalDifference(Agent, frozen=True):
    """What Q-learning and SARSA share: epsilon-greedy episodes, and a learning rate that adapts."""

    round = "episode"
    on_policy: ClassVar[bool]  # Whether the target uses the action really taken next, or the greedy one.

    exploration: Annotated[
        float, Meta(ge=0, le=1, description="Epsilon, the share of moves that are made at random")
    ] = 0.1
    learning_rate: (
        Annotated[float, Meta(gt=0, le=1, description="Size of each update; auto falls as values converge")] | None
    ) = None
    episodes: (
        Annotated[int, Meta(ge=1, le=MAX_EPISODES, description="Episodes to play; auto stops on convergence")] | None
    ) = None

    def learn(self, mdp: Mdp, run: Run) -> ActionValues:
        """Play episodes, halving the learning rate whenever the values only jitter (Kesten, 1958)."""
        cumulative, start_cumulative = (
            np.append(0, np.cumsum(probabilities)) for probabilities in (mdp.probabilities, mdp.starts)
        )
        arrays = (mdp.first_choices, mdp.first_outcomes, mdp.successors, cumulative, mdp.rewards)
        values = np.zeros(len(mdp.actions))
        random_state = np.array([run.seed, 0])
        max_steps = _longest_episode(mdp)
        updates = max_steps + len(values)  # At most, in an episode.
        returns = np.zeros(self.episodes or min(MAX_EPISODES, MAX_UPDATES // updates))
        played = 0
        halvings = 0
        change = None
        while played < len(returns) and (self.episodes or halvings < HALVINGS):
            rate_divisor = 2 ** min(halvings, HALVINGS - 1)
            hyperparameters = (
                mdp.discount,
                self.learning_rate or 1 / rate_divisor,
                float(self.exploration),
                self.on_policy,
            )
            before = values.copy()
            upcoming = returns[played : played + max(MIN_ROUND_EPISODES, 2 * rate_divisor)]
            for part in blocks(len(upcoming), 1 + UPDATES_PER_CALL // updates):
                practise(arrays, hyperparameters, start_cumulative, max_steps, random_state, values, upcoming[part])
                played += part.stop - part.start
                run.advance(0)
                if run.is_past_deadline:
                    return ActionValues(values, returns[:played], settled=False)
            earlier = change
            change = values - before
            if earlier is not None and not _is_drifting(earlier, change, mdp.tolerance):
                halvings += 1
                run.advance(0.5 ** (HALVINGS + 1 - halvings) * (halvings <= HALVINGS))
        return ActionValues(values, returns[:played], settled=halvings >= HALVINGS or not np.any(values != before))


def _is_drifting(earlier: Floats, change: Floats, tolerance: float) -> bool:
    """Whether two successive changes in the values point much the same way."""
    return bool(
        np.abs(change).max() > tolerance and earlier @ change > np.linalg.norm(earlier) * np.linalg.norm(change) / 2
    )


def _longest_episode(mdp: Mdp) -> int:
    """The limit on an episode's steps: enough to reach every state, or for later rewards to count for nothing."""
    if mdp.discount == 1:
        return 4 * len(mdp) + 100
    return min(10_000 + 4 * len(mdp), math.ceil(10 / (1 - mdp.discount)))
