"""Growing one tree of an isolation forest, from random splits."""

import numpy as np


def value_range(column: np.ndarray, sample_indices: np.ndarray, start: int, stop: int) -> tuple:
    """Return the least and the greatest value among a node's rows, ignoring missing values."""
    low = np.inf
    high = -np.inf
    for position in range(start, stop):
        value = column[sample_indices[position]]
        low = value if value < low else low
        high = value if value > high else high
    return low, high


# pythran export grow_isolating(float64[:,:] order(C), float64[], float64[:,:] order(C), int, int32[], float64[], int32[], int64[:,:] order(C))
def grow_isolating(
    columns: np.ndarray,
    feature_weights: np.ndarray,
    draws: np.ndarray,
    max_depth: int,
    features: np.ndarray,
    thresholds: np.ndarray,
    left_children: np.ndarray,
    node_ranges: np.ndarray,
) -> int:
    """Grow an isolation tree, and return its number of nodes.

    columns: (features, rows) NaN where missing.
    feature_weights: (features,) in proportion to which a feature is picked, among those that vary in a node.
    draws: (max nodes, 2) uniform random numbers: one picks a node's feature, and one its threshold.
    features, thresholds, left_children: (max nodes,) written for the nodes that split; must come zeroed.
    node_ranges: (max nodes, 3) written: each node's start and stop among the partitioned rows, and its depth.
    """
    sample_indices = np.empty(columns.shape[1], np.int64)
    node_count = 1
    node = 0
    for row in range(len(sample_indices)):
        sample_indices[row] = row
    node_ranges[0, 0] = 0
    node_ranges[0, 1] = len(sample_indices)
    node_ranges[0, 2] = 0
    while node < node_count:
        start, stop, depth = int(node_ranges[node, 0]), int(node_ranges[node, 1]), int(node_ranges[node, 2])
        feature = (
            pick_feature(columns, feature_weights, sample_indices, start, stop, draws[node, 0])
            if depth < max_depth
            else -1
        )
        if feature >= 0:
            low, high = value_range(columns[feature], sample_indices, start, stop)
            threshold = low + draws[node, 1] * (high - low)
            threshold = threshold if threshold < high else low
            middle = partition(columns[feature], sample_indices, start, stop, threshold)
            features[node] = feature
            thresholds[node] = threshold
            left_children[node] = node_count
            node_ranges[node_count, 0] = start
            node_ranges[node_count, 1] = middle
            node_ranges[node_count, 2] = depth + 1
            node_ranges[node_count + 1, 0] = middle
            node_ranges[node_count + 1, 1] = stop
            node_ranges[node_count + 1, 2] = depth + 1
            node_count += 2
        node += 1
    return node_count


def pick_feature(
    columns: np.ndarray, feature_weights: np.ndarray, sample_indices: np.ndarray, start: int, stop: int, draw: float
) -> int:
    """Return a random one of the features that vary among these rows, or -1."""
    total = 0.0
    for feature in range(len(columns)):
        total += feature_weights[feature] * varies(columns[feature], sample_indices, start, stop)
    picked = -1
    remaining = draw * total
    for feature in range(len(columns)):
        if remaining >= 0.0 and varies(columns[feature], sample_indices, start, stop):
            picked = feature
            remaining = remaining - feature_weights[feature]
    return picked


def varies(column: np.ndarray, sample_indices: np.ndarray, start: int, stop: int) -> bool:
    """Return whether a node's rows have two different values, ignoring missing ones."""
    known = np.nan
    for position in range(start, stop):
        value = column[sample_indices[position]]
        if value < known or value > known:
            return True
        known = value if value == value else known
    return False


def partition(column: np.ndarray, sample_indices: np.ndarray, start: int, stop: int, threshold: float) -> int:
    """Put the rows at or below the threshold first, and return where the others begin.

    A missing value follows the row before it, so missing values divide as the rest do.
    """
    middle = start
    left = False
    for position in range(start, stop):
        row = int(sample_indices[position])
        left = column[row] <= threshold if column[row] == column[row] else left
        if left:
            sample_indices[position] = sample_indices[middle]
            sample_indices[middle] = row
            middle += 1
    return middle
