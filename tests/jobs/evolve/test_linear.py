import itertools
import json
import operator
import os
import signal
import subprocess
import time

import numpy as np
import pytest

from mltool.algorithms.search import solver
from mltool.runtime.helper_process import HelperProcess
from tests.helpers import COMMAND, ROOT, process, read_rows, write, write_rows
from tests.jobs.evolve.test_choose import best_by_dynamic_programming

RELATIONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt, "==": operator.eq}


def arguments(objective, variables, *constraints):
    options = [*(f"--var={variable}" for variable in variables.split()), *(f"--subject-to={c}" for c in constraints)]
    return ["evolve", f"--maximize={objective}", *options]


@pytest.mark.parametrize("seed", range(40))
def test_integer_programmes_match_brute_force(mltool, seed):
    """The values nearly tie and come in any unit, which the solver's default gap and tolerances would get wrong."""
    random = np.random.default_rng(seed)
    is_choice = seed % 2
    points = np.array(list(itertools.product(*([range(2)] * 11 if is_choice else [range(-1, 4)] * 5))))
    table = random.integers(-20, 60, (3, points.shape[1])) * 10 ** random.integers(0, 6, (3, 1))
    table += random.integers(0, 9, table.shape)
    gains, *loads = table @ points.T
    exponents = [random.choice([-12, -2, 0, 6]), *random.choice([-4, -1, 0, 3], 2)]
    columns = [[f"{number}e{exponent}" for number in row] for row, exponent in zip(table, exponents, strict=True)]
    sums = [f"sum({name})" for name in "abc"] if is_choice else [f"sum(v * [{', '.join(row)}])" for row in columns]
    known = random.integers(len(points))
    allowed = np.ones(len(points), bool)
    constraints = []
    for total, load, exponent in zip(sums[1:], loads, exponents[1:], strict=True):
        relation = random.choice(list(RELATIONS))
        limit = load[known] - (random.random() < 0.3)
        allowed &= RELATIONS[relation](load, limit)
        constraints.append(f"{total} {relation} {limit}e{exponent}")
    items = ["--choose", write_rows("items.csv", [list("abc"), *zip(*columns, strict=True)])] * is_choice
    problem = arguments(sums[0], "" if is_choice else "v[5]=-1:3:int", *constraints)
    found = mltool(*problem, *items, "--json", code=0 if allowed.any() else 4).json
    assert found["stopped"] == ("optimal" if allowed.any() else "infeasible")
    if allowed.any():
        assert found["best"]["value"] / 10.0 ** exponents[0] == pytest.approx(gains[allowed].max(), abs=1e-3)


@pytest.mark.parametrize("seed", range(10))
def test_mixed_programmes_match_the_best_vertex(mltool, seed):
    random = np.random.default_rng(seed)
    gains, *rows = random.normal(size=(4, 5)).round(3)
    limits = random.uniform(0.1, 2, 3).round(3)
    unit = 10.0 ** random.choice([-9, 0, 4, 8])
    sides = np.vstack([np.array(rows)[:, :3], np.eye(3), -np.eye(3)])
    values = []
    for bits in itertools.product(range(2), repeat=2):
        ends = np.r_[limits - np.array(rows)[:, 3:] @ bits, [4] * 3, [1] * 3]
        for active in map(list, itertools.combinations(range(9), 3)):
            vertex = np.linalg.lstsq(sides[active], ends[active])[0]
            values += [gains @ np.r_[vertex, bits]] * bool((sides @ vertex <= ends + 1e-9).all())
    gain, *loads = (f"sum([x / {unit}, on] * {row.tolist()})" for row in (gains, *rows))
    constraints = [f"{load} <= {limit}" for load, limit in zip(loads, limits, strict=True)]
    found = mltool(*arguments(gain, f"x[3]={-unit}:{4 * unit} on[2]=bit", *constraints), "--json").json
    assert (found["stopped"], found["best"]["value"]) == ("optimal", pytest.approx(max(values), abs=1e-9))
    assert all(check["left_side"] <= limit for check, limit in zip(found["best"]["constraints"], limits, strict=True))


@pytest.mark.parametrize("seed", [1, 13])
@pytest.mark.parametrize("penalty", [0, 1e10])
def test_a_tight_bound_does_not_prune_the_optimum(mltool, seed, penalty):
    """The relaxation's bound is the optimum itself, so the least rounding error decides whether it is cut off."""
    weights = np.random.default_rng([seed, 100]).integers(1, 1001, (2, 100))[0]
    capacity = int(weights.sum() * 0.4)
    objective = f"sum(v * {(weights + 100).tolist()}) - {penalty} * over"
    limit = f"sum(v * {weights.tolist()}) <= {capacity} + over * {int(penalty > 0)}"
    found = mltool(*arguments(objective, "v[100]=bit over=0:9:int", limit), "--json").json
    optimum = best_by_dynamic_programming(weights + 100, weights, capacity)
    assert (found["stopped"], found["best"]["value"]) == ("optimal", optimum)


