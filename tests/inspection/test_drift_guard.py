"""`predict` stops on rows that cannot mean what training meant, and on no others."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

import mltool as api
from mltool.core.errors import DataError
from mltool.inspection.drift.meaning_changes import unit_change
from mltool.modelfile.profile import QUANTILES
from mltool.modelfile.stored import StoredModel
from mltool.tables.output import Output
from tests.helpers import write_rows

CITIES = {"New York": "NYC", "Sao Paulo": "SP", "Lagos": "LOS"}
SOURCES = {
    "amounts": lambda random, rows: random.lognormal(4, 1, rows).round(2),
    "long tail": lambda random, rows: random.lognormal(4, 1.5, rows).round(2),
    "zeros": lambda random, rows: random.lognormal(4, 1, rows) * (random.random(rows) < 0.5),
    "share": lambda random, rows: random.uniform(0.05, 0.95, rows),
    "celsius": lambda random, rows: random.normal(15, 8, rows).round(),
    "centred": lambda random, rows: random.normal(0, 1, rows),
}


def parcels(rows, seed=1):
    """`y` and `z` depend on the weight and the city; `noise` and `colour` say nothing."""
    random = np.random.default_rng(seed)
    weight, city = random.lognormal(3, 0.6, rows).round(1), random.choice(list(CITIES), rows)
    y = 2 * weight + 50 * (city == "Sao Paulo") + random.normal(0, 3, rows)
    noise, colour = random.uniform(1, 2, rows), random.choice(["red", "blue"], rows)
    return pd.DataFrame({"weight": weight, "city": city, "noise": noise, "colour": colour, "y": y, "z": 100 * noise})


def saved(frame, name="new.csv"):
    (frame.to_parquet if name.endswith(".parquet") else frame.to_csv)(name, index=False)
    return name


def in_grams(frame):
    return frame.assign(weight=frame.weight * 1000)


def renamed(frame):
    return frame.assign(city=frame.city.map(CITIES))


@pytest.fixture
def train(mltool):
    def run(*options, frame=None):
        data = saved(parcels(500, seed=0).drop(columns="z") if frame is None else frame, "train.csv")
        mltool("train", data, *(options or ("-t", "y", "-a", "boosting")), "-o", "m.json")
        return "m.json"

    return run


@pytest.mark.parametrize("algorithm", ["boosting", "linear", "knn"])
@pytest.mark.parametrize(("change", "column"), [(in_grams, "weight"), (renamed, "city")])
def test_another_unit_or_renamed_categories_stop_from_ten_rows_up(mltool, train, algorithm, change, column):
    model = train("-t", "y", "-a", algorithm)
    for data in saved(change(parcels(10))), saved(change(parcels(500)), "new.parquet"):
        stopped = mltool("predict", model, data, code=3)
        assert stopped.out == "" and f"'{column}'" in stopped.err and f"--allow-drift {column}" in stopped.err
    assert len(mltool("predict", model, "new.csv", "--allow-drift", column.upper()).out.splitlines()) == 11
    mltool("predict", model, saved(change(parcels(9))))
    mltool("evaluate", model, "new.parquet")


def test_each_column_is_allowed_by_name(mltool, train):
    model, data = train(), saved(renamed(in_grams(parcels(50))))
    assert "--allow-drift weight,city" in mltool("predict", model, data, code=3).err
    assert "--allow-drift city" in mltool("predict", model, data, "--allow-drift", "weight", code=3).err
    mltool("predict", model, data, "--allow-drift", "weight", "--allow-drift", "city")
    assert "Did you mean 'weight'" in mltool("predict", model, data, "--allow-drift", "wieght", code=2).err
    with pytest.raises(DataError, match="weight"):
        api.load(model).predict(in_grams(parcels(50)))
    with pytest.warns(UserWarning, match="far from those in training"):
        assert len(api.load(model).predict(in_grams(parcels(50)), allow_drift="weight")) == 50


def test_late_rows_replace_no_output_and_small_files_add_up(mltool, train):
    model = train()
    Path("scores.csv").write_text("yesterday")
    late = saved(pd.concat([parcels(30_000), in_grams(parcels(25_000))]))
    mltool("predict", model, late, "-o", "scores.csv", code=3)
    assert Path("scores.csv").read_text() == "yesterday"
    Path("days").mkdir()
    for day in range(4):
        saved(renamed(parcels(3, seed=day)), f"days/{day}.csv")
    assert mltool("predict", model, "days", code=3).out == ""


def test_columns_that_do_not_matter_only_warn(mltool, train):
    new = parcels(50).assign(noise=lambda frame: frame.noise * 1000, colour=["rouge", "bleu"] * 25)
    warning = mltool("predict", train(), saved(new)).err
    assert "'noise'" in warning and "'colour'" in warning
    assert "--allow-drift weight if" in mltool("predict", "m.json", saved(in_grams(new)), code=3).err


def test_a_column_may_matter_to_any_target_or_to_clusters_but_anomaly_models_never_stop(mltool, train):
    new = saved(parcels(50).assign(noise=lambda frame: frame.noise * 1000))
    mltool("predict", train("-t", "y,z", "-a", "linear", frame=parcels(500, seed=0)), new, code=3)
    mltool("predict", train("-a", "kmeans"), new, code=3)
    mltool("predict", train("-a", "isolation-forest"), new)


def test_segments_grids_and_one_new_value_go_on(mltool, train):
    model, many = train(), parcels(200).sort_values("weight")
    grid = parcels(20).assign(weight=np.linspace(60, 90, 20))
    for new in many[:10], many[-10:], grid, parcels(20).assign(city="Oslo"), parcels(20).assign(city=None):
        mltool("predict", model, saved(new))


def test_group_columns_expect_new_values(mltool, train):
    stored = StoredModel.read(train())
    stored._replace(model=replace(stored.model, group_columns=["city"])).save(Output("grouped.json"))
    mltool("predict", "grouped.json", saved(renamed(parcels(50))))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (range(1, 101), range(101, 301)),
        (range(1, 101), range(700, 720)),
        (range(1, 5), range(5, 13)),
        (range(2020, 2025), range(2025, 2035)),
        (np.linspace(0.5, 99.5, 100), np.linspace(100, 180, 20)),
        ([f"2024-Q{quarter}" for quarter in range(1, 5)], ["2025-Q1", "2025-Q2"]),
        (pd.date_range("2024-01-01", periods=100), pd.date_range("2031-01-01", periods=20)),
    ],
)
def test_columns_that_move_on_with_time_go_on(mltool, train, old, new):
    steps = np.arange(400) * len(old) // 400
    model = train("-t", "y", "-a", "linear", frame=pd.DataFrame({"when": np.array(old)[steps], "y": steps + 0.5}))
    mltool("predict", model, saved(pd.DataFrame({"when": np.repeat(new, 10)})))


def test_a_column_that_kept_bringing_new_categories_may_bring_more(mltool, train):
    old = parcels(500, seed=0).drop(columns="z")
    old.loc[:39, "city"] = [
        first + last for first in "BCDFG" for last in ("ay", "ee", "ix", "oo", "um", "al", "en", "or")
    ]
    mltool("predict", train(frame=old), saved(renamed(parcels(50))))


def test_a_smaller_unit_among_zeros_is_within_the_range_and_warns(mltool, train):
    def table(seed):
        return pd.DataFrame({"cents": 100 * SOURCES["zeros"](np.random.default_rng(seed), 300)}).eval("y = cents / 7")

    model = train("-t", "y", "-a", "linear", frame=table(0))
    assert mltool("predict", model, saved(table(1))).err == ""
    assert "far from those in training" in mltool("predict", model, saved(table(1) / 100)).err


@pytest.mark.parametrize(
    ("source", "factor", "offset"),
    [
        ("amounts", 100, 0),
        ("amounts", 0.01, 0),
        ("long tail", 100, 0),
        ("long tail", 0.01, 0),
        ("zeros", 100, 0),
        ("share", 100, 0),
        ("share", 0.01, 0),
        ("celsius", 1.8, 32),
        ("centred", 1000, 0),
    ],
)
def test_changes_of_unit_are_found_and_fresh_rows_pass(source, factor, offset):
    for seed in range(20):
        old, new = np.split(SOURCES[source](np.random.default_rng(seed), 550), [500])
        quantiles = np.quantile(old, np.linspace(0, 1, QUANTILES + 1), method="lower")
        assert unit_change(new * factor + offset, quantiles, 500)
        assert not any(unit_change(part, quantiles, 500) for part in (new, np.sort(new)[:10], np.sort(new)[-10:]))


def test_categories_that_kept_turning_over_in_training_may_be_new(mltool):
    def campaigns(name, titles):
        rows = [[title, row % 7, len(title) * 10 + row % 3] for title in titles for row in range(40)]
        return write_rows(name, [["campaign", "x", "y"], *rows])

    titles = ["winter", "easter sale", "may", "summer nights", "back to school", "harvest", "fog", "christmas"]
    today = campaigns("today.csv", ["new year", "valentine"])
    mltool("train", campaigns("train.csv", titles), "-t", "y", "-a", "ridge", "-o", "model.json")
    mltool("predict", "model.json", today)
    mltool("train", campaigns("train.csv", sorted(titles)), "-t", "y", "-a", "ridge", "-o", "model.json")
    mltool("predict", "model.json", today, code=3)


def test_a_column_that_is_nearly_always_zero_gets_no_warning(mltool):
    def houses(rows, pools):
        return [
            ["pool", "area", "y"],
            *([pools.get(row, 0), row * 7 % 41, row * 7 % 41 + row % 5] for row in range(rows)),
        ]

    mltool("train", write_rows("old.csv", houses(300, {7: 200})), "-t", "y", "-a", "ridge", "-o", "model.json")
    new = write_rows("new.csv", houses(200, {row: 300 + row for row in range(0, 200, 25)}))
    assert mltool("predict", "model.json", new).err == ""
