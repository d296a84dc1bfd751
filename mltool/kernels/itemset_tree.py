"""Look-ups in a prefix tree (trie) of frequent itemsets.

A node is its parent's itemset and one commoner item. Node 0 is the empty set. Nodes come level by level.

tree: the nodes' arrays.
    parents: (nodes,).
    items: (nodes,) the item that each adds to its parent.
    counts: (nodes,) support counts.
    children: (nodes + 1,) those from `children[node]` to `children[node + 1]` are a node's, in the order of their
        items.
"""

import numpy as np

MAX_PATH_LENGTH = 25  # An itemset this long has more subsets than the limit on itemsets allows.


def find_child(tree: tuple, node: int, item: int) -> int:
    """Return the node with one more item, or -1."""
    _, items, _, children = tree
    if node == 0:
        return item + 1
    low = int(children[node])
    size = int(children[node + 1] - children[node])
    while size > 1:
        half = size // 2
        low += half * int(items[low + half] <= item)
        size -= half
    return low if size and items[low] == item else -1


def trace_path(tree: tuple, node: int, path: np.ndarray) -> int:
    """Write the node and its ancestors to `path`, ending with the empty set, and return the number of its items."""
    parents, _, _, _ = tree
    size = 0
    path[0] = node
    while path[size]:
        path[size + 1] = parents[int(path[size])]
        size += 1
    return size


def find_subset(tree: tuple, path: np.ndarray, dropped: int) -> int:
    """Return the node of a traced itemset less the steps whose bits are set in `dropped`, or -1."""
    _, items, _, _ = tree
    shared = 0
    while dropped >> shared:
        shared += 1
    node = int(path[shared])
    for step in range(shared - 1, -1, -1):
        if node >= 0 and not (dropped >> step) & 1:
            node = find_child(tree, node, int(items[int(path[step])]))
    return node


def new_path() -> np.ndarray:
    """Return an array with room for any node's path."""
    return np.empty(MAX_PATH_LENGTH + 1, np.int64)
