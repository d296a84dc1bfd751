"""Apriori: level by level. Siblings are joined, candidates with a rare subset go, and a pass counts the rest."""

import numpy as np

from .bits import bit_count
from .itemset_tree import child, new_path, trace, without

BATCH = 65536  # Candidates to a pass, which keeps them in the cache.
PARENT = 0
ITEM = 1
COUNT = 2


def add_candidates(tree: tuple, node: int, path: np.ndarray, size: int, candidates: np.ndarray, first: int) -> int:
    """Join a traced node with its earlier siblings, from row `first` on. Returns where the rows end."""
    parents, items, _, children = tree
    last = first
    for sibling in range(int(children[int(parents[node])]), node):
        candidates[last, PARENT], candidates[last, ITEM], candidates[last, COUNT] = node, items[sibling], 0
        last += 1
    for step in range(1, size if last > first else 0):
        subset, kept = without(tree, path, 1 << step), first
        for row in range(first, last):
            candidates[kept, ITEM] = candidates[row, ITEM]
            kept += int(child(tree, subset, int(candidates[row, ITEM])) >= 0)
        last = kept
    return last


def toggle(baskets: tuple, rows: np.ndarray, first: int, last: int, root: int, held: np.ndarray) -> None:
    """Flip a bit for each of up to 64 baskets, in the word of each of its items up to `root`."""
    starts, ids, _, _ = baskets
    for holder in range(first, last):
        bit, entry = np.uint64(1) << np.uint64(holder - first), int(starts[int(rows[holder])])
        while ids[entry] < root:
            held[int(ids[entry])] ^= bit
            entry += 1
        held[root] ^= bit


def count_pass(tree: tuple, baskets: tuple, holders: tuple, root: int, candidates: np.ndarray, last: int) -> None:
    """Take the baskets that hold the candidates' rarest item past them, 64 at a time."""
    parents, items, _, _ = tree
    edges, rows = holders
    held = np.zeros(root + 1, np.uint64)
    for first in range(int(edges[root]), int(edges[root + 1]), 64):
        end = min(first + 64, int(edges[root + 1]))
        toggle(baskets, rows, first, end, root, held)
        parent, holding = 0, np.uint64(0)
        for row in range(last):
            if candidates[row, PARENT] != parent:
                parent, holding = int(candidates[row, PARENT]), held[root]
                node = parent
                while node:
                    holding &= held[int(items[node])]
                    node = int(parents[node])
            candidates[row, COUNT] += bit_count(holding & held[int(candidates[row, ITEM])])
        toggle(baskets, rows, first, end, root, held)


# pythran export next_level((int32[], int32[], int32[], int32[]), (int64[], int32[], int32[], int32[]), (int64[], int32[]), int, int, int)
def next_level(tree: tuple, baskets: tuple, holders: tuple, first: int, last: int, min_count: int) -> np.ndarray:
    """Parent, item and count of each frequent child of the nodes from `first` to `last`, one after another."""
    found = []
    candidates, path = np.empty((BATCH + len(baskets[2]), 3), np.int32), new_path()
    node = first
    while node < last:
        root, count = -1, 0
        while node < last and count < BATCH:
            size = trace(tree, node, path)
            if count and path[size - 1] - 1 != root:
                break
            root, count = int(path[size - 1]) - 1, add_candidates(tree, node, path, size, candidates, count)
            node += 1
        if count:
            count_pass(tree, baskets, holders, root, candidates, count)
        for row in range(count):
            if candidates[row, COUNT] >= min_count:
                for field in range(3):
                    found.append(int(candidates[row, field]))
    return np.array(found, np.int32)
