"""A node's rows summed by the codes of one feature, and the best cut through those sums.

A code is a bin, a rank or a category; 0 is a gap. A cell holds a count, a weight, and then the weighted
sum of each output: one for each class, or the target. `table` is (cells, order, marks, marked words), and
`coded` is (codes, levels, is_category), as algorithms/trees/coded.py describes them.
"""

import math

import numpy as np

from .bits import bit_count

COUNT = 0
WEIGHT = 1
SUMS = 2

# The fields of a split.
NODE = 0
FEATURE = 1
LOW = 2  # The highest code on the left.
HIGH = 3  # The lowest code on the right; 0 in a split by categories.
GAP_LEFT = 4
SPLIT_FIELDS = 5

PROBES = 5
LEAST_PROBED_ROWS = 64
LEAST_REST = 1e-6  # A share of a weight that, found by subtraction, still has enough digits.


def new_table(levels: int, width: int) -> tuple:
    marks, marked_words = np.zeros((levels >> 6) + 1, np.uint64), np.zeros((levels >> 12) + 1, np.uint64)
    return np.zeros((levels, width)), np.zeros(levels, np.int32), marks, marked_words


def locate(coded: tuple, feature: int, node_rows: int) -> tuple:
    """A feature's first code and the step from row to row. Few rows touch less memory when read row by row."""
    features = len(coded[1])
    rows = len(coded[0]) // (2 * features)
    if 16 * node_rows < rows:
        return rows * features + feature, features
    return rows * feature, 1


def lowest_bit(word: np.uint64) -> int:
    return bit_count(~word & (word - np.uint64(1)))


def list_marked(table: tuple, levels: int) -> int:
    """Reading two layers of bits in order sorts the codes, at a cost that follows the rows, not the levels."""
    _, order, marks, marked_words = table
    count = 0
    for group in range((levels + 4095) >> 12):
        words = marked_words[group]
        marked_words[group] = 0
        while words:
            word = 64 * group + lowest_bit(words)
            words &= words - np.uint64(1)
            bits = marks[word]
            marks[word] = 0
            while bits:
                order[count] = 64 * word + lowest_bit(bits)
                bits &= bits - np.uint64(1)
                count += 1
    return count


def add_row(cells: np.ndarray, code: int, sample: tuple, position: int) -> None:
    """`sample` is (rows, weights, amounts, slots). Unpacking it for each row would cost more than the sums."""
    cells[code, COUNT] += 1.0
    cells[code, WEIGHT] += sample[1][position]
    cells[code, int(sample[3][position])] += sample[2][position]


def list_filled(table: tuple, levels: int) -> int:
    cells, order, _, _ = table
    count = 0
    for code in range(levels):
        order[count] = code
        count += int(cells[code, COUNT] > 0.0)
    return count


def tally(coded: tuple, feature: int, sample: tuple, start: int, stop: int, table: tuple) -> int:
    """Sum the rows into empty cells, list the codes that occur in rising order, and return how many do."""
    cells, _, marks, marked_words = table
    codes, levels, rows = coded[0], int(coded[1][feature]), sample[0]
    first, step = locate(coded, feature, stop - start)
    is_sparse = 2 * (stop - start) < levels
    for position in range(start, stop):
        code = int(codes[first + step * int(rows[position])])
        add_row(cells, code, sample, position)
        if is_sparse:
            marks[code >> 6] |= np.uint64(1) << np.uint64(code & 63)
            marked_words[code >> 12] |= np.uint64(1) << np.uint64((code >> 6) & 63)
    return list_marked(table, levels) if is_sparse else list_filled(table, levels)


