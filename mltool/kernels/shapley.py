"""Shapley values of trees: TreeSHAP's (Lundberg et al., 2020), by Owen's integral (1972).

Let each column be known with chance t. A row follows a split on a known column, and otherwise takes both
branches as the training rows did. A column's value is the integral over t of what its own chance adds to the
expected score. That is a polynomial, so a few Gauss points give it exactly, in one walk over the tree.
A block of rows makes the walk together, so the inner loops have no branches.
"""

import numpy as np

from .nodes import GAPS_BOTH, GAPS_LEFT
from .scoring import in_set


def find_sides(trees: tuple, node: int, column: np.ndarray, share: float, sides: np.ndarray) -> None:
    """How much of each row goes left. `share` is how much of training did."""
    _, thresholds, _, gap_sides, set_indices, category_sets, _, _ = trees
    threshold = thresholds[node]
    gap_side = share if gap_sides[node] == GAPS_BOTH else float(gap_sides[node] == GAPS_LEFT)
    if set_indices[node] >= 0:
        members = category_sets[int(set_indices[node])]
        for row in range(len(sides)):
            sides[row] = in_set(members, column[row])
    else:
        for row in range(len(sides)):
            sides[row] = 1.0 if column[row] <= threshold else 0.0
    for row in range(len(sides)):
        sides[row] = sides[row] if column[row] == column[row] else gap_side


def weigh_split(
    point: float, share: float, sides: np.ndarray, odds: np.ndarray, chances: np.ndarray, slopes: np.ndarray
) -> None:
    """The chance of going left, and its slope in the chance that the split's column is known.

    `odds` is how much likelier the path so far is with that column known than without.
    """
    for row in range(len(sides)):
        inverse = 1.0 / (1.0 - point + odds[row] * point)
        pull = (sides[row] - share) * odds[row] * inverse
        chances[row] = share + pull * point
        slopes[row] = pull * inverse


def narrow(whole: np.ndarray, lefts: np.ndarray, side: int, scale: float, part: np.ndarray) -> None:
    """The part that takes one side of a split."""
    constant, factor = side * scale, (1 - 2 * side) * scale
    for row in range(len(part)):
        part[row] = whole[row] * (constant + factor * lefts[row])


def score_leaf(values: np.ndarray, directions: np.ndarray, output: int, scores: np.ndarray) -> None:
    scores[0, :] = 0.0
    for column in range(len(values)):
        if values[column] != 0.0:
            add_multiple(values[column], directions[output + column], scores[0])
    for point in range(1, len(scores)):
        copy(scores[0], scores[point])


def add_multiple(factor: float, values: np.ndarray, sums: np.ndarray) -> None:
    for row in range(len(sums)):
        sums[row] += factor * values[row]


def copy(source: np.ndarray, target: np.ndarray) -> None:
    for row in range(len(target)):
        target[row] = source[row]


def credit(left: np.ndarray, right: np.ndarray, slopes: np.ndarray, reaches: np.ndarray, effects: np.ndarray) -> None:
    for row in range(len(effects)):
        effects[row] += reaches[row] * slopes[row] * (left[row] - right[row])


def mix(left: np.ndarray, right: np.ndarray, chances: np.ndarray, scores: np.ndarray) -> None:
    for row in range(len(scores)):
        scores[row] = right[row] + chances[row] * (left[row] - right[row])


