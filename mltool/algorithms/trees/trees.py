"""The one representation of trained trees, and their scorer."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from msgspec import Struct, field

from mltool.core.arrays import Array, Bytes, Codes, Floats, Ints, Mask, blocks, starts_of
from mltool.core.errors import require
from mltool.encoders.tree import TreeFeature
from mltool.kernels.scoring import add_scores

BLOCK_ROWS = 4096  # Small enough for the block's columns to stay in cache from tree to tree.


class Trees(Struct, frozen=True, forbid_unknown_fields=True, dict=True):
    """The nodes of all the trees in one list. Thresholds are in the user's own units."""

    roots: Codes
    outputs: Codes  # The first score that each tree adds to.
    features: Codes
    thresholds: Floats  # A value at or below it goes left.
    lefts: Codes  # The right child follows the left; 0 means a leaf.
    missing_sides: Bytes = field(name="gap_sides")  # Where a missing value goes; see kernels/nodes.py.
    set_indices: Codes  # A row of `category_sets`, or -1 for a threshold.
    category_sets: Bytes  # 256 bits for each set: the codes that go left, the last standing for a missing value.
    values: Floats  # A row for each node.
    weights: Floats  # The training rows that reached each node.

    def __post_init__(self) -> None:
        count = len(self.lefts)
        per_node = (self.features, self.thresholds, self.lefts, self.missing_sides, self.set_indices, self.weights)
        require(all(array.shape == (count,) for array in per_node), "node arrays differ in length")
        require(self.values.ndim == 2 and len(self.values) == count, "values do not match the nodes")
        require(self.roots.ndim == 1 and self.roots.shape == self.outputs.shape, "roots do not match outputs")
        require(self.category_sets.shape[1:] == (32,), "a category set is not 32 bytes")
        require((self.set_indices < len(self.category_sets)).all(), "a category set is missing")
        require((self.features >= 0).all() and (self.outputs >= 0).all(), "an index is negative")
        require((self.weights > 0).all(), "a node has no weight")
        # Each node is a root or the child of exactly one node, so a descent cannot loop or escape.
        children = self.lefts[self.lefts != 0]
        reached = np.sort(np.concatenate([self.roots, children, children + 1]))
        require(np.array_equal(reached, np.arange(count)), "the nodes do not form trees")

    @classmethod
    def of_splits(
        cls,
        *,
        roots: Array,
        parents: Array,
        lefts: Array,
        features: Array,
        thresholds: Floats,
        missing_sides: Bytes,
        is_categorical: Mask,
        category_sets: Bytes,
        values: Floats,
        weights: Floats,
    ) -> "Trees":
        """Build trees from arrays with an entry for each split, and `values` and `weights` for each node.

        `parents` is the node that each split divides. `category_sets` has a row for each categorical split.
        """

        def by_node(entries: Array, dtype: type, in_leaves: int = 0) -> Array:
            spread: Array = np.full(len(weights), in_leaves, dtype)
            spread[parents] = entries
            return spread

        return cls(
            roots=roots.astype(np.int32),
            outputs=np.zeros(len(roots), np.int32),
            features=by_node(features, np.int32),
            thresholds=by_node(thresholds, np.float64),
            lefts=by_node(lefts, np.int32),
            missing_sides=by_node(missing_sides, np.uint8),
            set_indices=by_node(np.cumsum(is_categorical, dtype=np.int32) * is_categorical - 1, np.int32, -1),
            category_sets=category_sets,
            values=values,
            weights=weights,
        )

    def kernel_nodes(self, features: Codes) -> tuple[Array, ...]:
        """The arrays of the nodes as the kernels take them, with `features` as each node's feature."""
        return (
            features,
            self.thresholds,
            self.lefts,
            self.missing_sides,
            self.set_indices,
            self.category_sets,
            self.values,
            self.weights,
        )

    @cached_property
    def _in_use(self) -> tuple[Ints, Codes]:
        """The features that some node has, which on a wide table are few, and each node's place among them."""
        is_used = np.bincount(self.features) > 0
        return np.flatnonzero(is_used), (np.cumsum(is_used, dtype=np.int32) - 1)[self.features]

    def scores(self, features: Sequence[TreeFeature], start: Floats) -> Floats:
        """`start` plus every tree's value, with a row for each output."""
        require(self.features.max(initial=0) < len(features), "a tree uses a feature that does not exist")
        require(int(self.outputs.max(initial=0)) + self.values.shape[1] <= len(start), "an output does not exist")
        rows = len(features[0].values)
        used, places = self._in_use
        nodes = self.kernel_nodes(places)
        features = [features[index] for index in used]
        scores = np.empty((len(start), rows))
        for block in blocks(rows, BLOCK_ROWS):
            columns = np.array([feature.values[block] for feature in features], np.float64)
            totals = np.repeat(start[:, None], columns.shape[1], axis=1)
            if totals.size:
                add_scores(nodes, self.roots, self.outputs, columns, np.isnan(columns.sum(axis=1)), totals)
            scores[:, block] = totals
        return scores


def join_nodes(lefts: Sequence[Array]) -> tuple[Codes, Codes]:
    """The roots and left children of trees whose nodes were numbered apart, once they share a list."""
    sizes = [len(tree) for tree in lefts]
    roots = starts_of(np.array(sizes))[:-1]
    joined = np.concatenate(lefts)
    return roots.astype(np.int32), np.where(joined > 0, joined + np.repeat(roots, sizes), 0).astype(np.int32)
