"""`--weight` is how much a row counts."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from mltool.validation.prediction_intervals import Residuals


def table(rows=300, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=rows)
    frame = pd.DataFrame({"x": x, "y": (x + random.logistic(size=rows) > 0) * 1, "w": random.integers(5, size=rows)})
    return frame.assign(value=x + random.normal(size=rows), side=np.where(x > 0, "right", "left"))


def predicted(mltool, *options):
    mltool("predict", "model.json", "test.csv", "-o", "out.csv", *options)
    return pd.read_csv("out.csv")


@pytest.fixture(autouse=True)
def _files(mltool):
    table().to_csv("train.csv", index=False)
    table(seed=1).to_csv("test.csv", index=False)


def test_classification_is_measured_as_scikit_learn_weighs_it(mltool):
    train = ["train", "train.csv", "-t", "y", "-a", "logistic", "--features", "x", "--weight", "w"]
    validated = mltool(*train, "--validation", "test.csv", "-o", "model.json", "--json").json
    found = mltool("evaluate", "model.json", "test.csv", "--by", "side", "--curve", "curve.csv", "--json").json
    said, test, seen = predicted(mltool, "--probabilities"), table(seed=1), table()
    weighed = {"sample_weight": test.w}
    assert (found["rows"], found["weight"], found["metrics"]) == ((test.w > 0).sum(), "w", validated["metrics"])
    assert found["metrics"]["auc"] == pytest.approx(metrics.roc_auc_score(test.y, said.probability_1, **weighed))
    assert found["metrics"]["f1"] == pytest.approx(metrics.f1_score(test.y, said.prediction, **weighed))
    assert found["confusion"]["counts"] == metrics.confusion_matrix(test.y, said.prediction, **weighed).tolist()
    constant = np.full(len(test), np.average(seen.y, weights=seen.w))
    assert found["baseline"]["log_loss"] == pytest.approx(metrics.log_loss(test.y, constant, **weighed))
    left = test.side == "left"
    right = np.average((test.y == said.prediction)[left], weights=test.w[left])
    assert found["slices"][0]["metrics"]["accuracy"] == pytest.approx(right)
    assert pd.read_csv("curve.csv").tp.max() == (test.w * test.y).sum()


def test_evaluate_takes_weights_of_its_own_and_says_when_there_are_none(mltool):
    train = ["train", "train.csv", "-t", "value", "-a", "linear", "--features", "x", "-o", "model.json"]
    mltool(*train)
    found = mltool("evaluate", "model.json", "test.csv", "--weight", "w", "--json").json
    test = table(seed=1)
    expected = metrics.r2_score(test.value, predicted(mltool).prediction, sample_weight=test.w)
    assert found["metrics"]["r2"] == pytest.approx(expected)
    mltool(*train, "--weight", "w")
    test.drop(columns="w").to_csv("bare.csv", index=False)
    assert "count alike" in mltool("evaluate", "model.json", "bare.csv").err


def test_class_weights_shape_only_the_fit(mltool):
    train = ["train", "train.csv", "-t", "y", "-a", "logistic", "--features", "x", "--class-weight", "balanced"]
    found = mltool(*train, "--validation", "test.csv", "-o", "model.json", "--json").json
    assert found["metrics"]["accuracy"] == pytest.approx((predicted(mltool).prediction == table(seed=1).y).mean())


def test_costs_count_by_weight(mltool):
    cells = [("a", 1, 1, 30), ("a", 0, 20, 20), ("b", 1, 20, 30), ("b", 0, 1, 20)]
    frame = pd.DataFrame([cell[:3] for cell in cells for _ in range(cell[3])], columns=["x", "y", "w"])
    frame.to_csv("test.csv", index=False)
    train = ["train", "test.csv", "-t", "y", "-a", "logistic", "--weight", "w", "--cost", "fn=1,fp=1"]
    found = mltool(*train, "-o", "model.json", "--json").json
    assert predicted(mltool).prediction.tolist() == (frame.x == "b").astype(int).tolist()
    assert found["cost"] == pytest.approx(50 / frame.w.sum())


def test_a_prediction_interval_covers_its_share_of_the_weight():
    random = np.random.default_rng(0)
    weights = np.where(np.arange(4000) % 10, 1.0, 30.0)
    y = random.normal(size=4000) * np.sqrt(weights)
    lower, upper = Residuals.of(y, np.zeros(4000), False, weights).bounds(np.zeros(4000), 0.9)
    assert np.average((lower <= y) & (y <= upper), weights=weights) == pytest.approx(0.9, abs=0.01)


def test_a_weightless_row_adds_no_class_and_no_category(mltool):
    absent = pd.DataFrame({"x": ["words"] * 200, "y": 7, "w": 0, "value": 0, "side": "middle"})
    pd.concat([table(), absent]).to_csv("more.csv", index=False)
    for name in ("train", "more"):
        mltool("train", f"{name}.csv", "-t", "y", "-a", "logistic", "--weight", "w", "-o", f"{name}.json")
    first, second = (mltool("predict", f"{name}.json", "test.csv", "--probabilities").out for name in ("train", "more"))
    assert first == second
