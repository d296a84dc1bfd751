"""FP-growth: baskets merged into a prefix tree, and a smaller, conditional tree for each item of it.

A tree is (nodes, heads). Node 0 is the root, and so also stands for "none". `heads` has a row for each item.
"""

import numpy as np

from .projections import new_search, projected, record

ITEM = 0
COUNT = 1
PARENT = 2
NEXT = 3  # Another node of the same item.
CHILD = 4
SIBLING = 5
FIRST = 0  # In `heads`, beside COUNT: the item's first node, and its node below the root.
TOP = 2


def insert(tree: tuple, path: np.ndarray, first: int, last: int, count: int) -> None:
    """Add `count` baskets of these items. The root's own count is the number of nodes below it."""
    nodes, heads = tree
    parent = 0
    for step in range(first, last):
        item = int(path[step])
        node = int(nodes[parent, CHILD]) if parent else int(heads[item, TOP])
        while node and nodes[node, ITEM] != item:
            node = int(nodes[node, SIBLING])
        if not node:
            node = int(nodes[0, COUNT]) + 1
            nodes[node, ITEM], nodes[node, COUNT], nodes[node, PARENT], nodes[node, CHILD] = item, 0, parent, 0
            nodes[node, NEXT], nodes[node, SIBLING] = heads[item, FIRST], nodes[parent, CHILD]
            nodes[0, COUNT], nodes[parent, CHILD], heads[item, FIRST] = node, node, node
            if not parent:
                heads[item, TOP] = node
        nodes[node, COUNT] += count
        parent = node


def empty_tree(most_nodes: int, heads: np.ndarray) -> tuple:
    nodes = np.empty((most_nodes + 1, 6), np.int32)
    nodes[0, COUNT], nodes[0, CHILD] = 0, 0
    return nodes, heads


def conditional(tree: tuple, item: int, min_count: int, path: np.ndarray, is_last: bool) -> tuple:
    """The tree of the paths to `item`, without the items that are rare on them. At the last length, only counts."""
    nodes, heads = tree
    inner_heads, steps, frequent = np.zeros((item, 3), np.int32), 0, 0
    node = int(heads[item, FIRST])
    while node:
        above, count = int(nodes[node, PARENT]), int(nodes[node, COUNT])
        while above:
            inner_heads[int(nodes[above, ITEM]), COUNT] += count
            above, steps = int(nodes[above, PARENT]), steps + 1
        node = int(nodes[node, NEXT])
    for other in range(0 if is_last else item):
        frequent += int(inner_heads[other, COUNT] >= min_count)
    inner = empty_tree(min(steps, int(nodes[0, COUNT])) if frequent > 1 else 0, inner_heads)
    node = int(heads[item, FIRST]) if frequent > 1 else 0
    while node:
        above, first = int(nodes[node, PARENT]), item
        while above:
            path[first - 1] = nodes[above, ITEM]
            first -= int(inner_heads[int(nodes[above, ITEM]), COUNT] >= min_count)
            above = int(nodes[above, PARENT])
        insert(inner, path, first, item, int(nodes[node, COUNT]))
        node = int(nodes[node, NEXT])
    return inner


def grow(tree: tuple, members: np.ndarray, path: np.ndarray, size: int, search: tuple) -> int:
    _, heads = tree
    if len(heads) == 0:
        return 0
    for item in range(len(heads)):
        count = int(heads[item, COUNT])
        if count >= search[0] and record(search, size, int(members[item]), count) and heads[item, FIRST]:
            grow(conditional(tree, item, search[0], path, size + 1 == search[1]), members, path, size + 1, search)
    return 0


# pythran export fp_growth((int64[], int32[], int32[], int32[]), (int64[], int32[]), int, int, int, int, int64[])
def fp_growth(
    baskets: tuple, holders: tuple, first: int, last: int, min_count: int, max_length: int, room: np.ndarray
) -> np.ndarray:
    """The frequent itemsets whose rarest item is from `first` to `last`.

    Each of these items gets its tree straight from the baskets, so that threads need share no tree.
    """
    search, tallies = new_search(min_count, max_length, room), np.zeros(last, np.int64)
    for item in range(first, last):
        if record(search, 1, item, int(baskets[3][item])):
            starts, ids, members, counts = projected(baskets, holders, item, min_count, tallies)
            heads = np.zeros((len(members), 3), np.int32)
            for member in range(len(members)):
                heads[member, COUNT] = counts[member]
            tree = empty_tree(int(starts[len(starts) - 1]), heads)
            for row in range(len(starts) - 1):
                insert(tree, ids, int(starts[row]), int(starts[row + 1]), 1)
            grow(tree, members, np.empty(len(members), np.int32), 2, search)
    return np.array(search[3], np.int64)
