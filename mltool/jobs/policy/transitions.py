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

USUAL_NAMES = {
    "state": ["state", "s", "current state", "observation", "obs"],
    "action": ["action", "a"],
    "reward": ["reward", "r"],
    "next-state": ["next state", "nextstate", "state next", "new state", "next", "s'", "next observation", "next obs"],
    "done": ["done", "terminal", "terminated", "is done", "is terminal", "ended", "finished"],
}
_LIKE_DONE = re.compile(r"done|termin|final|finish|last$|over$|(^|[^a-z])end(ed|s)?$")
_YES, _NO = {"1", "true", "t", "yes", "y"}, {"0", "false", "f", "no", "n", *MISSING_NUMBER}


class Transitions(NamedTuple):
    moves: MdpTransitions  # A successor that the log leaves blank is the state after the last.
    done: Mask | None
    states: States
    actions: list[str]


def _find(table: Table, role: str, given: list[str] | str | None) -> list[str]:
    if given:
        return table.columns([given] if isinstance(given, str) else given)
    names, place = [name for name in map(table.find, USUAL_NAMES[role]) if name], list(USUAL_NAMES).index(role)
    if table.options.header is False and not table.options.columns and len(table.names) in (4, 5):
        names = table.names[place:]
    if not names and role != "done":
        raise DataError(f"{table.label} has no {role} column. Name one with --{role}: {listed(table.names, 12)}.")
    return names[:1]


def read_transitions(table: Table, given: LogColumns, run: Run) -> Transitions:
    asked = (given.state, given.action, given.reward, given.next_state, given.done)
    state, [action], [reward], following, done = (_find(table, *pair) for pair in zip(USUAL_NAMES, asked, strict=True))
    names = [*state, action, reward, *following, *done]
    if len(state) != len(following) or len(set(names)) < len(names):
        raise UsageError(
            f"{option('state')} and {option('next_state')} must name as many columns, and no column can have two parts"
        )
    if not done and (alike := [one for one in table.names if one not in names and _LIKE_DONE.search(folded(one))]):
        run.listener.warn(
            f"{quoted(alike[0])} was not used. If it marks the end of an episode, name it with {option('done')}."
        )
    cells = load(table, names, run, as_typed=set(names) - {reward})
    rows = len(cells[action])

    # A state and its successor are typed together, so that they are spelled alike.
    typed = [
        infer_categories(concatenated_cells([cells[one], cells[later]]))
        for one, later in zip(state, following, strict=True)
    ]
    codes = np.array([column.codes for _, column, _ in typed], np.int32)
    actions, rewards = infer_categories(cells[action])[1], _rewards(cells[reward], table.types.get(reward), run)
    usable = (codes[:, :rows] >= 0).all(axis=0) & (actions.codes >= 0) & ~np.isnan(rewards)
    if not usable.any():
        raise DataError(f"{table.label} has no row with a state, an action and a reward")
    if not usable.all():
        left, first = counted(rows - int(usable.sum()), "row"), cells[action].place(int(usable.argmin()))
        run.listener.warn(f"left out {left} with no state, action or reward, first at {first}")

    kept = codes[:, np.tile(usable, 2)]
    states = States([spec for spec, _, _ in typed], _distinct(kept))
    places = states.find(kept) % (len(states) + 1)
    here, there = places.reshape(2, -1)
    moves = MdpTransitions(here, actions.codes[usable].astype(np.int64), there, rewards[usable], np.ones(len(here)))
    return Transitions(moves, _ends(cells[done[0]])[usable] if done else None, states, actions.categories)


def _distinct(codes: Codes) -> Codes:
    numbers, firsts = np.unique(state_ids(codes), return_index=True)
    return codes[:, firsts[numbers >= 0]]


def _rewards(cells: Cells, given: str | None, run: Run) -> Floats:
    if not cells.filled:
        return np.full(len(cells), np.nan)
    if typed := infer_ordered(cells, given):
        CellProblemCounts(typed.problems).report(run.listener)
    return ordered_values(cells, given, "rewards are numbers").values


def _ends(cells: Cells) -> Mask:
    spellings = [folded(text) for text in cells.distinct.texts.to_pylist()]
    if (strange := np.array([text not in _YES and text not in _NO for text in spellings], bool)).any():
        raise cells.error(strange, "is neither true nor false")
    return cells.distinct.per_row(np.array([text in _YES for text in spellings], bool), False)
