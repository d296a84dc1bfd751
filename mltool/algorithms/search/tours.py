"""Neighbour lists, lengths and local search for tours."""

import numpy as np

from mltool.core.arrays import Floats, Ints, blocks
from mltool.interfaces.search_space import Cities
from mltool.kernels.distances import LISTED
from mltool.kernels.tours import find_neighbours, measure_legs, shorten, walk
from mltool.runtime.run import Run

NEIGHBOURS = 12


def cities_at(metric: int, places: Floats, run: Run) -> Cities:
    places, shape = np.ascontiguousarray(places), (len(places), min(NEIGHBOURS, len(places) - 1))
    neighbours, reach = np.zeros(shape, np.int64), np.full(shape, np.inf)
    axis = np.zeros(len(places)) if metric == LISTED else places[:, np.ptp(places, axis=0).argmax()]
    order, along = axis.argsort(kind="stable"), np.sort(axis)

    def search(rows: slice) -> None:
        find_neighbours(metric, places, order, along, rows.start, rows.stop, neighbours, reach)

    list(run.map(search, blocks(len(places), 512)))
    return Cities(metric, places, neighbours, reach)


def legs_of(cities: Cities, tours: Ints) -> Floats:
    legs = np.empty(tours.shape)
    measure_legs(cities.metric, cities.places, tours, legs)
    return legs


def nearness(cities: Cities) -> Floats:
    """Of each neighbour, from about 1 for the furthest up to 100, whatever the units."""
    return 1 / (cities.reach / (cities.reach[:, -1:] + 1e-200) + 0.01)


def walked(cities: Cities, options: Ints, appeal: Floats, draws: Floats) -> Ints:
    """A tour for each row of draws, which leaves each city for one of its options if it can."""
    tours = np.empty(draws.shape, np.int64)
    for row in range(len(tours)):
        walk(cities.metric, cities.places, options, appeal, draws[row], tours[row])
    return tours


def adjacent_on(tour: Ints) -> Ints:
    """The two cities beside each."""
    adjacent = np.empty((len(tour), 2), np.int64)
    adjacent[tour] = np.column_stack([np.roll(tour, 1), np.roll(tour, -1)])
    return adjacent


def shortened(cities: Cities, tours: Ints, known: Ints | None, run: Run) -> Ints:
    """In place. Where a tour agrees with a `known` one, which is short already, there is no need to look."""
    settled = np.full((tours.shape[1], 2), -1) if known is None else adjacent_on(known)

    def work(rows: slice) -> None:
        for tour in tours[rows]:
            shorten(cities.metric, cities.places, cities.neighbours, cities.reach, settled, tour)

    list(run.for_cells(tours.size * NEIGHBOURS).map(work, blocks(len(tours), max(1, 4000 // tours.shape[1]))))
    return tours
