"""Pruning of grown trees. Each column of the arrays is a separate strength of pruning."""

from statistics import NormalDist

import numpy as np

from mltool.algorithms.trees.binary_tree import BinaryTree
from mltool.core.arrays import Codes, Floats, Mask
from mltool.kernels.cells import SPLIT_NODE


def splits_to_keep(tree: BinaryTree, net_gains: Floats, continues_split: Mask | None = None) -> Mask:
    """Which splits are in the subtree of the highest net gain. A multiway split stays or goes as a whole."""
    depths = tree.splits_by_depth()
    nodes = tree.splits[:, SPLIT_NODE]
    subtree_gains = np.zeros((len(tree.sums), net_gains.shape[1]))
    kept = np.zeros(net_gains.shape, bool)
    for splits in reversed(depths):
        total = net_gains[splits] + subtree_gains[2 * splits + 1] + subtree_gains[2 * splits + 2]
        kept[splits] = total > 0 if continues_split is None else (total > 0) | continues_split[splits, None]
        subtree_gains[nodes[splits]] = total * kept[splits]
    for splits in depths[1:]:
        kept[splits] &= kept[(nodes[splits] - 1) // 2]
    return kept


def stopping_points(tree: BinaryTree, kept: Mask) -> Codes:
    """For each node, where its rows end up once only these splits are kept."""
    stops = np.zeros((len(tree.sums), kept.shape[1]), np.int32)
    for splits in tree.splits_by_depth():
        for children in (2 * splits + 1, 2 * splits + 2):
            stops[children] = np.where(kept[splits], children[:, None], stops[tree.splits[splits, SPLIT_NODE]])
    return stops


def pessimistic_errors(rows: Floats, errors: Floats, confidence: float) -> Floats:
    """The upper binomial limit of the errors: exact for none, and from one on by the normal approximation."""
    z = NormalDist().inv_cdf(1 - confidence)
    rows = np.maximum(rows, 1e-12)
    wrong = np.minimum(np.maximum(errors, 1) + 0.5, rows)
    some = (wrong + z * z / 2 + z * np.sqrt(wrong * (1 - wrong / rows) + z * z / 4)) / (rows + z * z)
    none = 1 - confidence ** (1 / rows)
    return np.asarray(rows * (none + np.minimum(errors, 1) * (some - none)))
