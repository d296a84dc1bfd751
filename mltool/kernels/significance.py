"""Chi-squared tests of independence between a feature and the target. All p-values are logs.

cells.py describes `histogram`, `sample` and a cell. `totals` is the node's cell, and `count` is how many codes
occur.
"""

import math

import numpy as np

from .cells import BY_SQUARES, COUNT, SUMS, WEIGHT, move_missing_last, purity


def log_tail(statistic: float, degrees_of_freedom: int) -> float:
    """Return the log of the chi-squared survival function, which for whole degrees of freedom is a finite sum."""
    half = statistic / 2.0
    if half <= 0.0 or degrees_of_freedom < 1:
        return 0.0
    total = -1e308
    term = -half
    if degrees_of_freedom % 2 == 1:
        term += 0.5 * math.log(4.0 * half / math.pi)
        total = math.log(math.erfc(math.sqrt(half))) if half < 500.0 else -half - 0.5 * math.log(math.pi * half)
    for step in range(2 + degrees_of_freedom % 2, degrees_of_freedom + 1, 2):
        total = max(total, term) + math.log1p(math.exp(-abs(total - term)))
        term += math.log(statistic / step)
    return min(total, 0.0)


def standardise(sample: tuple, totals: np.ndarray, impurity: float) -> int:
    """Scale the outputs so that a gain in purity is a chi-squared statistic. Returns their degrees of freedom."""
    _, _, amounts, slots = sample
    scales = np.zeros(len(totals))
    present = 0
    for slot in range(SUMS, len(totals)):
        spread = impurity if len(totals) == SUMS + 1 else totals[slot]
        if spread > 0.0:
            scales[slot] = math.sqrt(totals[WEIGHT] / spread)
            present += 1
        totals[slot] *= scales[slot]
    for position in range(len(amounts)):
        amounts[position] *= scales[int(slots[position])]
    return max(1, present - 1)


def multiway_gain(histogram: tuple, count: int, totals: np.ndarray, entropy: bool) -> float:
    """Return the gain from giving every code its own branch."""
    cells, order, _, _ = histogram
    gain = -purity(totals, entropy)
    for position in range(count):
        gain += purity(cells[int(order[position])], entropy)
    return gain


def trend_statistic(histogram: tuple, count: int, totals: np.ndarray, sums: np.ndarray) -> tuple:
    """Return the statistic of up to three orthogonal contrasts, and how many there are.

    They are: missing or not, the mid-ranks, and the squares of those.
    """
    cells, order, _, _ = histogram
    has_missing = int(order[0] == 0)
    statistic = 0.0
    for slot in range(len(totals)):
        sums[0, slot] = totals[slot] - cells[0, slot]
        sums[1, slot] = 0.0
        sums[2, slot] = 0.0
    weight = sums[0, WEIGHT]
    below = 0.0
    second_moment = 0.0
    third_moment = 0.0
    fourth_moment = 0.0
    if weight <= 0.0:
        return 0.0, 0
    if has_missing:
        statistic = purity(cells[0], BY_SQUARES) + purity(sums[0], BY_SQUARES) - purity(totals, BY_SQUARES)
    for position in range(has_missing, count):
        code = int(order[position])
        rank = (below + cells[code, WEIGHT] / 2.0) / weight - 0.5
        square = cells[code, WEIGHT] * rank * rank
        below += cells[code, WEIGHT]
        second_moment = second_moment + square
        third_moment = third_moment + square * rank
        fourth_moment = fourth_moment + square * rank * rank
        for slot in range(SUMS, len(totals)):
            sums[1, slot] += rank * cells[code, slot]
            sums[2, slot] += rank * rank * cells[code, slot]
    if count - has_missing < 2 or second_moment <= 0.0:
        return statistic, has_missing
    for slot in range(SUMS, len(totals)):
        sums[2, slot] -= second_moment / weight * sums[0, slot] + third_moment / second_moment * sums[1, slot]
    sums[1, WEIGHT] = second_moment
    sums[2, WEIGHT] = (
        fourth_moment - second_moment * second_moment / weight - third_moment * third_moment / second_moment
    )
    if count - has_missing < 3 or sums[2, WEIGHT] <= 1e-12 * fourth_moment:
        return statistic + purity(sums[1], BY_SQUARES), has_missing + 1
    return statistic + purity(sums[1], BY_SQUARES) + purity(sums[2], BY_SQUARES), has_missing + 2


