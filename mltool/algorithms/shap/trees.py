"""Shapley values of the user's columns in a sum of trees."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import astuple, replace

from mltool.algorithms.trees.trees import Trees
from mltool.core.arrays import Floats, Ints, Mask, blocks
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.explainer import Background, Explainer, Link
from mltool.interfaces.learner import Encoder
from mltool.kernels.shapley import add_effects

BLOCK_ROWS = 64
HURRIED_SPLITS = 15_000  # For all of a blend's members together.


def tree_explainer(trees: Trees, start: Floats, link: Link, encoder: Encoder, background: Background) -> Explainer:
    """Exact, unless it is part of a blend. There, only the splits that matter most are treated exactly."""
    sources = np.array([feature.source for feature in encoder.encode(background.typical(1))], np.int64)
    levels = list(_levels(trees, trees.lefts > 0))
    trees = replace(trees, values=_means(trees, levels))
    is_open = trees.lefts > 0
    if background.share is not None and np.count_nonzero(is_open) > (most := int(background.share * HURRIED_SPLITS)):
        spreads = _spreads(trees, levels)
        is_open &= spreads > np.partition(spreads, -most - 1)[-most - 1]
    plans, nodes = _plans(trees, is_open, sources), astuple(trees)[2:]
    rules, base = _gauss_rules(int(plans[:, 2].max(initial=0))), start.copy()
    np.add.at(base, trees.outputs[:, None] + np.arange(trees.values.shape[1]), trees.values[trees.roots])

    def effects(dataset: Dataset, directions: Floats) -> Floats:
        columns, parts = np.array([feature.values for feature in encoder.encode(dataset)], np.float64), []
        for rows in blocks(len(dataset), BLOCK_ROWS):
            background.run.advance(0)
            parts.append(np.zeros((len(dataset.columns), rows.stop - rows.start)))
            block = columns[:, rows].copy(), sources, directions[:, rows].copy(), is_open, np.ones(parts[-1].shape)
            add_effects(nodes, plans, rules, block, parts[-1])
        return np.hstack(parts)

    return Explainer("exact", link, base, effects)


def _levels(trees: Trees, is_open: Mask) -> Iterator[tuple[Ints, Ints]]:
    """The open splits at each depth, and the place of each one's parent in the level above."""
    nodes, parents = trees.roots.astype(np.int64), np.arange(len(trees.roots))
    while (kept := is_open[nodes]).any():
        nodes, parents = nodes[kept], parents[kept]
        yield nodes, parents
        nodes, parents = (trees.lefts[nodes, None] + np.arange(2)).ravel(), np.arange(2 * len(nodes)) // 2


def _left_shares(trees: Trees, nodes: Ints) -> Floats:
    lefts = trees.lefts[nodes]
    return trees.weights[lefts] / (trees.weights[lefts] + trees.weights[lefts + 1])


def _means(trees: Trees, levels: list[tuple[Ints, Ints]]) -> Floats:
    means = trees.values.copy()
    for nodes, _ in reversed(levels):
        lefts, shares = trees.lefts[nodes], _left_shares(trees, nodes)[:, None]
        means[nodes] = shares * means[lefts] + (1 - shares) * means[lefts + 1]
    return means


def _spreads(trees: Trees, levels: list[tuple[Ints, Ints]]) -> Floats:
    """The sum of squares of the leaves below each node, around its mean. A parent's is never the smaller."""
    spreads = np.zeros(len(trees.lefts))
    for nodes, _ in reversed(levels):
        lefts, shares = trees.lefts[nodes], _left_shares(trees, nodes)
        steps = trees.values[lefts] - trees.values[lefts + 1]
        own = trees.weights[nodes] * shares * (1 - shares) * np.vecdot(steps, steps)
        spreads[nodes] = own + spreads[lefts] + spreads[lefts + 1]
    return spreads


def _plans(trees: Trees, is_open: Mask, sources: Ints) -> Ints:
    """What the kernel must know of each tree. A path through `n` columns takes `n / 2` Gauss points."""
    count = len(trees.roots)
    most_columns, depths, has_closed = np.zeros(count, np.int64), np.zeros(count, np.int64), ~is_open[trees.roots]
    has_closed &= trees.lefts[trees.roots] > 0
    owners, columns, paths = np.arange(count), np.zeros(count, np.int64), np.empty((count, 0), np.int32)
    for depth, (nodes, parents) in enumerate(_levels(trees, is_open), 1):
        owners, paths, own = owners[parents], paths[parents], sources[trees.features[nodes], None].astype(np.int32)
        columns, paths = columns[parents] + (paths != own).all(axis=1), np.hstack([paths, own])
        np.maximum.at(most_columns, owners, columns)
        depths[owners] = depth
        children = trees.lefts[nodes, None] + np.arange(2)
        has_closed[owners[((trees.lefts[children] > 0) & ~is_open[children]).any(axis=1)]] = True
    return np.column_stack([trees.roots, trees.outputs, (most_columns + 1) // 2, depths, has_closed])


def _gauss_rules(most: int) -> Floats:
    """For each number of points, the points in [0, 1] and their weights."""
    rules = np.zeros((most + 1, 2, most + 1))
    for count in range(1, most + 1):
        points, weights = np.polynomial.legendre.leggauss(count)
        rules[count, :, :count] = (points + 1) / 2, weights / 2
    return rules
