import json
import os
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import process, read_rows

PLANE = ["--var", "x=-5:5", "--var", "y=-5:5"]


def test_an_inequality_holds_exactly(mltool):
    arguments = ["--minimize", "(x-1)**2 + abs(y)", *PLANE, "--subject-to", "x+y>=2"]
    found = mltool("evolve", *arguments, "--json", "-o", "result.json").json
    best = found["best"]
    assert (best["value"], best["variables"]) == (pytest.approx(0.75), pytest.approx({"x": 1.5, "y": 0.5}))
    assert sum(best["variables"].values()) >= 2
    assert (best["feasible"], found["algorithm"], found["stopped"]) == (True, "de", "converged")
    assert json.loads(Path("result.json").read_text())["best"] == best


@pytest.mark.parametrize(
    ("problem", "optimum"),
    [
        (["--minimize", "x**2 + (y-1)**2", *PLANE, "--subject-to", "y == x**2"], 0.75),
        (["--maximize", "sqrt(5)**5 * prod(v)", "--var", "v[5]=0:1", "--subject-to", "sum(v**2) == 1"], 1),
        (["--minimize", "sum(range(1, 26) * w)", "--var", "w[25]=0:1", "--subject-to", "sum(w) == 1"], 1),
    ],
)
def test_equalities(mltool, problem, optimum):
    found = mltool("evolve", *problem, "--evaluations", 15_000, "--json").json
    assert found["best"]["value"] == pytest.approx(optimum, abs=1e-5)


def test_every_kind_of_variable_at_once(mltool):
    formula = (
        "(x - pi)**2 + abs(log10(rate) + 3) + abs(n - 17) + (mode != 'b') + abs(k - 4) - on + sum((v - [1, 2])**2)"
        " + sum(abs(p - [2, 0, 1])) + (order[0] != 'last') + abs(log2(size) - 5) + abs(e - 1)"
    )
    variables = "x=0:5 rate=1e-8:1:log n=1:64:int mode=a,b,c k=1,2,4,8 on=bit v[2]=-3:3 p[3]=permutation"
    variables += " order=first,last:permutation size=1:4096:int:log e=0:2"
    options = [part for variable in variables.split() for part in ("--var", variable)]
    best = mltool("evolve", "--minimize", formula, *options, "--evaluations", 30_000, "--json").json["best"]
    near = {"x": np.pi, "rate": 1e-3, "v": [1, 2], "e": 1}
    exact = {"n": 17, "mode": "b", "k": 4, "on": 1, "p": [2, 0, 1], "order": ["last", "first"], "size": 32}
    assert best["variables"] == exact | {name: pytest.approx(value, rel=1e-3) for name, value in near.items()}


def test_an_undefined_value_ranks_last(mltool):
    found = mltool("evolve", "--minimize", "sqrt(x - 4) + 1", "--var", "x=-5:5", "--json").json
    assert (found["best"]["value"], found["failed"] > 0) == (pytest.approx(1, abs=1e-6), True)
    assert "undefined" in mltool("evolve", "--minimize", "log(x)", "--var", "x=-2:-1", "--evaluations", 99, code=3).err


@pytest.mark.parametrize("objective", ["x", "x**2"])
def test_a_broken_constraint_exits_4_and_writes_no_result(mltool, objective):
    problem = ["evolve", "--minimize", objective, "--var", "x=0:1", "--subject-to", "x>=2", "--subject-to", "x<=5"]
    done = mltool(*problem, "-o", "result.json", "--json", code=4)
    assert (done.json["best"]["feasible"], done.json["best"]["value"]) == (False, pytest.approx(1))
    assert done.err.endswith("breaks 'x>=2'\n")
    assert not Path("result.json").exists()
    assert "VIOLATED" in mltool(*problem, code=4).out


def test_a_front_is_drawn_and_written_in_the_order_typed(mltool):
    problem = ["evolve", "--maximize", "-x**2", "--minimize", "(x-2)**2", "--var", "x=-5:5", "--subject-to", "x>=0.5"]
    front = mltool(*problem, "--evaluations", 5000, "--json").json["front"]
    x = np.array([point["variables"]["x"] for point in front])
    np.testing.assert_allclose([point["values"] for point in front], np.column_stack([-(x**2), (x - 2) ** 2]))
    assert (x.min(), x.max()) == pytest.approx((0.5, 2), abs=0.01)
    assert np.diff(np.sort(x)).max() < 0.05
    assert "┤" in mltool(*problem, "--evaluations", 5000, "-o", "front.csv").out
    header, *rows = read_rows("front.csv")
    assert (header, [float(row[2]) for row in rows]) == (["objective_1", "objective_2", "x"], x.tolist())


