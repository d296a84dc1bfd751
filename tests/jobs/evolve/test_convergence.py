"""Polishing, and when a search may say that it has converged."""

import numpy as np
import pytest

from benchmarks.search_constrained import PROBLEMS
from mltool.algorithms.search.restarts import Attempt
from mltool.interfaces.searcher import Population
from tests.helpers import read_rows


@pytest.mark.parametrize("name", ["g03", "g04", "g05", "g06", "g07", "g09", "g10", "g11"])
def test_polishing_takes_a_short_search_to_the_published_optimum(mltool, name):
    problem = PROBLEMS[name]
    best = mltool(*problem.arguments(), "--evaluations", 1000, "--history", "history.csv", "--json").json["best"]
    assert (best["feasible"], best["value"]) == (True, pytest.approx(problem.optimum, rel=1e-6))
    assert float(read_rows("history.csv")[-1][2]) == best["value"]


def test_polishing_leaves_integers_alone_and_gets_its_share_of_a_time_limit(mltool):
    problem = ["--minimize", "sum(range(1, 41) * v**2) + (n - 2.2)**2", "--var", "v[40]=-5:5", "--var", "n=2:3:int"]
    best = mltool("evolve", *problem, "--subject-to", "sum(v) >= n", "--time-limit", 1, "--json").json["best"]
    assert best["value"] == pytest.approx(4 / (1 / np.arange(1, 41)).sum() + 0.04, rel=1e-4)


@pytest.mark.parametrize(
    ("objective", "variable", "constraint", "optimum"),
    [("(x - 1)**2", "x=0:10", "x==0 or x>=5", 1), ("x**2", "x=-7:100", "x>=5 or x==0", 0),
     ("sum((x - [1, 4, 2])**2)", "x[3]=-3:10", "all(x==0 or 5<=x<=8)", 6)],
)  # fmt: skip
def test_a_lone_point_is_found(mltool, objective, variable, constraint, optimum):
    problem = ["--minimize", objective, "--var", variable, "--subject-to", constraint, "--evaluations", 5000]
    assert mltool("evolve", *problem, "--json").json["best"]["value"] == pytest.approx(optimum, abs=1e-4)


@pytest.mark.parametrize(
    ("goals", "stopped"),
    [(["(x - 3)**2 - 99*(x == 1)"], "stalled"), (["(x - 3)**2", "--subject-to", "x <= 0 or x >= 7"], "stalled"),
     (["(x - 3)**2 + 99*sign(x)"], "stalled"), (["(x - 3)**2 + (n == 1)"], "converged")],
)  # fmt: skip
def test_no_convergence_is_claimed_where_every_start_may_miss_a_point(mltool, goals, stopped):
    found = mltool("evolve", "--var", "x=0:10", "--var", "n=bit", "--minimize", *goals, "--json").json
    assert found["stopped"] == stopped


def test_a_start_that_tries_nothing_new_agrees_only_if_it_ends_at_the_best():
    def ending_at(value, attempt, spent):
        point = Population(np.zeros((1, 1)), np.array([[value]]), np.zeros(1))
        return attempt.after(point, spent, None, point).restarted(point)

    first = ending_at(1.0, Attempt(), spent=9)
    assert [ending_at(value, first, spent=0).finds for value in (1.0, 2.0)] == [2, 1]
