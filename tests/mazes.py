"""Random mazes, and their shortest paths by breadth-first search."""

import random

STEPS = [(-1, 0), (0, 1), (1, 0), (0, -1)]


def random_maze(side, seed):
    """Winding corridors, with up to a third of the inner walls then knocked down. `side` is odd."""
    chance, grid, trail = random.Random(seed), [["#"] * side for _ in range(side)], [(1, 1)]
    grid[1][1] = "S"
    while trail:
        row, column = trail[-1]
        ahead = [(row + 2 * down, column + 2 * across) for down, across in STEPS]
        if fresh := [(r, c) for r, c in ahead if 0 < r < side and 0 < c < side and grid[r][c] == "#"]:
            r, c = chance.choice(fresh)
            grid[r][c] = grid[(r + row) // 2][(c + column) // 2] = "."
            trail.append((r, c))
        else:
            trail.pop()
    for _ in range(seed % 4 * side * side // 9):
        r, c = chance.randrange(1, side - 1), chance.randrange(2, side - 1)
        grid[r][c] = "."
    grid[-2][-2] = "G"
    return "".join("".join(row) + "\n" for row in grid)


def shortest_steps(maze):
    grid, steps, queue = maze.splitlines(), {(1, 1): 0}, [(1, 1)]
    for row, column in queue:
        if grid[row][column] == "G":
            return steps[row, column]
        for cell in ((row + down, column + across) for down, across in STEPS):
            if grid[cell[0]][cell[1]] != "#" and cell not in steps:
                steps[cell] = steps[row, column] + 1
                queue.append(cell)
    return None
