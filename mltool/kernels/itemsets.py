"""Itemsets into their tree, and out of it as runs of items and as text."""

import numpy as np

from .itemset_tree import new_path, trace, without
from .projections import ITEM_SHIFT, SIZE_SHIFT, transposed

LANES = 24  # The most items that a found itemset can have.
NO_ITEM = 2147483647


# pythran export transpose(int64[], int32[], int64[], int)
def transpose(starts: np.ndarray, ids: np.ndarray, rows: np.ndarray, width: int) -> tuple:
    return transposed(starts, ids, rows, width)


# pythran export count_sizes(int64[], int64[])
def count_sizes(found: np.ndarray, sizes: np.ndarray) -> None:
    for index in range(len(found)):
        sizes[int(found[index]) >> SIZE_SHIFT] += 1


# pythran export arrange(int64[], int64[], int32[], int32[], int32[])
def arrange(found: np.ndarray, ends: np.ndarray, parents: np.ndarray, items: np.ndarray, counts: np.ndarray) -> None:
    """Append itemsets that were found depth first to their levels, which so far end at `ends`."""
    for index in range(len(found)):
        packed = int(found[index])
        size = packed >> SIZE_SHIFT
        node = int(ends[size])
        parents[node] = ends[size - 1] - 1
        items[node] = (packed - (size << SIZE_SHIFT)) >> ITEM_SHIFT
        counts[node] = packed & ((1 << ITEM_SHIFT) - 1)
        ends[size] += 1


# pythran export mark_subsets((int32[], int32[], int32[], int32[]), int, int, bool, bool[])
def mark_subsets(tree: tuple, first: int, last: int, same_count: bool, marks: np.ndarray) -> None:
    """Mark the itemsets that lack one item of these nodes; with `same_count`, only those just as common."""
    counts, path = tree[2], new_path()
    for node in range(first, last):
        for step in range(trace(tree, node, path)):
            subset = without(tree, path, 1 << step)
            if not same_count or counts[subset] == counts[node]:
                marks[subset] = True


# pythran export list_members(int32[], int32[], int32[], int32[])
def list_members(parents: np.ndarray, items: np.ndarray, members: np.ndarray, nodes: np.ndarray) -> tuple:
    """Each node's items as an ascending run of `members`: where the runs start, and the runs.

    An item's place is the number of smaller ones. Over a fixed width, that is a few vector instructions.
    """
    starts, ids = np.zeros(len(nodes) + 1, np.int64), np.empty(len(nodes) * LANES, np.int32)
    unsorted = np.empty((len(nodes), LANES), np.int32)
    for row in range(len(nodes)):
        for lane in range(LANES):
            unsorted[row, lane] = NO_ITEM
        node, size = int(nodes[row]), 0
        while node:
            unsorted[row, size] = members[int(items[node])]
            node, size = int(parents[node]), size + 1
        starts[row + 1] = starts[row] + size
    for row in range(len(nodes)):
        for index in range(int(starts[row + 1] - starts[row])):
            member, smaller = unsorted[row, index], np.int32(0)
            for lane in range(LANES):
                smaller += np.int32(unsorted[row, lane] < member)
            ids[int(starts[row]) + int(smaller)] = member
    return starts, np.copy(ids[: int(starts[len(nodes)])])


# pythran export spell(int64[], int32[], uint8[], int64[], int)
def spell(starts: np.ndarray, ids: np.ndarray, words: np.ndarray, edges: np.ndarray, separator: int) -> tuple:
    """Each run's words as one text. Every word ends with a separator of this length, which the last loses."""
    total = 0
    for entry in range(len(ids)):
        total += int(edges[int(ids[entry]) + 1] - edges[int(ids[entry])])
    text, ends, end = np.zeros(total, np.uint8), np.zeros(len(starts), np.int64), 0
    for row in range(len(starts) - 1):
        for entry in range(int(starts[row]), int(starts[row + 1])):
            first, last = int(edges[int(ids[entry])]), int(edges[int(ids[entry]) + 1])
            for source in range(first, last):
                text[end + source - first] = words[source]
            end += last - first
        end -= separator * int(starts[row + 1] > starts[row])
        ends[row + 1] = end
    return text, ends
