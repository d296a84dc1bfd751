"""Neighbour lists, lengths and local search for travelling salesman tours."""

import numpy as np

from mltool.core.arrays import Floats, Ints, blocks
from mltool.interfaces.search_space import Cities
from mltool.kernels.distances import PRECOMPUTED
from mltool.kernels.tours import find_neighbours, measure_legs, shorten, walk
from mltool.runtime.run import Run

NEIGHBOURS = 12


def cities_at(metric: int, places: Floats, run: Run) -> Cities:
    """The cities at these coordinates, each with its list of nearest neighbours."""
    places = np.ascontiguousarray(places)
    shape = (len(places), min(NEIGHBOURS, len(places) - 1))
    neighbours = np.zeros(shape, np.int64)
    distances = np.full(shape, np.inf)
    axis = np.zeros(len(places)) if metric == PRECOMPUTED else places[:, np.ptp(places, axis=0).argmax()]
    order = axis.argsort(kind="stable")
    along = np.sort(axis)

    def search(rows: slice) -> None:
        find_neighbours(metric, places, order, along, rows.start, rows.stop, neighbours, distances)

    list(run.map(search, blocks(len(places), 512)))
    return Cities(metric, places, neighbours, distances)


def edge_lengths(cities: Cities, tours: Ints) -> Floats:
    """The length of each edge of each tour."""
    lengths = np.empty(tours.shape)
    measure_legs(cities.metric, cities.places, tours, lengths)
    return lengths


def nearness(cities: Cities) -> Floats:
    """The heuristic desirability of each neighbour, from about 1 for the furthest up to 100, whatever the units."""
    return 1 / (cities.reach / (cities.reach[:, -1:] + 1e-200) + 0.01)


def construct_tours(cities: Cities, candidates: Ints, desirability: Floats, draws: Floats) -> Ints:
    """A tour for each row of draws. It leaves each city for one of its candidates if it can, by their desirability."""
    tours = np.empty(draws.shape, np.int64)
    for row in range(len(tours)):
        walk(cities.metric, cities.places, candidates, desirability, draws[row], tours[row])
    return tours


def adjacent_on(tour: Ints) -> Ints:
    """The two cities beside each city on a tour."""
    adjacent = np.empty((len(tour), 2), np.int64)
    adjacent[tour] = np.column_stack([np.roll(tour, 1), np.roll(tour, -1)])
    return adjacent


def three_opt(cities: Cities, tours: Ints, known: Ints | None, run: Run) -> Ints:
    """The tours after a 3-opt local search, in place.

    Where a tour agrees with a `known` one, which is short already, there is no need to look.
    """
    settled = np.full((tours.shape[1], 2), -1) if known is None else adjacent_on(known)

    def improve(rows: slice) -> None:
        for tour in tours[rows]:
            shorten(cities.metric, cities.places, cities.neighbours, cities.reach, settled, tour)

    list(run.for_cells(tours.size * NEIGHBOURS).map(improve, blocks(len(tours), max(1, 4000 // tours.shape[1]))))
    return tours
