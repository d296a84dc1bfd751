"""Why a row is an anomaly, in `predict` and in the report of `train`."""

import numpy as np
import pandas as pd
import pytest

import mltool as api
from tests.fixtures.cases import DATA, SAVED
from tests.helpers import rows_of
from tests.orders import orders

pytestmark = pytest.mark.filterwarnings("ignore:.*(never saw|training had none)")


@pytest.fixture(scope="module")
def model():
    return api.train(orders(1000), algorithm="auto-anomaly")


def explained(model, count=3, **values):
    return model.predict(orders(1, seed=1).assign(**values), explain=count).iloc[0]


def bounds(usual):
    return [float(end) for end in usual.removesuffix(", given the other columns").split(" to ")]


@pytest.mark.parametrize("name", ["auto-anomaly", "isolation-forest", "ecod", "knn-distance", "autoencoder"])
def test_a_wild_value_is_named_beside_the_middle_nine_tenths(name):
    training = orders(400)
    detector = api.train(training, algorithm=name, settings={"epochs": 3} if name == "autoencoder" else {})
    row = explained(detector, amount=10**9)
    assert row.reason_1 == "amount=1000000000"
    assert bounds(row.usual_1) == pytest.approx(training.amount.quantile([0.05, 0.95], "lower").tolist(), abs=0.5)
    assert row.effect_1 == pytest.approx(row.prediction - explained(detector, amount=np.nan).prediction)


def test_a_wild_value_does_not_hide_a_new_category(model):
    row = explained(model, amount=10**9, pay="gift")
    assert (row.reason_1, row.reason_2, row.usual_2) == ("amount=1000000000", "pay=gift", "card or cash")
    assert pd.isna(row.reason_3)


def test_an_odd_combination_gets_the_values_that_would_fit(model):
    row = explained(model, height=185, weight=55, country="fr", currency="eur")
    usual = {row.reason_1: row.usual_1, row.reason_2: row.usual_2}
    assert usual["weight=55"].endswith("given the other columns") and 60 < bounds(usual["weight=55"])[0] < 85
    assert 155 < bounds(usual["height=185"])[1] < 180
    row = explained(model, country="fr", currency="yen")
    assert {row.reason_1, row.reason_2} == {"country=fr", "currency=yen"}


def test_the_report_gives_no_usual_value_as_the_reason_of_an_unflagged_row(mltool):
    pd.DataFrame(np.random.default_rng(0).integers(2, size=(300, 6))).add_prefix("x").to_csv("bits.csv", index=False)
    rows = mltool("train", "bits.csv", "-a", "auto-anomaly", "-o", "bits.json", "--json").json["anomalies"]
    assert len(rows) == 10 and not any(row["flagged"] or row["traits"] for row in rows)


def test_only_flagged_rows_have_reasons(model):
    new = orders(40, seed=2)
    assert model.predict(new, explain=1).reason_1.isna().all()
    found = model.predict(new, explain=1, threshold=0.25)
    assert 0 < found.anomaly.sum() < 40 and (found.reason_1.notna() == found.anomaly).all()


def test_a_wide_table_finds_its_odd_column():
    detector = api.train(orders(300, noise_columns=200), algorithm="isolation-forest")
    new = orders(1, seed=1, noise_columns=200).assign(noise150=500)
    assert detector.predict(new, explain=1).reason_1.tolist() == ["noise150=500"]


def test_a_forest_of_format_1_is_explained(mltool):
    command = ["predict", SAVED / "isolation-forest.anomaly.json", DATA / "today.csv", "--threshold", 0]
    plain, (header, *rows) = rows_of(mltool(*command).out), rows_of(mltool(*command, "--explain", 1).out)
    assert header[-3:] == ["reason_1", "effect_1", "usual_1"] and [row[:-3] for row in rows] == plain[1:]
    assert any(row[-3].startswith("spend=") for row in rows)


def test_the_report_gives_the_same_reasons(mltool):
    table = orders(500).assign(day=pd.date_range("2024-01-01", periods=500))
    table.loc[0, "amount"], table.loc[1, "pay"], table.loc[2, "day"] = 1e9, "gift", pd.Timestamp("1924-01-01")
    table.to_csv("t.csv", index=False)
    shown = mltool("train", "t.csv", "-a", "auto-anomaly").out
    assert "amount 1,000,000,000 (5" in shown and "pay=gift (card or cash)" in shown
    assert "day 1924-01-01 (2024-01-2" in shown


def test_clusters_have_no_reasons_and_anomalies_no_intervals(mltool):
    orders(50).to_csv("t.csv", index=False)
    mltool("train", "t.csv", "-a", "kmeans", "-o", "clusters.json")
    assert "anomalies" in mltool("predict", "clusters.json", "t.csv", "--explain", 1, code=2).err
    mltool("train", "t.csv", "-a", "ecod", "-o", "odd.json")
    mltool("predict", "odd.json", "t.csv", "--interval", 0.9, code=2)
    mltool("predict", "odd.json", "t.csv", "--explain", 0, code=2)
