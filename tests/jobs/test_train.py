import json
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import SAMPLES, customers, rows_of, write, write_rows


@pytest.fixture
def train(mltool):
    def run(rows, *options, target="churn", code=0):
        named = [] if "-t" in options else ["-t", target]
        done = mltool("train", write_rows("train.csv", rows), *named, *options, "--json", code=code)
        return done.json if code == 0 else done.err

    return run


def with_column(rows, name, make):
    return [[*rows[0], name], *([*row, make(index, row)] for index, row in enumerate(rows[1:]))]


def names(columns):
    return [column["name"] for column in columns]


def test_the_report_says_what_was_inferred(mltool):
    report = mltool("train", SAMPLES / "churn.csv", "-t", "churn", "--json").json
    assert (report["algorithm"], report["task"], report["rows"], report["positive"]) == (
        "auto",
        "classification",
        2000,
        "yes",
    )
    kinds = ["date", "category", "category", "number", "number", "number", "text"]
    assert [feature["kind"] for feature in report["features"]] == kinds
    assert report["ignored"] == [{"name": "customer_id", "reason": "identifier"}]
    assert (report["verdict"], report["warnings"], report["model"]) == ("better", [], None)
    assert 0.8 < report["metrics"]["auc"] < report["training_metrics"]["auc"]


def test_a_score_from_seen_rows_is_labelled_so(mltool, train):
    assert train(customers(), "-a", "logistic")["metrics"] == {}
    page = mltool("train", "train.csv", "-t", "churn", "-a", "logistic").out
    assert "from the training rows" in page
    assert "Not saved" in page


def test_auto_does_not_flatter_itself_on_noise(train):
    gains = []
    for seed in range(8):
        table = np.random.default_rng(seed).normal(size=(120, 9)).round(3).tolist()
        report = train([list("abcdefghy"), *table], target="y")
        gains.append(report["metrics"]["r2"])
        assert report["verdict"] != "better"
    assert np.mean(gains) < 0.01


def test_useless_columns_are_set_aside_unless_asked_for(train):
    rows = customers()
    for name, make in {
        "n": lambda i, _: i + 1,
        "same": lambda *_: "x",
        "blank": lambda *_: "",
        "year": lambda i, _: 1820 + i,
    }.items():
        rows = with_column(rows, name, make)
    report = train(rows, "-a", "logistic", "--ignore", "Spend")
    assert {column["name"]: column["reason"] for column in report["ignored"]} == {
        "customer_id": "identifier", "spend": "--ignore", "n": "row number", "same": "constant", "blank": "empty",
    }  # fmt: skip
    assert names(train(rows, "-a", "logistic", "--features", "n,age")["features"]) == ["age", "n"]


def test_measurements_are_not_taken_for_identifiers(train):
    rows = [["price_index", "age", "floor", "y"], *([7919 * n % 9973, n, 18 + n, n * n % 17 / 2] for n in range(48))]
    assert train(rows, "-a", "ridge", target="y")["ignored"] == []


def test_the_only_feature_is_never_set_aside(train):
    report = train([["x", "y"], *([n, 3 * n + n % 5] for n in range(50))], "-a", "linear", target="y")
    assert names(report["features"]) == ["x"]


def test_identifiers_are_not_stored(train):
    train(customers(), "-o", "m.json")
    assert "C0-00" not in Path("m.json").read_text()


@pytest.mark.parametrize(
    ("target", "make"),
    [
        ("churn", lambda _, row: {"yes": "left", "no": "stayed"}[row[-1]]),
        ("spend", lambda _, row: np.exp(float(row[5]) / 50)),
    ],
)
def test_the_target_in_disguise_is_named(train, target, make):
    [warning] = train(with_column(customers(), "copy", make), "-a", "baseline", target=target)["warnings"]
    assert warning.startswith("target leakage: 'copy' ")


def test_a_file_sorted_by_its_target_is_no_leak(train):
    header, *rows = customers()
    assert train([header, *sorted(rows, key=lambda row: row[-1])], "-a", "baseline")["warnings"] == []


def test_rows_without_a_target_are_dropped_and_counted(train):
    rows = customers()
    rows[3][-1], rows[9][-1] = "", "NA"
    report = train(rows, "-a", "logistic")
    assert (report["rows"], report["labels"]) == (198, ["no", "yes"])
    assert report["warnings"] == ["left out 2 rows with no 'churn', first at train.csv, line 4"]


