"""The optional metrics, the lift table, amounts and gates on slices, through the commands and Python."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import mltool as api
from mltool.core.errors import DataError, RequirementError


def loans(rows, seed):
    """Risk follows the debt, except in the west. The islands are few, and the east hardly ever defaults."""
    random = np.random.default_rng(seed)
    region = random.choice(["north", "south", "west", "east", "isles"], rows, p=[0.3, 0.3, 0.3, 0.09, 0.01])
    debt = np.round(random.normal(size=rows) + (region == "south") - 3 * (region == "east"), 2)
    risk = 1 / (1 + np.exp(1.5 - 2 * np.where(region == "west", 0, debt)))
    columns = {
        "debt": debt,
        "region": region,
        "size": random.integers(100, 999, rows),
        "w": random.integers(1, 4, rows),
    }
    return pd.DataFrame({**columns, "claims": random.poisson(3 * risk), "bad": (random.random(rows) < risk) * 1})


@pytest.fixture(scope="module")
def model():
    return api.train(loans(600, 0)[["debt", "bad"]], "bad", "logistic", threads=1)


@pytest.fixture
def book(model, mltool):
    """The rows of book.csv, with their scores under model.json."""
    model.save("model.json")
    frame = loans(900, 1)
    frame.to_csv("book.csv", index=False)
    mltool("predict", "model.json", "book.csv", "--probabilities", "-o", "scores.csv")
    return frame.assign(score=pd.read_csv("scores.csv").iloc[:, -1])


@pytest.fixture
def evaluate(book, mltool):
    return lambda *options, code=0: mltool("evaluate", "model.json", "book.csv", *options, code=code)


def gate(evaluate, text, *options, code):
    return evaluate("--by", "region", "--require", text, "--json", *options, code=code).json["requirements"][0]


def test_optional_metrics_appear_when_named_with_intervals(evaluate, book):
    plain = evaluate("--json").json
    assert {"gini", "ks"} <= set(plain["metrics"])
    assert "calibration_error" not in plain["metrics"]
    text = "0.5 < Actual_Over_Expected < 2 and calibration_error < 0.2 and recall_top_2.5pct > 0.03"
    report = evaluate("--require", text, "--weight", "w", "--json").json
    assert report["metrics"]["actual_over_expected"] == pytest.approx(book.bad @ book.w / (book.score @ book.w))
    assert report["baseline"]["recall_top_2.5pct"] == pytest.approx(0.025)
    for name in ("actual_over_expected", "calibration_error", "recall_top_2.5pct", "gini", "ks"):
        assert report["intervals"][name][0] <= report["metrics"][name] <= report["intervals"][name][1]
    assert evaluate("--require", "actual_over_expected < 2").err == ""  # Though the baseline meets it.


def test_amounts_and_lift(evaluate, book, model):
    report = evaluate("--amount", "SIZE", "--by", "size", "--require", "amount_top_100pct > 0.99", "--json").json
    caught = (book["size"] * book.bad).groupby(book.score).transform("mean")[book.score.nlargest(90).index].sum()
    assert report["lift"][0]["amount"] == pytest.approx(caught)
    assert report["metrics"]["amount_top_10pct"] == pytest.approx(caught / (book["size"] @ book.bad))
    assert f"The top tenth catches {caught:,.0f}" in evaluate("--amount", "size", "--html", "page.html").out
    assert all(title in Path("page.html").read_text() for title in ("Lift by tenths", "Cumulative gains"))

    assert model.evaluate(book.assign(size=book["size"].where(book.bad == 1)), amount="size")["lift"] == report["lift"]
    with pytest.raises(DataError, match="no usable 'size'"):
        model.evaluate(book.assign(size=book["size"].where(book.index > 50)), amount="size")
    assert "needs numbers" in evaluate("--amount", "region", code=3).err


def test_every_slice_must_meet_a_requirement_and_small_ones_are_skipped(evaluate, book):
    outcome = gate(evaluate, "every(auc >= 0.7)", code=4)
    assert (outcome["by"], outcome["failed"], outcome["skipped"]) == ("region", ["west"], ["east", "isles"])
    west = book[book.region == "west"]
    assert f"{metrics.roc_auc_score(west.bad, west.score):.6g}" in outcome["detail"]
    assert gate(evaluate, "every(accuracy > 0.5) and auc > 0.6", code=0)["skipped"] == ["isles"]
    assert gate(evaluate, "every(rows >= 30)", code=4)["failed"] == ["isles"]
    assert "east" in gate(evaluate, "every(precision > 0)", code=4)["failed"]  # It is undefined there.
    done = evaluate("--by", "region", "--require", "every(recall_top_12.5pct > 0.02)")
    assert "too small to judge: 'east', 'isles'" in done.out


def test_the_ratio_of_the_lowest_slice_to_the_highest(evaluate, book):
    def approved(rows):
        return np.average(rows.score < 0.5, weights=rows.w)

    def recall(rows):
        return metrics.recall_score(rows.bad, rows.score > 0.5, sample_weight=rows.w)

    for text, metric, small in [("1 - selection_rate", approved, ["isles"]), ("recall", recall, ["isles", "east"])]:
        values = [metric(rows) for region, rows in book.groupby("region") if region not in small]
        outcome = gate(evaluate, f"ratio({text}) >= 0.8", "--weight", "w", code=4)
        assert outcome["values"] == {f"ratio({text})": pytest.approx(min(values) / max(values))}


@pytest.mark.parametrize(
    "text", ["every(auc > 0)", "not every(auc > 2)", "every(auc > 0) or auc > 0", "ratio(auc) > 0"]
)
def test_a_gate_with_no_slice_to_judge_fails(evaluate, text):
    assert "large enough" in evaluate("--by", "size", "--type", "size=category", "--require", text, code=4).err


def test_a_ratio_needs_two_slices(evaluate):
    assert "two slices" in gate(evaluate, "ratio(auc) > 0", "--where", "region == 'north'", code=4)["detail"]


def test_each_column_is_judged_and_a_failure_stops_a_promotion(evaluate, model, book):
    report = evaluate("--by", "w,region", "--require", "every(gini > 0.3)", "--promote", "live.json", "--json", code=4)
    assert [(one["by"], one["met"]) for one in report.json["requirements"]] == [("w", True), ("region", False)]
    assert not Path("live.json").exists()
    with pytest.raises(RequirementError, match=r"by 'region' \(in 'west', gini is"):
        model.evaluate(book, by="region", require="every(gini > 0.3)")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--require", "every(auc > 0.7)"], "--by COL"),
        (["--require", "amount_top_5pct > 0.2"], "--amount COL"),
        (["--require", "recall_top_5 > 0.2"], "recall_top_10pct"),
        (["--by", "region", "--require", "every(aux > 0.7)"], "'auc'"),
        (["--by", "region", "--require", "every(auc) > 0.7"], "not a condition"),
        (["--by", "region", "--require", "ratio(auc > 0.7)"], "outside the brackets"),
        (["--by", "region", "--require", "ratio(auc)"], "not a condition"),
        (["--by", "region", "--require", "every(ratio(auc) > 0.7)"], "nested"),
        (["--by", "region", "--require", "every(auc > 0.7"], "cannot read"),
        (["--against", "model.json", "--metric", "actual_over_expected"], "cannot rank"),
    ],
)
def test_mistakes_are_named(evaluate, options, message):
    assert message in evaluate(*options, code=2).err


def test_models_are_compared_by_an_optional_metric(evaluate, mltool):
    loans(200, 2)[["debt", "bad"]].to_csv("old.csv", index=False)
    mltool("train", "old.csv", "-t", "bad", "-a", "baseline", "-o", "old.json")
    options = ["--against", "old.json", "--amount", "size", "--metric", "amount_top_20pct", "--require-better"]
    assert evaluate(*options, "--json").json["comparison"]["metrics"]["amount_top_20pct"] == pytest.approx(0.2)


@pytest.mark.usefixtures("book")
def test_training_and_comparing_by_optional_metrics(mltool):
    table = ["book.csv", "-t", "bad", "--ignore", "claims", "--weight", "w", "--threads", 1]
    options = ["-a", "tree", "--metric", "precision_top_20pct", "--require", "calibration_error < 0.3 and ks > 0.2"]
    report = mltool("train", *table, *options, "--json").json
    assert {"precision_top_20pct", "calibration_error", "ks"} <= set(report["intervals"])
    assert "calibration_error" in mltool("train", *table, *options).out
    assert "to train for" in mltool("train", *table, "--metric", "calibration_error", code=2).err
    assert "needs evaluate" in mltool("train", *table, "--require", "every(auc > 0.5)", code=2).err
    ranked = mltool("compare", *table, "-a", "baseline,logistic", "--metric", "recall_top_20pct", "--json").json
    assert [(one["algorithm"], one["tied"]) for one in ranked["leaderboard"]] == [
        ("logistic", True),
        ("baseline", False),
    ]


def test_a_model_of_counts_is_shown_with_its_gini_and_lift(mltool, book):
    loans(500, 3)[["debt", "claims"]].to_csv("claims.csv", index=False)
    settings = ["-a", "boosting", "-s", "loss=poisson", "-s", "trees=20", "--metric", "gini", "--threads", 1]
    mltool("train", "claims.csv", "-t", "claims", *settings, "-o", "counts.json")
    report = mltool("evaluate", "counts.json", "book.csv", "--weight", "w", "--require", "deviance > 0", "--json").json
    assert report["metrics"]["deviance"] == pytest.approx(report["metrics"]["poisson_deviance"])
    assert (report["metrics"]["gini"] > 0.3, report["baseline"]["gini"]) == (True, 0)
    mean = np.mean([tenth["actual"] for tenth in report["lift"]])
    assert mean == pytest.approx(np.average(book.claims, weights=book.w))
    assert "two classes" in mltool("evaluate", "counts.json", "book.csv", "--amount", "size", code=2).err
