"""The travelling salesman problem: building, measuring and shortening tours.

A tour lists every city once, and `position` gives each city's place in it. A leg is an edge of a tour.

coordinates: (cities, 3), or the (cities, cities) distance matrix, as the `metric` says; see distances.py.
neighbours: (cities, k) each city's nearest others, the nearest first.
neighbour_distances: (cities, k) how far those are.
"""

import numpy as np

from .distances import EUCLIDEAN, PRECOMPUTED, distance


# pythran export find_neighbours(int, float64[:,:] order(C), int64[], float64[], int, int, int64[:,:] order(C), float64[:,:] order(C))
def find_neighbours(
    metric: int,
    coordinates: np.ndarray,
    order: np.ndarray,
    sorted_axis: np.ndarray,
    start: int,
    stop: int,
    neighbours: np.ndarray,
    neighbour_distances: np.ndarray,
) -> None:
    """Find the nearest neighbours of the cities `order[start:stop]`.

    coordinates: see the module's docstring.
    order: (cities,) sorted along one axis.
    sorted_axis: (cities,) their coordinates on it, so the search outwards can stop where that alone is too far.
    neighbours: (cities, k) written for those cities.
    neighbour_distances: (cities, k) written for those cities; must come filled with infinity.
    """
    last = neighbours.shape[1] - 1
    search_metric = PRECOMPUTED if metric == PRECOMPUTED else EUCLIDEAN
    for rank in range(start, stop):
        city = int(order[rank])
        for direction in range(-1, 2, 2):
            place = rank + direction
            while (
                place >= 0
                and place < len(order)
                and abs(sorted_axis[place] - sorted_axis[rank]) < neighbour_distances[city, last]
            ):
                length = distance(search_metric, coordinates, city, int(order[place]))
                slot = last
                if length < neighbour_distances[city, last]:
                    while slot > 0 and neighbour_distances[city, slot - 1] > length:
                        neighbour_distances[city, slot] = neighbour_distances[city, slot - 1]
                        neighbours[city, slot] = neighbours[city, slot - 1]
                        slot -= 1
                    neighbour_distances[city, slot] = length
                    neighbours[city, slot] = order[place]
                place += direction
        for slot in range(last + 1):
            neighbour_distances[city, slot] = distance(metric, coordinates, city, int(neighbours[city, slot]))


# pythran export measure_legs(int, float64[:,:] order(C), int64[:,:] order(C), float64[:,:] order(C))
def measure_legs(metric: int, coordinates: np.ndarray, tours: np.ndarray, legs: np.ndarray) -> None:
    """Measure every leg of some tours.

    coordinates: see the module's docstring.
    tours: (tours, cities).
    legs: (tours, cities) written: the distance from each stop to the next.
    """
    count = len(coordinates)
    for row in range(len(tours)):
        for stop in range(count):
            legs[row, stop] = distance(metric, coordinates, int(tours[row, stop]), int(tours[row, (stop + 1) % count]))


# pythran export walk(int, float64[:,:] order(C), int64[:,:] order(C), float64[:,:] order(C), float64[], int64[])
def walk(
    metric: int,
    coordinates: np.ndarray,
    candidates: np.ndarray,
    attractiveness: np.ndarray,
    draws: np.ndarray,
    tour: np.ndarray,
) -> None:
    """Build one ant's tour: it goes to a random unvisited candidate, or else to the nearest unvisited city.

    coordinates: see the module's docstring.
    candidates: (cities, candidates) where an ant may go from each city.
    attractiveness: (cities, candidates) in proportion to which it picks one.
    draws: (cities,) uniform random numbers.
    tour: (cities,) written.
    """
    count = len(tour)
    position = np.arange(count)  # The unvisited cities are the end of the tour.
    for city in range(count):
        tour[city] = city
    city = int(draws[0] * count) % count
    for stop in range(count):
        if stop > 0:
            total = 0.0
            for slot in range(candidates.shape[1]):
                total += attractiveness[city, slot] * int(position[int(candidates[city, slot])] >= stop)
            if total > 0:
                remaining = draws[stop] * total
                slot = 0
                while slot < candidates.shape[1] and remaining >= 0:
                    if position[int(candidates[city, slot])] >= stop:
                        remaining -= attractiveness[city, slot]
                        chosen = int(candidates[city, slot])
                    slot += 1
            else:
                chosen = nearest_unvisited(metric, coordinates, tour, stop, city)
            city = chosen
        displaced = int(tour[stop])
        place = int(position[city])
        tour[place] = displaced
        position[displaced] = place
        tour[stop] = city
        position[city] = stop


