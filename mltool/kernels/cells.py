"""The histogram of one feature in a decision tree's node, and the best cut through it.

A code is a bin, a rank or a category; 0 is a missing value. A cell holds the statistics of some rows: their count,
their weight, and then the weighted sum of each output (one for each class, or the target). The tuples are:

binned: the features, as algorithms/trees/binned_features.py builds them.
    codes: (2 * features * rows,) twice over: feature by feature, and then row by row.
    code_counts: (features,) how many codes each has, that of missing values included.
    is_category: (features,).
histogram: work space, left empty between features.
    cells: (codes, SUMS + outputs) a cell for each code.
    order: (codes,) begins with the codes that occur in the node.
    code_bits: (codes / 64,) a bit for each code that occurs.
    word_bits: (codes / 4096,) a bit for each word of `code_bits` that is not zero.
sample: the rows, each array (rows,) and grouped by node.
    sample_indices: their row numbers.
    weights: their weights.
    amounts: what each adds to an output's sum.
    slots: the place of that sum in a cell.
"""

import math

import numpy as np

from .bits import bit_count

# The fields of a cell.
COUNT = 0
WEIGHT = 1
SUMS = 2  # The first of the outputs' sums.

# The fields of a split.
SPLIT_NODE = 0
SPLIT_FEATURE = 1
SPLIT_LOW = 2  # The highest code on the left.
SPLIT_HIGH = 3  # The lowest code on the right; 0 in a split by categories.
SPLIT_MISSING_LEFT = 4  # 1 if missing values go left.
SPLIT_FIELDS = 5

# The values of an `entropy` argument.
BY_ENTROPY = True
BY_SQUARES = False  # Gini impurity or squared error.

MODE_PROBES = 5  # So many rows must share a code for it to be taken as the mode.
MIN_PROBED_ROWS = 64
MIN_REMAINDER = 1e-6  # A fraction of a weight that, found by subtraction, still has enough digits.


def new_histogram(code_count: int, width: int) -> tuple:
    """Return an empty histogram whose cells have `width` fields."""
    code_bits = np.zeros((code_count >> 6) + 1, np.uint64)
    word_bits = np.zeros((code_count >> 12) + 1, np.uint64)
    return np.zeros((code_count, width)), np.zeros(code_count, np.int32), code_bits, word_bits


def locate_codes(binned: tuple, feature: int, node_rows: int) -> tuple:
    """Return the place of a feature's first code in `codes`, and the step from row to row.

    Few rows touch less memory when read from the row-by-row copy.
    """
    features = len(binned[1])  # Of `code_counts`; only lengths are needed, so nothing is unpacked.
    row_count = len(binned[0]) // (2 * features)
    if 16 * node_rows < row_count:
        return row_count * features + feature, features
    return row_count * feature, 1


def lowest_bit(word: np.uint64) -> int:
    """Return the position of the lowest set bit."""
    return bit_count(~word & (word - np.uint64(1)))


def list_codes_from_bits(histogram: tuple, code_count: int) -> int:
    """List the codes whose bits are set in `order`, clear the bits, and return how many there are.

    Reading two layers of bits in order sorts the codes, at a cost that follows the rows, not the number of codes.
    """
    _, order, code_bits, word_bits = histogram
    count = 0
    for group in range((code_count + 4095) >> 12):
        words = word_bits[group]
        word_bits[group] = 0
        while words:
            word = 64 * group + lowest_bit(words)
            words &= words - np.uint64(1)
            bits = code_bits[word]
            code_bits[word] = 0
            while bits:
                order[count] = 64 * word + lowest_bit(bits)
                bits &= bits - np.uint64(1)
                count += 1
    return count


def add_row(cells: np.ndarray, code: int, sample: tuple, position: int) -> None:
    """Add one row to a cell.

    `sample` is (sample_indices, weights, amounts, slots). Unpacking it for each row would cost more than the sums.
    """
    cells[code, COUNT] += 1.0
    cells[code, WEIGHT] += sample[1][position]
    cells[code, int(sample[3][position])] += sample[2][position]


def list_filled_codes(histogram: tuple, code_count: int) -> int:
    """List the codes whose cells hold a row in `order`, and return how many there are."""
    cells, order, _, _ = histogram
    count = 0
    for code in range(code_count):
        order[count] = code
        count += int(cells[code, COUNT] > 0.0)
    return count


