"""Distances between cities, worked out when needed, since a matrix of them would grow with the square."""

import math

import numpy as np

# The metrics.
PRECOMPUTED = 0  # `coordinates` is the distance matrix. Otherwise it has three for each city.
EUCLIDEAN = 1
ROUNDED = 2
ROUNDED_UP = 3
PSEUDO_EUCLIDEAN = 4  # TSPLIB's ATT.
GREAT_CIRCLE = 5  # In kilometres, between points on the unit sphere.
WHOLE_GREAT_CIRCLE = 6  # TSPLIB's GEO.


def distance(metric: int, coordinates: np.ndarray, a: int, b: int) -> float:
    """Return the distance between the cities `a` and `b`."""
    if metric == PRECOMPUTED:
        return float(coordinates[a, b])
    x = coordinates[a, 0] - coordinates[b, 0]
    y = coordinates[a, 1] - coordinates[b, 1]
    z = coordinates[a, 2] - coordinates[b, 2]
    square = float(x * x + y * y + z * z)
    if metric == ROUNDED:
        return float(int(math.sqrt(square) + 0.5))
    if metric == EUCLIDEAN:
        return math.sqrt(square)
    if metric == ROUNDED_UP:
        return float(math.ceil(math.sqrt(square)))
    if metric == PSEUDO_EUCLIDEAN:
        return float(math.ceil(math.sqrt(square / 10.0)))
    angle = 2.0 * math.asin(min(1.0, math.sqrt(square) / 2.0))
    return 6371.0088 * angle if metric == GREAT_CIRCLE else float(int(6378.388 * angle + 1.0))
