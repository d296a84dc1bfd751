"""What a shard does with its own rows while a tree grows: sample, partition, and sum into histograms.

A shard is (words, columns, sums, rows, spans). `words` packs each row's bins eight to a word, for
histograms; `columns` holds the same bins by feature, for partitioning. `rows` is two buffers, in which
parents and children take turns, and `spans` has each node's start, stop and buffer.
"""

import numpy as np

from .hashing import uniform
from .nodes import FEATURE, LEFT, SMALLER

TILE = 2048


def add_word(words: np.ndarray, sums: np.ndarray, count: int, offsets: np.ndarray, histogram: np.ndarray) -> None:
    """Eight features at a time keep their histograms in the first-level cache."""
    starts = (offsets[0], offsets[1], offsets[2], offsets[3], offsets[4], offsets[5], offsets[6], offsets[7])
    for position in range(count):
        word, gradient, mass = words[position], sums[position, 0], sums[position, 1]
        for feature in range(8):
            cell = starts[feature] + (int(word >> np.uint64(8 * feature)) & 255)
            # Both loads before both stores, so that the compiler makes one vector add of them.
            new_gradient, new_mass = histogram[cell, 0] + gradient, histogram[cell, 1] + mass
            histogram[cell, 0], histogram[cell, 1] = new_gradient, new_mass


def sum_node(shard: tuple, node: int, offsets: np.ndarray, histogram: np.ndarray) -> None:
    """Gathering a tile first lets the CPU overlap the cache misses of scattered rows."""
    words, _, sums, rows, spans = shard
    start, stop, side = int(spans[node, 0]), int(spans[node, 1]), int(spans[node, 2])
    tile_words = np.empty((words.shape[1], TILE), np.uint64)
    tile_sums = np.empty((TILE, 2), np.int64)
    for cell in range(len(histogram)):
        histogram[cell, 0], histogram[cell, 1] = 0, 0
    for first in range(start, stop, TILE):
        count = min(TILE, stop - first)
        for position in range(count):
            row = rows[side, np.uint64(first + position)]
            tile_sums[position, 0], tile_sums[position, 1] = sums[row, 0], sums[row, 1]
            for word in range(words.shape[1]):
                tile_words[word, position] = words[row, word]
        for word in range(words.shape[1]):
            add_word(tile_words[word], tile_sums, count, offsets[8 * word : 8 * word + 8], histogram)


def divide(column: np.ndarray, goes_left: np.ndarray, source: np.ndarray, target: np.ndarray,
           start: int, stop: int) -> int:  # fmt: skip
    """Left rows fill `target` from the front and right rows from the back, without a branch."""
    front, back = np.uint64(start), np.uint64(stop - 1)
    for position in range(max(start, 0), stop):
        row = source[position]
        left = np.uint64(goes_left[column[row]])
        target[front], target[back] = row, row
        front += left
        back += left - np.uint64(1)
    return int(front)


def partition(shard: tuple, nodes: np.ndarray, goes_left: np.ndarray, node: int) -> None:
    _, columns, _, rows, spans = shard
    start, stop, side = int(spans[node, 0]), int(spans[node, 1]), int(spans[node, 2])
    middle = start
    if stop > start:
        middle = divide(columns[nodes[node, FEATURE]], goes_left[node], rows[side], rows[1 - side], start, stop)
    place(spans, int(nodes[node, LEFT]), start, middle, 1 - side)
    place(spans, int(nodes[node, LEFT]) + 1, middle, stop, 1 - side)


def place(spans: np.ndarray, node: int, start: int, stop: int, side: int) -> None:
    spans[node, 0], spans[node, 1], spans[node, 2] = start, stop, side


