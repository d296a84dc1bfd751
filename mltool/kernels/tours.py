"""Building, measuring and shortening round trips. A tour lists every city once."""

import numpy as np

from .distances import LISTED, STRAIGHT, distance


# pythran export find_neighbours(int, float64[:,:] order(C), int64[], float64[], int, int, int64[:,:] order(C), float64[:,:] order(C))
def find_neighbours(
    metric: int, places: np.ndarray, order: np.ndarray, along: np.ndarray, start: int, stop: int,
    neighbours: np.ndarray, reach: np.ndarray,
) -> None:  # fmt: skip
    """For the cities `order[start:stop]`. `along` is their sorted coordinate on one axis, so the search outwards
    can stop where that alone is too far. `reach` comes filled with infinity."""
    last, rough = neighbours.shape[1] - 1, LISTED if metric == LISTED else STRAIGHT
    for rank in range(start, stop):
        city = int(order[rank])
        for way in range(-1, 2, 2):
            place = rank + way
            while place >= 0 and place < len(order) and abs(along[place] - along[rank]) < reach[city, last]:
                length, slot = distance(rough, places, city, int(order[place])), last
                if length < reach[city, last]:
                    while slot > 0 and reach[city, slot - 1] > length:
                        reach[city, slot] = reach[city, slot - 1]
                        neighbours[city, slot] = neighbours[city, slot - 1]
                        slot -= 1
                    reach[city, slot] = length
                    neighbours[city, slot] = order[place]
                place += way
        for slot in range(last + 1):
            reach[city, slot] = distance(metric, places, city, int(neighbours[city, slot]))


# pythran export measure_legs(int, float64[:,:] order(C), int64[:,:] order(C), float64[:,:] order(C))
def measure_legs(metric: int, places: np.ndarray, tours: np.ndarray, legs: np.ndarray) -> None:
    count = len(places)
    for row in range(len(tours)):
        for stop in range(count):
            legs[row, stop] = distance(metric, places, int(tours[row, stop]), int(tours[row, (stop + 1) % count]))


# pythran export walk(int, float64[:,:] order(C), int64[:,:] order(C), float64[:,:] order(C), float64[], int64[])
def walk(
    metric: int, places: np.ndarray, options: np.ndarray, appeal: np.ndarray, draws: np.ndarray, tour: np.ndarray
) -> None:
    """An ant goes to an unvisited option with a chance that follows its appeal, or else to the nearest city."""
    count = len(tour)
    position = np.arange(count)  # The unvisited cities are the end of the tour.
    for city in range(count):
        tour[city] = city
    city = int(draws[0] * count) % count
    for stop in range(count):
        if stop > 0:
            total = 0.0
            for slot in range(options.shape[1]):
                total += appeal[city, slot] * int(position[int(options[city, slot])] >= stop)
            if total > 0:
                left, slot = draws[stop] * total, 0
                while slot < options.shape[1] and left >= 0:
                    if position[int(options[city, slot])] >= stop:
                        left -= appeal[city, slot]
                        chosen = int(options[city, slot])
                    slot += 1
            else:
                chosen = nearest_unvisited(metric, places, tour, stop, city)
            city = chosen
        displaced, place = int(tour[stop]), int(position[city])
        tour[place], position[displaced] = displaced, place
        tour[stop], position[city] = city, stop


def nearest_unvisited(metric: int, places: np.ndarray, tour: np.ndarray, stop: int, city: int) -> int:
    nearest, shortest = int(tour[stop]), np.inf
    for place in range(stop, len(tour)):
        length = distance(metric, places, city, int(tour[place]))
        if length < shortest:
            nearest, shortest = int(tour[place]), length
    return nearest


def beside(tour: np.ndarray, position: np.ndarray, city: int, way: int) -> int:
    """The next city for a `way` of 1, and the one before for -1."""
    place = int(position[city]) + way
    return int(tour[0 if place == len(tour) else len(tour) - 1 if place < 0 else place])


def is_between(position: np.ndarray, start: int, middle: int, end: int, way: int) -> bool:
    a, b, c = int(position[start]) * way, int(position[middle]) * way, int(position[end]) * way
    return int(a <= b) + int(b <= c) + int(c < a) == 2