def test_integers_in_the_millions_reach_the_last_unit(mltool):
    """The weights make every large multiple of 3, and so the limit itself."""
    total = "sum(n * [51, 78, 90])"
    found = mltool(*arguments(total, "n[3]=0:1000000000:int", f"{total} <= 195540945"), "--json").json
    assert (found["stopped"], found["best"]["value"]) == ("optimal", 195540945)


def test_a_blend_matches_an_interior_point_method(mltool):
    from scipy.optimize import linprog

    price, protein, fat = np.random.default_rng(0).uniform(0, 20, (3, 65)).round(3)
    limits = ["sum(w) == 1", f"sum(w * {protein.tolist()}) >= 16", f"sum(w * {fat.tolist()}) <= 5"]
    found = mltool(*arguments(f"-sum(w * {price.tolist()})", "w[65]=0:0.25", *limits), "--json").json
    least = linprog(price, [-protein, fat], [-16, 5], np.ones((1, 65)), [1], (0, 0.25), method="highs-ipm").fun
    assert (found["algorithm"], found["stopped"], found["gap"]) == ("milp", "optimal", 0)
    assert found["best"]["value"] == found["bound"] == pytest.approx(-least)


@pytest.mark.parametrize(
    ("problem", "expected"),
    [
        (["3*x + 2*y", "x=0:10 y=0:7", "x + y <= 4", "x <= 3"], {"x": 3, "y": 1}),
        (["price*x - 5*on", "price=2.5 x=0:9 on=bit m=a", "x <= 6*on"], {"price": 2.5, "x": 6, "on": 1, "m": "a"}),
        (["r + n + k", "r=0.01:100:log n=1:999:int:log k=3,1,2", "r <= 7 and 2*n < 100"], {"r": 7, "n": 49, "k": 3}),
        (["sum(v)/len(v)", "v[3]=0:9", "all(0 <= v[1:] - v[:-1] <= 1)", "cumsum(v)[0] == 2"], {"v": [2, 3, 4]}),
        (["x", "x=0:1 y=0:1", "x + y <= 0.3", "x >= 0.1", "y >= 0.2"], {"x": 0.1, "y": 0.2}),
        (["1e15 + 1e12*x - Y", "x=0:1e-12 y=-1e9:1e9", "y >= 1e12*x/2"], {"x": 1e-12, "y": 0.5}),
        (["sum(w)", "w[3]=0:1", "sum(w * [9, 7, 3]) >= 0.07 * 100 * sum(w) - 1e-13"], {"w": [1, 1, 0.5]}),
    ],
)
def test_every_kind_of_linear_formula(mltool, problem, expected):
    found = mltool(*arguments(*problem), "--json").json
    assert (found["best"]["feasible"], found["best"]["variables"], found["stopped"]) == (True, expected, "optimal")


@pytest.mark.parametrize(
    "problem",
    [["x*y"], ["x/(y + 1)"], ["abs(x)"], ["max(x, y)"], ["x + (y > 0.5)"], ["[1, 2][n]"], ["x + k"], ["x + p[0]"],
     ["x", "x <= 0.2 or y >= 1"], ["x", "n != 1"], ["x", "x**2 <= 0.5"], ["x + 1e-13*y"]],
)  # fmt: skip
def test_anything_else_is_searched(mltool, problem):
    objective, *constraints = problem
    variables = "x=0:1 y=0:1 n=0:1:int" + " k=1,2,4" * ("k" in objective) + " p[2]=permutation" * ("p" in objective)
    assert mltool(*arguments(objective, variables, *constraints), "--evaluations", 50, "--json").json["bound"] is None


def test_a_named_searcher_or_its_settings_run_a_search(mltool):
    problem = [*arguments("n", "n=0:9:int"), "--evaluations", 50, "--json"]
    options = [[], ["-a", "milp"], ["-a", "pso"], ["-s", "population=9"]]
    assert [mltool(*problem, *given).json["algorithm"] for given in options] == ["milp", "milp", "pso", "de"]


def test_an_infeasible_problem_shows_its_nearest_point(mltool):
    done = mltool(*arguments("x", "x=0:9 n=0:9:int", "2*n == 3*x", "x + n >= 30"), "--json", code=4)
    assert (done.json["stopped"], done.json["best"]["variables"]) == ("infeasible", {"x": 6, "n": 9})
    assert done.err.endswith("no point can meet every constraint; the nearest breaks 'x + n >= 30'\n")


def test_the_files_of_a_solved_problem(mltool):
    done = mltool(*arguments("2*x", "x=0:3"), "-o", "best.csv", "--history", "history.csv", "--checkpoint", "c.json")
    assert (read_rows("best.csv")[1], read_rows("history.csv")[1]) == (["6", "3"], ["1", "1", "6"])
    assert "Stopped: optimal" in done.out
    assert "no checkpoint" in done.out + done.err


