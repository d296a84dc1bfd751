"""Monotone constraints on the leaves of one tree.

Two leaves are ordered if a row can move from one to the other by a change in one constrained feature alone. The
nearest values that keep every such order are an isotonic regression on a graph.

A leaf's region has, for each feature that the tree uses, a bit for each bin that can reach it. Bin 0 is for missing
values.
"""

import numpy as np

from .nodes import FEATURE, LEFT

SWEEPS = 30


def find_regions(nodes: np.ndarray, goes_left: np.ndarray, places: np.ndarray, used: int) -> np.ndarray:
    """Return each node's region, with four words for each of the `used` features. `places` numbers those."""
    regions = np.full((len(nodes), 4 * used), -1, np.int64)
    for node in range(len(nodes)):
        left = int(nodes[node, LEFT])
        if left > 0:
            for word in range(4 * used):
                regions[left, word] = regions[node, word]
                regions[left + 1, word] = regions[node, word]
            for word in range(4):
                regions[left, 4 * places[nodes[node, FEATURE]] + word] &= goes_left[node, word]
                regions[left + 1, 4 * places[nodes[node, FEATURE]] + word] &= ~goes_left[node, word]
    return regions


def differ_only_in(first: np.ndarray, second: np.ndarray, place: int) -> bool:
    """Return whether two regions overlap in every feature but one, in which each has more than missing values."""
    for start in range(0, len(first), 4):
        common = 0
        for word in range(start, start + 4):
            common |= first[word] & second[word]
        if common == 0 and start != 4 * place:
            return False
    return has_values(first, 4 * place) and has_values(second, 4 * place)


def has_values(region: np.ndarray, start: int) -> bool:
    """Return whether a feature's four words have a bin other than that of the missing values."""
    return ((region[start] & ~1) | region[start + 1] | region[start + 2] | region[start + 3]) != 0


def leaves_under(nodes: np.ndarray, top: int) -> list:
    """Return the leaves of a subtree."""
    found = [top]
    position = 0
    while position < len(found):
        left = int(nodes[found[position], LEFT])
        if left > 0:
            found[position] = left
            found.append(left + 1)
        else:
            position += 1
    return found


def ordered_pairs(nodes: np.ndarray, goes_left: np.ndarray, directions: np.ndarray) -> list:
    """Return the pairs of leaves of which the first may not be above the second."""
    places = np.full(len(directions), -1, np.int64)
    used = 0
    for node in range(len(nodes)):
        if nodes[node, LEFT] > 0 and places[nodes[node, FEATURE]] < 0:
            places[nodes[node, FEATURE]] = used
            used += 1
    regions = find_regions(nodes, goes_left, places, used)
    pairs = []
    for node in range(len(nodes)):
        left = int(nodes[node, LEFT])
        feature = int(nodes[node, FEATURE])
        if left > 0 and directions[feature] != 0:
            higher = leaves_under(nodes, left + 1 if directions[feature] > 0 else left)
            for low in leaves_under(nodes, left if directions[feature] > 0 else left + 1):
                for high in higher:
                    if differ_only_in(regions[low], regions[high], int(places[feature])):
                        pairs.append((low, high))
    return pairs


# pythran export order_leaves(int64[:,:] order(C), int64[:,:] order(C), int64[], float64[], float64[])
def order_leaves(
    nodes: np.ndarray, goes_left: np.ndarray, directions: np.ndarray, weights: np.ndarray, values: np.ndarray
) -> None:
    """Move the leaves' values as little as the constraints allow, by weighted least squares.

    nodes: (nodes, NODE_FIELDS) as nodes.py lays them out.
    goes_left: (nodes, 4) a bit for each bin of a node's split feature that goes left.
    directions: (features,) 1 where the tree may only rise, -1 where it may only fall, and otherwise 0.
    weights: (nodes,) above zero.
    values: (nodes,) updated in the leaves.
    """
    pairs = ordered_pairs(nodes, goes_left, directions)
    multipliers = np.zeros(len(pairs))
    for _ in range(SWEEPS):  # Coordinate ascent on the dual (Hildreth, 1957).
        for index in range(len(pairs)):
            low, high = pairs[index]
            if values[low] > values[high] or multipliers[index] > 0.0:
                step = max((values[low] - values[high]) / (1 / weights[low] + 1 / weights[high]), -multipliers[index])
                multipliers[index] += step
                values[low] -= step / weights[low]
                values[high] += step / weights[high]
    # That only nears the answer. The mean of the least valid values above it and the greatest below is exactly valid.
    above = np.copy(values)
    below = np.copy(values)
    is_changing = True
    while is_changing:
        is_changing = False
        for low, high in pairs:
            if above[low] > above[high] or below[low] > below[high]:
                above[high] = max(above[low], above[high])
                below[low] = min(below[low], below[high])
                is_changing = True
    for node in range(len(values)):
        values[node] = (above[node] + below[node]) / 2
