"""A maze as a problem to solve, and its policy drawn as arrows."""

import numpy as np

from mltool.algorithms.reinforcement.gridworld import ACTIONS, gridworld
from mltool.jobs.policy.problem import PolicyProblem
from mltool.modelfile.policy import PolicyModel, States
from mltool.options.reading import FileShape
from mltool.tables.cells.categories import CategorySpec
from mltool.tables.maze import Maze

ARROWS = "^>v<"  # One for each of `ACTIONS`.
COLUMNS = ["row", "column"]


def maze_problem(maze: Maze, discount: float) -> PolicyProblem:
    """Return a maze as a problem whose states are named by their row and column, from 1."""
    mdp, coordinates = gridworld(maze, discount)
    columns = [
        CategorySpec(name, [str(index + 1) for index in range(size)])
        for name, size in zip(COLUMNS, maze.grid.shape, strict=True)
    ]
    states = States(columns, coordinates)
    return PolicyProblem(
        mdp=mdp,
        states=states,
        known=np.ones(len(states), bool),
        actions=ACTIONS,
        file=FileShape(COLUMNS, header=True, na=[]),
    )


def arrows(maze: Maze, model: PolicyModel) -> list[str]:
    """Return the maze's rows, with an arrow for the chosen action in every cell that has one."""
    grid = maze.grid.copy()
    acting = model.choices >= 0
    grid[tuple(model.states.codes[:, acting])] = np.array(list(ARROWS))[model.choices[acting]]
    return ["".join(row) for row in grid.tolist()]
