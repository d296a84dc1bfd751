"""A log of transitions as a problem to solve, and the evidence for the action that is chosen in each state."""

import numpy as np
from msgspec import Struct

from mltool.algorithms.reinforcement.offline import OfflineMdp
from mltool.core.arrays import Floats, Ints
from mltool.core.errors import UsageError, counted, quoted
from mltool.core.option_names import option
from mltool.jobs.policy.problem import PolicyProblem
from mltool.jobs.policy.transitions import read_transitions
from mltool.options.policy import LogColumns
from mltool.runtime.run import Run
from mltool.tables.table import Table

MIN_RELIABLE_COUNT = 5  # Fewer tries of an action say little about it, if its outcome is random.


class StateAdvice(Struct, frozen=True):
    """The best action in one state, and how sure that is. Its fields are keys of the JSON report."""

    state: str
    action: str
    value: float
    standard_error: float | None  # From the randomness of this one step; unknown after a single try.
    evidence: int  # Rows in which the log tried this action in this state.
    visits: int  # Rows in which the log was in this state.
    runner_up: str | None  # The second best action.
    margin: float | None  # By how much the best action's value exceeds the runner-up's.


class TransitionLog:
    """Reads a table of transitions into `problem`, and describes a solution in the table's own names."""

    def __init__(self, table: Table, columns: LogColumns, *, discount: float, min_count: int, run: Run) -> None:
        if discount == 1:
            raise UsageError("a log needs a discount below 1, since its rewards may go on for ever. Try 0.999.")
        logged = read_transitions(table, columns, run)
        self.rows = len(logged.transitions.states)
        self._states = logged.states
        self._run = run
        if logged.done is None:
            run.listener.note(f"with no {option('done')} column, an episode ends where the log never acts again")
        self.offline = OfflineMdp.of(
            logged.transitions, logged.done, states=len(logged.states), discount=discount, min_count=min_count
        )
        self._warn_of_truncation()
        self.problem = PolicyProblem(
            mdp=self.offline.mdp,
            states=logged.states,
            known=self.offline.is_known[:-1],
            actions=logged.actions,
            file=table.shape(None),
        )

    def _warn_of_truncation(self) -> None:
        successors = self.offline.truncated_successors
        if not len(successors):
            return
        first = int(successors[0])
        example = quoted(self._state_name(first)) if first < len(self._states) else "a blank"
        self._run.listener.warn(
            f"the log stops short in {counted(len(successors), 'row')}: not done, yet it never acts in the next "
            f"state, such as {example}. Such a state was given the cautious value {self.offline.pessimistic_value:.4g}."
        )

    def _state_name(self, state: int) -> str:
        return ", ".join(self._states.spelled(state))

    def advice(self, action_values: Floats, choices: Ints) -> list[StateAdvice]:
        """Describe the greedy `choices` in each state where the log acted, the most visited first."""
        mdp = self.problem.mdp
        action_names = self.problem.actions
        visits = self.offline.state_visits
        errors = self.offline.standard_errors(action_values)
        without_best = action_values.copy()
        without_best[choices[choices >= 0]] = -np.inf
        runners_up = mdp.greedy_choices(without_best)

        def advise(state: int) -> StateAdvice:
            best = choices[state]
            second = runners_up[state]
            return StateAdvice(
                state=self._state_name(state),
                action=action_names[mdp.actions[best]],
                value=float(action_values[best]),
                standard_error=float(errors[best]) if mdp.visits[best] > 1 else None,
                evidence=int(mdp.visits[best]),
                visits=int(visits[state]),
                runner_up=None if second == best else action_names[mdp.actions[second]],
                margin=None if second == best else max(0.0, float(action_values[best] - action_values[second])),
            )

        visited_states = np.argsort(-visits, kind="stable")[: np.count_nonzero(visits)]
        advice = [advise(state) for state in visited_states.tolist()]
        is_stochastic = errors.max() > mdp.tolerance
        if is_stochastic and (unreliable := [one for one in advice if one.evidence < MIN_RELIABLE_COUNT]):
            self._warn_of_few_tries(unreliable)
        return advice

    def _warn_of_few_tries(self, unreliable: list[StateAdvice]) -> None:
        has_alternative = any(one.runner_up and one.visits > 2 * one.evidence for one in unreliable)
        hint = f" Try {option('min_count', MIN_RELIABLE_COUNT)}." if has_alternative else ""
        self._run.listener.warn(
            f"in {counted(len(unreliable), 'state')}, such as {quoted(unreliable[0].state)}, the chosen action was "
            f"tried under {MIN_RELIABLE_COUNT} times, so its value may be luck.{hint}"
        )
