"""A maze as a world, and a policy as arrows on it."""

import numpy as np

from mltool.algorithms.reinforcement.mdp import Mdp, MdpTransitions
from mltool.core.arrays import Array, Ints
from mltool.core.errors import DataError
from mltool.jobs.policy.problem import PolicyProblem
from mltool.modelfile.policy import PolicyModel, States
from mltool.options.reading import FileShape
from mltool.tables.cells.categories import CategorySpec
from mltool.tables.maze import FLOOR, GOAL, HAZARD, START, WALL, Maze

ACTIONS = ["up", "right", "down", "left"]  # Clockwise, so that a slip is a step along the list.
ARROWS = "^>v<"
COLUMNS = ["row", "column"]


def maze_problem(maze: Maze, discount: float) -> PolicyProblem:
    walled = np.pad(maze.grid, 1, constant_values=WALL)
    symbols, strides = walled.ravel(), np.array([-walled.shape[1], 1, walled.shape[1], -1])
    cells, start = _cells_by_distance(symbols, strides), int((symbols == START).argmax())
    if start not in cells:
        raise DataError(f"in {maze.label}, no path leads from the start to a goal")
    numbers = np.zeros(len(symbols), np.int64)
    numbers[cells] = np.arange(len(cells))

    grids = np.meshgrid(cells[symbols[cells] != GOAL], np.arange(4), [0, 1, 3] if maze.slip else [0], indexing="ij")
    here, actions, turns = (grid.ravel() for grid in grids)
    ahead = here + strides[(actions + turns) % 4]
    met = symbols[ahead]
    moves = MdpTransitions(
        numbers[here],
        actions,
        numbers[np.select([met == WALL, met == HAZARD], [here, start], ahead)],
        np.select([met == GOAL, met == HAZARD], [maze.step + maze.goal, maze.hazard], maze.step),
        np.where(turns, maze.slip / 2, 1 - maze.slip),
    )
    columns = [
        CategorySpec(name, [str(place + 1) for place in range(size)])
        for name, size in zip(COLUMNS, maze.grid.shape, strict=True)
    ]
    states = States(columns, np.array(np.divmod(cells, walled.shape[1]), np.int32) - 1)
    world = Mdp.of(moves, (cells == start) * 1.0, discount)
    return PolicyProblem(world, states, np.ones(len(cells), bool), ACTIONS, FileShape(COLUMNS, True, []))


def _cells_by_distance(symbols: Array, strides: Ints) -> Ints:
    """Those from which a goal can be reached, nearest first: the order in which values spread."""
    cells, steps = np.flatnonzero(symbols == GOAL).tolist(), strides.tolist()
    is_new = np.isin(symbols, [FLOOR, START]).tolist()
    for cell in cells:
        for step in steps:
            if is_new[cell + step]:
                is_new[cell + step] = False
                cells.append(cell + step)
    return np.array(cells)


def arrows(maze: Maze, model: PolicyModel) -> list[str]:
    """The maze's rows, with the chosen move in every cell that has one."""
    grid, acting = maze.grid.copy(), model.choices >= 0
    grid[tuple(model.states.codes[:, acting])] = np.array(list(ARROWS))[model.choices[acting]]
    return ["".join(row) for row in grid.tolist()]
