"""Scoring rows with trees.

A block of rows descends a tree together, one node at a time, so the inner loops have no branches and
the cost follows the rows' own depths, however lopsided the tree.
"""

import numpy as np

from .nodes import GAPS_BOTH, GAPS_LEFT, deal


def in_set(members: np.ndarray, value: float) -> int:
    """A gap has the last code."""
    code = int(value if value < 255.0 else 255.0) & 255
    return (int(members[code >> 3]) >> (code & 7)) & 1


def add_leaf(values: np.ndarray, node: int, share: float, scores: np.ndarray, output: int, row: int) -> None:
    for column in range(values.shape[1]):
        scores[output + column, row] += share * values[node, column]


def add_expectation(
    trees: tuple,
    start: int,
    columns: np.ndarray,
    row: int,
    output: int,
    scores: np.ndarray,
    pending: np.ndarray,
    shares: np.ndarray,
) -> None:
    """Score a row with a gap that training never saw: it takes both branches, weighted as training did."""
    features, thresholds, lefts, gap_sides, set_indices, category_sets, values, weights = trees
    pending[0], shares[0] = start, 1.0
    waiting = 1
    while waiting > 0:
        waiting -= 1
        node, share = int(pending[waiting]), shares[waiting]
        while lefts[node] > 0:
            left, value = int(lefts[node]), columns[int(features[node]), row]
            if value == value and set_indices[node] >= 0:
                node = left if in_set(category_sets[int(set_indices[node])], value) else left + 1
            elif value == value:
                node = left if value <= thresholds[node] else left + 1
            elif gap_sides[node] == GAPS_BOTH:
                left_share = weights[left] / (weights[left] + weights[left + 1])
                pending[waiting], shares[waiting] = left + 1, share * (1.0 - left_share)
                waiting += 1
                node, share = left, share * left_share
            else:
                node = left if gap_sides[node] == GAPS_LEFT else left + 1
        add_leaf(values, node, share, scores, output, row)


def divide(
    trees: tuple, node: int, column: np.ndarray, source: np.ndarray, target: np.ndarray, start: int, stop: int
) -> int:
    """Deal a node's rows into `target`, and return where the right child's begin."""
    _, thresholds, _, gap_sides, set_indices, category_sets, _, _ = trees
    threshold, front, back = thresholds[node], start, stop - 1
    if set_indices[node] >= 0:
        members = category_sets[int(set_indices[node])]
        for position in range(start, stop):
            row = source[position]
            front, back = deal(row, in_set(members, column[row]), target, front, back)
    elif gap_sides[node] == GAPS_LEFT:
        for position in range(start, stop):
            row = source[position]
            front, back = deal(row, 1 - int(column[row] > threshold), target, front, back)
    else:
        for position in range(start, stop):
            row = source[position]
            front, back = deal(row, int(column[row] <= threshold), target, front, back)
    return front


# pythran export add_scores((int32[], float64[], int32[], uint8[], int32[], uint8[:,:] order(C), float64[:,:] order(C), float64[]), int32[], int32[], float64[:,:] order(C), bool[], float64[:,:] order(C))
def add_scores(
    trees: tuple, roots: np.ndarray, outputs: np.ndarray, columns: np.ndarray, has_gaps: np.ndarray, scores: np.ndarray
) -> None:
    """Add each tree's leaf values to `scores[output:, row]`. `columns` has a row for each feature."""
    features, _, lefts, gap_sides, _, _, values, _ = trees
    count = columns.shape[1]
    rows = np.empty((2, count), np.uint32)  # Parents and children take turns in the two buffers.
    spans = np.empty((count + 1, 4), np.int64)
    pending, shares = np.empty(len(lefts), np.int64), np.empty(len(lefts), np.float64)
    for tree in range(len(roots)):
        output = int(outputs[tree])
        for row in range(count):
            rows[0, row] = row
        waiting = push(spans, 0, int(roots[tree]), 0, count, 0)
        while waiting > 0:
            waiting -= 1
            node, start, stop = int(spans[waiting, 0]), int(spans[waiting, 1]), int(spans[waiting, 2])
            side, left, feature = int(spans[waiting, 3]), int(lefts[node]), int(features[node])
            if left == 0:
                for column in range(values.shape[1]):
                    if values[node, column] != 0.0:  # Most leaves hold few of the classes.
                        add_value(values[node, column], rows[side], start, stop, scores[output + column])
                continue
            if has_gaps[feature] and gap_sides[node] == GAPS_BOTH:
                kept = start
                for position in range(start, stop):
                    row = int(rows[side, position])
                    if np.isnan(columns[feature, row]):
                        add_expectation(trees, node, columns, row, output, scores, pending, shares)
                    else:
                        rows[side, kept] = row
                        kept += 1
                stop = kept
            middle = divide(trees, node, columns[feature], rows[side], rows[1 - side], start, stop)
            waiting = push(spans, waiting, left, start, middle, 1 - side)
            waiting = push(spans, waiting, left + 1, middle, stop, 1 - side)


def add_value(value: float, rows: np.ndarray, start: int, stop: int, scores: np.ndarray) -> None:
    for position in range(start, stop):
        scores[rows[position]] += value


def push(spans: np.ndarray, waiting: int, node: int, start: int, stop: int, side: int) -> int:
    if start == stop:
        return waiting
    spans[waiting, 0], spans[waiting, 1], spans[waiting, 2], spans[waiting, 3] = node, start, stop, side
    return waiting + 1


# pythran export sum_upwards(int32[], float64[:,:] order(C))
def sum_upwards(lefts: np.ndarray, sums: np.ndarray) -> None:
    """Give each parent the sums of its children, which come after it."""
    for node in range(len(lefts) - 1, -1, -1):
        left = int(lefts[node])
        if left > 0:
            for column in range(sums.shape[1]):
                sums[node, column] = sums[left, column] + sums[left + 1, column]
