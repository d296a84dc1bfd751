"""The target means one thing, and the verdict is not said of noise."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from mltool.columns.target import Target
from mltool.runtime.run import Run
from mltool.scoring.assessment import ScoredRows, assess
from mltool.tables.cells.categories import CategorySpec
from mltool.validation.rank_test import rank_sum_z


def saved(name="data.csv", **columns):
    pd.DataFrame(columns).to_csv(name, index=False)
    return name


def test_counts_are_not_silently_classes(mltool):
    busy = np.arange(600) % 2
    saved(x=np.array(["lo", "hi"])[busy], n=np.random.default_rng(0).poisson(0.1 + 0.9 * busy))
    train = ["train", "data.csv", "-t", "n", "-a", "boosting", "--json"]
    assert "--task regression" in mltool(*train, code=3).err
    for implying in (["--task", "regression"], ["-s", "loss=poisson"], ["--metric", "mae"], ["--require", "rmse<9"]):
        assert mltool(*train, *implying).json["task"] == "regression"
    assert mltool(*train, "--task", "classification").json["task"] == "classification"
    mltool("inspect", "data.csv", "-t", "n")
    saved(x=np.arange(601) % 7, n=np.arange(601) % 10)  # Digits, of which 0 is the commonest.
    assert mltool("train", "data.csv", "-t", "n", "-a", "baseline", "--json").json["task"] == "classification"


def test_na_is_no_label(mltool):
    train = ["train", "data.csv", "-t", "y", "-a", "baseline", "--json"]
    saved(x=np.linspace(0, 1, 90), y=["High", "NA", "Low"] * 30)
    found = mltool(*train).json
    assert (found["labels"], found["rows"]) == (["High", "Low"], 60)
    saved(x=np.linspace(0, 1, 90), y=["EU", "NA", "APAC"] * 30)
    assert "--type y=category" in mltool(*train, code=3).err
    assert mltool(*train, "--type", "y=category").json["labels"] == ["APAC", "EU", "NA"]
    assert mltool(*train, "--na", "NA").json["labels"] == ["APAC", "EU"]


def month(name, share, seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=300)
    score = x + random.normal(size=300)
    return saved(name, x=x, y=np.where(score > np.quantile(score, 1 - share), "leave", "stay"))


def test_nothing_hangs_on_a_positive_class_that_could_flip(mltool):
    train = ["train", month("data.csv", 0.45, 0), "-t", "y", "-a", "logistic", "-o", "model.json"]
    for option in (["--require", "recall>=0.1"], ["--cost", "fn=5"], ["--threshold", "f1"], ["--threshold", 0.3]):
        assert "--positive leave or --positive stay" in mltool(*train, *option, code=3).err
        mltool(*train, *option, "--positive", "stay")
    for option in (["--require", "auc>=0.6"], ["--cost", "fn=2,fp=2"], ["--threshold", "accuracy"], []):
        mltool(*train, *option)
    evaluate = ["evaluate", "model.json", month("test.csv", 0.55, 1)]
    mltool(*evaluate, "--require", "recall>=0.1", code=3)
    mltool(*evaluate, "--promote", "live.json", "--metric", "f1", code=3)
    mltool("predict", "model.json", "test.csv", "--threshold", 0.3, code=3)
    leave, stay = (
        mltool(*evaluate, "--require", "recall>=0.1", "--positive", label, "--json").json["metrics"]
        for label in ("leave", "stay")
    )
    assert leave["recall"] == pytest.approx(stay["specificity"])
    mltool("train", month("rare.csv", 0.2, 0), "-t", "y", "-a", "logistic", "--require", "recall>=0.1")


@pytest.mark.parametrize(
    ("settings", "metric", "reference"),
    [
        (["loss=quantile", "quantile=0.9"], "pinball", lambda y, said: metrics.mean_pinball_loss(y, said, alpha=0.9)),
        (["loss=poisson"], "poisson_deviance", metrics.mean_poisson_deviance),
    ],
)
def test_a_model_is_judged_and_tuned_by_its_own_loss(mltool, settings, metric, reference):
    random = np.random.default_rng(0)
    for name in ("data.csv", "test.csv"):
        x = random.random(500)
        saved(name, x=x, y=(y := random.poisson(20 * x * random.random(500))))
    train = ["train", "data.csv", "-t", "y", "-a", "boosting", *(f"--set={one}" for one in settings), "--json"]
    found = mltool(*train, "--tune-over", "leaves=2,4", "-o", "model.json").json
    assert (found["headline"][0], found["verdict"]) == (metric, "better")
    assert (found["tuning"]["metric"], found["diagnosis"]["loss"]) == (metric, metric)
    mltool("predict", "model.json", "test.csv", "-o", "out.csv")
    judged = mltool("evaluate", "model.json", "test.csv", "--require", f"{metric}<99", "--json").json
    assert judged["metrics"][metric] == pytest.approx(reference(y, pd.read_csv("out.csv").prediction))
    seen = pd.read_csv("data.csv").y
    constant = np.quantile(seen, 0.9, method="inverted_cdf") if metric == "pinball" else seen.mean()
    assert judged["baseline"][metric] == pytest.approx(reference(y, np.full(500, constant)))


@pytest.mark.parametrize(("rows", "positives"), [(200, 4), (30, 2)])
def test_noise_is_seldom_clearly_better(rows, positives):
    y, random = (np.arange(rows) < positives) * 1.0, np.random.default_rng(0)
    target = Target(CategorySpec("y", ["0", "1"]), np.array([1 - y.mean(), y.mean()]), "1")

    def verdict(scores):
        return assess(
            target, ScoredRows(rows=np.arange(rows), y=y, predictions=np.column_stack([1 - scores, scores])), Run()
        ).verdict

    assert sum(verdict(random.random(rows)) == "better" for _ in range(120)) <= 6
    assert verdict(0.5 * y + 0.4 * random.random(rows)) == "better"


def test_the_rank_test_agrees_with_scipy_and_counts_copies_once():
    from scipy import stats

    random = np.random.default_rng(0)
    is_positive = random.random(400) < 0.2
    scores = (random.normal(size=400) + is_positive / 3).round(1)
    expected = stats.mannwhitneyu(
        scores[is_positive], scores[~is_positive], use_continuity=False, alternative="greater"
    )
    assert rank_sum_z(is_positive, scores, None, None) == pytest.approx(stats.norm.isf(expected.pvalue), rel=0.01)
    tripled = rank_sum_z(is_positive.repeat(3), scores.repeat(3), None, np.arange(1200) // 3)
    assert tripled == pytest.approx(rank_sum_z(is_positive, scores, None, None))
