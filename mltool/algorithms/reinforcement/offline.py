"""Offline reinforcement learning: an empirical MDP from logged transitions, with only the actions that were tried."""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from mltool.algorithms.reinforcement.mdp import Mdp, MdpTransitions
from mltool.algorithms.reinforcement.policy_evaluation import expected_return
from mltool.core.arrays import Floats, Ints, Mask
from mltool.runtime.run import Run


class OfflineMdp(Struct, frozen=True, kw_only=True):
    """The MDP that a log implies. Its last state is an extra, terminal one, for episodes that end in no named state."""

    mdp: Mdp  # To learn from: without the actions that were tried too rarely.
    transitions: MdpTransitions  # Those behind `mdp`.
    full_mdp: Mdp  # With every logged action.
    state_visits: Ints  # How many transitions leave each state.
    is_known: Mask  # Whether the log acts in each state, or ends an episode there.
    truncated_successors: Ints  # The next state of each transition that is not done, yet leads to an unknown state.
    pessimistic_value: float | None  # What those states were taken to be worth, if there are any.

    @classmethod
    def of(
        cls, transitions: MdpTransitions, done: Mask | None, *, states: int, discount: float, min_count: int
    ) -> "OfflineMdp":
        """Estimate the MDP. `states` counts the named states, and a blank successor has that number.

        With no `done`, an episode ends in any state where the log never acts. An action that was tried fewer than
        `min_count` times in a state is left out, unless it is the most tried there.
        """
        unnamed_end = states
        visits = np.bincount(transitions.states, minlength=states + 1)
        if done is None:
            done = visits[transitions.successors] == 0
        starts = _start_counts(transitions, done, states + 1)
        is_terminal = (visits == 0) & (np.bincount(transitions.successors[done], minlength=states + 1) > 0)
        is_terminal[unnamed_end] = False
        is_known = is_terminal | (visits > 0)

        # An unknown state gets a pessimistic value: taken as terminal, it would be a way out of every cost.
        is_truncated = ~done & ~is_known[transitions.successors]
        truncated_successors = transitions.successors[is_truncated]
        pessimistic_value = None
        if is_truncated.any():
            pessimistic_value = Mdp.of(transitions, starts, discount).floor
            transitions = replace(
                transitions, rewards=transitions.rewards + discount * pessimistic_value * is_truncated
            )
        ends_elsewhere = done & ~is_terminal[transitions.successors]
        transitions = replace(transitions, successors=np.where(ends_elsewhere, unnamed_end, transitions.successors))

        mdp = full_mdp = Mdp.of(transitions, starts, discount)
        if min_count > 1:
            needed_visits = np.minimum(min_count, mdp.state_values(mdp.visits))[mdp.choice_states]
            transitions = transitions.take((mdp.visits >= needed_visits)[_choices_of(transitions, mdp)])
            mdp = Mdp.of(transitions, starts, discount)
        return cls(
            mdp=mdp,
            transitions=transitions,
            full_mdp=full_mdp,
            state_visits=visits,
            is_known=is_known,
            truncated_successors=truncated_successors,
            pessimistic_value=pessimistic_value,
        )

    def behaviour_return(self, run: Run) -> float | None:
        """Return the expected return of the behaviour policy, which takes each action as often as the log did."""
        mdp = self.full_mdp
        return expected_return(mdp, mdp.visits / self.state_visits[mdp.choice_states], run)

    def standard_errors(self, action_values: Floats) -> Floats:
        """Return the standard error of each action value, from the spread of its one-step returns alone."""
        mdp = self.mdp
        transitions = self.transitions
        choices = _choices_of(transitions, mdp)
        returns = transitions.rewards + mdp.discount * mdp.state_values(action_values)[transitions.successors]
        deviations = returns - (np.bincount(choices, returns) / mdp.visits)[choices]
        return np.sqrt(np.bincount(choices, deviations**2) / np.maximum(mdp.visits - 1, 1) / mdp.visits)


def _start_counts(transitions: MdpTransitions, done: Mask, states: int) -> Floats:
    """Count the episodes that start in each state. One starts at any row that does not continue the row above."""
    continues = np.append([False], (transitions.states[1:] == transitions.successors[:-1]) & ~done[:-1])
    return np.bincount(transitions.states[~continues], minlength=states).astype(float)


def _choices_of(transitions: MdpTransitions, mdp: Mdp) -> Ints:
    """Return the index of each transition's state-action pair among the MDP's choices."""
    width = mdp.actions.max() + 1
    return np.searchsorted(mdp.choice_states * width + mdp.actions, transitions.states * width + transitions.actions)