@pytest.mark.parametrize(
    ("values", "options", "task"),
    [(3, [], "classification"), (3, ["--task", "regression"], "regression"), (30, [], "regression"),
     (30, ["--task", "classification"], "classification")],
)  # fmt: skip
def test_the_task_of_an_integer_target(train, values, options, task):
    rows = with_column(customers(), "grade", lambda index, _: index % values)
    assert train(rows, "-a", "baseline", *options, target="grade")["task"] == task


@pytest.mark.parametrize(
    ("common", "rare", "options", "positive"),
    [("1", "0", [], "1"), ("TRUE", "FALSE", [], "TRUE"), ("Yes", "No", [], "Yes"), ("ok", "fraud", [], "fraud"),
     ("ok", "fraud", ["--positive", "OK"], "ok")],
)  # fmt: skip
def test_the_positive_class(train, common, rare, options, positive):
    rows = with_column(customers(), "y", lambda index, _: common if index % 4 else rare)
    assert train(rows, "-a", "baseline", *options, target="y")["positive"] == positive


def test_a_class_too_rare_for_every_fold_keeps_its_column(mltool, train):
    rows = customers()
    rows[5][-1] = "maybe"
    train(rows, "--cv", 3, "-o", "m.json")
    header = rows_of(mltool("predict", "m.json", write_rows("new.csv", customers(5)), "--probabilities").out)[0]
    assert header[2:] == ["probability_maybe", "probability_no", "probability_yes"]
    assert mltool("evaluate", "m.json", write_rows("new.csv", customers(50, 2)), "--json").json["confusion"]["counts"][
        0
    ] == [0, 0, 0]


def test_group_folds_expose_a_model_that_only_remembers(train):
    random = np.random.default_rng(0)
    people = [(f"p{n}", round(random.normal(), 4), random.integers(2)) for n in range(60)]
    rows = [["person", "trait", "y"], *people * 12]
    command = ["-a", "boosting", "-s", "trees=60", "-s", "learning_rate=0.5", "--cv", 4, "--features", "trait"]
    assert train(rows, *command, "--independent-rows", target="y")["metrics"]["accuracy"] > 0.95
    assert train(rows, *command, "--group", "person", target="y")["metrics"]["accuracy"] < 0.7


def test_time_folds_do_not_see_the_future(train):
    rows = [["day", "y"], *([np.datetime64("2024-01-01") + n, n + n % 3] for n in reversed(range(300)))]
    command = ["-a", "boosting", "-s", "trees=30", "-s", "learning_rate=0.5", "--cv", 3]
    assert (
        train(rows, *command, "--independent-rows", target="y")["metrics"]["mae"]
        < 10
        < 30
        < train(rows, *command, "--time", "day", target="y")["metrics"]["mae"]
    )


def test_validation_gives_what_evaluate_gives(mltool, train):
    report = train(customers(), "-a", "boosting", "--validation", write_rows("v.csv", customers(90, 1)), "-o", "m.json")
    assert report["metrics"] == mltool("evaluate", "m.json", "v.csv", "--json").json["metrics"]
    assert json.loads(Path("m.json").read_text())["metrics"] == report["metrics"]


def test_estimating_does_not_change_the_model(train):
    models = []
    for options in ([], ["--cv", 3, "--repeats", 2], ["--require", "auc>0.6"]):
        assert bool(train(customers(), "-a", "boosting", *options, "-o", "m.json")["metrics"]) == bool(options)
        models.append(json.loads(Path("m.json").read_text())["parameters"])
    assert models[0] == models[1] == models[2]


def test_the_same_bytes_for_any_threads_and_other_bytes_for_another_seed(train):
    saved = []
    for options in (["--threads", 1], ["--threads", 4], ["--seed", 1]):
        train(customers(), *options, "-o", "m.json")
        saved.append(Path("m.json").read_bytes())
    assert saved[0] == saved[1] != saved[2]


def test_a_failed_requirement_saves_nothing(train):
    write("m.json", "old")
    assert "auc>=0.99 (auc is 0." in train(
        customers(), "-a", "logistic", "--require", "auc>=0.99", "-o", "m.json", code=4
    )
    assert Path("m.json").read_text() == "old"


