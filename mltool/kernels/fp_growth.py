"""FP-growth: baskets merged into a prefix tree, and a smaller, conditional tree for each item of it.

projections.py describes `baskets`, `tid_lists` and `search`. The other tuple is:

tree: an FP-tree.
    nodes: (nodes, 6) node 0 is the root, and so also stands for "none".
    header: (ids, 3) the header table.
"""

import numpy as np

from .projections import new_search, projected, record_itemset

# The fields of a node.
FP_ITEM = 0
FP_COUNT = 1
FP_PARENT = 2
FP_NODE_LINK = 3  # Another node of the same item.
FP_CHILD = 4
FP_SIBLING = 5

# The fields of a row of the header table, beside FP_COUNT.
HEADER_FIRST = 0  # The item's first node.
HEADER_TOP = 2  # Its node just below the root.


def insert(tree: tuple, path: np.ndarray, first: int, last: int, count: int) -> None:
    """Add `count` baskets of the items `path[first:last]`. The root's own count is the number of nodes below it."""
    nodes, header = tree
    parent = 0
    for step in range(first, last):
        item = int(path[step])
        node = int(nodes[parent, FP_CHILD]) if parent else int(header[item, HEADER_TOP])
        while node and nodes[node, FP_ITEM] != item:
            node = int(nodes[node, FP_SIBLING])
        if not node:
            node = int(nodes[0, FP_COUNT]) + 1
            nodes[node, FP_ITEM] = item
            nodes[node, FP_COUNT] = 0
            nodes[node, FP_PARENT] = parent
            nodes[node, FP_CHILD] = 0
            nodes[node, FP_NODE_LINK] = header[item, HEADER_FIRST]
            nodes[node, FP_SIBLING] = nodes[parent, FP_CHILD]
            nodes[0, FP_COUNT] = node
            nodes[parent, FP_CHILD] = node
            header[item, HEADER_FIRST] = node
            if not parent:
                header[item, HEADER_TOP] = node
        nodes[node, FP_COUNT] += count
        parent = node


def empty_tree(max_nodes: int, header: np.ndarray) -> tuple:
    """Return a tree of only its root."""
    nodes = np.empty((max_nodes + 1, 6), np.int32)
    nodes[0, FP_COUNT] = 0
    nodes[0, FP_CHILD] = 0
    return nodes, header


def conditional_tree(tree: tuple, item: int, min_count: int, path: np.ndarray, is_last: bool) -> tuple:
    """Return the tree of the paths to `item`, without the items that are infrequent on them.

    For the longest itemsets (`is_last`), only the header's counts are needed.
    """
    nodes, header = tree
    inner_header = np.zeros((item, 3), np.int32)
    steps = 0
    frequent = 0
    node = int(header[item, HEADER_FIRST])
    while node:
        ancestor, count = int(nodes[node, FP_PARENT]), int(nodes[node, FP_COUNT])
        while ancestor:
            inner_header[int(nodes[ancestor, FP_ITEM]), FP_COUNT] += count
            ancestor = int(nodes[ancestor, FP_PARENT])
            steps = steps + 1
        node = int(nodes[node, FP_NODE_LINK])
    for other in range(0 if is_last else item):
        frequent += int(inner_header[other, FP_COUNT] >= min_count)
    inner = empty_tree(min(steps, int(nodes[0, FP_COUNT])) if frequent > 1 else 0, inner_header)
    node = int(header[item, HEADER_FIRST]) if frequent > 1 else 0
    while node:
        ancestor = int(nodes[node, FP_PARENT])
        first = item
        while ancestor:
            path[first - 1] = nodes[ancestor, FP_ITEM]
            first -= int(inner_header[int(nodes[ancestor, FP_ITEM]), FP_COUNT] >= min_count)
            ancestor = int(nodes[ancestor, FP_PARENT])
        insert(inner, path, first, item, int(nodes[node, FP_COUNT]))
        node = int(nodes[node, FP_NODE_LINK])
    return inner


def mine_tree(tree: tuple, item_of_id: np.ndarray, path: np.ndarray, size: int, search: tuple) -> int:
    """Record the frequent itemsets of a tree. Returns 0, since Pythran needs a result from a recursive function."""
    _, header = tree
    min_count, max_length, _, _ = search
    if len(header) == 0:
        return 0
    for item in range(len(header)):
        count = int(header[item, FP_COUNT])
        if (
            count >= min_count
            and record_itemset(search, size, int(item_of_id[item]), count)
            and header[item, HEADER_FIRST]
        ):
            mine_tree(
                conditional_tree(tree, item, min_count, path, size + 1 == max_length),
                item_of_id,
                path,
                size + 1,
                search,
            )
    return 0


# pythran export fp_growth((int64[], int32[], int32[], int32[]), (int64[], int32[]), int, int, int, int, int64[])
def fp_growth(
    baskets: tuple, tid_lists: tuple, first: int, last: int, min_count: int, max_length: int, budget: np.ndarray
) -> np.ndarray:
    """Return the frequent itemsets whose rarest item is from `first` to `last`, packed as in projections.py.

    baskets, tid_lists: the whole database.
    budget: (1,) updated: how many more itemsets may be found.

    Each of these items gets its tree straight from the baskets, so that threads need share no tree.
    """
    _, _, _, item_counts = baskets
    search = new_search(min_count, max_length, budget)
    counters = np.zeros(last, np.int64)
    for item in range(first, last):
        if record_itemset(search, 1, item, int(item_counts[item])):
            starts, ids, item_of_id, counts = projected(baskets, tid_lists, item, min_count, counters)
            header = np.zeros((len(item_of_id), 3), np.int32)
            for member in range(len(item_of_id)):
                header[member, FP_COUNT] = counts[member]
            tree = empty_tree(int(starts[len(starts) - 1]), header)
            for row in range(len(starts) - 1):
                insert(tree, ids, int(starts[row]), int(starts[row + 1]), 1)
            mine_tree(tree, item_of_id, np.empty(len(item_of_id), np.int32), 2, search)
    _, _, _, found = search
    return np.array(found, np.int64)
