"""Which splits of a grown tree earn their keep. Each column of the arrays is a separate case."""

from statistics import NormalDist

import numpy as np

from mltool.algorithms.trees.binary_tree import BinaryTree
from mltool.core.arrays import Codes, Floats, Mask
from mltool.kernels.cells import NODE


def worth_keeping(tree: BinaryTree, profits: Floats, is_link: Mask | None = None) -> Mask:
    """The splits of the most profitable subtree. A link of a multiway split stays or goes with its head."""
    levels, nodes = tree.levels(), tree.splits[:, NODE]
    worth, kept = np.zeros((len(tree.sums), profits.shape[1])), np.zeros(profits.shape, bool)
    for splits in reversed(levels):
        total = profits[splits] + worth[2 * splits + 1] + worth[2 * splits + 2]
        kept[splits] = total > 0 if is_link is None else (total > 0) | is_link[splits, None]
        worth[nodes[splits]] = total * kept[splits]
    for splits in levels[1:]:
        kept[splits] &= kept[(nodes[splits] - 1) // 2]
    return kept


def stopping_points(tree: BinaryTree, kept: Mask) -> Codes:
    """For each node, where its rows end up once only these splits are kept."""
    stops = np.zeros((len(tree.sums), kept.shape[1]), np.int32)
    for splits in tree.levels():
        for children in (2 * splits + 1, 2 * splits + 2):
            stops[children] = np.where(kept[splits], children[:, None], stops[tree.splits[splits, NODE]])
    return stops


def pessimistic_errors(rows: Floats, errors: Floats, confidence: float) -> Floats:
    """The upper binomial limit of the errors: exact for none, and from one on by the normal approximation."""
    z, rows = NormalDist().inv_cdf(1 - confidence), np.maximum(rows, 1e-12)
    wrong = np.minimum(np.maximum(errors, 1) + 0.5, rows)
    some = (wrong + z * z / 2 + z * np.sqrt(wrong * (1 - wrong / rows) + z * z / 4)) / (rows + z * z)
    none = 1 - confidence ** (1 / rows)
    return np.asarray(rows * (none + np.minimum(errors, 1) * (some - none)))