def quick_tally(
    coded: tuple, feature: int, sample: tuple, start: int, stop: int, table: tuple, totals: np.ndarray
) -> int:
    """`tally`. A code that most rows seem to have, as where a word is absent, gets what others leave of `totals`."""
    cells, order, _, _ = table
    codes, levels, rows = coded[0], int(coded[1][feature]), sample[0]
    first, step = locate(coded, feature, stop - start)
    usual, is_common = int(codes[first + step * int(rows[start])]), stop - start >= max(LEAST_PROBED_ROWS, levels)
    for probe in range(1, PROBES if is_common else 0):
        is_common &= int(codes[first + step * int(rows[start + probe * (stop - start) // PROBES])]) == usual
    if is_common:
        for position in range(start, stop):
            code = int(codes[first + step * int(rows[position])])
            if code != usual:
                add_row(cells, code, sample, position)
        count = list_filled(table, levels)
        for slot in range(len(totals)):
            cells[usual, slot] = totals[slot]
            for position in range(count):
                cells[usual, slot] -= cells[int(order[position]), slot]
        count = list_filled(table, levels)
        if cells[usual, WEIGHT] > LEAST_REST * totals[WEIGHT]:
            return count
        clear(table, count)
    return tally(coded, feature, sample, start, stop, table)


def clear(table: tuple, count: int) -> None:
    cells, order, _, _ = table
    last = cells.shape[1] - 1
    for position in range(count):
        code = int(order[position])
        cells[code, COUNT], cells[code, WEIGHT], cells[code, SUMS], cells[code, last] = 0.0, 0.0, 0.0, 0.0
        for slot in range(SUMS + 1, last):  # Spared with up to two outputs, since the loop becomes a call.
            cells[code, slot] = 0.0


def x_log_x(value: float) -> float:
    return value * math.log(value) if value > 0.0 else 0.0


def share_of_purity(amount: float, entropy: bool) -> float:
    return x_log_x(amount) if entropy else amount * amount


def purity_of(shares: float, weight: float, entropy: bool) -> float:
    return shares - x_log_x(weight) if entropy else shares / weight


def purity(sums: np.ndarray, entropy: bool) -> float:
    """Higher is purer. Gini and squared error are one formula, up to a term that no split changes."""
    total = 0.0
    for slot in range(SUMS, len(sums)):
        total += share_of_purity(sums[slot], entropy)
    return purity_of(total, sums[WEIGHT], entropy)


def is_allowed(count: float, weight: float, totals: np.ndarray, min_leaf: float) -> bool:
    return min(count, totals[COUNT] - count) >= min_leaf and totals[WEIGHT] - weight > 1e-13 * weight


def best_prefix_of_two(table: tuple, first: int, stop: int, totals: np.ndarray, min_leaf: float) -> tuple:
    """`best_prefix` by squares, for one output or two, whose sums then stay in registers."""
    cells, order, _, _ = table
    last, halving = len(totals) - 1, 0.5 if len(totals) == SUMS + 1 else 1.0  # A lone output is counted twice.
    best, chosen, count, weight, one, two = -np.inf, -1, 0.0, 0.0, 0.0, 0.0
    for position in range(stop):
        code = int(order[position])
        count += cells[code, COUNT]
        weight += cells[code, WEIGHT]
        one += cells[code, SUMS]
        two += cells[code, last]
        if position >= first and is_allowed(count, weight, totals, min_leaf):
            far = (totals[SUMS] - one) ** 2 + (totals[last] - two) ** 2
            score = (one * one + two * two) / weight + far / (totals[WEIGHT] - weight)
            chosen = position if score > best else chosen
            best = max(best, score)
    return best * halving, chosen


def best_prefix(table: tuple, first: int, stop: int, totals: np.ndarray, halves: np.ndarray, rules: tuple) -> tuple:
    """Move cells to the left in order. Returns the highest purity after a position in [first, stop), and where."""
    cells, order, _, _ = table
    min_leaf, entropy = rules
    if len(totals) <= SUMS + 2 and not entropy:
        return best_prefix_of_two(table, first, stop, totals, min_leaf)
    # Deep in a tree, a node holds few of the classes.
    lefts, wholes, present, classes = halves[0], halves[1], np.empty(len(totals), np.int64), 0
    for slot in range(SUMS, len(totals)):
        present[classes], lefts[classes], wholes[classes] = slot, 0.0, totals[slot]
        classes += int(totals[slot] != 0.0)
    best, chosen, count, weight = -np.inf, -1, 0.0, 0.0
    for position in range(stop):
        code = int(order[position])
        count += cells[code, COUNT]
        weight += cells[code, WEIGHT]
        near, far, odd = 0.0, 0.0, classes & 1
        if odd:
            lefts[0] += cells[code, int(present[0])]
            near, far = lefts[0] ** 2, (wholes[0] - lefts[0]) ** 2
        for pair in range(classes >> 1):  # Two at a time, so that one addition need not wait for the last.
            at = odd + 2 * pair
            one, two = lefts[at] + cells[code, int(present[at])], lefts[at + 1] + cells[code, int(present[at + 1])]
            lefts[at], lefts[at + 1] = one, two
            near += one * one + two * two
            far += (wholes[at] - one) ** 2 + (wholes[at + 1] - two) ** 2
        if position >= first and is_allowed(count, weight, totals, min_leaf):
            if entropy:
                near, far = 0.0, 0.0
                for index in range(classes):
                    near += x_log_x(lefts[index])
                    far += x_log_x(wholes[index] - lefts[index])
            score = purity_of(near, weight, entropy) + purity_of(far, totals[WEIGHT] - weight, entropy)
            chosen = position if score > best else chosen
            best = max(best, score)
    return best, chosen


def move_gap_last(order: np.ndarray, count: int) -> None:
    for position in range(1, count):
        order[position - 1] = order[position]
    order[count - 1] = 0


def sort_by_keys(order: np.ndarray, keys: np.ndarray, count: int) -> None:
    """An insertion sort, since a feature has few categories."""
    for placed in range(1, count):
        code, key, position = order[placed], keys[placed], placed
        while position > 0 and keys[position - 1] > key:
            order[position], keys[position] = order[position - 1], keys[position - 1]
            position -= 1
        order[position], keys[position] = code, key
