"""The best split of one node of a gradient boosting tree, from its histogram.

growing.py describes `layout`, `hyperparameters` and `units`. Within this file:

histogram: (2 * bins,) for each bin of each feature, its gradient sum, then its hessian sum and row count in one
    integer.
bin_range: a feature's first bin in the histogram, and one past its last.
limits: (min_leaf, l2_penalty, count_bits).
direction: 1 if the right child's value may not be below the left's, -1 if it may not be above, and otherwise 0.
split: (node, goes_left), both written when a better split is found.

Gains stay in integer units here, since only their order matters while a tree grows.
"""

import numpy as np

from .hashing import uniform
from .nodes import BIN, FEATURE, GRADIENT, HESSIAN_AND_COUNT, LEFT_GRADIENT, LEFT_HESSIAN_AND_COUNT

# Ordering categories by their own gradients overfits, so rare ones stay out and the rest are smoothed.
MIN_CATEGORY_ROWS = 10
CATEGORY_PENALTY = 10.0


def row_count(hessian_and_count: int, count_bits: int) -> int:
    """Return the row count from an integer that holds it in its low bits, below a hessian sum."""
    return hessian_and_count & ((1 << count_bits) - 1)


def scan_bins(
    histogram: np.ndarray,
    bin_range: tuple,
    left_sums: tuple,
    node: np.ndarray,
    limits: tuple,
    direction: int,
    best_score: float,
) -> tuple:
    """Move bins to the left child one by one, starting from `left_sums`.

    Returns the best score above `best_score`, the last bin on its left (or -1), and the left child's two sums.
    """
    first, stop = bin_range
    min_leaf, l2_penalty, count_bits = limits
    gradient, hessian_and_count = left_sums
    total_gradient, total_hessian_and_count = int(node[GRADIENT]), int(node[HESSIAN_AND_COUNT])
    both_gradients = float(total_gradient)
    both_hessians = float(total_hessian_and_count >> count_bits) + l2_penalty
    best_bin = -1
    best_gradient = 0
    best_hessian_and_count = 0
    for bin_index in range(first, stop):
        gradient += int(histogram[2 * bin_index])
        hessian_and_count += int(histogram[2 * bin_index + 1])
        left_gradient = float(gradient)
        hessian = float(hessian_and_count >> count_bits)
        right_gradient = both_gradients - left_gradient
        left_hessian = hessian + l2_penalty
        right_hessian = both_hessians - hessian
        numerator = left_gradient * left_gradient * right_hessian + right_gradient * right_gradient * left_hessian
        if numerator > best_score * (left_hessian * right_hessian):  # Seldom, so the other tests wait for this one.
            if row_count(total_hessian_and_count - hessian_and_count, count_bits) < min_leaf:
                break
            if direction * (left_gradient * right_hessian - right_gradient * left_hessian) < 0.0:
                continue
            if row_count(hessian_and_count, count_bits) >= min_leaf and histogram[2 * bin_index + 1] != 0:
                best_score = numerator / (left_hessian * right_hessian)
                best_bin = bin_index
                best_gradient = gradient
                best_hessian_and_count = hessian_and_count
    return best_score, best_bin, best_gradient, best_hessian_and_count


def order_categories(
    histogram: np.ndarray, bin_range: tuple, limits: tuple, order: np.ndarray, keys: np.ndarray
) -> int:
    """Write the common categories to `order`, sorted by mean gradient, and return how many there are.

    The best subset is then a prefix (Fisher, 1958).
    """
    min_rows, smoothing, count_bits = limits
    first, stop = bin_range
    count = 0
    for bin_index in range(first, stop):
        if row_count(int(histogram[2 * bin_index + 1]), count_bits) >= min_rows:
            key = float(histogram[2 * bin_index]) / (float(int(histogram[2 * bin_index + 1]) >> count_bits) + smoothing)
            position = count
            while position > 0 and keys[position - 1] > key:
                keys[position] = keys[position - 1]
                order[position] = order[position - 1]
                position -= 1
            keys[position] = key
            order[position] = bin_index - first
            count += 1
    return count


def record_split(node: np.ndarray, feature: int, last_bin: int, gradient: int, hessian_and_count: int) -> None:
    """Write a split's feature, threshold and left sums to the node."""
    node[FEATURE] = feature
    node[BIN] = last_bin
    node[LEFT_GRADIENT] = gradient
    node[LEFT_HESSIAN_AND_COUNT] = hessian_and_count


def random_bin(histogram: np.ndarray, bin_range: tuple, rows: int, draw: float, count_bits: int) -> tuple:
    """Return the bin of a random one of the rows, short of the last filled bin, and the sums of the bins before it."""
    first, stop = bin_range
    bin_index = first
    gradient = 0
    hessian_and_count = 0
    drawn_row = int(draw * rows)
    while (
        bin_index < stop - 1
        and row_count(hessian_and_count + int(histogram[2 * bin_index + 1]), count_bits) <= drawn_row
    ):
        gradient += int(histogram[2 * bin_index])
        hessian_and_count += int(histogram[2 * bin_index + 1])
        bin_index += 1
    if row_count(hessian_and_count + int(histogram[2 * bin_index + 1]), count_bits) == rows and hessian_and_count != 0:
        bin_index -= 1
        while histogram[2 * bin_index + 1] == 0:
            bin_index -= 1
        gradient -= int(histogram[2 * bin_index])
        hessian_and_count -= int(histogram[2 * bin_index + 1])
    return bin_index, gradient, hessian_and_count


