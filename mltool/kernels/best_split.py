"""The best split of one node, from its histogram.

`rules` is (min_leaf, penalty, feature_fraction, seed, whether thresholds are random); `units` is (gradient unit, hessian unit, count bits).
A `span` is a feature's first cell and its last plus one; `limits` is (min_leaf, penalty, count bits).
Gains stay in integer units here, since only their order matters while a tree grows.
"""

import numpy as np

from .hashing import uniform
from .nodes import BIN, FEATURE, GRADIENT, LEFT_GRADIENT, LEFT_MASS, MASS

# Ordering categories by their own gradients flatters a split, so rare ones stay out and the rest are damped.
MIN_CATEGORY_ROWS = 10
CATEGORY_PENALTY = 10.0


def row_count(mass: int, count_bits: int) -> int:
    return mass & ((1 << count_bits) - 1)


def scan(cells: np.ndarray, span: tuple, left_sums: tuple, node: np.ndarray, limits: tuple, best: float) -> tuple:
    """Move cells to the left side one by one. Returns the best score above `best`, its last cell and sums."""
    min_leaf, penalty, count_bits = limits
    gradient, mass = left_sums
    total_gradient, total_mass = int(node[GRADIENT]), int(node[MASS])
    both_gradients, both_hessians = float(total_gradient), float(total_mass >> count_bits) + penalty
    best_cell, best_gradient, best_mass = -1, 0, 0
    for cell in range(span[0], span[1]):
        gradient += int(cells[2 * cell])
        mass += int(cells[2 * cell + 1])
        left, hessian = float(gradient), float(mass >> count_bits)
        right, left_hessian, right_hessian = both_gradients - left, hessian + penalty, both_hessians - hessian
        numerator = left * left * right_hessian + right * right * left_hessian
        if numerator > best * (left_hessian * right_hessian):  # Seldom, so the other tests wait for this one.
            if row_count(total_mass - mass, count_bits) < min_leaf:
                break
            if row_count(mass, count_bits) >= min_leaf and cells[2 * cell + 1] != 0:
                best = numerator / (left_hessian * right_hessian)
                best_cell, best_gradient, best_mass = cell, gradient, mass
    return best, best_cell, best_gradient, best_mass


def order_categories(cells: np.ndarray, span: tuple, limits: tuple, order: np.ndarray, keys: np.ndarray) -> int:
    """Insertion-sort the common bins by mean gradient; the best subset is then a prefix (Fisher, 1958)."""
    min_rows, damping, count_bits = limits
    first, stop = span
    count = 0
    for cell in range(first, stop):
        if row_count(int(cells[2 * cell + 1]), count_bits) >= min_rows:
            key = float(cells[2 * cell]) / (float(int(cells[2 * cell + 1]) >> count_bits) + damping)
            position = count
            while position > 0 and keys[position - 1] > key:
                keys[position], order[position] = keys[position - 1], order[position - 1]
                position -= 1
            keys[position], order[position] = key, cell - first
            count += 1
    return count


def record(node: np.ndarray, feature: int, last_bin: int, gradient: int, mass: int) -> None:
    node[FEATURE], node[BIN], node[LEFT_GRADIENT], node[LEFT_MASS] = feature, last_bin, gradient, mass


def drawn_cell(cells: np.ndarray, span: tuple, rows: int, draw: float, count_bits: int) -> tuple:
    """The cell in which a random one of the rows lies, short of the last, and the sums of the cells before it."""
    cell, gradient, mass, wanted = span[0], 0, 0, int(draw * rows)
    while cell < span[1] - 1 and row_count(mass + int(cells[2 * cell + 1]), count_bits) <= wanted:
        gradient += int(cells[2 * cell])
        mass += int(cells[2 * cell + 1])
        cell += 1
    if row_count(mass + int(cells[2 * cell + 1]), count_bits) == rows and mass != 0:
        cell -= 1
        while cells[2 * cell + 1] == 0:
            cell -= 1
        gradient -= int(cells[2 * cell])
        mass -= int(cells[2 * cell + 1])
    return cell, gradient, mass


