"""Split search one node at a time, for C5.0, CHAID and conditional inference trees.

These choose a split's feature by something other than its gain. `growth` is (binned, weighted_targets, histogram),
which cells.py and cart.py describe. Its histogram is work space: written, and left empty.
"""

import math

import numpy as np

from .cart import chance_gain, gather_node, new_sample, partition_rows, try_categorical_split, try_numeric_split
from .cells import (
    BY_ENTROPY,
    BY_SQUARES,
    COUNT,
    SPLIT_FEATURE,
    SPLIT_LOW,
    SPLIT_MISSING_LEFT,
    SUMS,
    WEIGHT,
    clear_histogram,
    fill_histogram,
    fill_histogram_skipping_mode,
    new_histogram,
    purity,
    x_log_x,
)
from .significance import log_tail, merge_similar, multiway_gain, pearson_log_p_value, standardise, trend_statistic


# pythran export empty_table(int, int)
def empty_table(code_count: int, width: int) -> tuple:
    """Return an empty histogram (see cells.py) for `code_count` codes, whose cells have `width` fields."""
    return new_histogram(code_count, width)


# pythran export branch_off(((int32[], int64[], bool[]), (float64[], float64[]), (float64[:,:] order(C), int32[], uint64[], uint64[])), int32[], int32[], uint8[], float64[:,:] order(C))
def branch_off(
    growth: tuple, sample_indices: np.ndarray, split: np.ndarray, category_set: np.ndarray, child_sums: np.ndarray
) -> int:
    """Apply a binary split to a node's rows, and return how many go left.

    sample_indices: (node rows,) updated: those that go left come first.
    split: (SPLIT_FIELDS,) as cells.py lays it out.
    category_set: (32,) a bit for each category that goes left.
    child_sums: (2, SUMS + outputs) written: each child's cell; must come zeroed.
    """
    binned, weighted_targets, _ = growth
    middle = partition_rows(binned, split, category_set, sample_indices, np.empty(len(sample_indices), np.int32))
    sample = new_sample(sample_indices)
    gather_node(weighted_targets, sample, 0, middle, child_sums[0])
    gather_node(weighted_targets, sample, middle, len(sample_indices), child_sums[1])
    return middle


def new_search(totals: np.ndarray, min_leaf: float, entropy: bool) -> tuple:
    """Return the `search` tuple of cart.py for a node, without random splits."""
    return totals, np.zeros((2, len(totals))), np.zeros(256), np.zeros(2, np.int64), (min_leaf, entropy), False


def rate_categorical_split(histogram: tuple, count: int, totals: np.ndarray, min_leaf: int) -> tuple:
    """Return the information gain and split information of a branch for each category.

    The gain is minus infinity unless two of the branches are large enough.
    """
    cells, order, _, _ = histogram
    split_information = x_log_x(totals[WEIGHT])
    large_branches = 0
    for position in range(count):
        split_information -= x_log_x(cells[int(order[position]), WEIGHT])
        large_branches += int(cells[int(order[position]), COUNT] >= min_leaf)
    gain = multiway_gain(histogram, count, totals, BY_ENTROPY) - chance_gain(
        count, -purity(totals, BY_ENTROPY) / totals[COUNT]
    )
    return gain if large_branches > 1 else -np.inf, split_information


def rate_numeric_split(histogram: tuple, count: int, search: tuple, split: np.ndarray) -> tuple:
    """Write the best threshold to `split`, and return its information gain and split information.

    The gain pays a penalty for having been picked from many thresholds.
    """
    cells, order, _, _ = histogram
    totals, _, _, _, _, _ = search
    left_weight = 0.0
    gain = (
        try_numeric_split(histogram, count, search, split, -np.inf) - purity(totals, BY_ENTROPY) - math.log(count - 1.0)
    )
    for position in range(count):
        code = int(order[position])
        if code <= split[SPLIT_LOW] and code + split[SPLIT_MISSING_LEFT] > 0:
            left_weight += cells[code, WEIGHT]
    return gain, x_log_x(totals[WEIGHT]) - x_log_x(left_weight) - x_log_x(totals[WEIGHT] - left_weight)


