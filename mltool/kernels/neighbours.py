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
            if column % 32 == 31 and square >= squares[query, 0]:
                break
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


def squared(value: float) -> float:
    return value * value


def exact_square(queries: np.ndarray, query: int, points: np.ndarray, point: int) -> float:
    """In four sums, so that no addition waits for the one before."""
    one, other, width = queries[query], points[point], points.shape[1]
    first, second, third, fourth = 0.0, 0.0, 0.0, 0.0
    for start in range(0, width - 3, 4):
        first += squared(float(one[start] - other[start]))
        second += squared(float(one[start + 1] - other[start + 1]))
        third += squared(float(one[start + 2] - other[start + 2]))
        fourth += squared(float(one[start + 3] - other[start + 3]))
    square = first + second + third + fourth
    for column in range(width - width % 4, width):
        square += squared(float(one[column] - other[column]))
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
    """`rough` is from the listed queries to `points`, numbered from `first`. Any that may be near is measured."""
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
                    square = exact_square(queries, query, points, point)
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


# pythran export write_marks(int64[], int64[], int32[], float64[], int, float64[:,:] order(C), int)
def write_marks(
    firsts: np.ndarray,
    stops: np.ndarray,
    ids: np.ndarray,
    means: np.ndarray,
    skipped: int,
    points: np.ndarray,
    place: int,
) -> None:
    """See `MarkedColumn.write`. No value of `firsts`, `stops` or `ids` can lead outside an array."""
    count = min(len(means) - skipped, points.shape[1] - place)
    for row in range(len(firsts)):
        for column in range(count):
            points[row, place + column] = 0.0 - means[skipped + column]
        first, stop = max(int(firsts[row]), 0), min(int(stops[row]), len(ids))
        height = 1.0 / float(np.sqrt(float(max(stop - first, 1))))
        for entry in range(first, stop):
            mark = int(ids[entry])
            if mark == len(means):
                points[row, place : place + count] = 0.0
            elif skipped <= mark and mark < skipped + count:
                points[row, place + mark - skipped] += height


# pythran export reorder_rows(float64[:,:] order(C), int64[])
def reorder_rows(points: np.ndarray, order: np.ndarray) -> None:
    """`points[:] = points[order]` with no copy, for a permutation: each of its cycles is followed in turn."""
    is_placed = np.zeros(len(order), np.uint8)
    for start in range(len(order)):
        row = start
        while not is_placed[row]:
            is_placed[row], source = 1, int(order[row])
            if source != start:
                for column in range(points.shape[1]):
                    held = float(points[row, column])
                    points[row, column] = points[source, column]
                    points[source, column] = held
            row = source
