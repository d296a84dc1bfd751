"""SHAP values of trees: TreeSHAP's (Lundberg et al., 2020), by Owen's integral (1972).

Let each column be known with probability t. A row follows a split on a known column, and otherwise takes both
branches as the training rows did. A column's value is the integral over t of what its own probability adds to the
expected score. That is a polynomial, so Gauss quadrature with a few points gives it exactly, in one walk over the
tree. A block of rows makes the walk together, so the inner loops have no branches.

scoring.py describes `trees`. The other tuple is:

block: the rows to explain, and how.
    columns: (features, rows) NaN where missing.
    source_columns: (features,) the table's column that each feature came from.
    output_weights: (outputs, rows) the combination of outputs that is explained for each row.
    is_exact: (nodes,) whether a split is treated exactly; the others are approximated.
    odds: (source columns, rows) work space; comes as ones, and is left so.
"""

import numpy as np

from .nodes import MISSING_BOTH, MISSING_LEFT
from .scoring import in_set


def find_sides(trees: tuple, node: int, column: np.ndarray, left_fraction: float, goes_left: np.ndarray) -> None:
    """Write how much of each row goes left. `left_fraction` is how much of the training weight did."""
    _, thresholds, _, missing_sides, set_indices, category_sets, _, _ = trees
    threshold = thresholds[node]
    missing_side = left_fraction if missing_sides[node] == MISSING_BOTH else float(missing_sides[node] == MISSING_LEFT)
    if set_indices[node] >= 0:
        category_set = category_sets[int(set_indices[node])]
        for row in range(len(goes_left)):
            goes_left[row] = in_set(category_set, column[row])
    else:
        for row in range(len(goes_left)):
            goes_left[row] = 1.0 if column[row] <= threshold else 0.0
    for row in range(len(goes_left)):
        goes_left[row] = goes_left[row] if column[row] == column[row] else missing_side


def weigh_split(
    point: float,
    left_fraction: float,
    goes_left: np.ndarray,
    odds: np.ndarray,
    left_probabilities: np.ndarray,
    slopes: np.ndarray,
) -> None:
    """Write the probability of going left, and its slope in the probability that the split's column is known.

    `odds` is how much likelier the path so far is with that column known than without.
    """
    for row in range(len(goes_left)):
        inverse = 1.0 / (1.0 - point + odds[row] * point)
        pull = (goes_left[row] - left_fraction) * odds[row] * inverse
        left_probabilities[row] = left_fraction + pull * point
        slopes[row] = pull * inverse


def take_branch(whole: np.ndarray, left_parts: np.ndarray, side: int, scale: float, part: np.ndarray) -> None:
    """Write the part of `whole` that takes one side of a split (0 is left, 1 is right), times `scale`."""
    constant = side * scale
    factor = (1 - 2 * side) * scale
    for row in range(len(part)):
        part[row] = whole[row] * (constant + factor * left_parts[row])


def score_leaf(values: np.ndarray, output_weights: np.ndarray, output: int, scores: np.ndarray) -> None:
    """Write a leaf's score for each row, the same at every quadrature point."""
    scores[0, :] = 0.0
    for column in range(len(values)):
        if values[column] != 0.0:
            add_multiple(values[column], output_weights[output + column], scores[0])
    for point in range(1, len(scores)):
        copy(scores[0], scores[point])


def add_multiple(factor: float, values: np.ndarray, sums: np.ndarray) -> None:
    """Add `factor * values` to `sums`."""
    for row in range(len(sums)):
        sums[row] += factor * values[row]


def copy(source: np.ndarray, target: np.ndarray) -> None:
    """Copy `source` into `target`."""
    for row in range(len(target)):
        target[row] = source[row]


def add_split_contribution(
    left: np.ndarray, right: np.ndarray, slopes: np.ndarray, reach_probabilities: np.ndarray, shap_values: np.ndarray
) -> None:
    """Add one split's term of the integral to its column's SHAP values."""
    for row in range(len(shap_values)):
        shap_values[row] += reach_probabilities[row] * slopes[row] * (left[row] - right[row])


def mix_children(left: np.ndarray, right: np.ndarray, left_probabilities: np.ndarray, scores: np.ndarray) -> None:
    """Write a node's expected score from its children's."""
    for row in range(len(scores)):
        scores[row] = right[row] + left_probabilities[row] * (left[row] - right[row])


