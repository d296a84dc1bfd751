"""Prediction with tree ensembles.

A block of rows descends a tree together, one node at a time, so the inner loops have no branches and the cost
follows the rows' own depths, however lopsided the tree.

trees: the nodes of all the trees, end to end.
    features: (nodes,) the feature that each splits on.
    thresholds: (nodes,) values up to this go left.
    left_children: (nodes,) 0 in a leaf. The right child follows the left.
    missing_sides: (nodes,) where a missing value goes: MISSING_LEFT, MISSING_BOTH, or 0 for right.
    set_indices: (nodes,) a categorical split's row of `category_sets`; otherwise -1.
    category_sets: (sets, 32) a bit for each category that goes left.
    values: (nodes, outputs of a tree).
    weights: (nodes,) the training weight that reached each.
"""

import numpy as np

from .nodes import MISSING_BOTH, MISSING_LEFT, place_row


def in_set(category_set: np.ndarray, value: float) -> int:
    """Return 1 if the category's bit is set, and otherwise 0. A missing value has the last bit."""
    code = int(value if value < 255.0 else 255.0) & 255
    return (int(category_set[code >> 3]) >> (code & 7)) & 1


def add_leaf(values: np.ndarray, node: int, weight: float, scores: np.ndarray, output: int, row: int) -> None:
    """Add a leaf's values, times `weight`, to one row's scores."""
    for column in range(values.shape[1]):
        scores[output + column, row] += weight * values[node, column]


def add_expectation(
    trees: tuple,
    start: int,
    columns: np.ndarray,
    row: int,
    output: int,
    scores: np.ndarray,
    path_nodes: np.ndarray,
    path_weights: np.ndarray,
) -> None:
    """Score a row with a missing value where training saw none: it takes both branches, weighted as training did."""
    features, thresholds, left_children, missing_sides, set_indices, category_sets, values, weights = trees
    path_nodes[0] = start
    path_weights[0] = 1.0
    stack_size = 1
    while stack_size > 0:
        stack_size -= 1
        node = int(path_nodes[stack_size])
        weight = path_weights[stack_size]
        while left_children[node] > 0:
            left = int(left_children[node])
            value = columns[int(features[node]), row]
            if value == value and set_indices[node] >= 0:
                node = left if in_set(category_sets[int(set_indices[node])], value) else left + 1
            elif value == value:
                node = left if value <= thresholds[node] else left + 1
            elif missing_sides[node] == MISSING_BOTH:
                left_fraction = weights[left] / (weights[left] + weights[left + 1])
                path_nodes[stack_size] = left + 1
                path_weights[stack_size] = weight * (1.0 - left_fraction)
                stack_size += 1
                node = left
                weight = weight * left_fraction
            else:
                node = left if missing_sides[node] == MISSING_LEFT else left + 1
        add_leaf(values, node, weight, scores, output, row)


def partition_rows(
    trees: tuple, node: int, column: np.ndarray, source: np.ndarray, target: np.ndarray, start: int, stop: int
) -> int:
    """Copy a node's rows from `source` to `target`, the left child's first, and return where the right's begin."""
    _, thresholds, _, missing_sides, set_indices, category_sets, _, _ = trees
    threshold = thresholds[node]
    front = start
    back = stop - 1
    if set_indices[node] >= 0:
        category_set = category_sets[int(set_indices[node])]
        for position in range(start, stop):
            row = source[position]
            front, back = place_row(row, in_set(category_set, column[row]), target, front, back)
    elif missing_sides[node] == MISSING_LEFT:
        for position in range(start, stop):
            row = source[position]
            front, back = place_row(row, 1 - int(column[row] > threshold), target, front, back)
    else:
        for position in range(start, stop):
            row = source[position]
            front, back = place_row(row, int(column[row] <= threshold), target, front, back)
    return front


# pythran export add_scores((int32[], float64[], int32[], uint8[], int32[], uint8[:,:] order(C), float64[:,:] order(C), float64[]), int32[], int32[], float64[:,:] order(C), bool[], float64[:,:] order(C))
def add_scores(
    trees: tuple,
    roots: np.ndarray,
    first_outputs: np.ndarray,
    columns: np.ndarray,
    has_missing: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Add every tree's leaf values to the raw scores of a block of rows.

    trees: see the module's docstring.
    roots: (trees,) each tree's first node.
    first_outputs: (trees,) the first row of `scores` that each tree adds to.
    columns: (features, rows) NaN where missing.
    has_missing: (features,) whether the block has a missing value there.
    scores: (outputs, rows) updated.
    """
    features, _, left_children, missing_sides, _, _, values, _ = trees
    row_count = columns.shape[1]
    sample_indices = np.empty((2, row_count), np.uint32)  # Parents and children take turns in the two buffers.
    stack = np.empty((row_count + 1, 4), np.int64)
    path_nodes = np.empty(len(left_children), np.int64)
    path_weights = np.empty(len(left_children), np.float64)
    for tree in range(len(roots)):
        output = int(first_outputs[tree])
        for row in range(row_count):
            sample_indices[0, row] = row
        stack_size = push(stack, 0, int(roots[tree]), 0, row_count, 0)
        while stack_size > 0:
            stack_size -= 1
            node, start, stop = int(stack[stack_size, 0]), int(stack[stack_size, 1]), int(stack[stack_size, 2])
            buffer = int(stack[stack_size, 3])
            left = int(left_children[node])
            feature = int(features[node])
            if left == 0:
                for column in range(values.shape[1]):
                    if values[node, column] != 0.0:  # Most leaves hold few of the classes.
                        add_value(values[node, column], sample_indices[buffer], start, stop, scores[output + column])
                continue
            if has_missing[feature] and missing_sides[node] == MISSING_BOTH:
                kept = start
                for position in range(start, stop):
                    row = int(sample_indices[buffer, position])
                    if np.isnan(columns[feature, row]):
                        add_expectation(trees, node, columns, row, output, scores, path_nodes, path_weights)
                    else:
                        sample_indices[buffer, kept] = row
                        kept += 1
                stop = kept
            middle = partition_rows(
                trees, node, columns[feature], sample_indices[buffer], sample_indices[1 - buffer], start, stop
            )
            stack_size = push(stack, stack_size, left, start, middle, 1 - buffer)
            stack_size = push(stack, stack_size, left + 1, middle, stop, 1 - buffer)


def add_value(value: float, sample_indices: np.ndarray, start: int, stop: int, scores: np.ndarray) -> None:
    """Add one value to the scores of a leaf's rows."""
    for position in range(start, stop):
        scores[sample_indices[position]] += value


def push(stack: np.ndarray, stack_size: int, node: int, start: int, stop: int, buffer: int) -> int:
    """Put a node on the stack, unless no row reaches it, and return the stack's new size."""
    if start == stop:
        return stack_size
    stack[stack_size, 0] = node
    stack[stack_size, 1] = start
    stack[stack_size, 2] = stop
    stack[stack_size, 3] = buffer
    return stack_size + 1


# pythran export sum_upwards(int32[], float64[:,:] order(C))
def sum_upwards(left_children: np.ndarray, sums: np.ndarray) -> None:
    """Give each parent the sums of its children, which come after it.

    left_children: (nodes,) 0 in a leaf. The right child follows the left.
    sums: (nodes, fields) updated: the leaves' rows are read, and the others written.
    """
    for node in range(len(left_children) - 1, -1, -1):
        left = int(left_children[node])
        if left > 0:
            for column in range(sums.shape[1]):
                sums[node, column] = sums[left, column] + sums[left + 1, column]
