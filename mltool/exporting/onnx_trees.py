"""Trees as the attributes of ONNX's `TreeEnsemble`, arranged so that onnxruntime scores them rightly and quickly.

The operator's input is the features, a copy of them, and then their negatives.
"""

from typing import Any

import numpy as np
from onnx import numpy_helper

from mltool.core.arrays import Mask
from mltool.exporting.trees import TreeSum

BRANCH_LEQ = 0
BRANCH_MEMBER = 6


def tree_attributes(trees: TreeSum) -> dict[str, Any]:
    """The attributes. They number the splits and the leaves apart."""
    splits = trees.splits
    lefts = trees.lefts[splits]
    children = np.concatenate([lefts, lefts + 1])
    leaves = children[trees.lefts[children] == 0]
    numbers = np.zeros(len(trees.lefts), np.int64)
    numbers[splits] = np.arange(len(splits))
    numbers[leaves] = np.arange(len(leaves))

    # The false branch lies next in memory, so it should be the likelier one. `x > t` is `-x <= -next(t)`.
    is_by_set = np.isin(splits, list(trees.category_sets))
    is_turned = (trees.weights[lefts] > trees.weights[lefts + 1]) & ~is_by_set
    thresholds = trees.thresholds[splits]
    with np.errstate(over="ignore"):  # The largest double parts the missing values from all others.
        thresholds = np.where(is_turned, -np.nextafter(thresholds, np.inf), thresholds)
    features = trees.features[splits]
    features = features + (features.max() + 1) * (_reads_copy(trees)[splits] + 2 * is_turned)
    attributes = {
        "n_targets": 1,
        "tree_roots": numbers[trees.roots].tolist(),
        "nodes_featureids": features.tolist(),
        "nodes_modes": numpy_helper.from_array(np.where(is_by_set, BRANCH_MEMBER, BRANCH_LEQ).astype(np.uint8)),
        "nodes_splits": numpy_helper.from_array(thresholds),
        "nodes_missing_value_tracks_true": (trees.missing_goes_left[splits] ^ is_turned).astype(int).tolist(),
        "leaf_targetids": [0] * len(leaves),
        "leaf_weights": numpy_helper.from_array(trees.values[leaves]),
    }
    for branch, nodes in (("true", lefts + is_turned), ("false", lefts + ~is_turned)):
        attributes[f"nodes_{branch}nodeids"] = numbers[nodes].tolist()
        attributes[f"nodes_{branch}leafs"] = (trees.lefts[nodes] == 0).astype(int).tolist()
    if trees.category_sets:  # NaN ends each set.
        sets = [np.append(codes, np.nan) for codes in trees.category_sets.values()]
        attributes["membership_values"] = numpy_helper.from_array(np.concatenate(sets))
    return attributes


def _reads_copy(trees: TreeSum) -> Mask:
    """Which splits read the copy of their feature: every second one in a run of splits by sets.

    onnxruntime merges such a run on one feature where its true branches are alike, and loses where missing values go.
    """
    reads_copy = np.zeros(len(trees.lefts), bool)
    for node in trees.category_sets:
        if (right := int(trees.lefts[node]) + 1) in trees.category_sets:
            reads_copy[right] = not reads_copy[node]
    return reads_copy