# pythran export sum_root((uint64[:,:] order(C), uint8[:,:] order(C), int64[:,2], uint32[:,:] order(C), int64[:,:] order(C)), int, float64[], float64[], (float, float, int), (int, float), int64[], int64[:,2])
def sum_root(shard: tuple, first_row: int, gradients: np.ndarray, hessians: np.ndarray, units: tuple,
             sampling: tuple, offsets: np.ndarray, histogram: np.ndarray) -> None:  # fmt: skip
    """Turn the derivatives into integers, and put the sampled rows at the front of the root."""
    _, _, sums, rows, spans = shard
    gradient_unit, hessian_unit, count_bits = units
    seed, subsample = sampling
    per_gradient, per_hessian = 1.0 / gradient_unit, 1.0 / hessian_unit
    front, back = np.uint64(0), np.uint64(len(gradients) - 1)
    for row in range(len(gradients)):
        sums[row, 0] = int(gradients[row] * per_gradient)
        sums[row, 1] = (int(hessians[row] * per_hessian + 0.5) << count_bits) + 1
        sampled = np.uint64(1)
        if subsample < 1.0:
            sampled = np.uint64(uniform(seed, first_row + row) < subsample)
        rows[0, front], rows[0, back] = row, row
        front += sampled
        back += sampled - np.uint64(1)
    place(spans, 0, 0, int(front), 0)
    sum_node(shard, 0, offsets, histogram)


# pythran export sum_children((uint64[:,:] order(C), uint8[:,:] order(C), int64[:,2], uint32[:,:] order(C), int64[:,:] order(C)), int64[:,:] order(C), uint8[:,:] order(C), int64[], int, int, int64[], int64[:,:,2])
def sum_children(shard: tuple, nodes: np.ndarray, goes_left: np.ndarray, parents: np.ndarray, asked: int,
                 size: int, offsets: np.ndarray, histograms: np.ndarray) -> None:  # fmt: skip
    """Split the rows of each parent and, unless the tree has reached its full size, sum its smaller child."""
    for index in range(asked):
        partition(shard, nodes, goes_left, int(parents[index]))
        if size < len(nodes):
            sum_node(shard, int(nodes[parents[index], SMALLER]), offsets, histograms[index])


def add_leaves(shard: tuple, nodes: np.ndarray, values: np.ndarray, scores: np.ndarray) -> None:
    _, _, _, rows, spans = shard
    for node in range(len(nodes)):
        if nodes[node, LEFT] == 0:
            members, value = rows[spans[node, 2]], values[node]
            for position in range(max(int(spans[node, 0]), 0), int(spans[node, 1])):
                scores[members[position]] += value


# pythran export add_tree((uint64[:,:] order(C), uint8[:,:] order(C), int64[:,2], uint32[:,:] order(C), int64[:,:] order(C)), int64[:,:] order(C), uint8[:,:] order(C), float64[], bool, float64[])
def add_tree(shard: tuple, nodes: np.ndarray, goes_left: np.ndarray, values: np.ndarray, grew_here: bool,
             scores: np.ndarray) -> None:  # fmt: skip
    """Add the finished tree to the scores. Rows that took no part in growing it descend it now."""
    _, _, _, rows, spans = shard
    if grew_here:
        add_leaves(shard, nodes, values, scores)
        place(spans, 0, int(spans[0, 1]), len(scores), 0)
    else:
        for row in range(len(scores)):
            rows[0, row] = row
        place(spans, 0, 0, len(scores), 0)
    for node in range(len(nodes)):
        if nodes[node, LEFT] > 0:
            partition(shard, nodes, goes_left, node)
    add_leaves(shard, nodes, values, scores)


# pythran export sum_sizes(float64[:,:] order(C), float64[:,:] order(C), float64[:,:] order(C))
def sum_sizes(gradients: np.ndarray, hessians: np.ndarray, sizes: np.ndarray) -> None:
    for output in range(len(gradients)):
        gradient, hessian = 0.0, 0.0
        for row in range(gradients.shape[1]):
            gradient += abs(gradients[output, row])
            hessian += hessians[output, row]
        sizes[output, 0], sizes[output, 1] = gradient, hessian
