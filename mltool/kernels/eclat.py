"""Eclat: frequent itemsets, depth first, by intersecting the sets of baskets that hold each item.

While those sets are sparse they are lists, all intersected in one pass. Then they are bitsets. projections.py
describes `baskets`, `tid_lists` and `search`.
"""

import numpy as np

from .bits import bit_count
from .projections import new_search, projected, record_itemset, transposed

# What a step on lists costs, in steps on 64 bits.
COST_PER_PAIR = 4
COST_PER_LIST = 400


def intersect(bits: np.ndarray, first: int, second: int, target: int) -> int:
    """Write the intersection of two rows of bits to the row `target`, and return its support count."""
    count = 0
    for word in range(bits.shape[1]):
        both = bits[first, word] & bits[second, word]
        bits[target, word] = both
        count += bit_count(both)
    return count


def search_bits(stack: tuple, first: int, start: int, last: int, size: int, search: tuple) -> int:
    """Search on bitsets. The result is always 0, since Pythran needs one from a recursive function.

    Rows `first` to `last` of the stack extend one itemset. The extensions of those from `start` go on top.
    """
    bits, item_of_id, counts = stack
    min_count = search[0]  # Alone, since unpacking the rest would cost in so small a step.
    if first == last:
        return 0
    for row in range(start, last):
        if record_itemset(search, size, int(item_of_id[row]), int(counts[row])):
            top = last
            for other in range(first, row):
                item_of_id[top] = item_of_id[other]
                counts[top] = intersect(bits, row, other, top)
                top += int(counts[top] >= min_count)
            search_bits(stack, last, last, top, size + 1, search)
    return 0


def as_bits(baskets: tuple, depth: int) -> tuple:
    """Return a stack with a row of bits for each item, and room for `depth` rounds of extensions."""
    starts, ids, item_of_id, counts = baskets
    height = len(item_of_id) * min(depth, len(item_of_id)) + 1
    words = (len(starts) + 62) // 64
    bits = np.empty((height, words), np.uint64)
    stacked_items = np.empty(height, np.int32)
    stacked_counts = np.empty(height, np.int32)
    for item in range(len(item_of_id)):
        stacked_items[item] = item_of_id[item]
        stacked_counts[item] = counts[item]
        for word in range(words):
            bits[item, word] = 0
    for row in range(len(starts) - 1):
        for entry in range(int(starts[row]), int(starts[row + 1])):
            bits[int(ids[entry]), row // 64] |= np.uint64(1) << np.uint64(row % 64)
    return bits, stacked_items, stacked_counts


def is_sparse(baskets: tuple) -> bool:
    """Return whether these baskets are cheaper to search as lists than as bitsets."""
    starts, _, item_of_id, _ = baskets
    pairs = 0
    for row in range(len(starts) - 1):
        length = int(starts[row + 1] - starts[row])
        pairs += length * length
    width = len(item_of_id)
    return COST_PER_PAIR * pairs + COST_PER_LIST * width < width * width * (len(starts) // 64 + 2)


def is_mostly_pairs(baskets: tuple, min_count: int) -> bool:
    """Return whether there are more items than baskets, and a typical pair is too rare to extend.

    A projection then costs more than it saves.
    """
    starts, _, item_of_id, counts = baskets
    return len(item_of_id) > len(starts) and int(counts[len(counts) // 2]) ** 2 < min_count * len(starts)


def search_lists(baskets: tuple, tid_lists: tuple, first: int, last: int, size: int, search: tuple) -> int:
    """Search the ids from `first` to `last` on lists, turning to bitsets where a projection is dense. Returns 0."""
    _, _, item_of_id, counts = baskets
    min_count, max_length, _, _ = search
    if first == last:
        return 0
    counters = np.zeros(last, np.int64)
    for item in range(first, last):
        if record_itemset(search, size, int(item_of_id[item]), int(counts[item])):
            projection = projected(baskets, tid_lists, item, min_count, counters)
            starts, ids, projected_items, _ = projection
            width = len(projected_items)
            if is_sparse(projection):
                projected_tid_lists = transposed(starts, ids, np.arange(len(starts) - 1), width)
                search_lists(projection, projected_tid_lists, 0, width, size + 1, search)
            else:
                search_bits(as_bits(projection, max_length - size), 0, 0, width, size + 1, search)
    return 0


# pythran export eclat((int64[], int32[], int32[], int32[]), (int64[], int32[]), int, int, int, int, int64[])
def eclat(
    baskets: tuple, tid_lists: tuple, first: int, last: int, min_count: int, max_length: int, budget: np.ndarray
) -> np.ndarray:
    """Return the frequent itemsets whose rarest item is from `first` to `last`, packed as in projections.py.

    baskets, tid_lists: the whole database.
    budget: (1,) updated: how many more itemsets may be found.
    """
    search = new_search(min_count, max_length, budget)
    if is_mostly_pairs(baskets, min_count) and not is_sparse(baskets):
        search_bits(as_bits(baskets, max_length), 0, first, last, 1, search)
    else:
        search_lists(baskets, tid_lists, first, last, 1, search)
    _, _, _, found = search
    return np.array(found, np.int64)
