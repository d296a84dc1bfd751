import shutil
from pathlib import Path

import pytest

from mltool.runtime.run import Run
from tests.algorithms.search.problems import SEARCHERS
from tests.helpers import SAMPLES, write, write_rows

INTEGERS = ["--minimize", "sum(abs(v - 7)) / (v[0] > 0)", "--var", "v[6]=0:30:int"]
PROBLEMS = [
    *([*INTEGERS, "-a", name] for name in SEARCHERS),
    ["--minimize", "x", "--minimize", "y", "--var", "x=0:1", "--var", "y=0:1", "--subject-to", "x * y == 0.1"],
    ["--tour", SAMPLES / "cities.csv"],
    ["--choose", SAMPLES / "items.csv", "--maximize", "sum(value)", "--subject-to", "sum(weight)<=50", "-a", "ga"],
    ["--minimize", "sum(v**4)", "--var", "v[3]=0:2", "--subject-to", "prod(v) >= 0.5"],
    ["--select-features", SAMPLES / "penguins.csv", "-t", "body_mass_g", "--learner", "linear", "--ignore", "year,sex"],
]


@pytest.mark.parametrize("problem", PROBLEMS, ids=lambda problem: str(problem[-1])[-12:])
def test_an_interrupted_search_ends_as_a_whole_one_does(mltool, monkeypatch, problem):
    def finish(*options, code=0):
        mltool("evolve", *problem, "--evaluations", 1500, "-o", "r.json", "--history", "h.csv", *options, code=code)
        return None if code else [Path(name).read_bytes() for name in ("r.json", "h.csv")]

    whole, steps = finish(), iter(range(10**9))

    def interrupt_now_and_then(run, fraction):
        if run.share and next(steps) in (9, 21):
            raise KeyboardInterrupt

    monkeypatch.setattr(Run, "advance", interrupt_now_and_then)
    for _ in range(2):
        finish("--checkpoint", "saved.json", code=130)
    assert finish("--checkpoint", "saved.json") == whole
    assert finish("--checkpoint", "saved.json") == whole


def test_a_finished_search_can_be_given_more_evaluations(mltool):
    problem = ["evolve", "--minimize", "sum(v**2)", "--var", "v[5]=-1:2", "--checkpoint", "saved.json", "--json"]
    short, longer = (mltool(*problem, "--evaluations", count).json for count in (200, 3000))
    assert (longer["evaluations"], longer["algorithm"]) == (3000, short["algorithm"])
    assert longer["best"]["value"] < short["best"]["value"]


def test_a_knapsack_checkpoint_of_format_1_resumes(mltool):
    """Its points cover fewer items than a new search's do."""
    weights = [item**2 * 37 % 997 + 1 for item in range(200)]
    values = [max(1, weight + item**3 % 199 - 100) for item, weight in enumerate(weights)]
    items = write_rows("items.csv", [["value", "weight"], *zip(values, weights, strict=True)])
    problem = ["evolve", "--choose", items, "--maximize", "sum(value)", "--subject-to", "sum(weight)<=40000", "--json"]
    shutil.copy(Path(__file__).with_name("knapsack_checkpoint.json"), "saved.json")
    found = mltool(*problem, "-s", "population=4", "--evaluations", 60, "--checkpoint", "saved.json").json
    best = found["best"]
    assert (found["algorithm"], found["evaluations"]) == ("ga", 60)
    assert best["value"] == sum(values[row - 1] for row in best["rows"]) == mltool(*problem).json["best"]["value"]


def test_any_other_file_is_refused_and_left_alone(mltool):
    write("items.csv", "name,value\na,1\nb,-2\n")
    problem = ["evolve", "--choose", "items.csv", "--maximize", "sum(value)**3", "--evaluations", 50, "--checkpoint"]
    mltool(*problem, "saved.json")
    saved = Path("saved.json").read_text()
    assert "different problem" in mltool(*problem, "saved.json", "--subject-to", "count()<9", code=3).err
    for change in (["--seed", 1], ["-a", "pso"], ["-s", "elitism=1"]):
        assert "--seed" in mltool(*problem, "saved.json", *change, code=3).err
    assert "not a checkpoint" in mltool(*problem, write("notes.txt", "keep me"), code=3).err
    assert "damaged" in mltool(*problem, write("cut.json", saved[:500]), code=3).err
    write("items.csv", "name,value\na,1\nb,2\n")
    assert "different problem" in mltool(*problem, "saved.json", code=3).err
    assert (Path("saved.json").read_text(), Path("notes.txt").read_text()) == (saved, "keep me")
