import itertools

import numpy as np
import pytest

from tests.helpers import read_rows, write, write_rows

OPTIMA = {"gr17": 2085, "att48": 10628, "eil51": 426, "berlin52": 7542, "kroA100": 21282, "pr1002": 259045}


def shortest_by_brute_force(distances):
    tours = np.array([(0, *rest, 0) for rest in itertools.permutations(range(1, len(distances)))])
    return distances[tours[:, :-1], tours[:, 1:]].sum(axis=1).min()


def straight(places):
    return np.linalg.norm(places[:, None] - places, axis=2)


def length(mltool, file, *options):
    return mltool("evolve", "--tour", file, "--evaluations", 200, "--json", *options).json["best"]["value"]


@pytest.mark.parametrize("count", range(2, 10))
def test_small_tours_match_brute_force(mltool, count):
    places = np.random.default_rng(count).integers(6, size=(count, 2))  # With twins and ties.
    write_rows("stops.csv", [["name", "east", "north"], *([f"s{row}", *place] for row, place in enumerate(places))])
    options = ["--coordinates", "east,north", "--evaluations", 200, "-o", "tour.csv", "--json"]
    best = mltool("evolve", "--tour", "stops.csv", *options).json["best"]
    order = [int(name[1:]) for name in best["tour"]]
    assert (order[0], sorted(order)) == (0, list(range(count)))
    assert best["value"] == pytest.approx(shortest_by_brute_force(straight(places)))
    assert best["value"] == pytest.approx(straight(places)[order, np.roll(order, 1)].sum())
    assert [row[0] for row in read_rows("tour.csv")[1:]] == best["tour"]


@pytest.mark.parametrize("algorithm", ["aco", "ga"])
def test_a_grid_on_any_number_of_threads(mltool, algorithm):
    write_rows("grid.csv", [["x", "y"], *np.random.default_rng(0).permutation(list(np.ndindex(20, 20)))])
    options = ["-a", algorithm, "--evaluations", 600, "--json"]
    one, two = (mltool("evolve", "--tour", "grid.csv", *options, "--threads", count).json for count in (1, 2))
    assert one == two
    assert 400 <= one["best"]["value"] < 404


@pytest.mark.parametrize("header", ["Longitude,Latitude", "Longitude (deg),Latitude (deg)", "stop_lon,stop_lat"])
def test_latitudes_and_longitudes_give_kilometres(mltool, header):
    write("towns.csv", f"town,{header}\nParis,2.3522,48.8566\nLondon,-0.1278,51.5074\n")
    assert length(mltool, "towns.csv") == pytest.approx(2 * 343.6, abs=0.5)


def tsplib(kind, section, rows, *more):
    lines = ["NAME : test", "TYPE: TSP", "DIMENSION : 7", f"EDGE_WEIGHT_TYPE: {kind}", *more, section]
    return write("test.tsp", "\r\n".join([*lines, *(" " + " ".join(map(str, row)) for row in rows), "EOF", ""]))


def geographical(places):
    north, east = (3.141592 * (np.trunc(places) + 5 * (places - np.trunc(places)) / 3) / 180).T
    q1, q2, q3 = np.cos(east[:, None] - east), np.cos(north[:, None] - north), np.cos(north[:, None] + north)
    return np.trunc(6378.388 * np.arccos(np.minimum(1, ((1 + q1) * q2 - (1 - q1) * q3) / 2)) + 1)


@pytest.mark.parametrize(
    ("kind", "distances"),
    [
        ("EUC_2D", lambda places: np.floor(straight(places) + 0.5)),
        ("CEIL_2D", lambda places: np.ceil(straight(places))),
        ("ATT", lambda places: np.ceil(straight(places) / np.sqrt(10))),
        ("GEO", geographical),
    ],
)
def test_tsplib_coordinates(mltool, kind, distances):
    places = np.random.default_rng(1).uniform(-60, 60, (7, 2)).round(2)
    file = tsplib(kind, "NODE_COORD_SECTION", [(row + 1, f"{x:.5e}", y) for row, (x, y) in enumerate(places)])
    assert length(mltool, file) == shortest_by_brute_force(distances(places))


@pytest.mark.parametrize("layout", ["FULL_MATRIX", "UPPER_ROW", "LOWER_DIAG_ROW", "LOWER_COL", "UPPER_DIAG_COL"])
def test_tsplib_tables(mltool, layout):
    table = np.triu(np.random.default_rng(2).integers(1, 99, (7, 7)), 1)
    table += table.T
    parts = {"FULL_MATRIX": lambda at: slice(7), "UPPER_ROW": lambda at: slice(at + 1, 7)}
    parts |= {"LOWER_COL": parts["UPPER_ROW"]}
    rows = [row[parts.get(layout, lambda at: slice(at + 1))(at)] for at, row in enumerate(table)]
    file = tsplib("EXPLICIT", "EDGE_WEIGHT_SECTION", rows, f"EDGE_WEIGHT_FORMAT: {layout}")
    assert length(mltool, file) == shortest_by_brute_force(table)


def test_unusable_files(mltool):
    def error(file):
        return mltool("evolve", "--tour", file, code=3).err

    assert "calls for 21 numbers" in error(tsplib("EUC_2D", "NODE_COORD_SECTION", [(1, 2, 3)]))
    assert "'XRAY1'" in error(tsplib("XRAY1", "NODE_COORD_SECTION", []))
    assert "'ATSP'" in error(tsplib("EXPLICIT", "EDGE_WEIGHT_SECTION", [], "TYPE: ATSP"))
    assert "--coordinates" in error(write("wide.csv", "a,b,c\n5,2,3\n4,5,6\n"))
    assert "line 3" in error(write("gap.csv", "x,y\n1,2\n3,\n"))


@pytest.mark.parametrize("name", OPTIMA)
def test_tsplib_optima(mltool, public_data, name):
    limit = ["--evaluations", 1000] if name == "pr1002" else []
    found = mltool("evolve", "--tour", public_data / "tsplib" / f"{name}.tsp", *limit, "--json").json["best"]["value"]
    assert OPTIMA[name] <= found <= OPTIMA[name] * (1.02 if limit else 1)
