"""Growing one tree from histograms, best leaves first.

A tree is (nodes, gains, goes_left, histograms). `sums[i]` is the histogram of the i-th node that the shards were
asked for. The steps here see only those sums, never the rows behind them.
"""

import numpy as np

from .best_split import find_split, row_count
from .nodes import GRADIENT, LEFT, LEFT_GRADIENT, LEFT_MASS, MASS, SLOT, SMALLER
from .shard_rows import partition, sum_node, sum_root

# One round splits several leaves, to spare the shards round trips, but only those nearly as good as the best.
CLOSE_TO_BEST = 0.3


def new_scratch() -> tuple:
    return np.empty(256, np.int64), np.empty(256, np.float64), np.empty(512, np.int64)


def store(histogram: np.ndarray, sums: np.ndarray) -> None:
    for cell in range(len(histogram)):
        histogram[cell] = sums[cell]


def subtract(histogram: np.ndarray, part: np.ndarray) -> None:
    for cell in range(len(histogram)):
        histogram[cell] -= part[cell]


def add_leaf(nodes: np.ndarray, gains: np.ndarray, node: int, gradient: int, mass: int, slot: int) -> None:
    nodes[node, GRADIENT], nodes[node, MASS], nodes[node, SLOT], nodes[node, LEFT] = gradient, mass, slot, 0
    gains[node] = 0.0


def search_children(tree: tuple, parent: int, layout: tuple, rules: tuple, units: tuple, scratch: tuple) -> None:
    """Find their best splits, once the smaller child has its histogram."""
    nodes, gains, goes_left, histograms = tree
    subtract(histograms[nodes[parent, SLOT]], histograms[nodes[nodes[parent, SMALLER], SLOT]])
    for child in range(int(nodes[parent, LEFT]), int(nodes[parent, LEFT]) + 2):
        cells = histograms[nodes[child, SLOT]]
        gains[child] = find_split(cells, child, nodes[child], goes_left[child], layout, rules, units, scratch)


def choose(tree: tuple, size: int, count_bits: int, parents: np.ndarray) -> int:
    """Give children to the best leaves, list those leaves in `parents`, and return how many there are."""
    nodes, gains, _, _ = tree
    splits_left = (len(nodes) - size) // 2
    chosen, bar = 0, 0.0
    while chosen < min(len(parents), (splits_left + 2) // 3):
        best = -1
        for node in range(size):
            if nodes[node, LEFT] == 0 and gains[node] > bar and (best < 0 or gains[node] > gains[best]):
                best = node
        if best < 0:
            break
        bar = max(bar, CLOSE_TO_BEST * gains[best])
        left = size + 2 * chosen
        gradient, mass = int(nodes[best, LEFT_GRADIENT]), int(nodes[best, LEFT_MASS])
        smaller = left if 2 * row_count(mass, count_bits) <= row_count(int(nodes[best, MASS]), count_bits) else left + 1
        # The larger child inherits its parent's histogram, from which the smaller one's is subtracted.
        slot = int(nodes[best, SLOT])
        add_leaf(nodes, gains, left, gradient, mass, slot)
        add_leaf(nodes, gains, left + 1, int(nodes[best, GRADIENT]) - gradient, int(nodes[best, MASS]) - mass, slot)
        nodes[smaller, SLOT], nodes[best, LEFT], nodes[best, SMALLER] = (left + 1) // 2, left, smaller
        parents[chosen] = best
        chosen += 1
    return chosen


# pythran export plant((int64[:,:] order(C), float64[], uint8[:,:] order(C), int64[:,:] order(C)), int64[:,:] order(C), (int64[], bool[]), (int, float, float, int, bool), (float, float, int), int64[])
def plant(tree: tuple, sums: np.ndarray, layout: tuple, rules: tuple, units: tuple, parents: np.ndarray) -> int:
    """Start a tree from the shards' root histograms. Returns the number of parents to split next."""
    nodes, gains, goes_left, histograms = tree
    root = histograms[0]
    store(root, sums[0])
    gradient, mass = 0, 0
    for cell in range(int(layout[0][1])):
        gradient += int(root[2 * cell])
        mass += int(root[2 * cell + 1])
    add_leaf(nodes, gains, 0, gradient, mass, 0)
    gains[0] = find_split(root, 0, nodes[0], goes_left[0], layout, rules, units, new_scratch())
    return choose(tree, 1, units[2], parents)


# pythran export extend((int64[:,:] order(C), float64[], uint8[:,:] order(C), int64[:,:] order(C)), int, int, int64[:,:] order(C), (int64[], bool[]), (int, float, float, int, bool), (float, float, int), int64[])
def extend(
    tree: tuple, size: int, asked: int, sums: np.ndarray, layout: tuple, rules: tuple, units: tuple, parents: np.ndarray
) -> int:
    """Take in the histograms of the last round's smaller children. Returns the number of parents to split next."""
    nodes, _, _, histograms = tree
    if size == len(nodes):
        return 0
    scratch = new_scratch()
    for index in range(asked):
        parent = int(parents[index])
        store(histograms[nodes[nodes[parent, SMALLER], SLOT]], sums[index])
        search_children(tree, parent, layout, rules, units, scratch)
    return choose(tree, size, units[2], parents)


# pythran export grow_alone((int64[:,:] order(C), float64[], uint8[:,:] order(C), int64[:,:] order(C)), (uint64[:,:] order(C), uint8[:,:] order(C), float32[:,:] order(C), uint32[:,:] order(C), int64[:,:] order(C)), int, int64[:,:] order(C), (int64[], bool[]), (int, float, float, int, bool), (float, float, int), (int, float), int64[])
def grow_alone(
    tree: tuple,
    shard: tuple,
    output: int,
    sums: np.ndarray,
    layout: tuple,
    rules: tuple,
    units: tuple,
    sampling: tuple,
    parents: np.ndarray,
) -> int:
    """Every round in one call, for a table that is a single shard. Returns the number of nodes."""
    nodes, _, goes_left, histograms = tree
    sum_root(shard, 0, output, units, sampling, layout[0], sums[0])
    size, asked = 1, plant(tree, sums, layout, rules, units, parents)
    scratch = new_scratch()
    while asked > 0:
        size += 2 * asked
        for index in range(asked):
            parent = int(parents[index])
            partition(shard, nodes, goes_left, parent)
            if size < len(nodes):  # Summed in its place and searched at once, a histogram is still in cache.
                smaller = int(nodes[parent, SMALLER])
                sum_node(shard, smaller, output, units, layout[0], histograms[nodes[smaller, SLOT]])
                search_children(tree, parent, layout, rules, units, scratch)
        asked = choose(tree, size, units[2], parents)
    return size
