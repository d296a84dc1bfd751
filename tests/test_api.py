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