def add_exact_values(
    trees: tuple, root: int, output: int, quadrature: np.ndarray, depth: int, block: tuple, shap_values: np.ndarray
) -> None:
    """Add the SHAP values of one tree's exact splits, depth first. `quadrature` has the points, then their weights.

    A node is visited three times: before its left child, before its right child, and after both.
    """
    features, _, left_children, _, _, _, values, weights = trees
    columns, source_columns, output_weights, is_exact, odds = block
    points, rows = quadrature.shape[1], columns.shape[1]
    path = np.zeros(depth + 1, np.int64)
    visits = np.zeros(depth + 1, np.int64)
    goes_left = np.empty((depth, rows))
    odds_above = np.empty((depth, rows))
    reach_probabilities = np.empty((depth, points, rows))
    left_probabilities = np.empty((depth, points, rows))
    slopes = np.empty((depth, points, rows))
    scores = np.empty((2 * depth + 1, points, rows))  # The root's, then two children's for each level.
    for point in range(points):
        reach_probabilities[0, point, :] = quadrature[1, point]
    level = 0
    path[0] = root
    while level >= 0:
        node = int(path[level])
        visit = int(visits[level])
        left = int(left_children[node])
        source = int(source_columns[int(features[node])])
        total = weights[left] + weights[left + 1]
        below = 2 * level + 1
        visits[level] += 1
        if visit == 0:
            left_fraction = weights[left] / total
            find_sides(trees, node, columns[int(features[node])], left_fraction, goes_left[level])
            copy(odds[source], odds_above[level])
            for point in range(points):
                weigh_split(
                    quadrature[0, point],
                    left_fraction,
                    goes_left[level],
                    odds[source],
                    left_probabilities[level][point],
                    slopes[level][point],
                )
        if visit == 2:
            copy(odds_above[level], odds[source])
            own = 0 if level == 0 else 2 * level - 2 + int(visits[level - 1])
            for point in range(points):
                first, second = scores[below][point], scores[below + 1][point]
                add_split_contribution(
                    first, second, slopes[level][point], reach_probabilities[level][point], shap_values[source]
                )
                mix_children(first, second, left_probabilities[level][point], scores[own][point])
            level -= 1
        elif is_exact[left + visit]:
            take_branch(odds_above[level], goes_left[level], visit, total / weights[left + visit], odds[source])
            for point in range(points):
                take_branch(
                    reach_probabilities[level][point],
                    left_probabilities[level][point],
                    visit,
                    1.0,
                    reach_probabilities[level + 1][point],
                )
            level += 1
            path[level] = left + visit
            visits[level] = 0
        else:
            score_leaf(values[left + visit], output_weights, output, scores[below + visit])


def add_approximate_values(trees: tuple, root: int, output: int, block: tuple, shap_values: np.ndarray) -> None:
    """Credit each other split on a row's own path with the step from its mean to its child's (Saabas, 2014)."""
    features, thresholds, left_children, missing_sides, set_indices, category_sets, values, _ = trees
    columns, source_columns, output_weights, is_exact, _ = block
    rows = np.arange(columns.shape[1])
    nodes = np.full(columns.shape[1], root, np.int64)
    count = columns.shape[1]
    while count > 0:  # A level at a time, since one row's steps would have to wait for each other.
        kept = 0
        for position in range(count):
            row = int(rows[position])
            node = int(nodes[position])
            feature = int(features[node])
            value = columns[feature, row]
            child = int(left_children[node]) + int(value > thresholds[node])
            if value != value:
                if missing_sides[node] == MISSING_BOTH:
                    continue
                child += int(missing_sides[node] != MISSING_LEFT)
            elif set_indices[node] >= 0:
                child = int(left_children[node]) + 1 - in_set(category_sets[int(set_indices[node])], value)
            step = 0.0
            for column in range(values.shape[1]):
                step += (values[child, column] - values[node, column]) * output_weights[output + column, row]
            shap_values[int(source_columns[feature]), row] += step * (1 - int(is_exact[node]))
            rows[kept] = row
            nodes[kept] = child
            kept += int(left_children[child] > 0)
        count = kept


# pythran export add_shap_values((int32[], float64[], int32[], uint8[], int32[], uint8[:,:] order(C), float64[:,:] order(C), float64[]), int64[:,:] order(C), float64[:,:,:] order(C), (float64[:,:] order(C), int64[], float64[:,:] order(C), bool[], float64[:,:] order(C)), float64[:,:] order(C))
def add_shap_values(
    trees: tuple, plans: np.ndarray, quadratures: np.ndarray, block: tuple, shap_values: np.ndarray
) -> None:
    """Add every tree's SHAP values for a block of rows.

    trees: as in scoring.py, with every node holding its mean value.
    plans: (trees, 5) each tree's root, first output, number of quadrature points, depth of exact splits, and
        whether it has other splits.
    quadratures: (most points + 1, 2, most points) for each number of points, the points and their weights.
    block: see the module's docstring.
    shap_values: (source columns, rows) updated.
    """
    for tree in range(len(plans)):
        root, output, points = int(plans[tree, 0]), int(plans[tree, 1]), int(plans[tree, 2])
        if points > 0:
            add_exact_values(
                trees, root, output, np.copy(quadratures[points, :, :points]), int(plans[tree, 3]), block, shap_values
            )
        if plans[tree, 4]:
            add_approximate_values(trees, root, output, block, shap_values)
