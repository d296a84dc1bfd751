"""Eclat: depth first, by intersecting the sets of baskets that hold each item.

While those sets are sparse they are lists, all intersected in one pass. Then they are bits.
"""

import numpy as np

from .bits import bit_count
from .projections import new_search, projected, record, transposed

# What a step on lists costs, in steps on 64 bits.
COST_PER_PAIR = 4
COST_PER_LIST = 400


def intersect(bits: np.ndarray, first: int, second: int, target: int) -> int:
    count = 0
    for word in range(bits.shape[1]):
        both = bits[first, word] & bits[second, word]
        bits[target, word] = both
        count += bit_count(both)
    return count


def search_bits(stack: tuple, first: int, start: int, last: int, size: int, search: tuple) -> int:
    """Rows `first` to `last` of the stack extend one itemset. The extensions of those from `start` go on top."""
    bits, members, counts = stack
    if first == last:
        return 0
    for row in range(start, last):
        if record(search, size, int(members[row]), int(counts[row])):
            top = last
            for other in range(first, row):
                members[top], counts[top] = members[other], intersect(bits, row, other, top)
                top += int(counts[top] >= search[0])
            search_bits(stack, last, last, top, size + 1, search)
    return 0


def as_bits(baskets: tuple, levels: int) -> tuple:
    """A stack with a row of bits for each item, and room for `levels` rounds of extensions."""
    starts, ids, members, counts = baskets
    height, words = len(members) * min(levels, len(members)) + 1, (len(starts) + 62) // 64
    bits = np.empty((height, words), np.uint64)
    stacked_members, stacked_counts = np.empty(height, np.int32), np.empty(height, np.int32)
    for item in range(len(members)):
        stacked_members[item], stacked_counts[item] = members[item], counts[item]
        for word in range(words):
            bits[item, word] = 0
    for row in range(len(starts) - 1):
        for entry in range(int(starts[row]), int(starts[row + 1])):
            bits[int(ids[entry]), row // 64] |= np.uint64(1) << np.uint64(row % 64)
    return bits, stacked_members, stacked_counts


def is_sparse(baskets: tuple) -> bool:
    starts, _, members, _ = baskets
    pairs = 0
    for row in range(len(starts) - 1):
        length = int(starts[row + 1] - starts[row])
        pairs += length * length
    width = len(members)
    return COST_PER_PAIR * pairs + COST_PER_LIST * width < width * width * (len(starts) // 64 + 2)


def is_mostly_pairs(baskets: tuple, min_count: int) -> bool:
    """With more items than baskets, and a typical pair too rare to extend, a projection costs more than it saves."""
    starts, _, members, counts = baskets
    return len(members) > len(starts) and int(counts[len(counts) // 2]) ** 2 < min_count * len(starts)


def search_lists(baskets: tuple, holders: tuple, first: int, last: int, size: int, search: tuple) -> int:
    _, _, members, counts = baskets
    if first == last:
        return 0
    tallies = np.zeros(last, np.int64)
    for item in range(first, last):
        if record(search, size, int(members[item]), int(counts[item])):
            inner = projected(baskets, holders, item, search[0], tallies)
            width = len(inner[2])
            if is_sparse(inner):
                inner_holders = transposed(inner[0], inner[1], np.arange(len(inner[0]) - 1), width)
                search_lists(inner, inner_holders, 0, width, size + 1, search)
            else:
                search_bits(as_bits(inner, search[1] - size), 0, 0, width, size + 1, search)
    return 0


# pythran export eclat((int64[], int32[], int32[], int32[]), (int64[], int32[]), int, int, int, int, int64[])
def eclat(
    baskets: tuple, holders: tuple, first: int, last: int, min_count: int, max_length: int, room: np.ndarray
) -> np.ndarray:
    """The frequent itemsets whose rarest item is from `first` to `last`."""
    search = new_search(min_count, max_length, room)
    if is_mostly_pairs(baskets, min_count) and not is_sparse(baskets):
        search_bits(as_bits(baskets, max_length), 0, first, last, 1, search)
    else:
        search_lists(baskets, holders, first, last, 1, search)
    return np.array(search[3], np.int64)
