"""Repair and local search for a selection whose gain and loads are sums over its items.

Items come sorted from the best buy to the worst, and no gain is negative. `excess` is how far each load is
over its limit, and follows every change.
"""

import numpy as np

SWAP_CANDIDATES = 40


def overload(loads: np.ndarray, excess: np.ndarray, added: int, dropped: int) -> float:
    """The total excess if one item were added and another dropped; -1 stands for none."""
    total = 0.0
    for limit in range(len(excess)):
        change = (loads[added, limit] if added >= 0 else 0.0) - (loads[dropped, limit] if dropped >= 0 else 0.0)
        total += max(0.0, excess[limit] + change)
    return total


def flip(loads: np.ndarray, excess: np.ndarray, taken: np.ndarray, item: int) -> None:
    for limit in range(len(excess)):
        excess[limit] += -loads[item, limit] if taken[item] else loads[item, limit]
    taken[item] = not taken[item]


def fill(loads: np.ndarray, excess: np.ndarray, taken: np.ndarray) -> None:
    """Add the best buys that do no harm."""
    now = overload(loads, excess, -1, -1)
    for item in range(len(taken)):
        if not taken[item] and overload(loads, excess, item, -1) <= now:
            flip(loads, excess, taken, item)
            now = overload(loads, excess, -1, -1)


def swap(gains: np.ndarray, loads: np.ndarray, excess: np.ndarray, taken: np.ndarray) -> bool:
    """Make the best exchange of one of the worst items taken for one of the best left out."""
    inside, outside = np.empty(SWAP_CANDIDATES, np.int64), np.empty(SWAP_CANDIDATES, np.int64)
    insiders, outsiders = 0, 0
    for item in range(len(taken)):
        if outsiders < SWAP_CANDIDATES and not taken[item]:
            outside[outsiders] = item
            outsiders += 1
        if insiders < SWAP_CANDIDATES and taken[len(taken) - 1 - item]:
            inside[insiders] = len(taken) - 1 - item
            insiders += 1
    least, most, best_added, best_dropped = overload(loads, excess, -1, -1), 0.0, -1, -1
    for first in range(outsiders):
        for second in range(insiders):
            added, dropped = int(outside[first]), int(inside[second])
            gain = gains[added] - gains[dropped]
            if gain > most or least > 0:
                after = overload(loads, excess, added, dropped)
                if after < least or (after == least and gain > most):
                    least, most, best_added, best_dropped = after, gain, added, dropped
    if best_added >= 0:
        flip(loads, excess, taken, best_added)
        flip(loads, excess, taken, best_dropped)
    return best_added >= 0


# pythran export repack(float64[], float64[:,:] order(C), float64[], int, bool[:,:] order(C))
def repack(gains: np.ndarray, loads: np.ndarray, empty: np.ndarray, swaps: int, selections: np.ndarray) -> None:
    """Drop the worst buys until the limits hold, then fill up (Chu and Beasley, 1998) and exchange."""
    for row in range(len(selections)):
        taken, excess = np.zeros(len(gains), np.bool_), np.copy(empty)
        for item in range(len(gains)):
            if selections[row, item]:
                flip(loads, excess, taken, item)
        for item in range(len(gains) - 1, -1, -1):
            if taken[item] and overload(loads, excess, -1, item) < overload(loads, excess, -1, -1):
                flip(loads, excess, taken, item)
        fill(loads, excess, taken)
        for _ in range(swaps):
            if not swap(gains, loads, excess, taken):
                break
            fill(loads, excess, taken)
        for item in range(len(gains)):
            selections[row, item] = taken[item]


# pythran export explore(float64[], float64[:,:] order(C), float64[], float, float, int, bool[])
def explore(
    penalties: np.ndarray, changes: np.ndarray, start: np.ndarray, bound: float, to_beat: float, steps: int,
    flipped: np.ndarray,
) -> bool:  # fmt: skip
    """A short branch and bound: which items to flip in one selection for a feasible gain above `to_beat`.

    `start` has its gain and then its excesses, and `changes` what each flip does to those. Here items come sorted
    by their penalty, which is what a flip takes off `bound`, so the likeliest flips are all tried first.
    """
    path, bounds = np.full(len(penalties) + 1, -1, np.int64), np.full(len(penalties) + 1, bound)
    totals = np.empty((len(path), len(start)))
    for column in range(len(start)):
        totals[0, column] = start[column]
    depth, found = 0, False
    while depth >= 0 and steps > 0:
        item, end = int(path[depth]) + 1, int(path[depth - 1]) if depth > 0 else len(penalties)
        if item == end or bounds[depth] - penalties[item] <= to_beat:
            depth -= 1
            continue
        path[depth], path[depth + 1], bounds[depth + 1] = item, -1, bounds[depth] - penalties[item]
        depth, steps, broken = depth + 1, steps - 1, 0
        for column in range(len(start)):
            totals[depth, column] = totals[depth - 1, column] + changes[item, column]
            broken += int(column > 0) * int(totals[depth, column] > 0)
        if broken == 0 and totals[depth, 0] > to_beat:
            to_beat, found = float(totals[depth, 0]), True
            for other in range(len(flipped)):
                flipped[other] = False
            for level in range(depth):
                flipped[int(path[level])] = True
    return found
