"""Repair and local search for the multidimensional knapsack problem.

A selection's gain and its load on each constraint are sums over its items. `excess` is how far each load is over
its limit, and follows every change.
"""

import numpy as np

SWAP_CANDIDATES = 40


def total_violation(loads: np.ndarray, excess: np.ndarray, added: int, dropped: int) -> float:
    """Return the total excess if one item were added and another dropped; -1 stands for none."""
    total = 0.0
    for constraint in range(len(excess)):
        change = (loads[added, constraint] if added >= 0 else 0.0) - (
            loads[dropped, constraint] if dropped >= 0 else 0.0
        )
        total += max(0.0, excess[constraint] + change)
    return total


def flip(loads: np.ndarray, excess: np.ndarray, taken: np.ndarray, item: int) -> None:
    """Add an item that is left out, or drop one that is taken."""
    for constraint in range(len(excess)):
        excess[constraint] += -loads[item, constraint] if taken[item] else loads[item, constraint]
    taken[item] = not taken[item]


def fill_greedily(loads: np.ndarray, excess: np.ndarray, taken: np.ndarray) -> None:
    """Add each item, from the most efficient, that does not raise the violation."""
    violation = total_violation(loads, excess, -1, -1)
    for item in range(len(taken)):
        if not taken[item] and total_violation(loads, excess, item, -1) <= violation:
            flip(loads, excess, taken, item)
            violation = total_violation(loads, excess, -1, -1)


def make_best_swap(gains: np.ndarray, loads: np.ndarray, excess: np.ndarray, taken: np.ndarray) -> bool:
    """Exchange one of the worst items taken for one of the best left out, and return whether any exchange helped."""
    droppable = np.empty(SWAP_CANDIDATES, np.int64)
    addable = np.empty(SWAP_CANDIDATES, np.int64)
    droppable_count = 0
    addable_count = 0
    for item in range(len(taken)):
        if addable_count < SWAP_CANDIDATES and not taken[item]:
            addable[addable_count] = item
            addable_count += 1
        if droppable_count < SWAP_CANDIDATES and taken[len(taken) - 1 - item]:
            droppable[droppable_count] = len(taken) - 1 - item
            droppable_count += 1
    best_violation = total_violation(loads, excess, -1, -1)
    best_gain = 0.0
    best_added = -1
    best_dropped = -1
    for first in range(addable_count):
        for second in range(droppable_count):
            added = int(addable[first])
            dropped = int(droppable[second])
            gain = gains[added] - gains[dropped]
            if gain > best_gain or best_violation > 0:
                after = total_violation(loads, excess, added, dropped)
                if after < best_violation or (after == best_violation and gain > best_gain):
                    best_violation = after
                    best_gain = gain
                    best_added = added
                    best_dropped = dropped
    if best_added >= 0:
        flip(loads, excess, taken, best_added)
        flip(loads, excess, taken, best_dropped)
    return best_added >= 0


# pythran export repack(float64[], float64[:,:] order(C), float64[], int, bool[:,:] order(C))
def repack(
    gains: np.ndarray, loads: np.ndarray, empty_excess: np.ndarray, max_swaps: int, selections: np.ndarray
) -> None:
    """Repair selections: drop the worst items until the limits hold, fill up (Chu and Beasley, 1998), and exchange.

    gains: (items,) none negative. Items come sorted by efficiency (gain for their loads), the best first.
    loads: (items, constraints).
    empty_excess: (constraints,) the excess of the empty selection.
    selections: (selections, items) updated.
    """
    for row in range(len(selections)):
        taken = np.zeros(len(gains), np.bool_)
        excess = np.copy(empty_excess)
        for item in range(len(gains)):
            if selections[row, item]:
                flip(loads, excess, taken, item)
        for item in range(len(gains) - 1, -1, -1):
            if taken[item] and total_violation(loads, excess, -1, item) < total_violation(loads, excess, -1, -1):
                flip(loads, excess, taken, item)
        fill_greedily(loads, excess, taken)
        for _ in range(max_swaps):
            if not make_best_swap(gains, loads, excess, taken):
                break
            fill_greedily(loads, excess, taken)
        for item in range(len(gains)):
            selections[row, item] = taken[item]
