"""The row-by-row parts of k-means: assigning points to centres, and summing them. Distances come from BLAS.

A row's margin is how much farther its second nearest centre is than its nearest, as in Hamerly's algorithm.
"""

import numpy as np


def add_point(points: np.ndarray, point: int, weight: float, totals: np.ndarray, centre: int) -> None:
    """Add one weighted point to a centre's totals."""
    width = points.shape[1]
    for column in range(width):
        totals[centre, column] += weight * points[point, column]
    totals[centre, width] += weight


# pythran export add_points(float64[:,:] order(C), int64[], float64[], float64[:,:] order(C))
def add_points(points: np.ndarray, labels: np.ndarray, weights: np.ndarray, totals: np.ndarray) -> None:
    """Add each point to its centre's totals.

    points: (rows, dimensions).
    labels: (rows,) each one's centre.
    weights: (rows,).
    totals: (centres, dimensions + 1) updated: the weighted sum of each centre's points, then their weight.
    """
    for row in range(len(points)):
        add_point(points, row, weights[row], totals, int(labels[row]))


# pythran export find_doubtful(int64[], float64[], float64[], int64[])
def find_doubtful(labels: np.ndarray, margin_losses: np.ndarray, margins: np.ndarray, doubtful: np.ndarray) -> int:
    """List the rows whose nearest centre may have changed, and return how many there are.

    labels: (rows,) each one's centre.
    margin_losses: (centres,) the most that the centres' last moves can have taken from the margins of each one's
        rows.
    margins: (rows,) updated.
    doubtful: (rows,) written: begins with the rows that have no margin left.
    """
    count = 0
    for row in range(len(labels)):
        margins[row] -= margin_losses[int(labels[row])]
        doubtful[count] = row
        count += int(not margins[row] > 0.0)
    return count


# pythran export reassign(float64[:,:] order(C), float64[:,:] order(C), int64[], float64[], int64[], float64[], float64[:,:] order(C))
def reassign(
    points: np.ndarray,
    squared_distances: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    margins: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Move some rows to their nearest centres.

    points: (chosen rows, dimensions).
    squared_distances: (chosen rows, centres).
    rows: (chosen rows,) their places in the next three arrays.
    weights: (rows,).
    labels: (rows,) updated: each one's centre.
    margins: (rows,) written for the chosen rows.
    totals: (centres, dimensions + 1) updated, as in `add_points`.
    """
    for point in range(len(rows)):
        row = int(rows[point])
        best = 0
        nearest = np.inf
        second_nearest = np.inf
        for centre in range(squared_distances.shape[1]):
            value = squared_distances[point, centre]
            second_nearest = min(second_nearest, max(nearest, value))
            best += (centre - best) * int(value < nearest)
            nearest = min(nearest, value)
        margins[row] = np.sqrt(second_nearest) - np.sqrt(nearest)
        if best != labels[row]:
            add_point(points, point, -weights[row], totals, int(labels[row]))
            add_point(points, point, weights[row], totals, best)
            labels[row] = best
