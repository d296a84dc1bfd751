"""Growing one tree of random cuts."""

import numpy as np


def extent(column: np.ndarray, rows: np.ndarray, start: int, stop: int) -> tuple:
    low, high = np.inf, -np.inf
    for position in range(start, stop):
        value = column[rows[position]]
        low = value if value < low else low
        high = value if value > high else high
    return low, high


# pythran export grow_isolating(float64[:,:] order(C), float64[], float64[:,:] order(C), int, int32[], float64[], int32[], int64[:,:] order(C))
def grow_isolating(
    columns: np.ndarray,
    chances: np.ndarray,
    draws: np.ndarray,
    deepest: int,
    features: np.ndarray,
    thresholds: np.ndarray,
    lefts: np.ndarray,
    spans: np.ndarray,
) -> int:
    """Fill in the nodes and return how many there are. A node's span is its start, stop and depth.

    `columns` has a row for each feature. Each node has two uniform `draws`: one picks among the features that
    vary in it, by their `chances`, and one picks the cut.
    """
    rows, count, node = np.empty(columns.shape[1], np.int64), 1, 0
    for row in range(len(rows)):
        rows[row] = row
    spans[0, 0], spans[0, 1], spans[0, 2] = 0, len(rows), 0
    while node < count:
        start, stop, depth = int(spans[node, 0]), int(spans[node, 1]), int(spans[node, 2])
        feature = pick(columns, chances, rows, start, stop, draws[node, 0]) if depth < deepest else -1
        if feature >= 0:
            low, high = extent(columns[feature], rows, start, stop)
            cut = low + draws[node, 1] * (high - low)
            cut = cut if cut < high else low
            middle = partition(columns[feature], rows, start, stop, cut)
            features[node], thresholds[node], lefts[node] = feature, cut, count
            spans[count, 0], spans[count, 1], spans[count, 2] = start, middle, depth + 1
            spans[count + 1, 0], spans[count + 1, 1], spans[count + 1, 2] = middle, stop, depth + 1
            count += 2
        node += 1
    return count


def pick(columns: np.ndarray, chances: np.ndarray, rows: np.ndarray, start: int, stop: int, draw: float) -> int:
    """One of the features that vary among these rows, or -1."""
    total = 0.0
    for feature in range(len(columns)):
        total += chances[feature] * varies(columns[feature], rows, start, stop)
    picked, left = -1, draw * total
    for feature in range(len(columns)):
        if left >= 0.0 and varies(columns[feature], rows, start, stop):
            picked, left = feature, left - chances[feature]
    return picked


def varies(column: np.ndarray, rows: np.ndarray, start: int, stop: int) -> bool:
    known = np.nan
    for position in range(start, stop):
        value = column[rows[position]]
        if value < known or value > known:
            return True
        known = value if value == value else known
    return False


def partition(column: np.ndarray, rows: np.ndarray, start: int, stop: int, cut: float) -> int:
    """Put the rows at or below the cut first. A gap follows the row before it, so gaps divide as the rest do."""
    middle, left = start, False
    for position in range(start, stop):
        row = int(rows[position])
        left = column[row] <= cut if column[row] == column[row] else left
        if left:
            rows[position] = rows[middle]
            rows[middle] = row
            middle += 1
    return middle
