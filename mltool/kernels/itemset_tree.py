"""Finding one's way in a tree of itemsets: (parents, items, counts, children).

A node is its parent's itemset and one commoner item. Node 0 is the empty set. Nodes come level by level, so
those from `children[node]` to `children[node + 1]` are a node's children, in the order of their items.
"""

import numpy as np

LONGEST = 25  # An itemset this long has more subsets than the limit on itemsets allows.


def child(tree: tuple, node: int, item: int) -> int:
    """The node with one more item, or -1."""
    _, items, _, children = tree
    if node == 0:
        return item + 1
    low, size = int(children[node]), int(children[node + 1] - children[node])
    while size > 1:
        half = size // 2
        low += half * int(items[low + half] <= item)
        size -= half
    return low if size and items[low] == item else -1


def trace(tree: tuple, node: int, path: np.ndarray) -> int:
    """List the node and its ancestors, down to the empty set, and return the number of its items."""
    size, path[0] = 0, node
    while path[size]:
        path[size + 1] = tree[0][int(path[size])]
        size += 1
    return size


def without(tree: tuple, path: np.ndarray, dropped: int) -> int:
    """The node of a traced itemset less the steps whose bits are set in `dropped`, or -1."""
    shared = 0
    while dropped >> shared:
        shared += 1
    node = int(path[shared])
    for step in range(shared - 1, -1, -1):
        if node >= 0 and not (dropped >> step) & 1:
            node = child(tree, node, int(tree[1][int(path[step])]))
    return node


def new_path() -> np.ndarray:
    return np.empty(LONGEST + 1, np.int64)
