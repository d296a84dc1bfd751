import io

import numpy as np
import pandas as pd
import pytest

import mltool as library
from tests.helpers import SAMPLES, customers, write, write_rows

SPEND = ["-t", "spend", "--ignore", "churn"]
CHURN = ["-t", "churn", "--ignore", "spend"]


@pytest.fixture
def train(mltool):
    write_rows("train.csv", customers(300))
    write_rows("test.csv", customers(150, seed=1))
    return lambda *options: mltool("train", "train.csv", *options, "-o", "model.json", "--json").json


def predicted(mltool, *options, data="test.csv"):
    return pd.read_csv(io.StringIO(mltool("predict", "model.json", data, *options).out))


@pytest.mark.parametrize(
    ("options", "method", "unit", "score"),
    [
        ([*SPEND, "-a", "linear"], "exact", "value", lambda out: out.prediction),
        ([*SPEND, "-a", "boosting", "-s", "trees=20"], "exact", "value", lambda out: out.prediction),
        (["-t", "income", "-a", "ridge", "--log-target"], "exact", "log", lambda out: np.log(out.prediction)),
        ([*CHURN, "-a", "logistic"], "exact", "log odds", lambda out: np.log(out.probability_yes / out.probability_no)),
        (
            [*CHURN, "-a", "logistic", "--positive", "no"],
            "exact",
            "log odds",
            lambda out: np.log(out.probability_no / out.probability_yes),
        ),
        ([*CHURN, "-a", "forest", "-s", "trees=5"], "exact", "probability", lambda out: out.probability_yes),
        ([*CHURN, "-a", "aode"], "sampled", "probability", lambda out: out.probability_yes),
        (CHURN, "blended", "probability", lambda out: out.probability_yes),
    ],
)
def test_shap_values_add_up_whatever_the_batch(mltool, train, options, method, unit, score):
    asked = ["--explain", 9, *["--probabilities"] * bool(train(*options)["labels"])]
    meaning = mltool("predict", "model.json", "test.csv", *asked, "-o", "out.csv", "--json").json["effects"]
    assert (meaning["method"], meaning["unit"]) == (method, unit)
    out, [base] = predicted(mltool, *asked, "--threads", 3), meaning["base"].values()
    effects = out.filter(like="effect_")
    np.testing.assert_allclose(base + effects.sum(axis=1), score(out), atol=1e-9)
    assert (np.diff(effects.abs()) <= 0).all()

    header, *rows = customers(150, seed=1)
    name, value = out.reason_1[70].split("=")
    assert rows[70][header.index(name)] == value
    alone = predicted(mltool, *asked, "--threads", 1, data=write_rows("one.csv", [header, rows[70]]))
    np.testing.assert_allclose(alone.filter(like="effect_").iloc[0], effects.iloc[70], atol=1e-9)


def test_progress_counts_the_rows_that_have_shap_values(mltool, train, monkeypatch):
    train(*SPEND, "-a", "linear")
    shown = []
    monkeypatch.setattr("mltool.render.terminal.Terminal.status", lambda _, text: shown.append(text))
    mltool("predict", "model.json", write_rows("many.csv", customers(600)), "--explain", 1, "-o", "out.csv")
    assert shown == ["512 rows", "600 rows"]


def test_many_classes_are_explained_by_the_one_predicted():
    penguins = pd.read_csv(SAMPLES / "penguins.csv")
    out = library.train(penguins, "species", "logistic").predict(penguins, probabilities=True, explain=99)
    logs = np.log(out.filter(like="probability_"))
    scores = out.prediction.map(out.attrs["effects"]["base"]) + out.filter(like="effect_").sum(axis=1)
    np.testing.assert_allclose(scores, logs.max(axis=1) - logs.mean(axis=1), atol=1e-9)
    assert "sex=(gap)" in out.iloc[3].tolist()


def test_explanations_show_derived_unseen_and_long_values(mltool, train):
    train(*SPEND, "-a", "linear", "--features", "city", "--derive", "share=income/age")
    out = predicted(mltool, "--explain", 5, data=write("odd.csv", f"city,income,age\n{'x' * 99},100,8\nLyon,1,0\n"))
    reasons = out.filter(like="reason_")
    assert set(reasons.iloc[0]) == {"share=12.5", f"city={'x' * 57}..."}
    assert reasons.iloc[1].dropna().tolist() == ["city=Lyon"]  # A gap is the mean, which has no effect.


