"""Tree SHAP: SHAP values of the user's columns in a sum of trees."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from mltool.algorithms.trees.trees import Trees
from mltool.core.arrays import Floats, Ints, Mask, blocks
from mltool.encoders.tree import TreeEncoder
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.explainer import Background, Explainer, Link
from mltool.interfaces.output_features import OutputFeature
from mltool.kernels.shapley import add_shap_values

BLOCK_ROWS = 64
MAX_EXACT_SPLITS = 15_000  # For all of a blend's members together.


def tree_explainer(trees: Trees, start: Floats, link: Link, encoder: TreeEncoder, background: Background) -> Explainer:
    """The explainer of a sum of trees.

    It is exact, unless it is part of a blend. There, only the splits that matter most are treated exactly.
    """
    typical = background.typical(1)
    sources, joint = _players(encoder.output_features(typical), len(typical.columns))
    by_depth = list(_splits_by_depth(trees, trees.lefts > 0))
    trees = replace(trees, values=_means(trees, by_depth))
    is_exact = trees.lefts > 0
    if background.share is not None and np.count_nonzero(is_exact) > (most := int(background.share * MAX_EXACT_SPLITS)):
        squares = _sums_of_squares(trees, by_depth)
        is_exact &= squares > np.partition(squares, -most - 1)[-most - 1]
    plans = _plans(trees, is_exact, sources)
    nodes = trees.kernel_nodes(trees.features)
    rules = _gauss_rules(int(plans[:, 2].max(initial=0)))
    base = start.copy()
    np.add.at(base, trees.outputs[:, None] + np.arange(trees.values.shape[1]), trees.values[trees.roots])

    def shap_values(dataset: Dataset, directions: Floats) -> Floats:
        columns = np.array([feature.values for feature in encoder.encode(dataset)], np.float64)
        parts = []
        for rows in blocks(len(dataset), BLOCK_ROWS):
            background.run.advance(0)
            parts.append(np.zeros((len(dataset.columns) + len(joint), rows.stop - rows.start)))
            block = columns[:, rows].copy(), sources, directions[:, rows].copy(), is_exact, np.ones(parts[-1].shape)
            add_shap_values(nodes, plans, rules, block, parts[-1])
        values, joint_values = np.split(np.hstack(parts), [len(dataset.columns)])
        for members, shared in zip(joint, joint_values, strict=True):
            values[list(members)] += shared / len(members)
        return values

    return Explainer("exact", link, base, shap_values)


def _players(features: list[OutputFeature], columns: int) -> tuple[Ints, list[tuple[int, ...]]]:
    """Each feature's player in the Shapley game, and the sets of columns that are the players after the single ones.

    A set of columns that features are made from plays as one, and its columns share its value equally.
    """
    sets = [tuple(sorted((feature.source, *feature.other_sources))) for feature in features]
    joint = sorted({members for members in sets if len(members) > 1})
    players = [columns + joint.index(members) if len(members) > 1 else members[0] for members in sets]
    return np.array(players, np.int64), joint


def _splits_by_depth(trees: Trees, is_exact: Mask) -> Iterator[tuple[Ints, Ints]]:
    """The exactly treated splits at each depth, and the place of each one's parent in the level above."""
    nodes = trees.roots.astype(np.int64)
    parents = np.arange(len(trees.roots))
    while (kept := is_exact[nodes]).any():
        nodes = nodes[kept]
        parents = parents[kept]
        yield nodes, parents
        parents = np.arange(2 * len(nodes)) // 2
        nodes = (trees.lefts[nodes, None] + np.arange(2)).ravel()


def _left_fractions(trees: Trees, nodes: Ints) -> Floats:
    lefts = trees.lefts[nodes]
    return trees.weights[lefts] / (trees.weights[lefts] + trees.weights[lefts + 1])


def _means(trees: Trees, by_depth: list[tuple[Ints, Ints]]) -> Floats:
    means = trees.values.copy()
    for nodes, _ in reversed(by_depth):
        lefts = trees.lefts[nodes]
        fractions = _left_fractions(trees, nodes)[:, None]
        means[nodes] = fractions * means[lefts] + (1 - fractions) * means[lefts + 1]
    return means


def _sums_of_squares(trees: Trees, by_depth: list[tuple[Ints, Ints]]) -> Floats:
    """The sum of squares of the leaves below each node, around its mean. A parent's is never the smaller."""
    squares = np.zeros(len(trees.lefts))
    for nodes, _ in reversed(by_depth):
        lefts = trees.lefts[nodes]
        fractions = _left_fractions(trees, nodes)
        steps = trees.values[lefts] - trees.values[lefts + 1]
        own = trees.weights[nodes] * fractions * (1 - fractions) * np.vecdot(steps, steps)
        squares[nodes] = own + squares[lefts] + squares[lefts + 1]
    return squares


def _plans(trees: Trees, is_exact: Mask, sources: Ints) -> Ints:
    """What the kernel must know of each tree. A path through `n` columns takes `n / 2` Gauss points."""
    count = len(trees.roots)
    most_columns = np.zeros(count, np.int64)
    depths = np.zeros(count, np.int64)
    has_approximate = ~is_exact[trees.roots]
    has_approximate &= trees.lefts[trees.roots] > 0
    tree_numbers = np.arange(count)
    columns = np.zeros(count, np.int64)
    paths = np.empty((count, 0), np.int32)
    for depth, (nodes, parents) in enumerate(_splits_by_depth(trees, is_exact), 1):
        tree_numbers = tree_numbers[parents]
        paths = paths[parents]
        own = sources[trees.features[nodes], None].astype(np.int32)
        columns = columns[parents] + (paths != own).all(axis=1)
        paths = np.hstack([paths, own])
        np.maximum.at(most_columns, tree_numbers, columns)
        depths[tree_numbers] = depth
        children = trees.lefts[nodes, None] + np.arange(2)
        has_approximate[tree_numbers[((trees.lefts[children] > 0) & ~is_exact[children]).any(axis=1)]] = True
    return np.column_stack([trees.roots, trees.outputs, (most_columns + 1) // 2, depths, has_approximate])


def _gauss_rules(most: int) -> Floats:
    """For each number of points, the points in [0, 1] and their weights."""
    rules = np.zeros((most + 1, 2, most + 1))
    for count in range(1, most + 1):
        points, weights = np.polynomial.legendre.leggauss(count)
        rules[count, :, :count] = (points + 1) / 2, weights / 2
    return rules
