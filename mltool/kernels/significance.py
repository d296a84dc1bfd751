"""Chi-squared tests of whether a feature's cells have anything to do with the target. All p-values are logs."""

import math

import numpy as np

from .cells import COUNT, SUMS, WEIGHT, move_gap_last, purity


def log_tail(statistic: float, freedom: int) -> float:
    """The chi-squared survival function, which for whole degrees of freedom is a finite sum."""
    half = statistic / 2.0
    if half <= 0.0 or freedom < 1:
        return 0.0
    total, term = -1e308, -half
    if freedom % 2 == 1:
        term += 0.5 * math.log(4.0 * half / math.pi)
        total = math.log(math.erfc(math.sqrt(half))) if half < 500.0 else -half - 0.5 * math.log(math.pi * half)
    for step in range(2 + freedom % 2, freedom + 1, 2):
        total = max(total, term) + math.log1p(math.exp(-abs(total - term)))
        term += math.log(statistic / step)
    return min(total, 0.0)


def standardise(sample: tuple, totals: np.ndarray, impurity: float) -> int:
    """Scale the outputs so that a gain in purity is a chi-squared statistic. Returns their degrees of freedom."""
    _, _, amounts, slots = sample
    scales, present = np.zeros(len(totals)), 0
    for slot in range(SUMS, len(totals)):
        spread = impurity if len(totals) == SUMS + 1 else totals[slot]
        if spread > 0.0:
            scales[slot] = math.sqrt(totals[WEIGHT] / spread)
            present += 1
        totals[slot] *= scales[slot]
    for position in range(len(amounts)):
        amounts[position] *= scales[int(slots[position])]
    return max(1, present - 1)


def between_cells(table: tuple, count: int, totals: np.ndarray, entropy: bool) -> float:
    """The gain from giving every cell its own branch."""
    cells, order, _, _ = table
    gain = -purity(totals, entropy)
    for position in range(count):
        gain += purity(cells[int(order[position])], entropy)
    return gain


def trend(table: tuple, count: int, totals: np.ndarray, sums: np.ndarray) -> tuple:
    """The statistic of up to three orthogonal contrasts, and how many: gaps or not, mid-ranks, and their squares."""
    cells, order, _, _ = table
    gaps, statistic = int(order[0] == 0), 0.0
    for slot in range(len(totals)):
        sums[0, slot], sums[1, slot], sums[2, slot] = totals[slot] - cells[0, slot], 0.0, 0.0
    weight, below, second, third, fourth = sums[0, WEIGHT], 0.0, 0.0, 0.0, 0.0
    if weight <= 0.0:
        return 0.0, 0
    if gaps:
        statistic = purity(cells[0], False) + purity(sums[0], False) - purity(totals, False)
    for position in range(gaps, count):
        code = int(order[position])
        rank = (below + cells[code, WEIGHT] / 2.0) / weight - 0.5
        square = cells[code, WEIGHT] * rank * rank
        below += cells[code, WEIGHT]
        second, third, fourth = second + square, third + square * rank, fourth + square * rank * rank
        for slot in range(SUMS, len(totals)):
            sums[1, slot] += rank * cells[code, slot]
            sums[2, slot] += rank * rank * cells[code, slot]
    if count - gaps < 2 or second <= 0.0:
        return statistic, gaps
    for slot in range(SUMS, len(totals)):
        sums[2, slot] -= second / weight * sums[0, slot] + third / second * sums[1, slot]
    sums[1, WEIGHT], sums[2, WEIGHT] = second, fourth - second * second / weight - third * third / second
    if count - gaps < 3 or sums[2, WEIGHT] <= 1e-12 * fourth:
        return statistic + purity(sums[1], False), gaps + 1
    return statistic + purity(sums[1], False) + purity(sums[2], False), gaps + 2


def likeness(one: np.ndarray, other: np.ndarray) -> float:
    """The p-value of Pearson's test on the classes of two cells."""
    statistic, present = 0.0, 0
    for slot in range(SUMS, len(one)):
        if one[slot] + other[slot] > 0.0:
            difference = one[slot] * other[WEIGHT] - other[slot] * one[WEIGHT]
            statistic += difference * difference / (one[slot] + other[slot])
            present += 1
    return log_tail(statistic / (one[WEIGHT] * other[WEIGHT]), present - 1)


def most_alike(table: tuple, count: int, is_category: bool, rules: tuple, known: np.ndarray) -> tuple:
    """The positions of the two cells to merge next, or (0, 0). Ordered cells merge with a neighbour or the gap."""
    cells, order, _, _ = table
    min_leaf, log_alpha = rules
    best, first, second = -np.inf, 0, 0
    for one in range(count):
        for other in range(one + 1, count):
            low, high = int(order[one]), int(order[other])
            if is_category or other == one + 1 or high == 0:
                if known[low, high] > 0.0:
                    known[low, high] = likeness(cells[low], cells[high])
                is_small = min(cells[low, COUNT], cells[high, COUNT]) < min_leaf
                if known[low, high] > best and (is_small or (count > 2 and known[low, high] > log_alpha)):
                    best, first, second = known[low, high], one, other
    return first, second


def merge_alike(table: tuple, count: int, is_category: bool, rules: tuple, groups: np.ndarray) -> int:
    """Merge cells until all differ, and return how many remain. A code's group is its first member's code."""
    cells, order, _, _ = table
    levels = int(order[count - 1]) + 1
    known = np.ones((levels, levels))  # No log of a p-value is positive, so 1 stands for not yet tested.
    if order[0] == 0:
        move_gap_last(order, count)
    for position in range(count):
        groups[int(order[position])] = int(order[position])
    for remaining in range(count, 1, -1):
        first, second = most_alike(table, remaining, is_category, rules, known)
        if second == 0:
            return remaining
        kept, gone = int(order[first]), int(order[second])
        for slot in range(cells.shape[1]):
            cells[kept, slot] += cells[gone, slot]
            cells[gone, slot] = 0.0
        for code in range(levels):
            known[kept, code], known[code, kept] = 1.0, 1.0
            groups[code] = int(kept if groups[code] == gone else int(groups[code]))
        for position in range(second + 1, remaining):
            order[position - 1] = order[position]
    return 1


def pearson(table: tuple, count: int, totals: np.ndarray) -> float:
    """The p-value of the table of cells against classes."""
    cells, order, _, _ = table
    statistic, present = -totals[WEIGHT], 0
    for slot in range(SUMS, len(totals)):
        if totals[slot] > 0.0:
            present += 1
            for position in range(count):
                code = int(order[position])
                statistic += (
                    cells[code, slot] * cells[code, slot] * totals[WEIGHT] / (cells[code, WEIGHT] * totals[slot])
                )
    return log_tail(statistic, (count - 1) * (present - 1))