def nearest_unvisited(metric: int, coordinates: np.ndarray, tour: np.ndarray, stop: int, city: int) -> int:
    """Return the nearest city among those from `stop` on in the tour."""
    nearest = int(tour[stop])
    shortest = np.inf
    for place in range(stop, len(tour)):
        length = distance(metric, coordinates, city, int(tour[place]))
        if length < shortest:
            nearest = int(tour[place])
            shortest = length
    return nearest


def adjacent_city(tour: np.ndarray, position: np.ndarray, city: int, direction: int) -> int:
    """Return the next city for a `direction` of 1, and the one before for -1."""
    place = int(position[city]) + direction
    return int(tour[0 if place == len(tour) else len(tour) - 1 if place < 0 else place])


def is_between(position: np.ndarray, start: int, middle: int, end: int, direction: int) -> bool:
    """Return whether the tour passes `middle` on its way from `start` to `end`."""
    a = int(position[start]) * direction
    b = int(position[middle]) * direction
    c = int(position[end]) * direction
    return int(a <= b) + int(b <= c) + int(c < a) == 2


def two_opt_move(tour: np.ndarray, position: np.ndarray, a: int, b: int, c: int, d: int) -> None:
    """Replace the legs a-b and c-d, which run the same way round, by a-c and b-d. The shorter side turns."""
    count = len(tour)
    low, high = int(position[b]), int(position[c])
    if adjacent_city(tour, position, a, 1) != b:
        low, high = int(position[a]), int(position[d])
    length = (high - low + count) % count + 1
    if 2 * length > count:
        low, high, length = (high + 1) % count, (low + count - 1) % count, count - length
    for _ in range(length // 2):
        first, second = int(tour[low]), int(tour[high])
        tour[low] = second
        position[second] = low
        tour[high] = first
        position[first] = high
        low = 0 if low == count - 1 else low + 1
        high = count - 1 if high == 0 else high - 1


def three_opt_move(tour: np.ndarray, position: np.ndarray, ends: np.ndarray, direction: int) -> None:
    """Replace the legs a-b, c-d and e-f by b-c, d-e and f-a, in two or three 2-opt moves."""
    a, b, c, d, e, f = int(ends[0]), int(ends[1]), int(ends[2]), int(ends[3]), int(ends[4]), int(ends[5])
    if d != adjacent_city(tour, position, c, direction):
        two_opt_move(tour, position, a, b, d, c)
        two_opt_move(tour, position, a, d, f, e)
    elif f != adjacent_city(tour, position, e, direction):
        two_opt_move(tour, position, a, b, f, e)
        two_opt_move(tour, position, b, e, c, d)
    else:
        two_opt_move(tour, position, a, b, c, d)
        two_opt_move(tour, position, a, c, f, e)
        two_opt_move(tour, position, c, e, b, d)


def improve_at(
    metric: int,
    coordinates: np.ndarray,
    neighbours: np.ndarray,
    neighbour_distances: np.ndarray,
    tour: np.ndarray,
    position: np.ndarray,
    ends: np.ndarray,
    a: int,
    direction: int,
) -> bool:
    """Make the first 2-opt or 3-opt move that removes the leg from `a` and gains, and list its cities in `ends`.

    Each new leg must be shorter than what has been saved so far (Lin and Kernighan, 1973).
    """
    b = adjacent_city(tour, position, a, direction)
    removed = distance(metric, coordinates, a, b)
    for slot in range(neighbours.shape[1]):
        c = int(neighbours[b, slot])
        saved = removed - neighbour_distances[b, slot]
        if saved <= 0:
            break
        if c == a or c == adjacent_city(tour, position, b, direction):
            continue
        for side in range(2):
            d = adjacent_city(tour, position, c, direction * (2 * side - 1))
            open_gain = saved + distance(metric, coordinates, c, d)
            ends[0] = a
            ends[1] = b
            ends[2] = c
            ends[3] = d
            ends[4] = c
            ends[5] = d
            if side == 0 and is_improvement(open_gain, distance(metric, coordinates, d, a)):
                two_opt_move(tour, position, a, b, d, c)
                return True
            if find_third_leg(
                metric, coordinates, neighbours, neighbour_distances, tour, position, ends, direction, side, open_gain
            ):
                three_opt_move(tour, position, ends, direction)
                return True
    return False


def is_improvement(saved: float, closing: float) -> bool:
    """Return whether a move gains more than rounding could explain. Otherwise moves might go round in circles."""
    return saved - closing > 1e-10 * abs(saved)


def find_third_leg(
    metric: int,
    coordinates: np.ndarray,
    neighbours: np.ndarray,
    neighbour_distances: np.ndarray,
    tour: np.ndarray,
    position: np.ndarray,
    ends: np.ndarray,
    direction: int,
    side: int,
    open_gain: float,
) -> bool:
    """Look for a leg e-f that completes a gaining 3-opt move, write it to `ends`, and return whether there is one.

    With `d` after `c` (side 1), the cities from `b` to `c` form a loop, which the third leg has to open.
    """
    a, b, c, d = int(ends[0]), int(ends[1]), int(ends[2]), int(ends[3])
    for slot in range(neighbours.shape[1]):
        e = int(neighbours[d, slot])
        saved = open_gain - neighbour_distances[d, slot]
        if saved <= 0:
            break
        if e != adjacent_city(tour, position, d, 1) and e != adjacent_city(tour, position, d, -1):
            is_inside = is_between(position, b, e, c, direction)
            for turn in range(2 * int(is_inside) if side == 1 else 1):
                f = adjacent_city(tour, position, e, direction if is_inside and turn == 0 else -direction)
                if (
                    f != a
                    and e != a
                    and is_improvement(saved + distance(metric, coordinates, e, f), distance(metric, coordinates, f, a))
                ):
                    ends[4] = e
                    ends[5] = f
                    return True
    return False


# pythran export shorten(int, float64[:,:] order(C), int64[:,:] order(C), float64[:,:] order(C), int64[:,:] order(C), int64[])
def shorten(
    metric: int,
    coordinates: np.ndarray,
    neighbours: np.ndarray,
    neighbour_distances: np.ndarray,
    settled: np.ndarray,
    tour: np.ndarray,
) -> None:
    """Shorten a tour by 3-opt among near neighbours.

    coordinates, neighbours, neighbour_distances: see the module's docstring.
    settled: (cities, 2) each city's adjacent cities in a tour that is short already, or -1.
    tour: (cities,) updated.

    A city is looked at only if a leg of it is not settled, or has just changed (don't-look bits).
    """
    count = len(tour)
    position = np.empty(count, np.int64)
    pending = np.zeros(count, np.bool_)
    ends = np.empty(6, np.int64)
    for stop in range(count):
        city, following = int(tour[stop]), int(tour[(stop + 1) % count])
        position[city] = stop
        if following != settled[city, 0] and following != settled[city, 1]:
            pending[city] = True
            pending[following] = True
    city = int(tour[0])
    idle = 0
    while idle < count:
        while pending[city]:
            pending[city] = False
            for turn in range(2):
                if improve_at(
                    metric, coordinates, neighbours, neighbour_distances, tour, position, ends, city, 1 - 2 * turn
                ):
                    idle = 0
                    for end in range(6):
                        pending[int(ends[end])] = True
        city = 0 if city == count - 1 else city + 1
        idle = idle + 1
