"""One node at a time, for the trees that choose a split's feature by something other than its gain.

`growth` is (coded, source, table), as in cart.py.
"""

import math

import numpy as np

from .cart import chance_gain, divide, gather, new_sample, try_category, try_number
from .cells import COUNT, FEATURE, GAP_LEFT, LOW, SUMS, WEIGHT, clear, new_table, purity, quick_tally, tally, x_log_x
from .significance import between_cells, log_tail, merge_alike, pearson, standardise, trend


# pythran export empty_table(int, int)
def empty_table(levels: int, width: int) -> tuple:
    return new_table(levels, width)


# pythran export branch_off(((int32[], int64[], bool[]), (float64[], float64[]), (float64[:,:] order(C), int32[], uint64[], uint64[])), int32[], int32[], uint8[], float64[:,:] order(C))
def branch_off(growth: tuple, rows: np.ndarray, split: np.ndarray, side: np.ndarray, sums: np.ndarray) -> int:
    """Put the rows that go left first, sum each side, and return how many went left."""
    coded, source, _ = growth
    middle, sample = divide(coded, split, side, rows, np.empty(len(rows), np.int32)), new_sample(rows)
    gather(source, sample, 0, middle, sums[0])
    gather(source, sample, middle, len(rows), sums[1])
    return middle


def new_search(totals: np.ndarray, min_leaf: float, entropy: bool) -> tuple:
    return totals, np.zeros((2, len(totals))), np.zeros(256), np.zeros(2, np.int64), (min_leaf, entropy), False


def rate_category(table: tuple, count: int, totals: np.ndarray, min_leaf: int) -> tuple:
    """The gain and the information of a branch for each category. Two of them must be large enough."""
    cells, order, _, _ = table
    information, large = x_log_x(totals[WEIGHT]), 0
    for position in range(count):
        information -= x_log_x(cells[int(order[position]), WEIGHT])
        large += int(cells[int(order[position]), COUNT] >= min_leaf)
    gain = between_cells(table, count, totals, True) - chance_gain(count, -purity(totals, True) / totals[COUNT])
    return gain if large > 1 else -np.inf, information


def rate_number(table: tuple, count: int, search: tuple, split: np.ndarray) -> tuple:
    """The same for the best threshold, whose gain pays for having been picked from many."""
    cells, order, _, _ = table
    totals, left = search[0], 0.0
    gain = try_number(table, count, search, split, -np.inf) - purity(totals, True) - math.log(count - 1.0)
    for position in range(count):
        code = int(order[position])
        if code <= split[LOW] and code + split[GAP_LEFT] > 0:
            left += cells[code, WEIGHT]
    return gain, x_log_x(totals[WEIGHT]) - x_log_x(left) - x_log_x(totals[WEIGHT] - left)


# pythran export rate_gains(((int32[], int64[], bool[]), (float64[], float64[]), (float64[:,:] order(C), int32[], uint64[], uint64[])), int32[], int, int32[:,:] order(C), float64[:,:] order(C))
def rate_gains(growth: tuple, rows: np.ndarray, min_leaf: int, splits: np.ndarray, ratings: np.ndarray) -> None:
    """Write each feature's information gain and split information to `ratings`, and its threshold to `splits`."""
    coded, source, table = growth
    sample, totals = new_sample(rows), np.zeros(table[0].shape[1])
    gather(source, sample, 0, len(rows), totals)
    search = new_search(totals, max(float(min_leaf), min(25.0, 0.1 * len(rows) / (len(totals) - SUMS))), True)
    for feature in range(len(splits)):
        count = quick_tally(coded, feature, sample, 0, len(rows), table, totals)
        gain, information = -np.inf, 0.0
        if count > 1 and coded[2][feature]:
            gain, information = rate_category(table, count, totals, min_leaf)
        elif count > 1:
            gain, information = rate_number(table, count, search, splits[feature])
        ratings[0, feature], ratings[1, feature] = gain, information
        clear(table, count)


# pythran export most_dependent(((int32[], int64[], bool[]), (float64[], float64[]), (float64[:,:] order(C), int32[], uint64[], uint64[])), int32[], int, int32[], uint8[])
def most_dependent(growth: tuple, rows: np.ndarray, min_leaf: int, split: np.ndarray, side: np.ndarray) -> tuple:
    """Write the best split of the feature with the least p-value. Returns its log, and the number of tests."""
    coded, source, table = growth
    sample, totals = new_sample(rows), np.zeros(table[0].shape[1])
    freedom = standardise(sample, totals, gather(source, sample, 0, len(rows), totals))
    search, least, tests = new_search(totals, float(min_leaf), False), 0.0, 0
    spare = np.zeros((3, len(totals)))
    for feature in range(len(coded[1])):
        count = tally(coded, feature, sample, 0, len(rows), table)
        if count > 1:
            if coded[2][feature]:
                statistic, contrasts = between_cells(table, count, totals, False), count - 1
            else:
                statistic, contrasts = trend(table, count, totals, spare)
            log_p, best = log_tail(statistic * (len(rows) - 1) / len(rows), contrasts * freedom), -np.inf
            if log_p < least and coded[2][feature]:
                best = try_category(table, count, search, split, side, best)
            elif log_p < least:
                best = try_number(table, count, search, split, best)
            if best > -np.inf:
                split[FEATURE], least = int(feature), log_p
            tests += 1
        clear(table, count)
    return least, tests


# pythran export merge_categories(((int32[], int64[], bool[]), (float64[], float64[]), (float64[:,:] order(C), int32[], uint64[], uint64[])), int32[], (int, float), int32[:,:] order(C), float64[])
def merge_categories(growth: tuple, rows: np.ndarray, rules: tuple, groups: np.ndarray, log_ps: np.ndarray) -> None:
    """Write each feature's groups of codes, and their p-value. `rules` is (min_leaf, log of the level to merge at)."""
    coded, source, table = growth
    sample, totals = new_sample(rows), np.zeros(table[0].shape[1])
    gather(source, sample, 0, len(rows), totals)
    for feature in range(len(groups)):
        count = tally(coded, feature, sample, 0, len(rows), table)
        count = merge_alike(table, count, bool(coded[2][feature]), rules, groups[feature])
        log_ps[feature] = pearson(table, count, totals)
        clear(table, count)
