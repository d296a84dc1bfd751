"""`--monotone`, from the option to the learner's dataset and the model file."""

import numpy as np
import pandas as pd
import pytest

import mltool as library
from mltool.algorithms.baseline.baseline import Baseline
from mltool.sklearn import Classifier
from tests.helpers import customers, write_rows

TRAIN = ["train", "train.csv", "-a", "baseline", "-o", "model.json"]


@pytest.fixture(autouse=True)
def _files(mltool):
    write_rows("train.csv", customers())


@pytest.fixture
def constraints(monkeypatch):
    """Those of each dataset that the baseline is fitted to."""
    seen = []
    fit = Baseline.fit

    def spy(self, data, run):
        seen.append(data.dataset.monotone)
        return fit(self, data, run)

    spy.__annotations__ = fit.__annotations__
    monkeypatch.setattr(Baseline, "fit", spy)
    return seen


@pytest.mark.parametrize(("positive", "sign"), [("yes", 1), ("no", -1)])
def test_every_fit_gets_signs_that_speak_of_the_second_class(mltool, constraints, positive, sign):
    options = ["--monotone", "AGE=up,joined=down,share=up", "--derive", "share=spend/income", "--cv", "2"]
    report = mltool(*TRAIN, "-t", "churn", "--positive", positive, *options).out
    assert constraints == [{"age": sign, "joined": -sign, "share": sign}] * 3
    assert f"the probability of '{positive}' never rises with a rise in 'joined'" in report
    assert mltool("inspect", "model.json", "--json").json["monotone"] == {"age": "up", "joined": "down", "share": "up"}


def test_the_classifier_speaks_of_its_second_class(constraints):
    rows = pd.read_csv("train.csv")
    Classifier("baseline", monotone={"age": "up"}).fit(rows[["age"]], rows.churn.map({"yes": "gone", "no": "stayed"}))
    assert constraints == [{"age": 1}]


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        (["churn", "--monotone", "age=rising"], 2, "up or down"),
        (["churn", "--monotone", "age=up,Age=down"], 2, "both directions"),
        (["churn", "--monotone", "agee=up"], 3, "Did you mean 'age'"),
        (["churn", "--monotone", "city=up"], 3, "categories"),
        (["churn", "--monotone", "age=up", "--ignore", "age"], 3, "not a feature (--ignore)"),
        (["churn", "--monotone", "age=up", "--derive", "a=age*2", "--derive", "b=-a", "--ignore", "a"], 2, "'b'"),
        (["churn", "--monotone", "age=up", "--relabel", "yes=gone", "--relabel", "no=stayed"], 3, "--positive"),
        (["city", "--monotone", "age=up"], 2, "two classes"),
    ],
)
def test_a_constraint_that_cannot_hold_is_refused(mltool, options, code, message):
    assert message in mltool(*TRAIN, "-t", *options, code=code).err


@pytest.mark.parametrize("command", ["train", "compare"])
@pytest.mark.parametrize("given", [["--monotone", "age=up"], ["--exposure", "age"]])
def test_other_algorithms_refuse_before_reading(mltool, command, given):
    error = mltool(command, "absent.csv", "-t", "spend", "-a", "knn", *given, code=2).err
    assert f"knn cannot take {given[0]}. These can: auto, " in error


@pytest.mark.filterwarnings("ignore:most values")
@pytest.mark.parametrize("algorithm", ["auto", "gam", "glm"])
@pytest.mark.parametrize("options", [{"positive": "0"}, {"positive": "1"}, {"exposure": "years"}], ids=str)
def test_a_false_constraint_holds_on_grids_from_predict(algorithm, options):
    random = np.random.default_rng(0)
    days = pd.date_range("2020-01-01", periods=400, freq="3D")
    rows = pd.DataFrame({"x": random.normal(size=400), "day": random.permutation(days), "w": random.uniform(1, 3, 400)})
    signal = 2 * np.sin(2 * rows.x) + np.sin(rows.day.dt.month) + rows.day.dt.year - 2021
    rows = rows.assign(y=(signal > random.logistic(size=400)) * 1, x=rows.x.where(rows.w < 2.8), years=rows.w / 3)
    monotone = {"x": "up", "day": "down"}
    model = library.train(rows, "y", algorithm, monotone=monotone, weight="w", features=list(monotone), **options)
    column = f"probability_{options['positive']}" if "positive" in options else "prediction"
    for name, grid in {"x": np.linspace(-4, 4, 50), "day": days[::-8]}.items():
        grids = rows.loc[np.repeat(range(20), 50)].assign(**{name: np.tile(grid, 20)})
        predicted = model.predict(grids, probabilities="positive" in options, allow_drift=list(monotone))[column]
        assert np.diff(predicted.to_numpy().reshape(20, 50)).min() >= 0
