"""A finite Markov decision process (MDP) in flat arrays.

A choice is a state-action pair. An outcome is a state to which a choice may lead, with its probability and reward.
"""

from functools import cached_property

import numpy as np
from msgspec import Struct

from mltool.core.arrays import Array, Floats, Ints, owners_of, starts_of


class MdpTransitions(Struct, frozen=True):
    """Transitions, as a log or a maze's rules give them. States and actions are numbers."""

    states: Ints
    actions: Ints
    successors: Ints
    rewards: Floats
    weights: Floats

    def take(self, rows: Array) -> "MdpTransitions":
        """The transitions at these rows."""
        return MdpTransitions(
            states=self.states[rows],
            actions=self.actions[rows],
            successors=self.successors[rows],
            rewards=self.rewards[rows],
            weights=self.weights[rows],
        )


class Mdp(Struct, frozen=True, dict=True):
    """A finite MDP. A state with no choice is terminal."""

    discount: float
    starts: Floats  # The probability that an episode begins in each state.
    first_choices: Ints  # Of each state, and one past the last.
    actions: Ints  # Of each choice.
    visits: Floats  # The visit count of each choice: the weight of the transitions behind it.
    first_outcomes: Ints  # Of each choice, and one past the last.
    successors: Ints  # Of each outcome, as are the next two.
    probabilities: Floats
    rewards: Floats

    @classmethod
    def of(cls, transitions: MdpTransitions, starts: Floats, discount: float) -> "Mdp":
        """The empirical MDP of these transitions: just the choices that they made, with mean rewards."""
        count = len(starts)
        width = int(transitions.actions.max()) + 1
        choices, choice_of = np.unique(transitions.states * width + transitions.actions, return_inverse=True)
        outcomes, outcome_of = np.unique(choice_of * count + transitions.successors, return_inverse=True)
        visits = np.bincount(choice_of, transitions.weights)
        weights = np.bincount(outcome_of, transitions.weights)
        return cls(
            discount=discount,
            starts=starts / starts.sum(),
            first_choices=starts_of(np.bincount(choices // width, minlength=count)),
            actions=choices % width,
            visits=visits.astype(float),
            first_outcomes=starts_of(np.bincount(outcomes // count)),
            successors=outcomes % count,
            probabilities=weights / visits[outcomes // count],
            rewards=np.bincount(outcome_of, transitions.weights * transitions.rewards) / weights,
        )

    def __len__(self) -> int:
        return len(self.starts)

    @cached_property
    def choice_states(self) -> Ints:
        """The state of each choice."""
        return owners_of(self.first_choices)

    @cached_property
    def outcome_choices(self) -> Ints:
        """The choice of each outcome."""
        return owners_of(self.first_outcomes)

    @property
    def tolerance(self) -> float:
        """The difference below which two values count as equal."""
        return 1e-9 * float(np.abs(self.rewards).max())

    @property
    def floor(self) -> float:
        """A lower bound on every state's optimal value: what just taking the best reward each time would earn."""
        rewards = np.add.reduceat(self.probabilities * self.rewards, self.first_outcomes[:-1])
        horizon = 1 / (1 - self.discount) if self.discount < 1 else len(self)
        return min(0.0, float(self.state_values(rewards).min())) * horizon

    def state_values(self, values: Floats) -> Floats:
        """The value of each state, given the action values: its best, or zero if it is terminal."""
        best = np.zeros(len(self))
        acting = np.diff(self.first_choices) > 0
        best[acting] = np.maximum.reduceat(values, self.first_choices[:-1][acting])
        return best

    def greedy_choices(self, values: Floats) -> Ints:
        """The greedy policy: a choice for each state, or -1 if it is terminal. A tie goes to the most visited."""
        is_best = values >= self.state_values(values)[self.choice_states] - self.tolerance
        ranked = np.append(np.lexsort((-self.visits, ~is_best, self.choice_states)), -1)
        return np.where(np.diff(self.first_choices) > 0, ranked[self.first_choices[:-1]], -1)

    def under_policy(self, policy: Floats) -> "Mdp":
        """The Markov reward process of a policy, which gives each choice's probability in its state."""
        weights = self.probabilities * policy[self.outcome_choices]
        transitions = MdpTransitions(
            states=self.choice_states[self.outcome_choices],
            actions=np.zeros_like(self.outcome_choices),
            successors=self.successors,
            rewards=self.rewards,
            weights=weights,
        )
        return Mdp.of(transitions.take(weights > 0), self.starts, self.discount)