def try_numeric_split(
    histogram: np.ndarray,
    bin_range: tuple,
    feature: int,
    split: tuple,
    limits: tuple,
    direction: int,
    best_score: float,
    draw: float,
) -> float:
    """Record a numeric feature's best threshold if it beats `best_score`, and return the better score.

    The first bin holds the missing values, which may join either child. If the node has none, they go with the
    majority. With a `draw` that is not negative, only one random threshold is tried.
    """
    first, stop = bin_range
    node, goes_left = split
    _, _, count_bits = limits
    has_missing = histogram[2 * first + 1] != 0
    total_hessian_and_count = int(node[HESSIAN_AND_COUNT])
    low = first + 1
    high = stop
    skipped_gradient = 0
    skipped_hessian_and_count = 0
    if draw >= 0.0:
        rows = row_count(total_hessian_and_count - int(histogram[2 * first + 1]), count_bits)
        low, skipped_gradient, skipped_hessian_and_count = random_bin(histogram, (low, high), rows, draw, count_bits)
        high = low + 1
    # Missing values go right, left, or alone on the left. Only a constraint makes the last differ from the first.
    for placement in range(1 if not has_missing else 2 if direction == 0 else 3):
        missing_left = min(placement, 1)
        sums = (
            skipped_gradient + int(histogram[2 * first]) * missing_left,
            skipped_hessian_and_count + int(histogram[2 * first + 1]) * missing_left,
        )
        if placement == 2:
            low, high, sums = first, first + 1, (0, 0)
        best_score, bin_index, gradient, hessian_and_count = scan_bins(
            histogram, (low, high), sums, node, limits, direction, best_score
        )
        if bin_index >= 0:
            following = bin_index + 1
            while following < stop and histogram[2 * following + 1] == 0:
                following += 1
            # Cut half-way through a run of empty bins; with nothing beyond it, only missing values go right.
            last_bin = ((bin_index + following - 1) // 2 if following < stop else stop - 1) - first
            record_split(node, feature, last_bin, gradient, hessian_and_count)
            for index in range(256):
                goes_left[index] = index <= last_bin
            majority_left = 2 * row_count(hessian_and_count, count_bits) >= row_count(
                total_hessian_and_count, count_bits
            )
            goes_left[0] = missing_left == 1 if has_missing else majority_left
    return best_score


def try_categorical_split(
    histogram: np.ndarray,
    bin_range: tuple,
    feature: int,
    split: tuple,
    limits: tuple,
    best_score: float,
    scratch: tuple,
) -> float:
    """Record a categorical feature's best subset if it beats `best_score`, and return the better score.

    Categories are taken from either end of their order. Rare and absent ones stay with the rest, on the right.
    """
    node, goes_left = split
    min_leaf, l2_penalty, count_bits = limits
    order, keys, sorted_histogram = scratch
    first, _ = bin_range
    total_hessian_and_count = int(node[HESSIAN_AND_COUNT])
    mean_hessian = float(total_hessian_and_count >> count_bits) / row_count(total_hessian_and_count, count_bits)
    smoothing = l2_penalty + CATEGORY_PENALTY * mean_hessian
    count = order_categories(
        histogram, bin_range, (min(min_leaf, MIN_CATEGORY_ROWS), smoothing, count_bits), order, keys
    )
    smoothed_limits = (min_leaf, smoothing if count > 2 else l2_penalty, count_bits)
    for backwards in range(2):
        for rank in range(count):
            bin_index = first + int(order[count - 1 - rank if backwards else rank])
            sorted_histogram[2 * rank], sorted_histogram[2 * rank + 1] = (
                histogram[2 * bin_index],
                histogram[2 * bin_index + 1],
            )
        best_score, last, gradient, hessian_and_count = scan_bins(
            sorted_histogram, (0, (count + 1) // 2), (0, 0), node, smoothed_limits, 0, best_score
        )
        if last >= 0:
            record_split(node, feature, 0, gradient, hessian_and_count)
            for index in range(256):
                goes_left[index] = 0
            for rank in range(last + 1):
                goes_left[order[count - 1 - rank if backwards else rank]] = 1
    return best_score


def find_split(
    histogram: np.ndarray,
    node_index: int,
    node: np.ndarray,
    goes_left: np.ndarray,
    layout: tuple,
    hyperparameters: tuple,
    units: tuple,
    scratch: tuple,
) -> float:
    """Record the node's best split and return its gain, or zero where no split gains."""
    bin_offsets, is_category, directions = layout
    min_leaf, unscaled_penalty, feature_fraction, seed, random_thresholds = hyperparameters
    _, hessian_unit, count_bits = units
    if row_count(int(node[HESSIAN_AND_COUNT]), count_bits) < 2 * min_leaf:
        return 0.0
    l2_penalty = unscaled_penalty / hessian_unit + 1.0
    unsplit_score = (
        float(node[GRADIENT]) * float(node[GRADIENT]) / (float(int(node[HESSIAN_AND_COUNT]) >> count_bits) + l2_penalty)
    )
    min_score = unsplit_score * (1.0 + 1e-12)
    limits = (min_leaf, l2_penalty, count_bits)
    best_score = min_score
    features = len(is_category)
    wanted = max(1, int(np.ceil(feature_fraction * features)))
    for feature in range(features):
        # Selection sampling: exactly `wanted` features, each as likely as any other.
        if uniform(seed, node_index * features + feature) * (features - feature) < wanted:
            wanted -= 1
            bin_range = (int(bin_offsets[feature]), int(bin_offsets[feature + 1]))
            if is_category[feature]:
                best_score = try_categorical_split(
                    histogram, bin_range, feature, (node, goes_left), limits, best_score, scratch
                )
            else:
                draw = uniform(seed + 2, node_index * features + feature) if random_thresholds else -1.0
                best_score = try_numeric_split(
                    histogram, bin_range, feature, (node, goes_left), limits, int(directions[feature]), best_score, draw
                )
    return best_score - unsplit_score if best_score > min_score else 0.0
