from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics

from tests.helpers import customers, process, read_rows, rows_of, write, write_rows


@pytest.fixture
def models(mltool):
    """good.json and poor.json, and test.csv to judge them on."""
    write_rows("test.csv", customers(300, seed=1))
    train = ["train", write_rows("train.csv", customers()), "-t", "churn", "-a", "logistic", "-q"]
    mltool(*train, "-o", "good.json")
    mltool(*train, "--features", "city", "-o", "poor.json")


def chances(mltool, model):
    return np.array(
        [row[-1] for row in rows_of(mltool("predict", model, "test.csv", "--probabilities").out)[1:]], float
    )


def truth():
    return np.array([row[-1] == "yes" for row in read_rows("test.csv")[1:]])


def test_the_comparison_is_paired(mltool, models):
    found = mltool("evaluate", "good.json", "test.csv", "--against", "poor.json", "--require-better", "--json").json
    y, new, old = truth(), chances(mltool, "good.json"), chances(mltool, "poor.json")
    comparison = found["comparison"]
    assert (comparison["metric"], comparison["verdict"]) == ("auc", "better")
    assert comparison["gain"] == pytest.approx(metrics.roc_auc_score(y, new) - metrics.roc_auc_score(y, old))
    terms = (new - y) ** 2 - (old - y) ** 2
    reach = 1.96 * terms.std() / len(y) ** 0.5
    assert comparison["intervals"]["brier"] == pytest.approx(
        [terms.mean() - reach, terms.mean() + reach], abs=reach / 5
    )


def test_only_a_clear_gain_is_better(mltool, models):
    assert "clearly worse" in mltool("evaluate", "poor.json", "test.csv", "--against", "good.json").out
    for new in ("poor.json", "good.json"):
        mltool("evaluate", new, "test.csv", "--against", "good.json", "--require-better", code=4)
    mltool("evaluate", "good.json", "test.csv", "--against", "poor.json", "--require-better", "--metric", "log_loss")
    mltool("evaluate", "good.json", "test.csv", "--require-better", code=2)
    piped = process("evaluate", "good.json", "-", "--against", "poor.json", input=Path("test.csv").read_bytes())
    assert b"new model is clearly better" in piped.stdout


def test_models_with_other_positive_classes_are_measured_alike(mltool, models):
    mltool("train", "train.csv", "-t", "churn", "-a", "logistic", "--positive", "no", "-o", "no.json")
    found = mltool("evaluate", "good.json", "test.csv", "--against", "no.json", "--json").json
    assert found["comparison"]["metrics"] == pytest.approx(found["metrics"], abs=1e-4)


def test_promotion(mltool, models):
    def night(model, *options, code=0):
        promoted = mltool("evaluate", model, "test.csv", "--promote", "live.json", "--json", *options, code=code)
        live = [name for name in ("good", "poor") if Path("live.json").exists() and same(f"{name}.json", "live.json")]
        return promoted.json["promotion"]["promoted"], *live

    def same(one, other):
        return Path(one).read_bytes() == Path(other).read_bytes()

    assert night("poor.json", "--require", "auc>0.99", code=4) == (False,)
    assert night("poor.json") == (True, "poor")
    assert night("good.json", "--require", "auc>0.99", code=4) == (False, "poor")
    assert night("good.json", "--require", "auc>0.7") == (True, "good")
    assert night("poor.json") == (False, "good")
    assert night("poor.json", "--where", "churn == 'no'") == (False, "good")  # One class cannot rank them.
    assert night("good.json") == (True, "good")
    assert night("good.json", "--require-better", code=4) == (False, "good")


def test_promotion_replaces_only_a_model_of_the_same_target(mltool, models):
    mltool("evaluate", "good.json", "test.csv", "--promote", write("notes.txt", "keep me"), code=3)
    mltool("evaluate", "good.json", "test.csv", "--promote", "test.csv", code=2)
    mltool("train", "train.csv", "-t", "spend", "-a", "linear", "-o", "spend.json")
    assert "cannot be compared" in mltool("evaluate", "good.json", "test.csv", "--promote", "spend.json", code=3).err
    assert Path("notes.txt").read_text() == "keep me"


def test_rows_that_trained_either_model_are_refused(mltool, models):
    mltool("train", "test.csv", "-t", "churn", "-a", "logistic", "-o", "peeked.json")
    assert (
        "trained the new model" in mltool("evaluate", "peeked.json", "test.csv", "--promote", "live.json", code=3).err
    )
    assert not Path("live.json").exists()
    for flag in ("--against", "--promote"):
        assert "trained peeked.json" in mltool("evaluate", "good.json", "test.csv", flag, "peeked.json", code=3).err


def test_a_few_rows_of_a_large_training_table_are_noticed(mltool):
    rows = np.random.default_rng(0).normal(size=(100_060, 2)).tolist()
    write_rows("train.csv", [["x", "y"], *rows[60:]])
    mltool("train", "train.csv", "-t", "y", "-a", "baseline", "-o", "new.json")
    promote = ["evaluate", "new.json", "--promote", "live.json"]
    assert "about 100%" in mltool(*promote, write_rows("seen.csv", [["x", "y"], *rows[60:120]]), code=3).err
    mltool(*promote, write_rows("fresh.csv", [["x", "y"], *rows[:60]]))


def test_each_slice_scores_as_it_would_alone(mltool, models):
    slices = mltool("evaluate", "good.json", "test.csv", "--by", "city,age,joined", "--json").json["slices"]
    by_value = {one["value"]: one for one in slices}
    ages = next(one["value"] for one in slices if one["column"] == "age")
    conditions = {"Lyon": "city == 'Lyon'", ages: f"age <= {ages.split()[-1]}", "2023-01": "joined < '2023-02-01'"}
    for value, condition in conditions.items():
        alone = mltool("evaluate", "good.json", "test.csv", "--where", condition, "--json").json
        assert (by_value[value]["rows"], by_value[value]["metrics"]) == (alone["rows"], pytest.approx(alone["metrics"]))
    assert sum(one["rows"] for one in slices) == 3 * 300


def test_each_row_of_the_curve_is_what_its_threshold_gives(mltool, models):
    done = mltool("evaluate", "good.json", "test.csv", "--curve", "curve.csv")
    assert "ROC curve" in done.out and "in use" in done.out
    header, *rows = read_rows("curve.csv")
    curve, y, scores = dict(zip(header, np.array(rows, float).T, strict=True)), truth(), chances(mltool, "good.json")
    alarms, recalls, _ = metrics.roc_curve(y, scores, drop_intermediate=False)
    np.testing.assert_allclose([1 - curve["specificity"], curve["recall"]], [alarms[1:], recalls[1:]], atol=1e-12)
    assert curve["tp"].tolist() == [y[scores >= threshold].sum() for threshold in curve["threshold"]]
    for one in mltool("evaluate", "good.json", "test.csv", "--json").json["thresholds"][::3]:
        assert one["f1"] == pytest.approx(metrics.f1_score(y, scores >= one["threshold"]))
