"""Pareto ranks and crowding. Smaller values are better, and none is NaN."""

import numpy as np


def dominates(values: np.ndarray, a: int, b: int) -> bool:
    """A twin counts too, so that a front holds each result once."""
    objective = 0
    while objective < values.shape[1] and values[a, objective] <= values[b, objective]:
        objective += 1
    return objective == values.shape[1]


# pythran export rank_fronts(float64[:,:] order(C), float64[], int64[])
def rank_fronts(values: np.ndarray, violations: np.ndarray, ranks: np.ndarray) -> None:
    """Rows come sorted by violation and then by each value, so only an earlier row can dominate."""
    for row in range(len(values)):
        rank = 0
        for other in range(row):
            if ranks[other] >= rank and (violations[other] < violations[row] or dominates(values, other, row)):
                rank = int(ranks[other]) + 1
        ranks[row] = rank


def room_around(values: np.ndarray, below: np.ndarray, above: np.ndarray, row: int) -> float:
    room = 0.0
    for objective in range(values.shape[1]):
        lower, upper = int(below[objective, row]), int(above[objective, row])
        room += np.inf if lower < 0 or upper < 0 else values[upper, objective] - values[lower, objective]
    return room


# pythran export thin(float64[:,:] order(C), int64[:,:] order(C), int, float64[])
def thin(values: np.ndarray, orders: np.ndarray, keep: int, crowding: np.ndarray) -> None:
    """Write each row's crowding distance, or -1 for those dropped to leave `keep`.

    The most crowded row goes and its neighbours are measured again, which spreads a front more evenly than
    dropping all at once (Kukkonen and Deb, 2006). `orders` sorts the rows by each of the scaled objectives.
    """
    count = len(values)
    below, above = np.full(orders.shape, -1, np.int64), np.full(orders.shape, -1, np.int64)
    for objective in range(len(orders)):
        for place in range(1, count):
            lower, upper = int(orders[objective, place - 1]), int(orders[objective, place])
            above[objective, lower], below[objective, upper] = upper, lower
    for row in range(count):
        crowding[row] = room_around(values, below, above, row)
    for _ in range(count - keep):
        worst = -1
        for row in range(count):
            if crowding[row] >= 0 and (worst < 0 or crowding[row] < crowding[worst]):
                worst = row
        crowding[worst] = -1.0
        for objective in range(len(orders)):
            lower, upper = int(below[objective, worst]), int(above[objective, worst])
            if lower >= 0:
                above[objective, lower] = upper
                crowding[lower] = room_around(values, below, above, lower)
            if upper >= 0:
                below[objective, upper] = lower
                crowding[upper] = room_around(values, below, above, upper)
