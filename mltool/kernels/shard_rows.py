"""What a shard does with its own rows while a tree grows: sample, partition, and sum into histograms.

A shard is (words, columns, derivatives, rows, spans). `words` packs each row's bins eight to a word, for
histograms; `columns` holds the same bins by feature, for partitioning, or none if memory is short. `rows` is
two buffers, in which parents and children take turns, and `spans` has each node's start, stop and buffer.
A histogram is a gradient and a mass for each bin of each feature, in one flat array.
"""

import numpy as np

from .hashing import uniform
from .nodes import FEATURE, LEFT, SMALLER, deal

TILE = 2048


def add_word(tile: tuple, offsets: np.ndarray, first: int, features: int, cells: np.ndarray) -> None:
    """Eight features at a time keep their histograms in the first-level cache."""
    words, sums, count = tile
    starts = np.zeros(8, np.int64)
    for feature in range(features):
        starts[feature] = 2 * offsets[first + feature]
    in_registers = (starts[0], starts[1], starts[2], starts[3], starts[4], starts[5], starts[6], starts[7])
    for position in range(count):
        word, gradient, mass = words[position], sums[2 * position], sums[2 * position + 1]
        for feature in range(8):  # A fixed bound, so that the loop is unrolled.
            if feature == features:
                break
            cell = in_registers[feature] + 2 * (int(word >> np.uint64(8 * feature)) & 255)
            # Both loads come before both stores, so that the compiler makes one vector add of them.
            cells[cell], cells[cell + 1] = cells[cell] + gradient, cells[cell + 1] + mass


def quantize(pairs: np.ndarray, count: int, units: tuple, sums: np.ndarray) -> None:
    gradient_unit, hessian_unit, count_bits = units
    per_gradient, per_hessian = 1.0 / gradient_unit, 1.0 / hessian_unit
    for position in range(count):
        sums[2 * position] = int(float(pairs[2 * position]) * per_gradient)
        sums[2 * position + 1] = (int(float(pairs[2 * position + 1]) * per_hessian + 0.5) << count_bits) + 1


def sum_node(shard: tuple, node: int, output: int, units: tuple, offsets: np.ndarray, cells: np.ndarray) -> None:
    """Gathering a tile in loops that do nothing else lets the CPU overlap the cache misses of scattered rows."""
    words, _, derivatives, rows, spans = shard
    start, stop, side = int(spans[node, 0]), int(spans[node, 1]), int(spans[node, 2])
    tile_words, tile_pairs = np.empty(TILE, np.uint64), np.empty(2 * TILE, np.float32)
    tile_sums = np.empty(2 * TILE, np.int64)
    pairs, members = derivatives[output], rows[side]
    for cell in range(len(cells)):
        cells[cell] = 0
    for first in range(start, stop, TILE):
        count = min(TILE, stop - first)
        for position in range(count):
            row = int(members[first + position])
            tile_pairs[2 * position], tile_pairs[2 * position + 1] = pairs[2 * row], pairs[2 * row + 1]
            tile_words[position] = words[row, 0]
        quantize(tile_pairs, count, units, tile_sums)
        for word in range(words.shape[1]):
            if word > 0:
                gather(words, word, members, first, count, tile_words)
            features = len(offsets) - 1 - 8 * word
            if features >= 8:  # Given a constant, the compiler drops the test after each feature.
                add_word((tile_words, tile_sums, count), offsets, 8 * word, 8, cells)
            else:
                add_word((tile_words, tile_sums, count), offsets, 8 * word, features, cells)


def gather(words: np.ndarray, word: int, rows: np.ndarray, first: int, count: int, tile: np.ndarray) -> None:
    for position in range(count):
        tile[position] = words[int(rows[first + position]), word]


def divide(
    column: np.ndarray, goes_left: np.ndarray, source: np.ndarray, target: np.ndarray, start: int, stop: int
) -> int:
    front, back = start, stop - 1
    for position in range(start, stop):
        row = source[position]
        front, back = deal(row, int(goes_left[column[row]]), target, front, back)
    return front


def divide_packed(
    words: np.ndarray,
    feature: int,
    goes_left: np.ndarray,
    source: np.ndarray,
    target: np.ndarray,
    start: int,
    stop: int,
) -> int:
    front, back, word, shift = start, stop - 1, feature // 8, np.uint64(8 * (feature % 8))
    for position in range(start, stop):
        row = source[position]
        front, back = deal(row, int(goes_left[int(words[int(row), word] >> shift) & 255]), target, front, back)
    return front


