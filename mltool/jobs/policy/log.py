"""A log as a world that holds only what was tried, and the evidence behind each choice in it."""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from mltool.algorithms.reinforcement.mdp import Mdp, MdpTransitions
from mltool.algorithms.reinforcement.policy_evaluation import expected_return
from mltool.core.arrays import Floats, Ints, Mask
from mltool.core.errors import UsageError, counted, quoted
from mltool.core.option_names import option
from mltool.jobs.policy.problem import PolicyProblem
from mltool.jobs.policy.transitions import read_transitions
from mltool.options.policy import LogColumns
from mltool.runtime.run import Run
from mltool.tables.table import Table

THIN = 5  # Fewer tries than this say little where luck has a part.


class Advice(Struct, frozen=True):
    state: str
    action: str
    value: float
    standard_error: float | None  # From the luck of this one step; unknown after a single try.
    evidence: int  # Rows in which the log tried this action in this state.
    visits: int
    runner_up: str | None
    margin: float | None


class Log:
    def __init__(self, table: Table, columns: LogColumns, discount: float, min_count: int, run: Run) -> None:
        if discount == 1:
            raise UsageError("a log needs a discount below 1, since its rewards may go on for ever. Try 0.999.")
        moves, done, self._states, actions = read_transitions(table, columns, run)
        self.rows, self._run, nowhere = len(moves.states), run, len(self._states)
        self._visits = np.bincount(moves.states, minlength=nowhere + 1)
        if done is None:
            done = self._visits[moves.successors] == 0
            run.listener.note(f"with no {option('done')} column, an episode ends where the log never acts again")
        starts = _starts(moves, done, nowhere + 1)

        is_end = (self._visits == 0) & (np.bincount(moves.successors[done], minlength=nowhere + 1) > 0)
        is_end[nowhere] = False
        is_known = is_end | (self._visits > 0)
        if (is_lost := ~done & ~is_known[moves.successors]).any():
            moves = self._with_caution(moves, is_lost, Mdp.of(moves, starts, discount))
        moves = replace(moves, successors=np.where(done & ~is_end[moves.successors], nowhere, moves.successors))

        self._whole = world = Mdp.of(moves, starts, discount)
        if min_count > 1:
            is_tried_enough = (
                world.visits >= np.minimum(min_count, world.state_values(world.visits))[world.choice_states]
            )
            moves = moves.take(is_tried_enough[_choices_of(moves, world)])
            world = Mdp.of(moves, starts, discount)
        self._moves, self.problem = moves, PolicyProblem(world, self._states, is_known[:-1], actions, table.shape(None))

    def _with_caution(self, moves: MdpTransitions, is_lost: Mask, world: Mdp) -> MdpTransitions:
        """Taking the unknown as the end would make it a way out of every cost."""
        first = int(moves.successors[is_lost][0])
        example = quoted(self._name(first)) if first < len(self._states) else "a blank"
        self._run.listener.warn(
            f"the log stops short in {counted(int(is_lost.sum()), 'row')}: not done, yet it never acts in the next "
            f"state, such as {example}. Such a state was given the cautious value {world.floor:.4g}."
        )
        return replace(moves, rewards=moves.rewards + world.discount * world.floor * is_lost)

    def _name(self, state: int) -> str:
        return ", ".join(self._states.spelled(state))

    def own_return(self) -> float | None:
        """Of acting as the log did."""
        return expected_return(self._whole, self._whole.visits / self._visits[self._whole.choice_states], self._run)

    def advice(self, values: Floats, choices: Ints) -> list[Advice]:
        """For each state that the log acted in, the most visited first."""
        world, errors = self.problem.world, self._standard_errors(values)
        others = values.copy()
        others[choices[choices >= 0]] = -np.inf
        seconds = world.greedy_choices(others)

        def advise(state: int) -> Advice:
            best, second = choices[state], seconds[state]
            return Advice(
                self._name(state),
                self.problem.actions[world.actions[best]],
                float(values[best]),
                float(errors[best]) if world.visits[best] > 1 else None,
                int(world.visits[best]),
                int(self._visits[state]),
                None if second == best else self.problem.actions[world.actions[second]],
                None if second == best else max(0.0, float(values[best] - values[second])),
            )

        found = list(map(advise, np.argsort(-self._visits, kind="stable")[: np.count_nonzero(self._visits)].tolist()))
        if errors.max() > world.tolerance:
            self._warn_of_luck([one for one in found if one.evidence < THIN])
        return found

    def _warn_of_luck(self, thin: list[Advice]) -> None:
        if thin:
            has_better = any(one.runner_up and one.visits > 2 * one.evidence for one in thin)
            self._run.listener.warn(
                f"in {counted(len(thin), 'state')}, such as {quoted(thin[0].state)}, the chosen action was tried "
                f"under {THIN} times, so its value may be luck." + f" Try {option('min_count', THIN)}." * has_better
            )

    def _standard_errors(self, values: Floats) -> Floats:
        moves, world = self._moves, self.problem.world
        choices = _choices_of(moves, world)
        outcomes = moves.rewards + world.discount * world.state_values(values)[moves.successors]
        deviations = outcomes - (np.bincount(choices, outcomes) / world.visits)[choices]
        return np.sqrt(np.bincount(choices, deviations**2) / np.maximum(world.visits - 1, 1) / world.visits)


def _starts(moves: MdpTransitions, done: Mask, states: int) -> Floats:
    """An episode starts with a row that does not go on from the one above."""
    goes_on = np.append(False, (moves.states[1:] == moves.successors[:-1]) & ~done[:-1])
    return np.bincount(moves.states[~goes_on], minlength=states).astype(float)


def _choices_of(moves: MdpTransitions, world: Mdp) -> Ints:
    width = world.actions.max() + 1
    return np.searchsorted(world.choice_states * width + world.actions, moves.states * width + moves.actions)