def hard_problem():
    """A market split problem, whose bound no branch and bound raises in any reasonable time."""
    rows = np.random.default_rng(0).integers(100, size=(6, 50))
    misses = [f"-miss[{i}] <= sum(v * {row.tolist()}) - {row.sum() // 2} <= miss[{i}]" for i, row in enumerate(rows)]
    return arguments("1000 - sum(miss)", "v[50]=bit miss[6]=0:9999", *misses)


@pytest.mark.parametrize(("limit", "amount"), [("time-limit", 1), ("evaluations", 2)])
def test_a_limit_gives_the_gap(mltool, limit, amount):
    mltool(*arguments("x", "x=0:1"))  # So that the solver has started.
    found = mltool(*hard_problem(), f"--{limit}", amount, "--json").json
    assert (found["stopped"], found["bound"], found["best"]["feasible"]) == (limit, pytest.approx(1000), True)
    assert 0 < found["gap"] == pytest.approx(1 - found["best"]["value"] / 1000)


@pytest.mark.parametrize(("stop", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_the_solver_ends_with_mltool(stop, code):
    def listed(*selection):
        return subprocess.run([*map(str, selection)], capture_output=True, text=True).stdout.strip()

    with subprocess.Popen([*COMMAND, *hard_problem()], preexec_fn=lambda: signal.signal(2, signal.SIG_DFL)) as job:
        while job.poll() is None and not (solver := listed("pgrep", "-P", job.pid)):
            time.sleep(0.05)
        time.sleep(0.7)
        job.send_signal(stop)
        assert job.wait(10) == code
    deadline = time.monotonic() + 10
    while listed("ps", "-o", "stat=", "-p", solver)[:1] not in ("", "Z"):
        assert time.monotonic() < deadline


def test_a_solver_that_passes_its_time_limit_gives_way_to_a_search(mltool, monkeypatch):
    stuck = ["-c", "import sys; sys.stdin.buffer.read()"]
    monkeypatch.setattr(solver, "_start_process", lambda: HelperProcess(stuck, os.environ))
    monkeypatch.setattr(solver, "GRACE_SECONDS", 0.1)
    found = mltool(*arguments("n", "n=0:9:int"), "--time-limit", 0.1, "--json").json
    assert (found["algorithm"], found["stopped"], found["best"]["value"]) == ("de", "time-limit", 9)


# HiGHS writes to the descriptor itself, but only on rare problems.
NOISY_SOLVER = """
import os, scipy.optimize

def milp(solve=scipy.optimize.milp, **arguments):
    os.write(1, b"noise"), os.write(2, b"noise"), open("printed", "w").close()
    return solve(**arguments)

scipy.optimize.milp = milp
"""


def test_the_solver_prints_nothing(mltool):
    write("sitecustomize.py", NOISY_SOLVER)
    done = process(*arguments("n", "n=0:9:int"), "--json", env={**os.environ, "PYTHONPATH": f"{os.getcwd()}:{ROOT}"})
    assert (json.loads(done.stdout)["stopped"], done.stderr, os.path.exists("printed")) == ("optimal", b"", True)


ROW_CONDITIONS = {
    "mean(`unit cost`) <= 4.5": lambda costs: len(costs) and costs.mean() <= 4.5,
    "3 < mean(`unit cost`) < 5": lambda costs: len(costs) and 3 < costs.mean() < 5,
    "max(`unit cost` * 1.1) <= 6.6": lambda costs: (costs <= 6).all(),  # 6 * 1.1 is a little over 6.6.
    "3 < min(`unit cost`)": lambda costs: (costs > 3).all(),
    "max(`unit cost`) >= 8 and min(`unit cost`) < 3": lambda costs: (costs >= 8).any() and (costs < 3).any(),
    "all(`unit cost` < 3 or `unit cost` > 5)": lambda costs: ((costs < 3) | (costs > 5)).all(),
    "any(`unit cost` == 7)": lambda costs: (costs == 7).any(),
    "mean(`unit cost`) > 9": lambda costs: False,
}


@pytest.mark.parametrize("condition", ROW_CONDITIONS)
@pytest.mark.parametrize("seed", range(3))
def test_a_choice_with_limits_on_means_and_extremes_matches_brute_force(mltool, condition, seed):
    costs = np.arange(1, 10)
    gains = np.random.default_rng(seed).integers(-10, 20, len(costs)) - 10 * seed
    items = write_rows("items.csv", [["unit cost", "gain"], *zip(costs, gains, strict=True)])
    subsets = map(np.array, itertools.product([False, True], repeat=len(costs)))
    allowed = [gains[one].sum() for one in subsets if costs[one].sum() <= 18 and ROW_CONDITIONS[condition](costs[one])]
    problem = arguments("sum(gain)", "", "sum(`unit cost`) <= 18", condition)
    found = mltool(*problem, "--choose", items, "--json", code=0 if allowed else 4).json
    assert found["stopped"] == ("optimal" if allowed else "infeasible")
    assert not allowed or found["best"]["value"] == max(allowed)
