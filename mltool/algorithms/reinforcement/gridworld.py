"""The dynamics of a gridworld: a maze in which moves may slip sideways, and a hazard leads back to the start."""

from typing import NamedTuple

import numpy as np

from mltool.algorithms.reinforcement.mdp import Mdp, MdpTransitions
from mltool.core.arrays import Array, Codes, Ints
from mltool.core.errors import DataError
from mltool.tables.maze import FLOOR, GOAL, HAZARD, START, WALL, Maze

ACTIONS = ["up", "right", "down", "left"]  # Clockwise, so that a slip is a step along the list.


class Gridworld(NamedTuple):
    """A maze as an MDP, whose states are the cells from which a goal can be reached."""

    mdp: Mdp
    coordinates: Codes  # Two rows: each state's row and column in the maze, from 0.


def gridworld(maze: Maze, discount: float) -> Gridworld:
    """Return the MDP of a maze, or stop if no path leads from its start to a goal."""
    walled = np.pad(maze.grid, 1, constant_values=WALL)
    width = walled.shape[1]
    symbols = walled.ravel()
    strides = np.array([-width, 1, width, -1])  # What each action adds to a cell's index.
    cells = _cells_by_distance(symbols, strides)
    start = int((symbols == START).argmax())
    if start not in cells:
        raise DataError(f"in {maze.label}, no path leads from the start to a goal")
    state_of_cell = np.zeros(len(symbols), np.int64)
    state_of_cell[cells] = np.arange(len(cells))

    # A transition for each cell but a goal, each action, and each number of quarter turns by which it may slip.
    grids = np.meshgrid(cells[symbols[cells] != GOAL], np.arange(4), [0, 1, 3] if maze.slip else [0], indexing="ij")
    here, actions, turns = (grid.ravel() for grid in grids)
    ahead = here + strides[(actions + turns) % 4]
    entered = symbols[ahead]
    transitions = MdpTransitions(
        states=state_of_cell[here],
        actions=actions,
        successors=state_of_cell[np.select([entered == WALL, entered == HAZARD], [here, start], ahead)],
        rewards=np.select([entered == GOAL, entered == HAZARD], [maze.step + maze.goal, maze.hazard], maze.step),
        weights=np.where(turns, maze.slip / 2, 1 - maze.slip),
    )
    mdp = Mdp.of(transitions, (cells == start) * 1.0, discount)
    return Gridworld(mdp, np.array(np.divmod(cells, width), np.int32) - 1)


def _cells_by_distance(symbols: Array, strides: Ints) -> Ints:
    """Return the cells in breadth-first order from the goals, which is the order in which values propagate."""
    cells = np.flatnonzero(symbols == GOAL).tolist()
    steps = strides.tolist()
    is_unvisited = np.isin(symbols, [FLOOR, START]).tolist()
    for cell in cells:
        for step in steps:
            if is_unvisited[cell + step]:
                is_unvisited[cell + step] = False
                cells.append(cell + step)
    return np.array(cells)