def test_limits_and_history(mltool):
    problem = ["evolve", "--maximize", "-sum(abs(v - 1))", "--var", "v[50]=-5:5", "--json"]
    found = mltool(*problem, "--evaluations", 1234, "--history", "history.csv").json
    header, *rows = read_rows("history.csv")
    best = [float(row[2]) for row in rows]
    assert (found["stopped"], found["evaluations"], rows[-1][1]) == ("evaluations", 1234, "1234")
    assert (header, best, best[-1]) == (["generation", "evaluations", "best"], sorted(best), found["best"]["value"])
    assert mltool(*problem, "--time-limit", 0.05).json["stopped"] == "time-limit"


def test_the_report_goes_beside_data_and_names_stay_text(mltool):
    problem = ["evolve", "--minimize", "(`m [kg]` == 'b') + x", "--var", "m [kg]=\x1b[2J,b", "--var", "x=1:2"]
    done = mltool(*problem, "--evaluations", 500, "-o", "-")
    assert done.json["best"]["variables"]["m [kg]"] == "\x1b[2J"
    assert "m [kg]    \\x1b[2J" in done.err
    assert mltool(*problem, "--evaluations", 500, "--quiet").out == ""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--minimize x", "--var"), ("--var x=0:1", "--minimize"), ("--minimize xx --var x=0:1", "Did you mean 'x'"),
        ("--minimize x --var x=1:0", "lower bound"), ("--minimize x --var x=0:1:log", "above zero"),
        ("--minimize x --var x=0:1.5:int", "whole"), ("--minimize x --var x=0,5:1,5", "LOW:HIGH"),
        ("--minimize x --var x=0:inf", "LOW:HIGH"), ("--minimize x --var x=0:1 --var x=0:2", "same name"),
        ("--minimize v --var v[3]=0:1", "sum("), ("--minimize v[0] --var v[99999]=0:1", "20,000"),
        ("--minimize m --var m=a,b", "choice"), ("--minimize x --var x=0:1 --subject-to x", "not a constraint"),
        ("--minimize x --var x=0:1 -a aco", "real number"), ("--minimize x --var x=0:1 -a ridge", "another job"),
        ("--minimize x --maximize x --var x=0:1 -a de", "nsga2"), ("--minimize x --var x=0:1 -s wieght=1", "'weight'"),
        ("--minimize x --var x=0:1 --timeout 1", "does not apply"), ("--tour a --choose b", "one kind"),
        ("--minimize x --var x=0:1 --time-limit nan", "takes a number"),
        ("--minimize x*x --var x=0:1 -a milp", "linear"),
        ("--minimize x --var x=0:1 -o a.csv --history a.csv", "same file"),
    ],
)  # fmt: skip
def test_wrong_usage(mltool, arguments, message):
    assert message in mltool("evolve", *arguments.split(), code=2).err


def test_a_formula_loads_no_table_library():
    environment = {**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}
    done = process("evolve", "--minimize", "x*x", "--var", "x=0:1", "--evaluations", 9, env=environment, text=True)
    assert "Minimum of x" in done.stdout
    assert not {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()} & {"pyarrow", "pandas", "scipy"}


@pytest.mark.parametrize(
    ("constraint", "optimum"),
    [("all(v >= 0.9)", 7.2), ("sum(v) >= 7.5 or v[0] < -1", 7.5), ("all(0.9 <= v <= 1) or sum(v) == 7", 7)],
)
def test_the_search_finds_its_way_into_a_narrow_or_and_all(mltool, constraint, optimum):
    problem = ["--minimize", "sum(v)", "--var", "v[8]=0:1", "--subject-to", constraint, "--evaluations", 15_000]
    assert mltool("evolve", *problem, "--json").json["best"]["value"] == pytest.approx(optimum, abs=1e-3)


@pytest.mark.parametrize("penalty", ["mode == '{}'", "Mode in ('slow', '{}')", "order[0] != '{}'"])
def test_a_text_that_is_no_choice_gets_a_warning(mltool, penalty):
    problem = ["evolve", "--var", "mode=fast,slow", "--var", "order=fast,slow:permutation", "--evaluations", 50]
    assert "is never 'fsat'. Did you mean 'fast'" in mltool(*problem, "--minimize", penalty.format("fsat")).err
    assert "never" not in mltool(*problem, "--minimize", penalty.format("FAST")).err


@pytest.mark.parametrize(("limit", "most"), [("0.1*n <= 0.3", 3), ("0.1*n < 0.3", 2), ("n + 9e14 <= 9e14 + 5", 5)])
def test_rounding_does_not_cost_a_whole_number(mltool, limit, most):
    problem = ["--maximize", "n", "--var", "n=0:9:int", "--subject-to", limit, "--evaluations", 200]
    assert mltool("evolve", *problem, "--json").json["best"]["value"] == most