def exchange(tour: np.ndarray, position: np.ndarray, a: int, b: int, c: int, d: int) -> None:
    """Replace the legs a-b and c-d, which run the same way round, by a-c and b-d. The shorter side turns."""
    count = len(tour)
    low, high = int(position[b]), int(position[c])
    if beside(tour, position, a, 1) != b:
        low, high = int(position[a]), int(position[d])
    length = (high - low + count) % count + 1
    if 2 * length > count:
        low, high, length = (high + 1) % count, (low + count - 1) % count, count - length
    for _ in range(length // 2):
        first, second = int(tour[low]), int(tour[high])
        tour[low], position[second] = second, low
        tour[high], position[first] = first, high
        low = 0 if low == count - 1 else low + 1
        high = count - 1 if high == 0 else high - 1


def reconnect(tour: np.ndarray, position: np.ndarray, ends: np.ndarray, way: int) -> None:
    """Replace the legs a-b, c-d and e-f by b-c, d-e and f-a, in two or three exchanges."""
    a, b, c, d, e, f = int(ends[0]), int(ends[1]), int(ends[2]), int(ends[3]), int(ends[4]), int(ends[5])
    if d != beside(tour, position, c, way):
        exchange(tour, position, a, b, d, c)
        exchange(tour, position, a, d, f, e)
    elif f != beside(tour, position, e, way):
        exchange(tour, position, a, b, f, e)
        exchange(tour, position, b, e, c, d)
    else:
        exchange(tour, position, a, b, c, d)
        exchange(tour, position, a, c, f, e)
        exchange(tour, position, c, e, b, d)


def improve_at(
    metric: int, places: np.ndarray, neighbours: np.ndarray, reach: np.ndarray,
    tour: np.ndarray, position: np.ndarray, ends: np.ndarray, a: int, way: int,
) -> bool:  # fmt: skip
    """Make the first 2-opt or 3-opt move that removes the leg from `a` and gains, and list its cities in `ends`.

    Each new leg must be shorter than what has been saved so far (Lin and Kernighan, 1973).
    """
    b = beside(tour, position, a, way)
    removed = distance(metric, places, a, b)
    for slot in range(neighbours.shape[1]):
        c, saved = int(neighbours[b, slot]), removed - reach[b, slot]
        if saved <= 0:
            break
        if c == a or c == beside(tour, position, b, way):
            continue
        for side in range(2):
            d = beside(tour, position, c, way * (2 * side - 1))
            open_gain = saved + distance(metric, places, c, d)
            ends[0], ends[1], ends[2], ends[3], ends[4], ends[5] = a, b, c, d, c, d
            if side == 0 and gains(open_gain, distance(metric, places, d, a)):
                exchange(tour, position, a, b, d, c)
                return True
            if find_third_leg(metric, places, neighbours, reach, tour, position, ends, way, side, open_gain):
                reconnect(tour, position, ends, way)
                return True
    return False


def gains(saved: float, closing: float) -> bool:
    """By more than rounding could explain, or moves might go round in circles."""
    return saved - closing > 1e-10 * abs(saved)


def find_third_leg(
    metric: int, places: np.ndarray, neighbours: np.ndarray, reach: np.ndarray,
    tour: np.ndarray, position: np.ndarray, ends: np.ndarray, way: int, side: int, open_gain: float,
) -> bool:  # fmt: skip
    """With `d` after `c` (side 1), the cities from `b` to `c` form a loop, which the third leg has to open."""
    a, b, c, d = int(ends[0]), int(ends[1]), int(ends[2]), int(ends[3])
    for slot in range(neighbours.shape[1]):
        e, saved = int(neighbours[d, slot]), open_gain - reach[d, slot]
        if saved <= 0:
            break
        if e != beside(tour, position, d, 1) and e != beside(tour, position, d, -1):
            is_inside = is_between(position, b, e, c, way)
            for turn in range(2 * int(is_inside) if side == 1 else 1):
                f = beside(tour, position, e, way if is_inside and turn == 0 else -way)
                if f != a and e != a and gains(saved + distance(metric, places, e, f), distance(metric, places, f, a)):
                    ends[4], ends[5] = e, f
                    return True
    return False


# pythran export shorten(int, float64[:,:] order(C), int64[:,:] order(C), float64[:,:] order(C), int64[:,:] order(C), int64[])
def shorten(
    metric: int, places: np.ndarray, neighbours: np.ndarray, reach: np.ndarray, settled: np.ndarray, tour: np.ndarray
) -> None:
    """3-opt among near neighbours. A city is looked at if a leg of it is not `settled`, or has just changed."""
    count = len(tour)
    position, pending, ends = np.empty(count, np.int64), np.zeros(count, np.bool_), np.empty(6, np.int64)
    for stop in range(count):
        city, following = int(tour[stop]), int(tour[(stop + 1) % count])
        position[city] = stop
        if following != settled[city, 0] and following != settled[city, 1]:
            pending[city], pending[following] = True, True
    city, idle = int(tour[0]), 0
    while idle < count:
        while pending[city]:
            pending[city] = False
            for turn in range(2):
                if improve_at(metric, places, neighbours, reach, tour, position, ends, city, 1 - 2 * turn):
                    idle = 0
                    for end in range(6):
                        pending[int(ends[end])] = True
        city, idle = (0 if city == count - 1 else city + 1), idle + 1
