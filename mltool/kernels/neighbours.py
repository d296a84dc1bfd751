"""The row-by-row parts of nearest neighbour search. Approximate distances come from BLAS, in single precision.

Each query has a max-heap of its nearest points so far, with the farthest first:

heap_squares: (queries, k) their squared distances.
heap_points: (queries, k) their numbers.
"""

import numpy as np

CHUNK_POINTS = 128  # Approximate distances that are tested at once, by a loop that the compiler vectorises.
ROUNDING = 1.2e-7  # Of one step in single precision.


# pythran export list_reachable(float64[:,:] order(C), float64[:,:] order(C), float64[:,:] order(C), bool[], int64[])
def list_reachable(
    queries: np.ndarray, box: np.ndarray, heap_squares: np.ndarray, eligible: np.ndarray, listed: np.ndarray
) -> int:
    """List the queries that could have a nearer point within a bounding box, and return how many there are.

    queries: (queries, dimensions).
    box: (2, dimensions) its lower and upper corners.
    heap_squares: (queries, k).
    eligible: (queries,) which to consider.
    listed: (queries,) written: begins with those queries.
    """
    count = 0
    for query in range(len(queries)):
        square = 0.0
        for column in range(queries.shape[1]):
            value = float(queries[query, column])
            outside = value - min(max(value, float(box[0, column])), float(box[1, column]))
            square += outside * outside
            if column % 32 == 31 and square >= heap_squares[query, 0]:
                break
        listed[count] = query
        count += int(square < heap_squares[query, 0]) * int(eligible[query])
    return count


def approximate_limit(square: float, query_norm: float, width: int) -> float:
    """Return the most that rounding could make of the approximate distance to a point within `square` of a query."""
    reach = 2.0 * query_norm + float(np.sqrt(square))
    return np.inf if reach > 1e18 else square + (width + 8) * ROUNDING * reach * reach + 1e-30


def replace_top(heap_squares: np.ndarray, heap_points: np.ndarray, query: int, square: float, point: int) -> None:
    """Replace the farthest point in a query's heap."""
    place = 0
    size = heap_squares.shape[1]
    while 2 * place + 1 < size:
        child = 2 * place + 1
        if child + 1 < size:
            child += int(heap_squares[query, child + 1] > heap_squares[query, child])
        if heap_squares[query, child] <= square:
            break
        heap_squares[query, place] = heap_squares[query, child]
        heap_points[query, place] = heap_points[query, child]
        place = child
    heap_squares[query, place] = square
    heap_points[query, place] = point


def squared(value: float) -> float:
    """Return the square of a number."""
    return value * value


def exact_square(queries: np.ndarray, query: int, points: np.ndarray, point: int) -> float:
    """Return a query's squared distance to a point, in four sums, so that no addition waits for the one before."""
    # These stay tuple assignments: as separate ones they compile to a tenth more instructions.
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


def are_all_beyond(approximate: np.ndarray, row: int, start: int, stop: int, limit: float) -> bool:
    """Return whether every approximate distance in a chunk is above the limit."""
    bound = np.float32(limit)
    beyond = np.int32(0)
    for point in range(start, stop):
        beyond += np.int32(approximate[row, point] > bound)
    return int(beyond) == stop - start


# pythran export keep_nearest(float32[:,:] order(C), int64[], float64[:,:] order(C), float64[], float64[:,:] order(C), int, float64[:,:] order(C), int64[:,:] order(C))
def keep_nearest(
    approximate: np.ndarray,
    listed: np.ndarray,
    queries: np.ndarray,
    query_norms: np.ndarray,
    points: np.ndarray,
    first_point: int,
    heap_squares: np.ndarray,
    heap_points: np.ndarray,
) -> None:
    """Put the points that are nearer into the queries' heaps. Any that may be near is measured exactly.

    approximate: (listed queries, points) squared distances.
    listed: (listed queries,) their rows in `queries`.
    queries: (queries, dimensions).
    query_norms: (queries,) their lengths.
    points: (points, dimensions) numbered from `first_point`.
    heap_squares, heap_points: (queries, k) updated.
    """
    count, width = approximate.shape[1], points.shape[1]
    for row in range(len(listed)):
        query = int(listed[row])
        limit = approximate_limit(float(heap_squares[query, 0]), float(query_norms[query]), width)
        for start in range(0, count, CHUNK_POINTS):
            stop = min(start + CHUNK_POINTS, count)
            if are_all_beyond(approximate, row, start, stop, limit):
                continue
            for point in range(start, stop):
                if not float(approximate[row, point]) > limit:
                    square = exact_square(queries, query, points, point)
                    if square < heap_squares[query, 0]:
                        replace_top(heap_squares, heap_points, query, square, first_point + point)
                        limit = approximate_limit(float(heap_squares[query, 0]), float(query_norms[query]), width)


# pythran export add_along_links(int64[:,:] order(C), float64[:,:] order(C), float64[:,:] order(C), float64[:,:] order(C))
def add_along_links(links: np.ndarray, strengths: np.ndarray, values: np.ndarray, sums: np.ndarray) -> None:
    """Propagate values both ways along the edges of a nearest neighbour graph.

    links: (rows, k) each row's neighbours.
    strengths: (rows, k) the weights of those edges.
    values: (rows, classes).
    sums: (rows, classes) updated.
    """
    for row in range(len(links)):
        for link in range(links.shape[1]):
            other = int(links[row, link])
            strength = float(strengths[row, link])
            for column in range(values.shape[1]):
                sums[row, column] += strength * values[other, column]
                sums[other, column] += strength * values[row, column]


# pythran export write_one_hot(int64[], int64[], int32[], float64[], int, float64[:,:] order(C), int)
def write_one_hot(
    starts: np.ndarray,
    stops: np.ndarray,
    ids: np.ndarray,
    means: np.ndarray,
    skipped: int,
    points: np.ndarray,
    first_column: int,
) -> None:
    """Write a sparse column as centred one-hot coordinates, with each row's ones scaled to unit length.

    starts, stops: (rows,) each row's range of `ids`. No value in these three can lead outside an array.
    ids: (entries,) categories. The id `len(means)` is a missing value, whose coordinates are all 0.
    means: (categories,) subtracted from the coordinates.
    points: (rows, dimensions) written from `first_column` on, with as many categories as fit after the `skipped`
        ones.
    """
    count = min(len(means) - skipped, points.shape[1] - first_column)
    for row in range(len(starts)):
        for column in range(count):
            points[row, first_column + column] = 0.0 - means[skipped + column]
        first = max(int(starts[row]), 0)
        stop = min(int(stops[row]), len(ids))
        height = 1.0 / float(np.sqrt(float(max(stop - first, 1))))
        for entry in range(first, stop):
            category = int(ids[entry])
            if category == len(means):
                points[row, first_column : first_column + count] = 0.0
            elif skipped <= category and category < skipped + count:
                points[row, first_column + category - skipped] += height


# pythran export reorder_rows(float64[:,:] order(C), int64[])
def reorder_rows(points: np.ndarray, order: np.ndarray) -> None:
    """Do `points[:] = points[order]` with no copy, by following each cycle of the permutation in turn.

    points: (rows, dimensions) updated.
    order: (rows,) a permutation.
    """
    is_placed = np.zeros(len(order), np.uint8)
    for start in range(len(order)):
        row = start
        while not is_placed[row]:
            is_placed[row] = 1
            source = int(order[row])
            if source != start:
                for column in range(points.shape[1]):
                    held = float(points[row, column])
                    points[row, column] = points[source, column]
                    points[source, column] = held
            row = source