def add_tree(
    trees: tuple, root: int, output: int, rule: np.ndarray, depth: int, block: tuple, effects: np.ndarray
) -> None:
    """`rule` has the Gauss points and their weights."""
    features, _, lefts, _, _, _, values, weights = trees
    columns, sources, directions, is_open, odds = block
    points, rows = rule.shape[1], columns.shape[1]
    path, steps = np.zeros(depth + 1, np.int64), np.zeros(depth + 1, np.int64)
    sides, odds_above = np.empty((depth, rows)), np.empty((depth, rows))
    reaches, chances, slopes = (
        np.empty((depth, points, rows)),
        np.empty((depth, points, rows)),
        np.empty((depth, points, rows)),
    )
    scores = np.empty((2 * depth + 1, points, rows))  # The root's, then two children's for each level.
    for point in range(points):
        reaches[0, point, :] = rule[1, point]
    level, path[0] = 0, root
    while level >= 0:
        node, step = int(path[level]), int(steps[level])
        left, source = int(lefts[node]), int(sources[int(features[node])])
        total, below = weights[left] + weights[left + 1], 2 * level + 1
        steps[level] += 1
        if step == 0:
            share = weights[left] / total
            find_sides(trees, node, columns[int(features[node])], share, sides[level])
            copy(odds[source], odds_above[level])
            for point in range(points):
                weigh_split(
                    rule[0, point], share, sides[level], odds[source], chances[level][point], slopes[level][point]
                )
        if step == 2:
            copy(odds_above[level], odds[source])
            own = 0 if level == 0 else 2 * level - 2 + int(steps[level - 1])
            for point in range(points):
                first, second = scores[below][point], scores[below + 1][point]
                credit(first, second, slopes[level][point], reaches[level][point], effects[source])
                mix(first, second, chances[level][point], scores[own][point])
            level -= 1
        elif is_open[left + step]:
            narrow(odds_above[level], sides[level], step, total / weights[left + step], odds[source])
            for point in range(points):
                narrow(reaches[level][point], chances[level][point], step, 1.0, reaches[level + 1][point])
            level += 1
            path[level], steps[level] = left + step, 0
        else:
            score_leaf(values[left + step], directions, output, scores[below + step])


def add_paths(trees: tuple, root: int, output: int, block: tuple, effects: np.ndarray) -> None:
    """Credit each closed split on a row's own path with the step from its mean to its child's (Saabas, 2014)."""
    features, thresholds, lefts, gap_sides, set_indices, category_sets, values, _ = trees
    columns, sources, directions, is_open, _ = block
    rows, nodes, count = np.arange(columns.shape[1]), np.full(columns.shape[1], root, np.int64), columns.shape[1]
    while count > 0:  # A level at a time, since one row's steps would have to wait for each other.
        kept = 0
        for position in range(count):
            row, node = int(rows[position]), int(nodes[position])
            feature = int(features[node])
            value = columns[feature, row]
            child = int(lefts[node]) + int(value > thresholds[node])
            if value != value:
                if gap_sides[node] == GAPS_BOTH:
                    continue
                child += int(gap_sides[node] != GAPS_LEFT)
            elif set_indices[node] >= 0:
                child = int(lefts[node]) + 1 - in_set(category_sets[int(set_indices[node])], value)
            step = 0.0
            for column in range(values.shape[1]):
                step += (values[child, column] - values[node, column]) * directions[output + column, row]
            effects[int(sources[feature]), row] += step * (1 - int(is_open[node]))
            rows[kept], nodes[kept] = row, child
            kept += int(lefts[child] > 0)
        count = kept


# pythran export add_effects((int32[], float64[], int32[], uint8[], int32[], uint8[:,:] order(C), float64[:,:] order(C), float64[]), int64[:,:] order(C), float64[:,:,:] order(C), (float64[:,:] order(C), int64[], float64[:,:] order(C), bool[], float64[:,:] order(C)), float64[:,:] order(C))
def add_effects(trees: tuple, plans: np.ndarray, rules: np.ndarray, block: tuple, effects: np.ndarray) -> None:
    """Add to `effects[source, row]`. Every node holds its mean value, and only open splits are treated exactly.

    A tree's plan is its root, output, Gauss points, open depth, and whether it has closed splits.
    """
    for tree in range(len(plans)):
        root, output, points = int(plans[tree, 0]), int(plans[tree, 1]), int(plans[tree, 2])
        if points > 0:
            add_tree(trees, root, output, np.copy(rules[points, :, :points]), int(plans[tree, 3]), block, effects)
        if plans[tree, 4]:
            add_paths(trees, root, output, block, effects)