def try_number(
    cells: np.ndarray, span: tuple, feature: int, split: tuple, limits: tuple, best: float, draw: float
) -> float:
    """The first cell holds the gaps, which may join either side. Without any, they follow the crowd.

    With a `draw` that is not negative, only one random threshold is tried.
    """
    first, stop = span
    node, goes_left = split
    count_bits = limits[2]
    has_gaps, total_mass = cells[2 * first + 1] != 0, int(node[MASS])
    low, high, skipped_gradient, skipped_mass = first + 1, stop, 0, 0
    if draw >= 0.0:
        rows = row_count(total_mass - int(cells[2 * first + 1]), count_bits)
        low, skipped_gradient, skipped_mass = drawn_cell(cells, (low, high), rows, draw, count_bits)
        high = low + 1
    for gaps_left in range(2 if has_gaps else 1):
        sums = (
            skipped_gradient + int(cells[2 * first]) * gaps_left,
            skipped_mass + int(cells[2 * first + 1]) * gaps_left,
        )
        best, cell, gradient, mass = scan(cells, (low, high), sums, node, limits, best)
        if cell >= 0:
            following = cell + 1
            while following < stop and cells[2 * following + 1] == 0:
                following += 1
            # Cut half-way through a run of empty bins; with nothing beyond it, only the gaps go right.
            last_bin = ((cell + following - 1) // 2 if following < stop else stop - 1) - first
            record(node, feature, last_bin, gradient, mass)
            for index in range(256):
                goes_left[index] = index <= last_bin
            crowd_left = 2 * row_count(mass, count_bits) >= row_count(total_mass, count_bits)
            goes_left[0] = gaps_left == 1 if has_gaps else crowd_left
    return best


def try_category(
    cells: np.ndarray, span: tuple, feature: int, split: tuple, limits: tuple, best: float, scratch: tuple
) -> float:
    """Take categories from either end of their order. Rare and absent ones stay with the rest, on the right."""
    node, goes_left = split
    min_leaf, penalty, count_bits = limits
    order, keys, ordered = scratch
    total_mass = int(node[MASS])
    mean_hessian = float(total_mass >> count_bits) / row_count(total_mass, count_bits)
    damping = penalty + CATEGORY_PENALTY * mean_hessian
    count = order_categories(cells, span, (min(min_leaf, MIN_CATEGORY_ROWS), damping, count_bits), order, keys)
    damped = (min_leaf, damping if count > 2 else penalty, count_bits)
    for backwards in range(2):
        for rank in range(count):
            cell = span[0] + int(order[count - 1 - rank if backwards else rank])
            ordered[2 * rank], ordered[2 * rank + 1] = cells[2 * cell], cells[2 * cell + 1]
        best, last, gradient, mass = scan(ordered, (0, (count + 1) // 2), (0, 0), node, damped, best)
        if last >= 0:
            record(node, feature, 0, gradient, mass)
            for index in range(256):
                goes_left[index] = 0
            for rank in range(last + 1):
                goes_left[order[count - 1 - rank if backwards else rank]] = 1
    return best


def find_split(
    cells: np.ndarray,
    index: int,
    node: np.ndarray,
    goes_left: np.ndarray,
    layout: tuple,
    rules: tuple,
    units: tuple,
    scratch: tuple,
) -> float:
    """Record the node's best split and return its gain, or zero where no split gains."""
    offsets, is_category = layout
    min_leaf, real_penalty, feature_fraction, seed, is_random = rules
    _, hessian_unit, count_bits = units
    if row_count(int(node[MASS]), count_bits) < 2 * min_leaf:
        return 0.0
    penalty = real_penalty / hessian_unit + 1.0
    unsplit = float(node[GRADIENT]) * float(node[GRADIENT]) / (float(int(node[MASS]) >> count_bits) + penalty)
    floor = unsplit * (1.0 + 1e-12)
    limits = (min_leaf, penalty, count_bits)
    best, features = floor, len(is_category)
    wanted = max(1, int(np.ceil(feature_fraction * features)))
    for feature in range(features):
        # Selection sampling: exactly `wanted` features, each as likely as any other.
        if uniform(seed, index * features + feature) * (features - feature) < wanted:
            wanted -= 1
            span = (int(offsets[feature]), int(offsets[feature + 1]))
            if is_category[feature]:
                best = try_category(cells, span, feature, (node, goes_left), limits, best, scratch)
            else:
                draw = uniform(seed + 2, index * features + feature) if is_random else -1.0
                best = try_number(cells, span, feature, (node, goes_left), limits, best, draw)
    return best - unsplit if best > floor else 0.0
