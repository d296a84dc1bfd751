"""The operation `trees`: the sum of some trees that each have one number in a leaf."""

from typing import NamedTuple

import numpy as np

from mltool.algorithms.trees.trees import Trees
from mltool.core.arrays import Codes, Floats, Ints, Mask
from mltool.exporting.operations import NotExportable, Values, constant, may_be_missing, result_of, side_by_side
from mltool.kernels.nodes import MISSING_BOTH, MISSING_LEFT


class TreeSum(NamedTuple):
    """The parameters of the operation. Each tree has at least one split, and the arrays have an entry for each node."""

    roots: Codes
    splits: Codes  # The nodes that a row can reach and that are no leaves, each after its parent.
    lefts: Codes  # The right child follows the left; 0 means a leaf.
    features: Ints
    thresholds: Floats  # A value at or below it goes left.
    missing_goes_left: Mask
    category_sets: dict[int, Ints]  # For each split by categories, the codes that go left.
    values: Floats
    weights: Floats  # The training rows that reached each node.


def tree_scores(trees: Trees, features: Values, outputs: int) -> Values:
    """The counterpart of `Trees.scores`, from a start of zero."""
    scores = []
    for output in range(outputs):
        columns = output - trees.outputs  # Of each tree's values.
        adds_to_output = (columns >= 0) & (columns < trees.values.shape[1])
        values = trees.values[:, columns[adds_to_output].max(initial=0)]
        scores.append(tree_sum(trees, features, trees.roots[adds_to_output], values))
    return side_by_side(scores)


def tree_sum(trees: Trees, features: Values, roots: Codes, values: Floats) -> Values:
    """The sum of the trees with these roots, and with these values in their leaves."""
    lefts, values = _pruned(trees.lefts, roots, values)
    offset = values[roots[lefts[roots] == 0]].sum()
    roots = roots[lefts[roots] > 0]
    if not len(roots):
        return constant(offset, features)
    splits = np.concatenate(_splits_by_depth(lefts, roots))
    takes_both = splits[trees.missing_sides[splits] == MISSING_BOTH]
    if may_be_missing(features[np.unique(trees.features[takes_both])]):
        raise NotExportable("its trees send a missing value down both branches, which no other engine can do")

    used = np.unique(trees.features[splits])
    by_set = splits[trees.set_indices[splits] >= 0]
    bits = np.unpackbits(trees.category_sets[trees.set_indices[by_set]], axis=1, bitorder="little")
    missing_goes_left = trees.missing_sides == MISSING_LEFT
    missing_goes_left[by_set] = bits[:, -1]
    bits[:, -1] = ~bits[:, :-1].any(axis=1)  # No engine takes an empty set, and no category has the last code.
    parameters = TreeSum(
        roots=roots,
        splits=splits,
        lefts=lefts,
        features=np.searchsorted(used, trees.features),
        thresholds=trees.thresholds,
        missing_goes_left=missing_goes_left,
        category_sets=dict(zip(by_set.tolist(), map(np.flatnonzero, bits), strict=True)),
        values=values,
        weights=trees.weights,
    )
    total = result_of("trees", [features[used]], 1, parameters)
    return total + offset if offset else total


def _splits_by_depth(lefts: Codes, nodes: Codes) -> list[Codes]:
    by_depth = []
    while len(splits := nodes[lefts[nodes] > 0]):
        by_depth.append(splits)
        nodes = np.concatenate([lefts[splits], lefts[splits] + 1])
    return by_depth


def _pruned(lefts: Codes, roots: Codes, values: Floats) -> tuple[Codes, Floats]:
    """Make a leaf of each node whose leaves all have one value, as most do for one class of many."""
    lefts = lefts.copy()
    values = values.copy()
    for splits in reversed(_splits_by_depth(lefts, roots)):
        left = lefts[splits]
        is_uniform = (lefts[left] == 0) & (lefts[left + 1] == 0) & (values[left] == values[left + 1])
        values[splits[is_uniform]] = values[left[is_uniform]]
        lefts[splits[is_uniform]] = 0
    return lefts, values
