"""Itemsets into their prefix tree (see itemset_tree.py), and out of it as lists of items and as text."""

import numpy as np

from .itemset_tree import find_subset, new_path, trace_path
from .projections import ITEM_SHIFT, SIZE_SHIFT, transposed

LANES = 24  # The most items that a found itemset can have.
NO_ITEM = 2147483647


# pythran export transpose(int64[], int32[], int64[], int)
def transpose(starts: np.ndarray, ids: np.ndarray, rows: np.ndarray, width: int) -> tuple:
    """Return `(starts, places)` in CSR form: for each of `width` ids, the places in `rows` of the rows that hold it.

    starts, ids: the rows in CSR form. Repeats and negative ids are dropped.
    rows: (chosen rows,) which to look at.
    """
    return transposed(starts, ids, rows, width)


# pythran export count_sizes(int64[], int64[])
def count_sizes(found: np.ndarray, size_counts: np.ndarray) -> None:
    """Count itemsets by their number of items.

    found: (itemsets,) packed as in projections.py.
    size_counts: (longest size + 1,) updated.
    """
    for index in range(len(found)):
        size_counts[int(found[index]) >> SIZE_SHIFT] += 1


# pythran export arrange(int64[], int64[], int32[], int32[], int32[])
def arrange(
    found: np.ndarray, level_ends: np.ndarray, parents: np.ndarray, items: np.ndarray, counts: np.ndarray
) -> None:
    """Append itemsets that were found depth first to their levels of the tree.

    found: (itemsets,) packed as in projections.py.
    level_ends: (longest size + 1,) updated: the next free node of each level.
    parents, items, counts: (nodes,) written at the new nodes.
    """
    for index in range(len(found)):
        packed = int(found[index])
        size = packed >> SIZE_SHIFT
        node = int(level_ends[size])
        parents[node] = level_ends[size - 1] - 1
        items[node] = (packed - (size << SIZE_SHIFT)) >> ITEM_SHIFT
        counts[node] = packed & ((1 << ITEM_SHIFT) - 1)
        level_ends[size] += 1


# pythran export mark_subsets((int32[], int32[], int32[], int32[]), int, int, bool, bool[])
def mark_subsets(tree: tuple, first: int, last: int, same_count: bool, is_subset: np.ndarray) -> None:
    """Flag the itemsets that lack one item of the nodes from `first` to `last`.

    tree: as in itemset_tree.py.
    is_subset: (nodes,) updated: set for those itemsets; with `same_count`, only if their support is the same.
    """
    _, _, counts, _ = tree
    path = new_path()
    for node in range(first, last):
        for step in range(trace_path(tree, node, path)):
            subset = find_subset(tree, path, 1 << step)
            if not same_count or counts[subset] == counts[node]:
                is_subset[subset] = True


# pythran export list_members(int32[], int32[], int32[], int32[])
def list_members(parents: np.ndarray, items: np.ndarray, item_of_id: np.ndarray, nodes: np.ndarray) -> tuple:
    """Return `(starts, ids)` in CSR form: each node's items, ascending.

    parents, items: (tree nodes,) as in itemset_tree.py.
    item_of_id: (ids,) the item that each value in `items` stands for.
    nodes: (itemsets,) the nodes to list.

    An item's place is the number of smaller ones. Over a fixed width, that is a few vector instructions.
    """
    starts = np.zeros(len(nodes) + 1, np.int64)
    ids = np.empty(len(nodes) * LANES, np.int32)
    unsorted = np.empty((len(nodes), LANES), np.int32)
    for row in range(len(nodes)):
        for lane in range(LANES):
            unsorted[row, lane] = NO_ITEM
        node = int(nodes[row])
        size = 0
        while node:
            unsorted[row, size] = item_of_id[int(items[node])]
            node = int(parents[node])
            size = size + 1
        starts[row + 1] = starts[row] + size
    for row in range(len(nodes)):
        for index in range(int(starts[row + 1] - starts[row])):
            member = unsorted[row, index]
            smaller = np.int32(0)
            for lane in range(LANES):
                smaller += np.int32(unsorted[row, lane] < member)
            ids[int(starts[row]) + int(smaller)] = member
    return starts, np.copy(ids[: int(starts[len(nodes)])])


# pythran export spell(int64[], int32[], uint8[], int64[], int)
def spell(
    starts: np.ndarray, ids: np.ndarray, name_bytes: np.ndarray, name_starts: np.ndarray, separator_length: int
) -> tuple:
    """Return `(text, ends)`: each row's item names joined as UTF-8, and the offsets that divide the rows' texts.

    starts, ids: the rows' items in CSR form.
    name_bytes: (bytes,) the names end to end, each followed by the separator, which a row's last one loses.
    name_starts: (items + 1,) where each starts.
    """
    total = 0
    for entry in range(len(ids)):
        total += int(name_starts[int(ids[entry]) + 1] - name_starts[int(ids[entry])])
    text = np.zeros(total, np.uint8)
    ends = np.zeros(len(starts), np.int64)
    end = 0
    for row in range(len(starts) - 1):
        for entry in range(int(starts[row]), int(starts[row + 1])):
            first, last = int(name_starts[int(ids[entry])]), int(name_starts[int(ids[entry]) + 1])
            for source in range(first, last):
                text[end + source - first] = name_bytes[source]
            end += last - first
        end -= separator_length * int(starts[row + 1] > starts[row])
        ends[row + 1] = end
    return text, ends
