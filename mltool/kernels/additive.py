"""Boosting an additive model's terms. A tree on one term needs only that term's histogram, so many share one.

terms: (bin_offsets, is_category, directions, widths).
    bin_offsets: (terms + 1,) each term's first bin.
    is_category, directions: (terms,) as best_split.py takes them.
    widths: (terms,) 0 for a single feature. A pair's bins are a grid, row after row, of this many columns.
trees: each term's next tree, as (nodes, leaves).
    nodes: (terms, NODE_FIELDS) as best_split.py writes them.
    leaves: (terms, 256) the leaf of each bin: one of two for a feature, and one of four quadrants for a pair.
single_bins: (chance_gain, stands_out).
    chance_gain: the most that one bin is likely to gain by noise alone.
    stands_out: (bins,) updated: whether a bin has ever been set apart from the others.

best_split.py describes `histogram` and `limits`. Values are in the histogram's units, of gradient over hessian.
"""

import numpy as np

from .best_split import row_count, try_categorical_split, try_numeric_split
from .hashing import uniform
from .nodes import HESSIAN_AND_COUNT, NODE_FIELDS


def score(gradient: int, hessian_and_count: int, limits: tuple) -> float:
    """Return what a leaf takes off the loss, or minus infinity if it has some rows but too few."""
    min_leaf, l2_penalty, count_bits = limits
    if 0 < row_count(hessian_and_count, count_bits) < min_leaf:
        return -np.inf
    return float(gradient) * float(gradient) / (float(hessian_and_count >> count_bits) + l2_penalty)


