"""Distances between cities, worked out when needed, since a table of them would grow with the square."""

import math

import numpy as np

LISTED = 0  # `places` is the table of distances. Otherwise it has three coordinates for each city.
STRAIGHT = 1
ROUNDED = 2
ROUNDED_UP = 3
PSEUDO_EUCLIDEAN = 4  # TSPLIB's ATT.
GREAT_CIRCLE = 5  # In kilometres, between points on the unit sphere.
WHOLE_GREAT_CIRCLE = 6  # TSPLIB's GEO.


def distance(metric: int, places: np.ndarray, a: int, b: int) -> float:
    if metric == LISTED:
        return float(places[a, b])
    x, y, z = places[a, 0] - places[b, 0], places[a, 1] - places[b, 1], places[a, 2] - places[b, 2]
    square = float(x * x + y * y + z * z)
    if metric == ROUNDED:
        return float(int(math.sqrt(square) + 0.5))
    if metric == STRAIGHT:
        return math.sqrt(square)
    if metric == ROUNDED_UP:
        return float(math.ceil(math.sqrt(square)))
    if metric == PSEUDO_EUCLIDEAN:
        return float(math.ceil(math.sqrt(square / 10.0)))
    angle = 2.0 * math.asin(min(1.0, math.sqrt(square) / 2.0))
    return 6371.0088 * angle if metric == GREAT_CIRCLE else float(int(6378.388 * angle + 1.0))
