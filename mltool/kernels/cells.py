"""A node's rows summed by the codes of one feature, and the best cut through those sums.

A code is a bin, a rank or a category; 0 is a gap. A cell holds a count, a weight, and then the weighted
sum of each output: one for each class, or the target. `table` is (cells, order, marks, marked words).
"""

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


def tally(column: np.ndarray, levels: int, sample: tuple, start: int, stop: int, table: tuple) -> int:
    """Sum the rows into empty cells, list the codes that occur in rising order, and return how many do."""
    rows, weights, amounts, slots = sample
    cells, order, marks, marked_words = table
    is_sparse = 2 * (stop - start) < levels
    for position in range(start, stop):
        code = int(column[rows[position]])
        cells[code, COUNT] += 1.0
        cells[code, WEIGHT] += weights[position]
        cells[code, int(slots[position])] += amounts[position]
        if is_sparse:
            marks[code >> 6] |= np.uint64(1) << np.uint64(code & 63)
            marked_words[code >> 12] |= np.uint64(1) << np.uint64((code >> 6) & 63)
    if is_sparse:
        return list_marked(table, levels)
    count = 0
    for code in range(levels):
        order[count] = code
        count += int(cells[code, COUNT] > 0.0)
    return count


def clear(cells: np.ndarray, order: np.ndarray, count: int) -> None:
    for slot in range(cells.shape[1]):
        for position in range(count):
            cells[int(order[position]), slot] = 0.0


def x_log_x(value: float) -> float:
    return value * np.log(value) if value > 0.0 else 0.0


def purity(sums: np.ndarray, entropy: bool) -> float:
    """Higher is purer. Gini and squared error are one formula, up to a term that no split changes."""
    total = 0.0
    for slot in range(SUMS, len(sums)):
        total += x_log_x(sums[slot]) if entropy else sums[slot] * sums[slot]
    return total - x_log_x(sums[WEIGHT]) if entropy else total / sums[WEIGHT]


def best_prefix(table: tuple, first: int, stop: int, totals: np.ndarray, left: np.ndarray, rules: tuple) -> tuple:
    """Move cells to the left in order. Returns the highest purity after a position in [first, stop), and where."""
    cells, order, _, _ = table
    min_leaf, entropy = rules
    best, chosen, count, weight = -np.inf, -1, 0.0, 0.0
    for slot in range(len(left)):
        left[slot] = 0.0
    for position in range(stop):
        code = int(order[position])
        count += cells[code, COUNT]
        weight += cells[code, WEIGHT]
        other_weight, near, far = totals[WEIGHT] - weight, 0.0, 0.0
        for slot in range(SUMS, len(left)):
            amount = left[slot] + cells[code, slot]
            left[slot] = amount
            near += x_log_x(amount) if entropy else amount * amount
            far += x_log_x(totals[slot] - amount) if entropy else (totals[slot] - amount) * (totals[slot] - amount)
        if position >= first and min(count, totals[COUNT] - count) >= min_leaf and other_weight > 1e-13 * weight:
            if entropy:
                score = near + far - x_log_x(weight) - x_log_x(other_weight)
            else:
                score = near / weight + far / other_weight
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