# pythran export find_quadrants(int64[], (int, int), int, (int, float, int), float, uint8[])
def find_quadrants(
    histogram: np.ndarray, bin_range: tuple, width: int, limits: tuple, draw: float, leaves: np.ndarray
) -> float:
    """Cut a pair's grid once each way, and return the gain. This is FAST (Lou et al., 2013).

    With a `draw` that is not negative, only one random cut is tried.

    leaves: (256,) written.
    """
    first, stop = bin_range
    cells = stop - first
    # The sums over each cell and all those above it and to its left.
    gradients = np.empty(cells, np.int64)
    hessians = np.empty(cells, np.int64)
    for row_start in range(0, cells, width):
        gradient = 0
        hessian = 0
        for cell in range(row_start, row_start + width):
            gradient += int(histogram[2 * (first + cell)])
            hessian += int(histogram[2 * (first + cell) + 1])
            gradients[cell] = gradient + (int(gradients[cell - width]) if row_start > 0 else 0)
            hessians[cell] = hessian + (int(hessians[cell - width]) if row_start > 0 else 0)
    best_gain = 0.0
    best_cut = cells - 1
    low = int(draw * cells) if draw >= 0.0 else 0
    for cut in range(low, low + 1 if draw >= 0.0 else cells):
        top = cut - cut % width + width - 1
        left = cells - width + cut % width
        gain = (
            score(int(gradients[cut]), int(hessians[cut]), limits)
            + score(int(gradients[top] - gradients[cut]), int(hessians[top] - hessians[cut]), limits)
            + score(int(gradients[left] - gradients[cut]), int(hessians[left] - hessians[cut]), limits)
            + score(
                int(gradients[cells - 1] - gradients[top] - gradients[left] + gradients[cut]),
                int(hessians[cells - 1] - hessians[top] - hessians[left] + hessians[cut]),
                limits,
            )
        )
        if gain > best_gain:
            best_gain = gain
            best_cut = cut
    for cell in range(cells):
        leaves[cell] = 2 * int(cell // width > best_cut // width) + int(cell % width > best_cut % width)
    return best_gain


def try_single_bin(
    histogram: np.ndarray, bin_range: tuple, limits: tuple, single_bins: tuple, best_gain: float, leaves: np.ndarray
) -> float:
    """Set one bin apart from all the others if that beats `best_gain`, and return the better gain.

    A value that is special, such as a round amount, would take very many thresholds to fit. Chance makes such bins
    too, so a bin must once have gained more than chance would.
    """
    first, stop = bin_range
    chance_gain, stands_out = single_bins
    best_bin = -1
    for index in range(first, stop):
        gain = score(int(histogram[2 * index]), int(histogram[2 * index + 1]), limits)
        if gain > best_gain and (stands_out[index] or gain > chance_gain):
            best_gain = gain
            best_bin = index
    if best_bin >= 0:
        stands_out[best_bin] = True
        for index in range(first, stop):
            leaves[index - first] = int(index == best_bin)
    return best_gain


def find_tree(
    histogram: np.ndarray,
    term: int,
    terms: tuple,
    limits: tuple,
    single_bins: tuple,
    draw: float,
    trees: tuple,
    scratch: tuple,
) -> float:
    """Record a term's best tree, and return its gain. With a `draw` that is not negative, its threshold is random."""
    bin_offsets, is_category, directions, widths = terms
    nodes, leaves = trees
    bin_range = (int(bin_offsets[term]), int(bin_offsets[term + 1]))
    if widths[term] > 0:
        return find_quadrants(histogram, bin_range, int(widths[term]), limits, draw, leaves[term])
    split = (nodes[term], leaves[term])
    if is_category[term]:
        return try_categorical_split(histogram, bin_range, term, split, limits, 0.0, scratch)
    if draw >= 0.0:  # It may go against a constraint, as far as `add_tree` allows.
        return try_numeric_split(histogram, bin_range, term, split, limits, 0, 0.0, draw)
    gain = try_numeric_split(histogram, bin_range, term, split, limits, int(directions[term]), 0.0, draw)
    if directions[term] != 0:
        return gain
    return try_single_bin(histogram, bin_range, limits, single_bins, gain, leaves[term])


def monotone_fraction(
    table: np.ndarray, bin_range: tuple, direction: int, leaves: np.ndarray, values: np.ndarray
) -> float:
    """Return how much of a tree a monotone shape can take: all, or as much as levels the shape at the threshold.

    Without such steps back, noise could only ever make the shape steeper.
    """
    first, stop = bin_range
    for index in range(first + 2, stop):
        change = direction * (values[leaves[index - first]] - values[leaves[index - first - 1]])
        if change < 0.0:
            return min(max(direction * (table[index] - table[index - 1]), 0.0) / -change, 1.0)
    return 1.0


def add_tree(
    histogram: np.ndarray, term: int, terms: tuple, limits: tuple, rate: float, leaves: np.ndarray, table: np.ndarray
) -> None:
    """Add a tree's shrunken values to `table`, and move the term's gradients as their hessians predict.

    The values are centred, so that the gradients go on summing to zero.
    """
    bin_offsets, is_category, directions, _ = terms
    _, l2_penalty, count_bits = limits
    first, stop = int(bin_offsets[term]), int(bin_offsets[term + 1])
    gradients = np.zeros(4, np.int64)
    hessians = np.zeros(4, np.int64)
    for index in range(first, stop):
        gradients[leaves[index - first]] += histogram[2 * index]
        hessians[leaves[index - first]] += histogram[2 * index + 1] >> count_bits
    values = np.empty(4)
    weighted_sum = 0.0
    total_hessian = 1.0
    for leaf in range(4):
        values[leaf] = -rate * float(gradients[leaf]) / (float(hessians[leaf]) + l2_penalty)
        weighted_sum += values[leaf] * float(hessians[leaf])
        total_hessian += float(hessians[leaf])
    mean = weighted_sum / total_hessian
    fraction = 1.0
    if directions[term] != 0:
        fraction = monotone_fraction(table, (first, stop), int(directions[term]), leaves, values)
    for index in range(first, stop):
        # An empty bin follows its neighbours, unless it has none: a category, or the missing values.
        if histogram[2 * index + 1] != 0 or (index > first and not is_category[term]):
            value = fraction * (values[leaves[index - first]] - mean)
            table[index] += value
            histogram[2 * index] += int(value * float(histogram[2 * index + 1] >> count_bits))


def fit_intercept(histogram: np.ndarray, bin_offsets: np.ndarray, count_bits: int, table: np.ndarray) -> int:
    """Take the mean gradient out of every term, and give its value to the first. Return the sum of hessian and count."""
    gradient = 0
    hessian_and_count = 0
    for index in range(int(bin_offsets[1])):
        gradient += int(histogram[2 * index])
        hessian_and_count += int(histogram[2 * index + 1])
    value = -float(gradient) / (float(hessian_and_count >> count_bits) + 1.0)
    for index in range(len(table)):
        histogram[2 * index] += int(value * float(histogram[2 * index + 1] >> count_bits))
        table[index] += value if index < bin_offsets[1] else 0.0
    return hessian_and_count


# pythran export grow_trees(int64[], (int64[], bool[], int64[], int64[]), (int, float, int), (float, bool[]), (int, float, float, int), float64[])
def grow_trees(
    histogram: np.ndarray, terms: tuple, limits: tuple, single_bins: tuple, schedule: tuple, table: np.ndarray
) -> None:
    """Grow many trees from one histogram, and add them to the table.

    In each cycle, every term gets a tree at a random threshold, which smooths it; categories have no threshold, and
    get their best tree. As many trees then go, one by one, to the term that gains most.

    histogram: updated.
    schedule: (cycles, the learning rate of random trees, that of the best trees, a seed).
    table: (bins,) updated: the values of all the terms.
    """
    bin_offsets, is_category, _, _ = terms
    cycles, random_rate, best_rate, seed = schedule
    count = len(is_category)
    nodes = np.zeros((count, NODE_FIELDS), np.int64)
    leaves = np.zeros((count, 256), np.uint8)
    scratch = (np.empty(256, np.int64), np.empty(256), np.empty(512, np.int64))
    gains = np.zeros(count)
    hessian_and_count = fit_intercept(histogram, bin_offsets, limits[2], table)
    for term in range(count):
        nodes[term, HESSIAN_AND_COUNT] = int(hessian_and_count)
    for cycle in range(cycles):
        for term in range(count):
            draw = uniform(seed, cycle * count + term)
            if find_tree(histogram, term, terms, limits, single_bins, draw, (nodes, leaves), scratch) > 0.0:
                add_tree(histogram, term, terms, limits, random_rate, leaves[term], table)
            gains[term] = find_tree(histogram, term, terms, limits, single_bins, -1.0, (nodes, leaves), scratch)
        for _ in range(count):
            best = int(np.argmax(gains))
            if gains[best] > 0.0:
                add_tree(histogram, best, terms, limits, best_rate, leaves[best], table)
                gains[best] = find_tree(histogram, best, terms, limits, single_bins, -1.0, (nodes, leaves), scratch)


# pythran export take_step((uint64[:,:] order(C), uint8[:,:] order(C), float32[:,:] order(C), uint32[:,:] order(C), int64[:,:] order(C)), int, float, int64[], float64[], float64[])
def take_step(
    shard: tuple, output: int, gradient_scale: float, bin_offsets: np.ndarray, step: np.ndarray, scores: np.ndarray
) -> float:
    """Add to the scores the fraction of a step that lowers the loss most, and return that fraction.

    Correlated terms have all fitted the same gradients, so together they overshoot.

    shard: as shard_rows.py describes it. Its gradients are divided by `gradient_scale`.
    step: (bins,) in the scores' units.
    scores: (rows,) updated.
    """
    packed_bins, _, derivatives, _, _ = shard
    changes = np.zeros(len(scores))
    for term in range(len(bin_offsets) - 1):
        first = int(bin_offsets[term])
        word = term // 8
        shift = np.uint64(8 * (term % 8))
        for row in range(len(scores)):
            changes[row] += step[first + (int(packed_bins[row, word] >> shift) & 255)]
    slope = 0.0
    curvature = 0.0
    inverse_scale = 1.0 / gradient_scale
    for row in range(len(scores)):
        change = changes[row] * inverse_scale
        slope += float(derivatives[output, 2 * row]) * change
        curvature += float(derivatives[output, 2 * row + 1]) * change * change
    fraction = min(max(-slope / curvature, 0.0), 1.0) if curvature > 0.0 else 0.0
    for row in range(len(scores)):
        scores[row] += fraction * changes[row]
    return fraction
