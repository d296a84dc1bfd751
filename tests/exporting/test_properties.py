"""Awkward names, values and formulas give the same predictions in every engine."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import sqlglot
from hypothesis import given, settings
from hypothesis import strategies as st

import mltool
from tests.exporting.tables import assert_matches, mixed_table

pytestmark = pytest.mark.filterwarnings("ignore::mltool.MltoolWarning")
PIECES = [
    "'",
    '"',
    "`",
    "\\",
    "{0}",
    "}",
    "%s",
    "?",
    ";--",
    "/*",
    "$1",
    ":a",
    "é",
    "東",
    "🙂",
    " ",
    ".",
    "_",
    "[",
    "v1",
]
awkward = st.lists(st.sampled_from(PIECES), min_size=1, max_size=5).map("".join)


@settings(max_examples=8)
@given(st.lists(awkward, min_size=8, max_size=8))
def test_names_and_categories_stay_text(engine, texts):
    number, category, *others = (f"{letter}{text}z" for letter, text in zip("abcdefgh", texts, strict=True))
    codes = np.arange(90) % 3
    table = pd.DataFrame({number: np.arange(90) % 7, category: np.array(others[:3])[codes]})
    table["y"] = np.array(others[3:])[codes]
    model = mltool.train(table, "y", "logistic", allow_leak=[category], threads=1)
    assert_matches(model, table, engine)


@pytest.mark.parametrize(("dialect", "name"), [("bigquery", "it's é -- 1"), ("snowflake", "".join(PIECES))])
def test_they_stay_text_in_the_dialects_that_are_only_parsed(tmp_path, dialect, name):
    categories = [f"a{piece}z{index}" for index, piece in enumerate(PIECES)]
    model = mltool.train(pd.DataFrame({name: categories * 3, "y": np.arange(60) / 7}), "y", "ridge", threads=1)
    model.export(tmp_path / "model.sql", dialect=dialect, table=f"sales.{name}")
    [query] = sqlglot.parse((tmp_path / "model.sql").read_text(), dialect)
    assert name in {column.name for column in query.find_all(sqlglot.exp.Column)}
    assert set(categories) <= {literal.name for literal in query.find_all(sqlglot.exp.Literal)}
    with pytest.raises(mltool.MltoolError, match="a BigQuery name cannot"):
        model.export(tmp_path / "model.sql", dialect="bigquery", table="t", keep=["a`b"])


@pytest.mark.parametrize("algorithm", ["tree", "boosting"])
@pytest.mark.parametrize("scale", [1e-30, 1, 1e40])
def test_values_on_and_beside_a_threshold(engine, algorithm, scale):
    x = np.random.default_rng(0).normal(size=300) * scale
    model = mltool.train(pd.DataFrame({"x": x, "y": np.sin(5 * x / scale)}), "y", algorithm, threads=1)
    trees = model.stored.model.fitted.model.trees
    thresholds = np.unique(trees.thresholds[trees.lefts > 0])
    assert len(thresholds) > 10
    values = np.concatenate([thresholds, np.nextafter(thresholds, np.inf), np.nextafter(thresholds, -np.inf)])
    assert_matches(model, pd.DataFrame({"x": [*values, np.nan, np.inf, -np.inf]}), engine)


def test_every_day_of_the_calendar(engine):
    random = np.random.default_rng(0)
    times = pd.to_datetime(random.integers(0, 10**9, 600), unit="s")
    model = mltool.train(pd.DataFrame({"when": times, "y": random.normal(size=600)}), "y", "linear", threads=1)
    midnights = [pd.date_range(f"{year}-12-25", periods=440) for year in (1899, 1969, 1999, 2023, 2099)]
    days = pd.Series(np.concatenate(midnights)).astype("datetime64[ms]")
    assert_matches(model, pd.DataFrame({"when": pd.concat([days, days - pd.Timedelta("1s")])}), engine)


FORMULAS = [
    *("a / b", "min(a / b, 2)", "max(a, b) - 1 / (1 / a)", "a / b - b / a > 1", "a / b - a / b", "1 / 0 + a", "2"),
    *("a ** b", "a ** 2 + b ** 0.5", "sqrt(a) + hypot(a, b)", "exp(-abs(a)) + exp(b)", "sin(a / b) * cos(b)"),
    *("log(a)", "max(log(a), -3)", "floor(log10(abs(a))) + log2(b)", "log1p(a)", "sign(a) * ceil(b) + round(a)"),
    *("a // 2 + b % 3", "a if b else -a", "1 if a > b else 0", "a != b", "a == 0 or not b", "0 < a <= b and gap(b)"),
    *("a in (1, 3)", "c == 'RED'", "c not in ('red', '') and a", "d >= '2020-01-03'", "d - e"),
]


@cache
def model_of_formulas():
    """Each formula has a coefficient of its own, and a missing indicator."""
    numbers = [-2.5, -1, 0, 0.5, 1, 1.5, 3, 8, np.nan]
    table = pd.DataFrame([(a, b) for a in (*numbers, 1000) for b in numbers], columns=["a", "b"])
    table["c"] = np.resize(["red", "blue", None, "green"], len(table))
    table["d"] = pd.to_datetime(np.resize(["2020-01-01 06:00", "2020-01-03 00:00", None], len(table)))
    table["e"] = pd.to_datetime(np.resize(["2019-05-01", "2020-01-02"], len(table)))
    table["y"] = np.random.default_rng(0).normal(size=len(table))
    derive = {f"f{index}": formula for index, formula in enumerate(FORMULAS)}
    return mltool.train(table, "y", "ridge", derive=derive, settings={"penalty": 1}, threads=1), table


def test_formulas_with_undefined_and_missing_values(engine):
    assert_matches(*model_of_formulas(), engine)


@pytest.mark.parametrize(
    ("algorithm", "classes", "options"),
    [
        ("boosting", 2, {"threshold": 0.2, "positive": "1st"}),
        ("boosting", 0, {"settings": {"categories": "means", "trees": 20}}),
        ("ridge", 0, {"log_target": True}),
        ("glm", 0, {"exposure": "years"}),
        ("boosting", 0, {"exposure": "years", "monotone": {"size": "up"}}),
        ("linear", 0, {"target": ["y", "years"]}),
        ("logistic", 2, {"derive": {"is_ticked": "ticked == 'x'"}}),
    ],
)
def test_the_options_of_training(engine, algorithm, classes, options):
    train, new = (mixed_table(classes, seed=seed).assign(years=np.arange(240) % 5 + 0.5) for seed in (0, 1))
    if not classes:
        train["y"] = train.y.clip(0)
    assert_matches(mltool.train(train, algorithm=algorithm, threads=1, **{"target": "y", **options}), new, engine)


def test_splits_by_sets_that_differ_only_in_where_a_missing_value_goes(engine):
    random = np.random.default_rng(0)
    table = pd.DataFrame({name: random.choice([*"abcdefghijklmnop"], 600) for name in ("p", "q")})
    table = table.mask(random.random(table.shape) < 0.1).assign(y=random.random(600) < 0.05)
    model = mltool.train(table, "y", "extra-trees", settings={"trees": 40}, threads=1)
    assert_matches(model, table.mask(random.random(table.shape) < 0.4), engine)


def table_to_engineer(seed):
    random = np.random.default_rng(seed)
    rows = 2500
    table = pd.DataFrame({"a": random.uniform(1, 9, rows), "b": random.uniform(1, 9, rows)})
    table["code"] = random.integers(-3 * seed, 200 + 3 * seed, rows) * 7.0
    first, second = random.integers(14 + seed, size=(2, rows))
    table["first"], table["second"] = [f"kind {one}" for one in first], second
    table["name"] = [f"model {number}" for number in random.geometric(0.03, rows)]
    effects = np.random.default_rng(0).normal(size=(2, 2000))
    table["y"] = (
        5 * np.sin(3 * (table.a - table.b))
        + 3 * (table.a / table.b > 1.5)
        + effects[0, table.code.astype(int)]
        + effects[1, 20 * first + second]
    )
    table["y"] += table.name.str.endswith("1")
    if seed:
        table.loc[:9, "b"] = 0
        table = table.mask(random.random(table.shape) < 0.05)
    return table


@cache
def model_of_engineered_features():
    return mltool.train(table_to_engineer(0), "y", "boosting", settings={"trees": 40}, threads=1)


def test_the_engineered_features_of_boosting(engine):
    model = model_of_engineered_features()
    encoder = model.stored.model.fitted.encoder
    assert encoder.strings.columns and encoder.formulas and {len(one.sources) for one in encoder.codes} == {1, 2}
    assert_matches(model, table_to_engineer(1)[:500], engine)


@pytest.mark.parametrize("labels", [[False, True], [3, 7], [0.5, 1.5]])
def test_labels_keep_their_type(engine, labels):
    table = mixed_table(2).assign(y=lambda table: np.where(table.y == "1st", *labels))
    assert_matches(mltool.train(table, "y", "lda", task="classification", threads=1), table, engine)


def test_a_tree_deeper_than_any_engine_nests(engine):
    table = pd.DataFrame({"x": np.arange(150) / 2, "y": 1.7 ** np.arange(150) % 1e9 * (-1) ** np.arange(150)})
    assert_matches(mltool.train(table, "y", "extra-trees", settings={"trees": 3}, threads=1), table, engine)
