"""Apriori: frequent itemsets, level by level.

Siblings are joined into candidates, those with an infrequent subset are pruned, and a pass counts the rest.
"""

import numpy as np

from .bits import bit_count
from .itemset_tree import find_child, find_subset, new_path, trace_path

CANDIDATES_PER_PASS = 65536  # So many stay in the cache.

# The fields of a candidate.
CANDIDATE_PARENT = 0
CANDIDATE_ITEM = 1
CANDIDATE_COUNT = 2


def add_candidates(tree: tuple, node: int, path: np.ndarray, size: int, candidates: np.ndarray, first: int) -> int:
    """Write the joins of a traced node with its earlier siblings from row `first` on, and return where they end."""
    parents, items, _, children = tree
    last = first
    for sibling in range(int(children[int(parents[node])]), node):
        candidates[last, CANDIDATE_PARENT] = node
        candidates[last, CANDIDATE_ITEM] = items[sibling]
        candidates[last, CANDIDATE_COUNT] = 0
        last += 1
    for step in range(1, size if last > first else 0):
        subset = find_subset(tree, path, 1 << step)
        kept = first
        for row in range(first, last):
            candidates[kept, CANDIDATE_ITEM] = candidates[row, CANDIDATE_ITEM]
            kept += int(find_child(tree, subset, int(candidates[row, CANDIDATE_ITEM])) >= 0)
        last = kept
    return last


def toggle_baskets(
    baskets: tuple, tids: np.ndarray, first: int, last: int, rarest_item: int, item_bits: np.ndarray
) -> None:
    """Flip a bit for each of up to 64 baskets, in the word of each of its items up to `rarest_item`."""
    starts, ids, _, _ = baskets
    for tid_index in range(first, last):
        bit = np.uint64(1) << np.uint64(tid_index - first)
        entry = int(starts[int(tids[tid_index])])
        while ids[entry] < rarest_item:
            item_bits[int(ids[entry])] ^= bit
            entry += 1
        item_bits[rarest_item] ^= bit


def count_support(
    tree: tuple, baskets: tuple, tid_lists: tuple, rarest_item: int, candidates: np.ndarray, last: int
) -> None:
    """Count the candidates' support among the baskets that hold their rarest item, 64 baskets at a time."""
    parents, items, _, _ = tree
    tid_starts, tids = tid_lists
    item_bits = np.zeros(rarest_item + 1, np.uint64)
    for first in range(int(tid_starts[rarest_item]), int(tid_starts[rarest_item + 1]), 64):
        end = min(first + 64, int(tid_starts[rarest_item + 1]))
        toggle_baskets(baskets, tids, first, end, rarest_item, item_bits)
        parent = 0
        parent_bits = np.uint64(0)
        for row in range(last):
            if candidates[row, CANDIDATE_PARENT] != parent:
                parent = int(candidates[row, CANDIDATE_PARENT])
                parent_bits = item_bits[rarest_item]
                node = parent
                while node:
                    parent_bits &= item_bits[int(items[node])]
                    node = int(parents[node])
            candidates[row, CANDIDATE_COUNT] += bit_count(parent_bits & item_bits[int(candidates[row, CANDIDATE_ITEM])])
        toggle_baskets(baskets, tids, first, end, rarest_item, item_bits)


# pythran export next_level((int32[], int32[], int32[], int32[]), (int64[], int32[], int32[], int32[]), (int64[], int32[]), int, int, int)
def next_level(tree: tuple, baskets: tuple, tid_lists: tuple, first: int, last: int, min_count: int) -> np.ndarray:
    """Return the parent, item and count of each frequent child of the nodes from `first` to `last`, in a flat array.

    tree: the levels found so far, as in itemset_tree.py.
    baskets, tid_lists: the whole database, as in projections.py.
    """
    _, _, item_of_id, _ = baskets
    found = []
    candidates = np.empty((CANDIDATES_PER_PASS + len(item_of_id), 3), np.int32)
    path = new_path()
    node = first
    while node < last:
        rarest_item = -1
        count = 0
        while node < last and count < CANDIDATES_PER_PASS:
            size = trace_path(tree, node, path)
            if count and path[size - 1] - 1 != rarest_item:
                break
            rarest_item = int(path[size - 1]) - 1
            count = add_candidates(tree, node, path, size, candidates, count)
            node += 1
        if count:
            count_support(tree, baskets, tid_lists, rarest_item, candidates, count)
        for row in range(count):
            if candidates[row, CANDIDATE_COUNT] >= min_count:
                for field in range(3):
                    found.append(int(candidates[row, field]))
    return np.array(found, np.int32)