def test_knn_gives_its_nearest_cases(mltool, train):
    train(*CHURN, "-a", "knn", "--features", "income")
    out, known = predicted(mltool, "--explain", 2, "--keep", "income"), pd.read_csv("train.csv")
    distances = (known.income - out.income[0]).abs().nsmallest(2) / known.income.std(ddof=0)
    assert [out.reason_1[0], out.reason_2[0]] == [f"row {at + 1}: churn={known.churn[at]}" for at in distances.index]
    np.testing.assert_allclose([out.effect_1[0], out.effect_2[0]], distances, rtol=1e-4)


def test_importance_and_partial_dependence_match_a_known_line(mltool, train):
    trained = train(*SPEND, "-a", "linear", "--features", "income,age")
    slope = next(row["coefficient"] for row in trained["coefficients"] if row["term"] == "income")
    alone = mltool("explain", "model.json", "--json").json
    assert (alone["measure"], alone["coefficients"]) == ("movement", trained["coefficients"])
    effect = alone["effects"][0]
    np.testing.assert_allclose(np.diff(effect["predictions"]["spend"]) / np.diff(effect["values"]), slope)

    found, test = mltool("explain", "model.json", "test.csv", "--json").json, pd.read_csv("test.csv")
    misses = (test.spend - predicted(mltool).prediction).to_numpy()
    every_swap = misses[:, None] + slope * np.subtract.outer(*[test.income.to_numpy()] * 2)
    assert [one["name"] for one in found["importance"]] == ["income", "age"]
    rise = np.sqrt(np.mean(every_swap**2)) - np.sqrt(np.mean(misses**2))
    assert found["importance"][0]["value"] == pytest.approx(rise, rel=0.08)
    assert library.load("model.json").explain(test)["importance"] == found["importance"]
    assert library.load("model.json").explain(test.drop(columns="spend"))["measure"] == "movement"


@pytest.mark.parametrize("target", [CHURN, ["-t", "city"]])
def test_the_report_draws_every_kind_of_column(mltool, train, target):
    train(*target, "-a", "logistic", "--type", "customer_id=text", "--features", "age,joined,customer_id")
    out = mltool("explain", "model.json", "--features", "AGE,joined,customer_id").out
    assert all(part in out for part in ("by 'age'", "┤", "2023-", "word in 'customer_id'", "Coefficients"))


def test_each_of_several_targets_is_explained(mltool, train):
    train("-t", "spend,age", "-a", "linear", "--features", "income,city")
    assert "Name one with -t" in mltool("explain", "model.json", code=2).err
    assert mltool("explain", "model.json", "-t", "age", "--json").json["target"] == "age"
    out = library.load("model.json").predict("test.csv", explain=2)
    for name, base in out.attrs["effects"]["base"].items():
        np.testing.assert_allclose(base + out.filter(regex=f"effect_._{name}").sum(axis=1), out[f"prediction_{name}"])


def test_wrong_usage(mltool, train):
    train(*CHURN, "-a", "logistic")
    assert "Did you mean 'age'" in mltool("explain", "model.json", "--features", "agee", code=3).err
    assert "has no rows" in mltool("explain", "model.json", "test.csv", "--where", "age<0", code=3).err
    assert "at least 1" in mltool("predict", "model.json", "test.csv", "--explain", 0, code=2).err
    assert "--probabilities" in mltool("predict", "model.json", "test.csv", "--interval", 0.9, code=2).err
    train("-a", "kmeans", "-s", "clusters=2")
    assert "with a target" in mltool("predict", "model.json", "test.csv", "--explain", 2, code=2).err
    assert "inspect" in mltool("explain", "model.json", code=2).err


def test_a_wide_table_is_explained_by_the_columns_that_matter():
    x = np.random.default_rng(0).normal(size=(120, 600))
    table = pd.DataFrame(x).add_prefix("x").assign(y=3 * x[:, 7] + 2 * x[:, 135] - x[:, 599])
    importance = library.train(table, "y", "lasso").explain(table, top=0)["importance"]
    assert [one["name"] for one in importance[:3]] == ["x7", "x135", "x599"] and len(importance) <= 128
