import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mltool as library
from tests.helpers import SAMPLES


@pytest.fixture
def penguins():
    return pd.read_csv(SAMPLES / "penguins.csv").dropna().sample(frac=1, random_state=0)


def test_python_and_the_command_line_agree(mltool, penguins):
    train, test = penguins[:250], penguins[250:]
    train.to_csv("train.csv", index=False)
    test.to_csv("test.csv", index=False)
    model = library.train(train, target="species")
    model.save("python.json")
    report = mltool("train", "train.csv", "-t", "species", "-o", "shell.json", "--json").json
    assert Path("python.json").read_bytes() == Path("shell.json").read_bytes()
    assert model.metrics == model.report["metrics"] == report["metrics"]
    assert model.evaluate(test)["metrics"] == mltool("evaluate", "shell.json", "test.csv", "--json").json["metrics"]
    expected = pd.read_csv(io.StringIO(mltool("predict", "shell.json", "test.csv", "--probabilities").out))
    pd.testing.assert_frame_equal(
        library.load("shell.json").predict(test, probabilities=True), expected.set_axis(test.index)
    )


@pytest.mark.parametrize("labels", [(0, 1), (False, True), ("0", "1"), (0.5, 1.5)])
def test_predictions_have_the_targets_type(labels):
    frame = pd.DataFrame({"x": np.arange(20) % 2 * 5.0, "y": list(labels) * 10})
    pd.testing.assert_series_equal(
        library.train(frame, "y", "logistic").predict(frame).prediction, frame.y, check_names=False
    )


def test_untidy_frames():
    frame = pd.DataFrame({0: [1, "2", None, 4.5] * 10, 1: pd.Categorical(list("abab") * 10), "y": np.arange(40.0) % 13})
    model = library.train(frame, "y", "ridge")
    assert model.report["features"] == [{"name": "0", "kind": "number"}, {"name": "1", "kind": "category"}]
    assert len(model.predict(frame[:0])) == 0


def test_errors_and_warnings(penguins):
    with pytest.raises(library.MltoolError, match="Did you mean 'species'"):
        library.train(penguins, "specis")
    with pytest.raises(library.MltoolError, match="requirement not met"):
        library.train(penguins, "sex", "baseline", require="accuracy>0.9")
    with pytest.warns(library.MltoolWarning, match="'Atlantis'"):
        library.train(penguins, "sex", "logistic").predict(penguins.assign(island="Atlantis"))


@pytest.fixture
def numbers():
    random = np.random.default_rng(0)
    return pd.DataFrame({"a": random.uniform(0, 30, 90), "b": random.random(90), "y": [0, 1] * 45})


@pytest.mark.filterwarnings("ignore:.*gives the target away")
def test_intervals_are_categories(numbers):
    frame = pd.DataFrame({"band": pd.cut(numbers.a, [0, 10, 20, 30]), "y": numbers.a // 10 * 2.5})
    model = library.train(frame, "y", "linear", task="regression")
    assert model.report["features"] == [{"name": "band", "kind": "category"}]
    gappy = frame.assign(band=frame.band.where(frame.index > 0))
    with pytest.warns(library.MltoolWarning, match="missing values"):
        np.testing.assert_allclose(model.predict(gappy).prediction[1:], frame.y[1:], atol=1e-4)


@pytest.mark.parametrize("dtype", ["period[M]", "category"])
def test_periods_are_dates(numbers, dtype):
    months = pd.Series(pd.period_range("2010-01", periods=90, freq="M"))
    model = library.train(numbers.assign(month=months.astype(dtype)), "a", "ridge")
    assert {"name": "month", "kind": "date"} in model.report["features"]
    starts = pd.date_range("2010-01-01", periods=90, freq="MS")
    assert model.predict(numbers.assign(month=months)).equals(model.predict(numbers.assign(month=starts)))


def test_a_column_may_be_named_zero(numbers):
    model = library.train(numbers.set_axis([0, 1, 2], axis=1), 2, "logistic", weight=0)
    assert [feature["name"] for feature in model.report["features"]] == ["1"]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"data": np.ones((9, 2))}, "data= takes a DataFrame or a path, not ndarray"),
        ({"data": pd.DataFrame()}, "no columns"),
        ({"target": pd.Series([0, 1])}, "target= takes the name of a column in the data, not Series"),
        ({"weight": np.ones(90)}, "weight= takes the name of a column"),
        ({"derive": "r=a/b"}, "derive= takes a dictionary of NAME=EXPR, not 'r=a/b'"),
        ({"types": {"a": float}}, "types= takes a dictionary of COL=KIND"),
        ({"settings": "trees=5"}, "settings= takes a dictionary"),
        ({"cv": 2.5}, "cv= takes a whole number"),
        ({"seed": None}, "seed= takes a whole number"),
    ],
)
def test_arguments_of_the_wrong_kind(numbers, keywords, message):
    with pytest.raises(library.MltoolError, match=message):
        library.train(**{"data": numbers, "target": "y"} | keywords)


@pytest.mark.parametrize("threshold", [5, -1, float("nan"), "f1"])
def test_a_threshold_is_from_zero_to_one(numbers, threshold):
    for model in library.train(numbers, "y", "logistic"), library.train(numbers, algorithm="isolation-forest"):
        for apply in model.predict, model.evaluate:
            with pytest.raises(library.MltoolError, match="threshold= takes a number from 0 to 1"):
                apply(numbers, threshold=threshold)
