"""Frequent itemsets as a tree of plain arrays, so that there is no Python object for any of them."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from mltool.core.arrays import Codes, Ints, Mask, blocks, starts_of
from mltool.interfaces.baskets import ItemSets
from mltool.kernels.itemsets import list_members, mark_subsets
from mltool.runtime.run import Run

NODES_PER_TASK = 1 << 15


class ItemsetTree(NamedTuple):
    """A prefix tree with a node for each frequent itemset. kernels/itemset_tree.py describes the layout.

    Every miner gives these very arrays.
    """

    parents: Codes
    items: Codes
    counts: Codes
    children: Codes

    @classmethod
    def of(cls, parents: Codes, items: Codes, counts: Codes) -> "ItemsetTree":
        """The tree of these nodes, which are in level order."""
        children = 1 + starts_of(np.bincount(parents[1:], minlength=len(parents)))
        return cls(parents, items, counts, children.astype(np.int32))


class FrequentItemsets(Struct, frozen=True):
    """The frequent itemsets of some baskets, with their support counts."""

    tree: ItemsetTree
    members: Codes  # The baskets' own id for each item of the tree.

    def __len__(self) -> int:
        return len(self.tree.counts) - 1

    @property
    def baskets(self) -> int:
        """The number of baskets."""
        return int(self.tree.counts[0])

    def levels(self) -> list[range]:
        """The nodes of each size, from 0 up."""
        edges = [0, 1]
        while edges[-1] <= len(self):
            edges.append(int(self.tree.children[edges[-1]]))
        return [range(*pair) for pair in pairwise(edges)]

    def contents(self, nodes: Codes) -> ItemSets:
        """The items of each of these nodes."""
        return ItemSets(*list_members(self.tree.parents, self.tree.items, self.members, np.ascontiguousarray(nodes)))

    def holding(self, wanted: Ints) -> Mask:
        """Which nodes have any of these items."""
        holds = np.append(False, np.isin(self.members, wanted)[self.tree.items[1:]])
        for level in self.levels():
            holds[level.start : level.stop] |= holds[self.tree.parents[level.start : level.stop]]
        return holds

    def rarest_items(self) -> Codes:
        """Each node's rarest item, which is the first on its path from the root."""
        rarest = self.tree.items.copy()
        for level in self.levels()[2:]:
            rarest[level.start : level.stop] = rarest[self.tree.parents[level.start : level.stop]]
        return rarest

    def absorbed(self, same_count: bool, run: Run) -> Mask:
        """Which nodes are not maximal; with `same_count`, which are not closed."""
        is_absorbed = np.zeros(len(self) + 1, bool)
        parts = blocks(len(is_absorbed), NODES_PER_TASK)
        list(
            run.map(lambda part: mark_subsets(tuple(self.tree), part.start, part.stop, same_count, is_absorbed), parts)
        )
        return is_absorbed

    def commonest_first(self, nodes: Ints) -> Codes:
        """The nodes in order of falling support."""
        keys = (self.baskets - self.tree.counts[nodes]).astype(np.int64) << 32 | nodes
        return np.sort(keys).astype(np.int32)
