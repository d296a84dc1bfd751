"""A finite Markov decision process: states have choices, and choices have outcomes."""

from functools import cached_property

import numpy as np
from msgspec import Struct

from mltool.core.arrays import Array, Floats, Ints, owners_of, starts_of


class Moves(Struct, frozen=True):
    """Transitions, as a log or a maze's rules give them. States and actions are numbers."""

    states: Ints
    actions: Ints
    successors: Ints
    rewards: Floats
    weights: Floats

    def take(self, rows: Array) -> "Moves":
        return Moves(
            self.states[rows], self.actions[rows], self.successors[rows], self.rewards[rows], self.weights[rows]
        )


class Mdp(Struct, frozen=True, dict=True):
    """A choice is an action in a state. A state with no choice is an end."""

    discount: float
    starts: Floats  # The chance that an episode begins in each state.
    first_choices: Ints  # Of each state, and one past the last.
    actions: Ints  # Of each choice.
    tries: Floats  # The weight of the moves behind each choice.
    first_outcomes: Ints  # Of each choice, and one past the last.
    successors: Ints  # Of each outcome, as are the next two.
    chances: Floats
    rewards: Floats

    @classmethod
    def of(cls, moves: Moves, starts: Floats, discount: float) -> "Mdp":
        """It has just the choices that the moves made, with their outcomes' shares and mean rewards."""
        count, width = len(starts), int(moves.actions.max()) + 1
        choices, choice_of = np.unique(moves.states * width + moves.actions, return_inverse=True)
        outcomes, outcome_of = np.unique(choice_of * count + moves.successors, return_inverse=True)
        tries, weights = np.bincount(choice_of, moves.weights), np.bincount(outcome_of, moves.weights)
        return cls(
            discount,
            starts / starts.sum(),
            starts_of(np.bincount(choices // width, minlength=count)),
            choices % width,
            tries.astype(float),
            starts_of(np.bincount(outcomes // count)),
            outcomes % count,
            weights / tries[outcomes // count],
            np.bincount(outcome_of, moves.weights * moves.rewards) / weights,
        )

    def __len__(self) -> int:
        return len(self.starts)

    @cached_property
    def owners(self) -> Ints:
        """The state of each choice."""
        return owners_of(self.first_choices)

    @cached_property
    def causes(self) -> Ints:
        """The choice of each outcome."""
        return owners_of(self.first_outcomes)

    @property
    def tolerance(self) -> float:
        """Values that differ by less are the same."""
        return 1e-9 * float(np.abs(self.rewards).max())

    @property
    def floor(self) -> float:
        """A value that every state can reach, by just taking its best reward each time."""
        rewards = np.add.reduceat(self.chances * self.rewards, self.first_outcomes[:-1])
        horizon = 1 / (1 - self.discount) if self.discount < 1 else len(self)
        return min(0.0, float(self.state_values(rewards).min())) * horizon

    def state_values(self, values: Floats) -> Floats:
        """From those of the choices: each state's best, or zero at an end."""
        best, acting = np.zeros(len(self)), np.diff(self.first_choices) > 0
        best[acting] = np.maximum.reduceat(values, self.first_choices[:-1][acting])
        return best

    def best_choices(self, values: Floats) -> Ints:
        """For each state, or -1 at an end. Between equals, the most tried."""
        is_best = values >= self.state_values(values)[self.owners] - self.tolerance
        ranked = np.append(np.lexsort((-self.tries, ~is_best, self.owners)), -1)
        return np.where(np.diff(self.first_choices) > 0, ranked[self.first_choices[:-1]], -1)

    def following(self, shares: Floats) -> "Mdp":
        """With nothing left to choose: in each state, choices are made in these shares."""
        weights = self.chances * shares[self.causes]
        moves = Moves(self.owners[self.causes], np.zeros_like(self.causes), self.successors, self.rewards, weights)
        return Mdp.of(moves.take(weights > 0), self.starts, self.discount)