def fill_histogram(binned: tuple, feature: int, sample: tuple, start: int, stop: int, histogram: tuple) -> int:
    """Sum the rows into empty cells, list the codes that occur in rising order, and return how many do."""
    cells, _, code_bits, word_bits = histogram
    codes, code_counts, _ = binned
    sample_indices, _, _, _ = sample
    code_count = int(code_counts[feature])
    first, step = locate_codes(binned, feature, stop - start)
    is_sparse = 2 * (stop - start) < code_count
    for position in range(start, stop):
        code = int(codes[first + step * int(sample_indices[position])])
        add_row(cells, code, sample, position)
        if is_sparse:
            code_bits[code >> 6] |= np.uint64(1) << np.uint64(code & 63)
            word_bits[code >> 12] |= np.uint64(1) << np.uint64((code >> 6) & 63)
    return list_codes_from_bits(histogram, code_count) if is_sparse else list_filled_codes(histogram, code_count)


def fill_histogram_skipping_mode(
    binned: tuple, feature: int, sample: tuple, start: int, stop: int, histogram: tuple, totals: np.ndarray
) -> int:
    """Do as `fill_histogram` does, but faster where most rows seem to share a code, as where a word is absent.

    That code's cell gets what the others leave of `totals`.
    """
    cells, order, _, _ = histogram
    codes, code_counts, _ = binned
    sample_indices, _, _, _ = sample
    code_count = int(code_counts[feature])
    first, step = locate_codes(binned, feature, stop - start)
    mode = int(codes[first + step * int(sample_indices[start])])
    is_common = stop - start >= max(MIN_PROBED_ROWS, code_count)
    for probe in range(1, MODE_PROBES if is_common else 0):
        is_common &= (
            int(codes[first + step * int(sample_indices[start + probe * (stop - start) // MODE_PROBES])]) == mode
        )
    if is_common:
        for position in range(start, stop):
            code = int(codes[first + step * int(sample_indices[position])])
            if code != mode:
                add_row(cells, code, sample, position)
        count = list_filled_codes(histogram, code_count)
        for slot in range(len(totals)):
            cells[mode, slot] = totals[slot]
            for position in range(count):
                cells[mode, slot] -= cells[int(order[position]), slot]
        count = list_filled_codes(histogram, code_count)
        if cells[mode, WEIGHT] > MIN_REMAINDER * totals[WEIGHT]:
            return count
        clear_histogram(histogram, count)
    return fill_histogram(binned, feature, sample, start, stop, histogram)


def clear_histogram(histogram: tuple, count: int) -> None:
    """Empty the cells of the `count` listed codes."""
    cells, order, _, _ = histogram
    last = cells.shape[1] - 1
    for position in range(count):
        code = int(order[position])
        cells[code, COUNT] = 0.0
        cells[code, WEIGHT] = 0.0
        cells[code, SUMS] = 0.0
        cells[code, last] = 0.0
        for slot in range(SUMS + 1, last):  # Spared with up to two outputs, since the loop becomes a call.
            cells[code, slot] = 0.0


def x_log_x(value: float) -> float:
    """Return x log x, which is 0 at 0."""
    return value * math.log(value) if value > 0.0 else 0.0


def purity_term(amount: float, entropy: bool) -> float:
    """Return what one output's sum adds to a cell's purity."""
    return x_log_x(amount) if entropy else amount * amount


def purity_from_terms(terms: float, weight: float, entropy: bool) -> float:
    """Return a cell's purity from the sum of its outputs' terms."""
    return terms - x_log_x(weight) if entropy else terms / weight


def purity(sums: np.ndarray, entropy: bool) -> float:
    """Return minus a cell's weighted impurity, up to a term that no split changes.

    Without `entropy`, this one formula serves for both Gini impurity and squared error.
    """
    total = 0.0
    for slot in range(SUMS, len(sums)):
        total += purity_term(sums[slot], entropy)
    return purity_from_terms(total, sums[WEIGHT], entropy)


def is_allowed(count: float, weight: float, totals: np.ndarray, min_leaf: float) -> bool:
    """Return whether a left child of this count and weight leaves both children large enough."""
    return min(count, totals[COUNT] - count) >= min_leaf and totals[WEIGHT] - weight > 1e-13 * weight


def best_prefix_of_two(histogram: tuple, first: int, stop: int, totals: np.ndarray, min_leaf: float) -> tuple:
    """Do as `best_prefix` does, for Gini or squared error with one output or two, whose sums stay in registers."""
    cells, order, _, _ = histogram
    # A lone output is counted twice.
    last = len(totals) - 1
    halving = 0.5 if len(totals) == SUMS + 1 else 1.0
    best_score = -np.inf
    best_position = -1
    count = 0.0
    weight = 0.0
    first_sum = 0.0
    last_sum = 0.0
    for position in range(stop):
        code = int(order[position])
        count += cells[code, COUNT]
        weight += cells[code, WEIGHT]
        first_sum += cells[code, SUMS]
        last_sum += cells[code, last]
        if position >= first and is_allowed(count, weight, totals, min_leaf):
            right_squares = (totals[SUMS] - first_sum) ** 2 + (totals[last] - last_sum) ** 2
            score = (first_sum * first_sum + last_sum * last_sum) / weight + right_squares / (totals[WEIGHT] - weight)
            best_position = position if score > best_score else best_position
            best_score = max(best_score, score)
    return best_score * halving, best_position


def best_prefix(
    histogram: tuple, first: int, stop: int, totals: np.ndarray, scratch: np.ndarray, criterion: tuple
) -> tuple:
    """Move cells to the left child in order, and return the highest purity of the children and where it is reached.

    Only cuts after a position in [first, stop) count. `criterion` is (min_leaf, entropy).
    """
    cells, order, _, _ = histogram
    min_leaf, entropy = criterion
    if len(totals) <= SUMS + 2 and not entropy:
        return best_prefix_of_two(histogram, first, stop, totals, min_leaf)
    # Deep in a tree, a node holds few of the classes.
    left_sums = scratch[0]
    node_sums = scratch[1]
    present = np.empty(len(totals), np.int64)
    classes = 0
    for slot in range(SUMS, len(totals)):
        present[classes] = slot
        left_sums[classes] = 0.0
        node_sums[classes] = totals[slot]
        classes += int(totals[slot] != 0.0)
    best_score = -np.inf
    best_position = -1
    count = 0.0
    weight = 0.0
    for position in range(stop):
        code = int(order[position])
        count += cells[code, COUNT]
        weight += cells[code, WEIGHT]
        left_terms = 0.0
        right_terms = 0.0
        odd = classes & 1
        if odd:
            left_sums[0] += cells[code, int(present[0])]
            left_terms = left_sums[0] ** 2
            right_terms = (node_sums[0] - left_sums[0]) ** 2
        for pair in range(classes >> 1):  # Two at a time, so that one addition need not wait for the last.
            place = odd + 2 * pair
            one = left_sums[place] + cells[code, int(present[place])]
            two = left_sums[place + 1] + cells[code, int(present[place + 1])]
            left_sums[place] = one
            left_sums[place + 1] = two
            left_terms += one * one + two * two
            right_terms += (node_sums[place] - one) ** 2 + (node_sums[place + 1] - two) ** 2
        if position >= first and is_allowed(count, weight, totals, min_leaf):
            if entropy:
                left_terms = 0.0
                right_terms = 0.0
                for index in range(classes):
                    left_terms += x_log_x(left_sums[index])
                    right_terms += x_log_x(node_sums[index] - left_sums[index])
            score = purity_from_terms(left_terms, weight, entropy) + purity_from_terms(
                right_terms, totals[WEIGHT] - weight, entropy
            )
            best_position = position if score > best_score else best_position
            best_score = max(best_score, score)
    return best_score, best_position


def move_missing_last(order: np.ndarray, count: int) -> None:
    """Move the code of missing values from the start of `order` to its end."""
    for position in range(1, count):
        order[position - 1] = order[position]
    order[count - 1] = 0


def sort_by_keys(order: np.ndarray, keys: np.ndarray, count: int) -> None:
    """Sort the listed codes by their keys: an insertion sort, since a feature has few categories."""
    for placed in range(1, count):
        code = order[placed]
        key = keys[placed]
        position = placed
        while position > 0 and keys[position - 1] > key:
            order[position] = order[position - 1]
            keys[position] = keys[position - 1]
            position -= 1
        order[position] = code
        keys[position] = key
