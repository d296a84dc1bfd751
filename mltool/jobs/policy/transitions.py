"""Reading a table of logged transitions."""

import re
from typing import NamedTuple

import numpy as np

from mltool.algorithms.reinforcement.mdp import MdpTransitions
from mltool.columns.cell_problems import CellProblemCounts
from mltool.core.arrays import Codes, Floats, Mask
from mltool.core.errors import DataError, UsageError, counted, listed, quoted
from mltool.core.option_names import option
from mltool.core.text import folded
from mltool.modelfile.policy import States, state_ids
from mltool.options.policy import LogColumns
from mltool.runtime.run import Run
from mltool.tables.cells.categories import infer_categories
from mltool.tables.cells.cells import Cells
from mltool.tables.cells.inference import infer_ordered, ordered_values
from mltool.tables.cells.missing import MISSING_NUMBER
from mltool.tables.concatenation import concatenated_cells
from mltool.tables.loading import load
from mltool.tables.table import Table

DEFAULT_NAMES = {
    "state": ["state", "s", "current state", "observation", "obs"],
    "action": ["action", "a"],
    "reward": ["reward", "r"],
    "next-state": ["next state", "nextstate", "state next", "new state", "next", "s'", "next observation", "next obs"],
    "done": ["done", "terminal", "terminated", "is done", "is terminal", "ended", "finished"],
}
_LIKE_DONE = re.compile(r"done|termin|final|finish|last$|over$|(^|[^a-z])end(ed|s)?$")
_YES = {"1", "true", "t", "yes", "y"}
_NO = {"0", "false", "f", "no", "n", *MISSING_NUMBER}


class LoggedTransitions(NamedTuple):
    """A log's rows as numbers, with the names of its states and actions."""

    transitions: MdpTransitions  # A successor that the log leaves blank is the state after the last.
    done: Mask | None
    states: States
    actions: list[str]


class _ColumnNames(NamedTuple):
    state: list[str]
    action: str
    reward: str
    next_state: list[str]
    done: list[str]  # One column, or none.

    def all(self) -> list[str]:
        return [*self.state, self.action, self.reward, *self.next_state, *self.done]


def _columns_for(table: Table, role: str, given: list[str] | str | None) -> list[str]:
    """Return a role's columns: those given, or one with a default name, or by position in a file with no header."""
    if given:
        return table.columns([given] if isinstance(given, str) else given)
    names = [name for name in map(table.find, DEFAULT_NAMES[role]) if name]
    position = list(DEFAULT_NAMES).index(role)
    if table.options.header is False and not table.options.columns and len(table.names) in (4, 5):
        names = table.names[position:]
    if not names and role != "done":
        role_option = option(role.replace("-", "_"))
        raise DataError(f"{table.label} has no {role} column. Name one with {role_option}: {listed(table.names, 12)}.")
    return names[:1]


def _column_names(table: Table, given: LogColumns, run: Run) -> _ColumnNames:
    """Find the column of each role, and warn of an unused one that looks like `done`."""
    state = _columns_for(table, "state", given.state)
    [action] = _columns_for(table, "action", given.action)
    [reward] = _columns_for(table, "reward", given.reward)
    next_state = _columns_for(table, "next-state", given.next_state)
    done = _columns_for(table, "done", given.done)
    names = _ColumnNames(state=state, action=action, reward=reward, next_state=next_state, done=done)
    used = names.all()
    if len(state) != len(next_state) or len(set(used)) < len(used):
        raise UsageError(
            f"{option('state')} and {option('next_state')} must name as many columns, and no column can have two roles"
        )
    if not done and (alike := [name for name in table.names if name not in used and _LIKE_DONE.search(folded(name))]):
        run.listener.warn(
            f"{quoted(alike[0])} was not used. If it marks the end of an episode, name it with {option('done')}."
        )
    return names


def read_transitions(table: Table, given: LogColumns, run: Run) -> LoggedTransitions:
    """Read a log, and number its states and actions. Rows with no state, action or reward are left out."""
    names = _column_names(table, given, run)
    cells = load(table, names.all(), run, as_typed=set(names.all()) - {names.reward})
    rows = len(cells[names.action])

    # A state and its successor are typed together, so that they are spelled alike.
    typed = [
        infer_categories(concatenated_cells([cells[state], cells[next_state]]))
        for state, next_state in zip(names.state, names.next_state, strict=True)
    ]
    codes = np.array([column.codes for _, column, _ in typed], np.int32)  # All states, and then all successors.
    _, actions, _ = infer_categories(cells[names.action])
    rewards = _rewards(cells[names.reward], table.types.get(names.reward), run)
    usable = (codes[:, :rows] >= 0).all(axis=0) & (actions.codes >= 0) & ~np.isnan(rewards)
    if not usable.any():
        raise DataError(f"{table.label} has no row with a state, an action and a reward")
    if not usable.all():
        left_out = counted(rows - int(usable.sum()), "row")
        first_place = cells[names.action].place(int(usable.argmin()))
        run.listener.warn(f"left out {left_out} with no state, action or reward, first at {first_place}")

    usable_codes = codes[:, np.tile(usable, 2)]
    states = States([spec for spec, _, _ in typed], _distinct_states(usable_codes))
    state_numbers = states.find(usable_codes) % (len(states) + 1)  # A blank, -1, becomes the state after the last.
    sources, successors = state_numbers.reshape(2, -1)
    transitions = MdpTransitions(
        states=sources,
        actions=actions.codes[usable].astype(np.int64),
        successors=successors,
        rewards=rewards[usable],
        weights=np.ones(len(sources)),
    )
    done = _done_flags(cells[names.done[0]])[usable] if names.done else None
    return LoggedTransitions(transitions=transitions, done=done, states=states, actions=actions.categories)


def _distinct_states(codes: Codes) -> Codes:
    """Return the distinct combinations of codes, without those that have a missing value."""
    numbers, firsts = np.unique(state_ids(codes), return_index=True)
    return codes[:, firsts[numbers >= 0]]


def _rewards(cells: Cells, given: str | None, run: Run) -> Floats:
    if not cells.filled:
        return np.full(len(cells), np.nan)
    if typed := infer_ordered(cells, given):
        CellProblemCounts(typed.problems).report(run.listener)
    return ordered_values(cells, given, "rewards are numbers").values


def _done_flags(cells: Cells) -> Mask:
    """Parse the `done` column, in which a missing value means false."""
    spellings = [folded(text) for text in cells.distinct.texts.to_pylist()]
    if (invalid := np.array([text not in _YES and text not in _NO for text in spellings], bool)).any():
        raise cells.error(invalid, "is neither true nor false")
    return cells.distinct.per_row(np.array([text in _YES for text in spellings], bool), missing=False)
