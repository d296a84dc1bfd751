import math

import numpy as np
import pytest

import mltool as library
from tests.helpers import SAMPLES


def test_a_formula_gives_the_commands_report(mltool):
    report = mltool("evolve", "--minimize", "(x-1)**2", "--var", "x=-5:5", "--evaluations", 200, "--json").json
    assert library.evolve("(x-1)**2", {"x": (-5, 5)}, evaluations=200)["best"] == report["best"]


def test_a_function_under_a_constraint():
    found = library.evolve(
        maximize=lambda x, n: np.array(-((x - 1) ** 2) - (n - 3) ** 2),
        var={"x": (-5, 5), "n": (1, 9, "int")},
        subject_to="x>=2",
    )
    assert found["best"]["variables"] == {"x": pytest.approx(2, abs=1e-3), "n": 3}


def test_choices_stay_the_callers_values():
    choices = {"flag": [True, False], "depth": [1, None], "code": ["1", "2"], "rate": [1e-5, 1 / 3], "n": range(3)}
    wanted = {"flag": False, "depth": None, "code": "2", "rate": 1 / 3, "n": 2}
    best = library.evolve(lambda **point: sum(point[name] != wanted[name] for name in wanted), choices)["best"]
    assert (best["value"], best["variables"]) == (0, wanted)


def test_an_exception_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        library.evolve(lambda x: 1 / 0, {"x": (0, 1)})


def test_nan_fails_only_its_point():
    with pytest.warns(library.MltoolWarning, match="returned 'nan'"):
        found = library.evolve(lambda x: math.nan if x < 1 else x, {"x": (0, 5)})
    assert found["best"]["value"] == pytest.approx(1, abs=1e-3)
    with pytest.raises(library.MltoolError, match="all failed"):
        library.evolve(lambda x: math.nan, {"x": (0, 5)})


def test_two_functions_are_refused():
    with pytest.raises(library.MltoolError, match="takes one function"):
        library.evolve(lambda x: x, {"x": (0, 1)}, maximize=lambda x: x * x)


def test_a_checkpoint_belongs_to_its_function(mltool):
    keywords = {"var": {"x": (0, 1)}, "checkpoint": "search.json"}
    library.evolve(lambda x: x + 1, evaluations=50, **keywords)
    assert "resumed" in library.evolve(lambda x: x + 1, evaluations=90, **keywords)["notes"][0]
    with pytest.raises(library.MltoolError, match="different problem"):
        library.evolve(lambda x: x + 2, **keywords)


def test_a_function_may_call_mltool(mltool):
    def chinstraps(depth):
        library.train(SAMPLES / "penguins.csv", "species", "tree", settings={"depth": depth}, output="trial.json")
        return (library.predict("trial.json", SAMPLES / "penguins.csv").prediction == "Chinstrap").sum()

    assert library.evolve(maximize=chinstraps, var={"depth": [1, 2]})["best"]["variables"] == {"depth": 2}
