"""The row-by-row parts of moving centres to the means of their points. Distances come from BLAS.

`totals` has a row for each centre: the weighted sum of its points, then their weight.
"""

import numpy as np


def add_point(points: np.ndarray, point: int, weight: float, totals: np.ndarray, centre: int) -> None:
    width = points.shape[1]
    for column in range(width):
        totals[centre, column] += weight * points[point, column]
    totals[centre, width] += weight


# pythran export add_points(float64[:,:] order(C), int64[], float64[], float64[:,:] order(C))
def add_points(points: np.ndarray, labels: np.ndarray, weights: np.ndarray, totals: np.ndarray) -> None:
    for row in range(len(points)):
        add_point(points, row, weights[row], totals, int(labels[row]))


# pythran export find_doubtful(int64[], float64[], float64[], int64[])
def find_doubtful(labels: np.ndarray, losses: np.ndarray, margins: np.ndarray, doubtful: np.ndarray) -> int:
    """Take each centre's loss from its rows' margins, and list the rows that have none left."""
    count = 0
    for row in range(len(labels)):
        margins[row] -= losses[int(labels[row])]
        doubtful[count] = row
        count += int(not margins[row] > 0.0)
    return count


# pythran export reassign(float64[:,:] order(C), float64[:,:] order(C), int64[], float64[], int64[], float64[], float64[:,:] order(C))
def reassign(
    points: np.ndarray,
    squared: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    margins: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Move `rows`, whose points and squared distances are given, to their nearest centres.

    A row's margin is how much farther its second nearest centre is.
    """
    for point in range(len(rows)):
        row, best, least, second = int(rows[point]), 0, np.inf, np.inf
        for centre in range(squared.shape[1]):
            value = squared[point, centre]
            second = min(second, max(least, value))
            best += (centre - best) * int(value < least)
            least = min(least, value)
        margins[row] = np.sqrt(second) - np.sqrt(least)
        if best != labels[row]:
            add_point(points, point, -weights[row], totals, int(labels[row]))
            add_point(points, point, weights[row], totals, best)
            labels[row] = best
