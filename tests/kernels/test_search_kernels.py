"""The kernels of `evolve`, compiled against their own source, on the calls that real searches make."""

import numpy as np
import pytest

from mltool.algorithms.search.tours import cities_at
from mltool.kernels import distances
from mltool.runtime.run import Run
from tests.helpers import SAMPLES, write_rows
from tests.kernels.twins import assert_twins_agree, exports_of, spy_on


def test_search_kernels(mltool, monkeypatch):
    places = np.random.default_rng(0).integers(20, size=(25, 2)).tolist()
    items = ["--choose", SAMPLES / "items.csv", "--maximize", "sum(value)"]
    jobs = [
        ["--tour", write_rows("many.csv", [["x", "y"], *places])],
        ["--tour", write_rows("many.csv", [["x", "y"], *places]), "-a", "pso"],
        ["--tour", write_rows("two.csv", [["x", "y"], *places[:2]])],
        [*items, "--subject-to", "sum(weight)<=90", "--subject-to", "count()==12", "-a", "ga"],
        [*items, "--minimize", "sum(weight)"],
    ]
    for job in jobs:
        mltool("evolve", *job, "--evaluations", 1, code=None)  # So that the modules to spy in are loaded.
    called = spy_on(monkeypatch, "tours", "fronts", "packing")
    for job in jobs:
        mltool("evolve", *job, "--evaluations", 24, "-s", "population=6", "--threads", 1, code=None)
    assert called == exports_of("tours", "fronts", "packing")


@pytest.mark.parametrize("metric", range(distances.WHOLE_GREAT_CIRCLE + 1))
def test_every_metric(metric):
    places = np.random.default_rng(metric).random((3, 3)) * (1 if metric >= distances.GREAT_CIRCLE else 100)
    assert_twins_agree("tours.measure_legs", metric, places, np.array([[2, 0, 1]]), np.zeros((1, 3)))


def test_neighbours_match_brute_force():
    places = np.random.default_rng(0).integers(12, size=(600, 3)) * 1.0
    table = np.linalg.norm(places[:, None] - places, axis=2)
    for cities in (
        cities_at(distances.EUCLIDEAN, places, Run(threads=2)),
        cities_at(distances.PRECOMPUTED, table, Run()),
    ):
        np.testing.assert_allclose(cities.reach, np.sort(table, axis=1)[:, 1:13])
