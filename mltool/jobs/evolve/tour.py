"""The `tour` option: the travelling salesman problem, over a table's rows or the cities of a TSPLIB file."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from mltool.algorithms.search.tours import cities_at, construct_tours, edge_lengths, nearness, three_opt
from mltool.core.arrays import Floats
from mltool.core.errors import DataError, UsageError, listed, quoted
from mltool.core.option_names import option
from mltool.core.vector_expressions import Scope
from mltool.interfaces.search_space import SearchSpace
from mltool.jobs.evolve.goals import Goals, ObjectiveText
from mltool.jobs.evolve.items import ItemTable, digest
from mltool.jobs.evolve.problem import OutputColumns, Problem, Solution
from mltool.jobs.files import open_table
from mltool.kernels import distances
from mltool.options.declaration import MemoryTable, TableSource
from mltool.options.reading import ReadOptions
from mltool.runtime.run import Run
from mltool.tables.files import InputFile
from mltool.tables.folders import expand
from mltool.tables.table import Table
from mltool.tables.tsplib import TsplibInstance, is_tsplib, read_tsplib

MAX_CITIES = 50_000
_LATITUDES = ("lat", "latitude")
_LONGITUDES = ("lon", "lng", "long", "longitude")
_METRICS = {
    "EXPLICIT": distances.PRECOMPUTED, "EUC_2D": distances.ROUNDED, "EUC_3D": distances.ROUNDED,
    "CEIL_2D": distances.ROUNDED_UP, "ATT": distances.PSEUDO_EUCLIDEAN, "GEO": distances.WHOLE_GREAT_CIRCLE,
}  # fmt: skip


class TourProblem(Problem):
    """The shortest round trip. A point holds random keys, whose `argsort` is the order of the stops."""

    kind = "tour"

    def __init__(
        self, data: TableSource, *, coordinates: Sequence[str], identifier: str | None, reading: ReadOptions, run: Run
    ) -> None:
        files = [] if isinstance(data, MemoryTable) else [InputFile(file) for file in expand(data)]
        label = data.label if isinstance(data, MemoryTable) else files[0].label
        self._items = None
        self._run = run
        if len(files) == 1 and is_tsplib(files[0]):
            if coordinates or identifier or reading.where:
                raise UsageError(
                    f"{option('coordinates')}, {option('id')} and {option('where')} are for tables, not TSPLIB files"
                )
            instance = read_tsplib(files[0])
            metric = _METRICS[instance.kind]
            positions = _tsplib_positions(instance)
            self._labels = instance.numbers.tolist()
        else:
            table = Table.of_files(files, reading, run) if files else open_table(data, reading, run)
            self._items = ItemTable(table, MAX_CITIES, run)
            names = table.columns(coordinates) or _coordinate_columns(self._items, identifier)
            metric, positions = _metric_and_positions(self._items, names, run)
            self._labels = self._items.labels(identifier, names)
        if not 2 <= len(positions) <= MAX_CITIES:
            raise DataError(f"a tour takes from 2 to {MAX_CITIES:,} stops, and {label} has {len(positions):,}")
        self._cities = cities_at(metric, positions, run)
        self.space = SearchSpace.of_permutation(len(positions), self._cities)
        self.identity = [metric, digest(positions)]
        self.goals = Goals([ObjectiveText("minimize", "length")])
        self.default_budget = int(np.clip(8_000_000 // len(positions), 500, 40_000))

    def initial_population(self, points: Floats) -> Floats:
        """Start from randomised nearest-neighbour tours, which local search improves far sooner than random ones."""
        return self.space.encode(
            construct_tours(self._cities, self._cities.neighbours, nearness(self._cities) ** 4, points)
        )

    def improve(self, points: Floats, best: Floats | None) -> Floats:
        best_tour = None if best is None else best.argsort()
        return self.space.encode(three_opt(self._cities, points.argsort(axis=1), best_tour, self._run))

    def scope(self, points: Floats) -> Scope:
        lengths = edge_lengths(self._cities, points.argsort(axis=1)).sum(axis=1, keepdims=True)
        return Scope(lambda name, form: lengths, len(points))

    def details(self, point: Floats) -> dict[str, Any]:
        """Give the tour in one canonical form: from the first row, towards the earlier of its two neighbours."""
        tour = point.argsort()
        first, *rest = np.roll(tour, -tour.argmin()).tolist()
        rows = [first, *min(rest, rest[::-1])]
        return {"tour": [self._labels[row] for row in rows], "rows": [row + 1 for row in rows]}

    def table(self, solution: Solution) -> OutputColumns:
        return self._items.rows(solution.rows or []) if self._items else {"city": solution.tour}


def _coordinate_columns(items: ItemTable, identifier: str | None) -> list[str]:
    """Infer the coordinates: latitude and longitude, or x, y and z, or else the only two numeric columns."""
    table = items.table
    latitude, longitude = (next(filter(None, map(table.find, names)), None) for names in (_LATITUDES, _LONGITUDES))
    if latitude and longitude:
        return [latitude, longitude]
    if table.find("x") and table.find("y"):
        return list(filter(None, map(table.find, "xyz")))
    roles = {name: items.role(name) for name in table.names if name != (identifier and table.find(identifier))}
    names = [name for name, role in roles.items() if role == "measure" or (role == "numbering" and len(roles) == 2)]
    if len(names) != 2:
        raise DataError(
            f"{table.label} has {listed(table.names)}. "
            f"Say which are the position with {option('coordinates', ['A', 'B'])}."
        )
    return names


def _metric_and_positions(items: ItemTable, names: list[str], run: Run) -> tuple[int, Floats]:
    """Return the distance metric and each row's position: great-circle for latitude and longitude, else Euclidean."""
    if len(names) > 3:
        raise UsageError(f"{option('coordinates')} takes at most three columns")
    words = {name: set(re.findall("[a-z]+", name.lower())) for name in names}  # As in `Latitude (deg)`.
    latitudes = [name for name in names if words[name].intersection(_LATITUDES)]
    longitudes = [name for name in names if words[name].intersection(_LONGITUDES) and name not in latitudes]
    if not (latitudes and longitudes and len(names) == 2):
        run.listener.note(f"distances are straight lines in {listed(names)}.")
        return distances.EUCLIDEAN, _in_three_dimensions(np.column_stack(list(map(items.values, names))))
    degrees = np.column_stack([items.values(latitudes[0]), items.values(longitudes[0])])
    if (np.abs(degrees[:, 0]) > 90).any():
        raise DataError(f"{items.table.label}: {quoted(latitudes[0])} goes past 90 degrees. Are two columns swapped?")
    run.listener.note("distances are kilometres along the Earth's surface.")
    return distances.GREAT_CIRCLE, _unit_vectors(np.radians(degrees))


def _tsplib_positions(instance: TsplibInstance) -> Floats:
    """Return the cities' positions as the distance kernels take them, or the file's own distance matrix."""
    if instance.kind == "GEO":  # Degrees and minutes as DDD.MM, with TSPLIB's own value of pi.
        degrees = np.trunc(instance.places)
        return _unit_vectors(3.141592 * (degrees + (instance.places - degrees) * 5 / 3) / 180)
    return instance.places if instance.kind == "EXPLICIT" else _in_three_dimensions(instance.places)


def _in_three_dimensions(positions: Floats) -> Floats:
    return np.pad(positions, ((0, 0), (0, 3 - positions.shape[1])))


def _unit_vectors(radians: Floats) -> Floats:
    """Turn latitudes and longitudes into points on the unit sphere."""
    latitude, longitude = radians.T
    return np.column_stack(
        [np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)]
    )