def test_log_target_and_derived_columns_carry_over_to_prediction(mltool, train):
    rows = [["a", "b c", "y"], *([a, b, np.exp(a / b)] for a in range(1, 9) for b in range(2, 8))]
    options = ["-a", "linear", "--log-target", "--derive", "ratio=a/`b c`", "--features", "ratio", "-o", "m.json"]
    assert names(train(rows, *options, target="y")["features"]) == ["ratio"]
    assert float(rows_of(mltool("predict", "m.json", write("new.csv", "B C,a\n4,10\n")).out)[1][0]) == pytest.approx(
        np.exp(2.5)
    )


def test_dates_give_calendar_features(train):
    days = np.datetime64("2022-01-03") + np.random.default_rng(0).integers(900, size=400)
    rows = [["day", "busy"], *([day, int(np.is_busday(day))] for day in days)]
    for algorithm in ("logistic", "boosting"):
        assert train(rows, "-a", algorithm, "--cv", 3, target="busy")["metrics"]["accuracy"] == 1


def test_text_gives_word_features(train):
    random, words = np.random.default_rng(0), ["late", "box", "the", "order", "blue", "came", "Today", "again"]
    rows = [
        ["note", "y"],
        *([" ".join([*random.choice(words, 6), ["refund", "Merci"][n % 2] + "."]), n % 2] for n in range(200)),
    ]
    for algorithm in ("logistic", "boosting"):
        report = train(rows, "-a", algorithm, "--cv", 3, target="y")
        assert (report["features"][0]["kind"], report["metrics"]["accuracy"]) == ("text", 1)


def test_balanced_classes(mltool, train):
    train(customers(), "-a", "baseline", "--class-weight", "balanced", "-o", "m.json")
    assert float(rows_of(mltool("predict", "m.json", "train.csv", "--probabilities").out)[1][-1]) == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        (["-t", "chrun"], 3, "Did you mean 'churn'?"),
        (["--ignore", "agee"], 3, "Did you mean 'age'?"),
        (["-a", "bosting"], 2, "Did you mean 'boosting'?"),
        (["-a", "boosting", "-s", "leafs=3"], 2, "Did you mean 'leaves'?"),
        (["-a", "boosting", "-s", "leaves=1"], 2, "leaves must be a whole number at least 2"),
        (["-a", "boosting", "-s", "learning_rate=nan"], 2, "learning_rate must be"),
        (["-a", "boosting", "-s", "loss=poisson"], 2, "does not suit classification"),
        (["-a", "logistic", "-s", "penalty"], 2, "NAME=VALUE"),
        (["-a", "ridge"], 2, "only regression"),
        (["--require", "acu>0.5"], 2, "Did you mean"),
        (["--cv", "1"], 2, "--cv"),
        (["--cv", "900"], 3, "--cv 900 is too many"),
        (["--wieght", "age"], 2, "--weight"),
        (["--weight", "city"], 3, "--weight needs numbers"),
        (["--derive", "x=churn=='yes'"], 2, "uses the target"),
        (["--where", "churn == 'no'"], 3, "only one class, 'no'"),
        (["--where", "age > 200"], 3, "no rows that meet --where"),
        (["-t", "customer_id"], 3, "too many for classes"),
        (["-t", "city", "--task", "regression"], 3, "regression needs numbers"),
        (["-o", "train.csv"], 2, "also an input"),
        (["-o", "nowhere/m.json"], 1, "folder does not exist"),
    ],
)
def test_mistakes_get_one_line_and_leave_the_old_model(train, options, code, message):
    write("m.json", "old")
    error = train(customers(), "-o", "m.json", *options, code=code)
    assert message in error
    assert error.count("\n") == 1
    assert Path("m.json").read_text() == "old"


def test_no_rows(train, mltool):
    assert "has no rows" in train(customers(0), code=3)
    assert "no such file" in mltool("train", "absent.csv", "-t", "y", code=3).err


def test_algorithms(mltool):
    listed = {one["name"]: one for one in mltool("algorithms", "--json").json["algorithms"]}
    assert (listed["ridge"]["family"], listed["ridge"]["tasks"]) == ("linear", ["regression"])
    assert "learning_rate" in mltool("algorithms", "boosting").out