def partition(shard: tuple, nodes: np.ndarray, goes_left: np.ndarray, node: int) -> None:
    words, columns, _, rows, spans = shard
    start, stop, side = int(spans[node, 0]), int(spans[node, 1]), int(spans[node, 2])
    middle = start
    if stop > start and columns.shape[1] == 0:
        middle = divide_packed(
            words, int(nodes[node, FEATURE]), goes_left[node], rows[side], rows[1 - side], start, stop
        )
    elif stop > start:
        middle = divide(columns[nodes[node, FEATURE]], goes_left[node], rows[side], rows[1 - side], start, stop)
    place(spans, int(nodes[node, LEFT]), start, middle, 1 - side)
    place(spans, int(nodes[node, LEFT]) + 1, middle, stop, 1 - side)


def place(spans: np.ndarray, node: int, start: int, stop: int, side: int) -> None:
    spans[node, 0], spans[node, 1], spans[node, 2] = start, stop, side


# pythran export sum_root((uint64[:,:] order(C), uint8[:,:] order(C), float32[:,:] order(C), uint32[:,:] order(C), int64[:,:] order(C)), int, int, (float, float, int), (int, float), int64[], int64[])
def sum_root(
    shard: tuple, first_row: int, output: int, units: tuple, sampling: tuple, offsets: np.ndarray, cells: np.ndarray
) -> None:
    """The root holds the sampled rows. The others wait behind them, for `add_tree`."""
    _, _, _, rows, spans = shard
    seed, subsample = sampling
    front, back, members = 0, rows.shape[1] - 1, rows[0]
    for row in range(rows.shape[1]):
        sampled = 1
        if subsample < 1.0:
            sampled = int(uniform(seed, first_row + row) < subsample)
        front, back = deal(row, sampled, members, front, back)
    place(spans, 0, 0, front, 0)
    sum_node(shard, 0, output, units, offsets, cells)


# pythran export sum_children((uint64[:,:] order(C), uint8[:,:] order(C), float32[:,:] order(C), uint32[:,:] order(C), int64[:,:] order(C)), int64[:,:] order(C), uint8[:,:] order(C), int64[], int, int, int, (float, float, int), int64[], int64[:,:] order(C))
def sum_children(
    shard: tuple,
    nodes: np.ndarray,
    goes_left: np.ndarray,
    parents: np.ndarray,
    asked: int,
    size: int,
    output: int,
    units: tuple,
    offsets: np.ndarray,
    histograms: np.ndarray,
) -> None:
    """Split the rows of each parent and, unless the tree has reached its full size, sum its smaller child."""
    for index in range(asked):
        partition(shard, nodes, goes_left, int(parents[index]))
        if size < len(nodes):
            sum_node(shard, int(nodes[parents[index], SMALLER]), output, units, offsets, histograms[index])


def add_leaves(shard: tuple, nodes: np.ndarray, values: np.ndarray, scores: np.ndarray) -> None:
    _, _, _, rows, spans = shard
    for node in range(len(nodes)):
        if nodes[node, LEFT] == 0:
            members, value = rows[spans[node, 2]], values[node]
            for position in range(int(spans[node, 0]), int(spans[node, 1])):
                scores[members[position]] += value


# pythran export add_tree((uint64[:,:] order(C), uint8[:,:] order(C), float32[:,:] order(C), uint32[:,:] order(C), int64[:,:] order(C)), int64[:,:] order(C), uint8[:,:] order(C), float64[], bool, float64[])
def add_tree(
    shard: tuple, nodes: np.ndarray, goes_left: np.ndarray, values: np.ndarray, grew_here: bool, scores: np.ndarray
) -> None:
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


# pythran export store_derivatives(float64[:,:] order(C), float64[:,:] order(C), float, int, float32[:,:] order(C), float64[:,:] order(C))
def store_derivatives(
    gradients: np.ndarray, hessians: np.ndarray, scale: float, first: int, derivatives: np.ndarray, sizes: np.ndarray
) -> None:
    """Keep a block's derivatives as compact pairs, and add up their sizes for each output."""
    for output in range(len(gradients)):
        pairs = derivatives[output]
        gradient_size, hessian_size = 0.0, 0.0
        for row in range(gradients.shape[1]):
            gradient, hessian = gradients[output, row] * scale, hessians[output, row]
            pairs[2 * (first + row)], pairs[2 * (first + row) + 1] = gradient, hessian
            gradient_size += abs(gradient)
            hessian_size += hessian
        sizes[output, 0] += gradient_size
        sizes[output, 1] += hessian_size