def pair_log_p_value(one: np.ndarray, other: np.ndarray) -> float:
    """Return the log p-value of Pearson's test on the classes of two cells."""
    statistic = 0.0
    present = 0
    for slot in range(SUMS, len(one)):
        if one[slot] + other[slot] > 0.0:
            difference = one[slot] * other[WEIGHT] - other[slot] * one[WEIGHT]
            statistic += difference * difference / (one[slot] + other[slot])
            present += 1
    return log_tail(statistic / (one[WEIGHT] * other[WEIGHT]), present - 1)


def most_similar_pair(
    histogram: tuple, count: int, is_category: bool, merge_limits: tuple, log_p_values: np.ndarray
) -> tuple:
    """Return the positions of the two cells to merge next, or (0, 0).

    An ordered feature's cell merges only with a neighbour, or with the missing values.
    """
    cells, order, _, _ = histogram
    min_leaf, log_alpha = merge_limits
    best = -np.inf
    first = 0
    second = 0
    for one in range(count):
        for other in range(one + 1, count):
            low, high = int(order[one]), int(order[other])
            if is_category or other == one + 1 or high == 0:
                if log_p_values[low, high] > 0.0:
                    log_p_values[low, high] = pair_log_p_value(cells[low], cells[high])
                is_small = min(cells[low, COUNT], cells[high, COUNT]) < min_leaf
                if log_p_values[low, high] > best and (is_small or (count > 2 and log_p_values[low, high] > log_alpha)):
                    best = log_p_values[low, high]
                    first = one
                    second = other
    return first, second


def merge_similar(histogram: tuple, count: int, is_category: bool, merge_limits: tuple, groups: np.ndarray) -> int:
    """Merge cells until all differ, and return how many remain. A code's group is its first member's code."""
    cells, order, _, _ = histogram
    code_count = int(order[count - 1]) + 1
    log_p_values = np.ones((code_count, code_count))  # No log of a p-value is positive, so 1 stands for not yet tested.
    if order[0] == 0:
        move_missing_last(order, count)
    for position in range(count):
        groups[int(order[position])] = int(order[position])
    for remaining in range(count, 1, -1):
        first, second = most_similar_pair(histogram, remaining, is_category, merge_limits, log_p_values)
        if second == 0:
            return remaining
        kept, gone = int(order[first]), int(order[second])
        for slot in range(cells.shape[1]):
            cells[kept, slot] += cells[gone, slot]
            cells[gone, slot] = 0.0
        for code in range(code_count):
            log_p_values[kept, code] = 1.0
            log_p_values[code, kept] = 1.0
            groups[code] = int(kept if groups[code] == gone else int(groups[code]))
        for position in range(second + 1, remaining):
            order[position - 1] = order[position]
    return 1


def pearson_log_p_value(histogram: tuple, count: int, totals: np.ndarray) -> float:
    """Return the log p-value of the contingency table of cells against classes."""
    cells, order, _, _ = histogram
    statistic = -totals[WEIGHT]
    present = 0
    for slot in range(SUMS, len(totals)):
        if totals[slot] > 0.0:
            present += 1
            for position in range(count):
                code = int(order[position])
                statistic += (
                    cells[code, slot] * cells[code, slot] * totals[WEIGHT] / (cells[code, WEIGHT] * totals[slot])
                )
    return log_tail(statistic, (count - 1) * (present - 1))
