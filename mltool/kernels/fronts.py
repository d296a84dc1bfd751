"""Non-dominated sorting and crowding distances, as in NSGA-II. Smaller values are better, and none is NaN."""

import numpy as np


def dominates(values: np.ndarray, a: int, b: int) -> bool:
    """Return whether row `a` is nowhere worse than `b`. An equal row counts, so that a front holds each result once."""
    objective = 0
    while objective < values.shape[1] and values[a, objective] <= values[b, objective]:
        objective += 1
    return objective == values.shape[1]


# pythran export rank_fronts(float64[:,:] order(C), float64[], int64[])
def rank_fronts(values: np.ndarray, violations: np.ndarray, ranks: np.ndarray) -> None:
    """Find each row's Pareto front.

    values: (rows, objectives) sorted by violation and then by each value, so only an earlier row can dominate.
    violations: (rows,) how far each breaks the constraints.
    ranks: (rows,) written; 0 is the best front.
    """
    for row in range(len(values)):
        rank = 0
        for other in range(row):
            if ranks[other] >= rank and (violations[other] < violations[row] or dominates(values, other, row)):
                rank = int(ranks[other]) + 1
        ranks[row] = rank


def crowding_distance(values: np.ndarray, below: np.ndarray, above: np.ndarray, row: int) -> float:
    """Return a row's crowding distance, from its neighbours below and above in each objective."""
    total = 0.0
    for objective in range(values.shape[1]):
        lower = int(below[objective, row])
        upper = int(above[objective, row])
        total += np.inf if lower < 0 or upper < 0 else values[upper, objective] - values[lower, objective]
    return total


# pythran export thin(float64[:,:] order(C), int64[:,:] order(C), int, float64[])
def thin(values: np.ndarray, orders: np.ndarray, keep: int, crowding: np.ndarray) -> None:
    """Thin a front to `keep` rows, and find their crowding distances.

    values: (rows, objectives) scaled.
    orders: (objectives, rows) the rows, sorted by each objective.
    crowding: (rows,) written; -1 for those dropped.

    The most crowded row goes and its neighbours are measured again, which spreads a front more evenly than dropping
    all at once (Kukkonen and Deb, 2006).
    """
    count = len(values)
    below = np.full(orders.shape, -1, np.int64)
    above = np.full(orders.shape, -1, np.int64)
    for objective in range(len(orders)):
        for place in range(1, count):
            lower, upper = int(orders[objective, place - 1]), int(orders[objective, place])
            above[objective, lower] = upper
            below[objective, upper] = lower
    for row in range(count):
        crowding[row] = crowding_distance(values, below, above, row)
    for _ in range(count - keep):
        worst = -1
        for row in range(count):
            if crowding[row] >= 0 and (worst < 0 or crowding[row] < crowding[worst]):
                worst = row
        crowding[worst] = -1.0
        for objective in range(len(orders)):
            lower = int(below[objective, worst])
            upper = int(above[objective, worst])
            if lower >= 0:
                above[objective, lower] = upper
                crowding[lower] = crowding_distance(values, below, above, lower)
            if upper >= 0:
                below[objective, upper] = lower
                crowding[upper] = crowding_distance(values, below, above, upper)