# pythran export rate_gains(((int32[], int64[], bool[]), (float64[], float64[]), (float64[:,:] order(C), int32[], uint64[], uint64[])), int32[], int, int32[:,:] order(C), float64[:,:] order(C))
def rate_gains(
    growth: tuple, sample_indices: np.ndarray, min_leaf: int, splits: np.ndarray, ratings: np.ndarray
) -> None:
    """Find the two parts of each feature's gain ratio in a node.

    sample_indices: (node rows,).
    splits: (features, SPLIT_FIELDS) written: each numeric feature's best threshold.
    ratings: (2, features) written: the information gains, then the split informations.
    """
    binned, weighted_targets, histogram = growth
    _, _, is_category = binned
    cells, _, _, _ = histogram
    sample = new_sample(sample_indices)
    totals = np.zeros(cells.shape[1])
    gather_node(weighted_targets, sample, 0, len(sample_indices), totals)
    search = new_search(
        totals, max(float(min_leaf), min(25.0, 0.1 * len(sample_indices) / (len(totals) - SUMS))), BY_ENTROPY
    )
    for feature in range(len(splits)):
        count = fill_histogram_skipping_mode(binned, feature, sample, 0, len(sample_indices), histogram, totals)
        gain = -np.inf
        split_information = 0.0
        if count > 1 and is_category[feature]:
            gain, split_information = rate_categorical_split(histogram, count, totals, min_leaf)
        elif count > 1:
            gain, split_information = rate_numeric_split(histogram, count, search, splits[feature])
        ratings[0, feature] = gain
        ratings[1, feature] = split_information
        clear_histogram(histogram, count)


# pythran export most_dependent(((int32[], int64[], bool[]), (float64[], float64[]), (float64[:,:] order(C), int32[], uint64[], uint64[])), int32[], int, int32[], uint8[])
def most_dependent(
    growth: tuple, sample_indices: np.ndarray, min_leaf: int, split: np.ndarray, category_set: np.ndarray
) -> tuple:
    """Find the best split of the feature with the least p-value. Returns its log p-value, and the number of tests.

    sample_indices: (node rows,).
    split: (SPLIT_FIELDS,) written, as cells.py lays it out.
    category_set: (32,) written: a bit for each category that goes left.
    """
    binned, weighted_targets, histogram = growth
    _, _, is_category = binned
    cells, _, _, _ = histogram
    sample = new_sample(sample_indices)
    totals = np.zeros(cells.shape[1])
    degrees_of_freedom = standardise(
        sample, totals, gather_node(weighted_targets, sample, 0, len(sample_indices), totals)
    )
    search = new_search(totals, float(min_leaf), BY_SQUARES)
    best_log_p = 0.0
    tests = 0
    scratch = np.zeros((3, len(totals)))
    for feature in range(len(is_category)):
        count = fill_histogram(binned, feature, sample, 0, len(sample_indices), histogram)
        if count > 1:
            if is_category[feature]:
                statistic = multiway_gain(histogram, count, totals, BY_SQUARES)
                contrasts = count - 1
            else:
                statistic, contrasts = trend_statistic(histogram, count, totals, scratch)
            log_p = log_tail(
                statistic * (len(sample_indices) - 1) / len(sample_indices), contrasts * degrees_of_freedom
            )
            best_score = -np.inf
            if log_p < best_log_p and is_category[feature]:
                best_score = try_categorical_split(histogram, count, search, split, category_set, best_score)
            elif log_p < best_log_p:
                best_score = try_numeric_split(histogram, count, search, split, best_score)
            if best_score > -np.inf:
                split[SPLIT_FEATURE] = int(feature)
                best_log_p = log_p
            tests += 1
        clear_histogram(histogram, count)
    return best_log_p, tests


# pythran export merge_categories(((int32[], int64[], bool[]), (float64[], float64[]), (float64[:,:] order(C), int32[], uint64[], uint64[])), int32[], (int, float), int32[:,:] order(C), float64[])
def merge_categories(
    growth: tuple, sample_indices: np.ndarray, merge_limits: tuple, groups: np.ndarray, log_p_values: np.ndarray
) -> None:
    """Merge each feature's similar codes as CHAID does, and test the groups against the classes.

    sample_indices: (node rows,).
    merge_limits: (min_leaf, log of the significance level for merging).
    groups: (features, codes) written, for the codes that occur: the first code of each one's group.
    log_p_values: (features,) written.
    """
    binned, weighted_targets, histogram = growth
    _, _, is_category = binned
    cells, _, _, _ = histogram
    sample = new_sample(sample_indices)
    totals = np.zeros(cells.shape[1])
    gather_node(weighted_targets, sample, 0, len(sample_indices), totals)
    for feature in range(len(groups)):
        count = fill_histogram(binned, feature, sample, 0, len(sample_indices), histogram)
        count = merge_similar(histogram, count, bool(is_category[feature]), merge_limits, groups[feature])
        log_p_values[feature] = pearson_log_p_value(histogram, count, totals)
        clear_histogram(histogram, count)
