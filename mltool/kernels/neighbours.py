"""The row-by-row parts of the search for nearest points. Rough distances come from BLAS, in single precision.

Each query has a row of `squares` and `found`: a heap of its nearest points so far, the farthest on top.
"""

import numpy as np

STRETCH = 128  # Rough distances that are tested at once, by a loop that the compiler vectorises.
ROUNDING = 1.2e-7  # Of one step in single precision.


# pythran export list_reachable(float64[:,:] order(C), float64[:,:] order(C), float64[:,:] order(C), bool[], int64[])
def list_reachable(
    queries: np.ndarray, box: np.ndarray, squares: np.ndarray, eligible: np.ndarray, listed: np.ndarray
) -> int:
    """The eligible queries to which a point between the box's two corners could be nearer than their farthest."""
    count = 0
    for query in range(len(queries)):
        square = 0.0
        for column in range(queries.shape[1]):
            value = float(queries[query, column])
            gap = value - min(max(value, float(box[0, column])), float(box[1, column]))
            square += gap * gap
        listed[count] = query
        count += int(square < squares[query, 0]) * int(eligible[query])
    return count


def rough_limit(square: float, length: float, width: int) -> float:
    """The most that rounding could make of the rough distance to a point within `square` of a query."""
    reach = 2.0 * length + float(np.sqrt(square))
    return np.inf if reach > 1e18 else square + (width + 8) * ROUNDING * reach * reach + 1e-30


def replace_top(squares: np.ndarray, found: np.ndarray, query: int, square: float, point: int) -> None:
    place, size = 0, squares.shape[1]
    while 2 * place + 1 < size:
        child = 2 * place + 1
        if child + 1 < size:
            child += int(squares[query, child + 1] > squares[query, child])
        if squares[query, child] <= square:
            break
        squares[query, place] = squares[query, child]
        found[query, place] = found[query, child]
        place = child
    squares[query, place] = square
    found[query, place] = point


def exact_square(queries: np.ndarray, query: int, points: np.ndarray, point: int) -> float:
    square = 0.0
    for column in range(points.shape[1]):
        gap = float(queries[query, column] - points[point, column])
        square += gap * gap
    return square


def are_all_beyond(rough: np.ndarray, row: int, start: int, stop: int, limit: float) -> bool:
    bound, beyond = np.float32(limit), np.int32(0)
    for point in range(start, stop):
        beyond += np.int32(rough[row, point] > bound)
    return int(beyond) == stop - start


# pythran export keep_nearest(float32[:,:] order(C), int64[], float64[:,:] order(C), float64[], float64[:,:] order(C), int, float64[:,:] order(C), int64[:,:] order(C))
def keep_nearest(
    rough: np.ndarray,
    listed: np.ndarray,
    queries: np.ndarray,
    lengths: np.ndarray,
    points: np.ndarray,
    first: int,
    squares: np.ndarray,
    found: np.ndarray,
) -> None:
    """`rough` is from the listed queries to the points from `first` on. Those that may be near are measured exactly."""
    count, width = rough.shape[1], points.shape[1]
    for row in range(len(listed)):
        query = int(listed[row])
        limit = rough_limit(float(squares[query, 0]), float(lengths[query]), width)
        for start in range(0, count, STRETCH):
            stop = min(start + STRETCH, count)
            if are_all_beyond(rough, row, start, stop, limit):
                continue
            for point in range(start, stop):
                if not float(rough[row, point]) > limit:
                    square = exact_square(queries, query, points, first + point)
                    if square < squares[query, 0]:
                        replace_top(squares, found, query, square, first + point)
                        limit = rough_limit(float(squares[query, 0]), float(lengths[query]), width)


# pythran export add_along_links(int64[:,:] order(C), float64[:,:] order(C), float64[:,:] order(C), float64[:,:] order(C))
def add_along_links(links: np.ndarray, strengths: np.ndarray, values: np.ndarray, sums: np.ndarray) -> None:
    """Each row and each of those that it links to add the other's values to their sums."""
    for row in range(len(links)):
        for link in range(links.shape[1]):
            other, strength = int(links[row, link]), float(strengths[row, link])
            for column in range(values.shape[1]):
                sums[row, column] += strength * values[other, column]
                sums[other, column] += strength * values[row, column]
