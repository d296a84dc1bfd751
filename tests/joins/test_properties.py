"""Joined features equal brute force, and never depend on the future."""

import numpy as np
import pandas as pd
import pytest

import mltool
from tests.joins.shop import DAY, brute_force, shop
from tests.kernels.twins import exports_of, spy_on

pytestmark = pytest.mark.filterwarnings("ignore::mltool.MltoolWarning")


def spec(events, time="at"):
    return {"orders": {"data": events, "key": "customer", "time": time}}


@pytest.mark.parametrize(("seed", "unit"), [(0, "h"), (1, "D"), (2, "s"), (3, None), (4, "h"), (5, "D")])
def test_features_equal_brute_force(seed, unit):
    rows, events = shop(seed, customers=7, orders=[150, 25][seed // 4], cutoffs=2, unit=unit or "h")
    rows.loc[3, "customer"] = None
    options = {"join": spec(events), "as_of": "cutoff"} if unit else {"join": spec(events, "none")}
    table = mltool.clean(rows, **options).filter(like="orders.")
    assert table.shape[1] > (30 if unit else 9)
    own = [(events[events.customer == key], cutoff if unit else None) for key, cutoff, _ in rows.to_numpy()]
    for name, column in table.items():
        expected = [brute_force(name, *row, has_dates_only=unit == "D") for row in own]
        assert column.astype(object).where(column.notna(), np.nan).tolist() == pytest.approx(expected, nan_ok=True), (
            name
        )


def with_another_future(rows, events, random):
    """Events from their customers' last cutoffs on are removed, changed and added, some exactly at the cutoff."""
    last = rows.groupby("customer").cutoff.max()
    is_future = events["at"] >= events.customer.map(last)
    changed = events.assign(amount=events.amount.mask(is_future, 1e9), kind=events.kind.mask(is_future, "refund"))
    added = pd.DataFrame({"customer": last.index, "at": last.to_numpy(), "amount": -5.0, "kind": "farewell"})
    later = added.assign(at=added["at"] + random.integers(400) * DAY)
    return pd.concat([added, changed[~is_future | (random.random(len(events)) < 0.5)], later], ignore_index=True)


@pytest.mark.parametrize(("seed", "unit"), [(0, "h"), (1, "s"), (2, "h")])
def test_the_future_changes_no_model(seed, unit, tmp_path):
    rows, events = shop(seed, cutoffs=1 + seed, unit=unit)
    for name, orders in (("a", events), ("b", with_another_future(rows, events, np.random.default_rng(seed)))):
        mltool.train(rows, "y", "ridge", join=spec(orders), as_of="cutoff", output=tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


@pytest.mark.parametrize(("seed", "unit"), [(0, "h"), (1, "D"), (2, "s")])
def test_the_future_changes_no_prediction(seed, unit):
    """Not even where it is the past of another row of the same customer."""
    rows, events = shop(seed, cutoffs=3, unit=unit)
    model = mltool.train(rows, "y", "linear", join=spec(events), as_of="cutoff")
    before = model.predict(rows, join={"orders": events}).prediction
    assert before.nunique() > len(rows) / 2
    chosen = rows.drop_duplicates("customer")
    changed = with_another_future(chosen, events, np.random.default_rng(seed))
    after = model.predict(rows, join={"orders": changed}, allow_drift=[one["name"] for one in model.report["features"]])
    assert after.prediction[chosen.index].tolist() == before[chosen.index].tolist()
    assert after.prediction.tolist() != before.tolist()
    alone = model.predict(rows[7:8], join={"orders": events})
    assert alone.prediction[7] == pytest.approx(before[7], rel=1e-9)


def test_a_later_event_does_not_change_how_midnight_counts():
    rows, events = shop(unit="s")
    model = mltool.train(rows, "y", "linear", join=spec(events), as_of="cutoff")
    by_day = events.assign(at=events["at"].dt.floor("D"))
    with_later = pd.concat([by_day, events.nlargest(1, "at")])
    assert model.predict(rows, join={"orders": by_day}).equals(model.predict(rows, join={"orders": with_later}))


def test_a_huge_value_leaves_no_error_in_later_windows():
    days = pd.date_range("2023-01-01", periods=300)
    events = pd.DataFrame({"customer": 1, "at": days, "amount": [0.1] * 100 + [1e15] + [0.1] * 199})
    table = mltool.clean(pd.DataFrame({"customer": 1, "cutoff": days[100:]}), join=spec(events), as_of="cutoff")
    assert table["orders.amount.sum_30d"][40:].tolist() == pytest.approx([3.0] * 160, rel=1e-12)


def test_window_kernels(monkeypatch):
    rows, events = shop(customers=6, orders=60, cutoffs=3)
    mltool.clean(rows, join=spec(events), as_of="cutoff")  # So that the modules to spy in are loaded.
    called = spy_on(monkeypatch, "windows")
    mltool.clean(rows, join=spec(events), as_of="cutoff")
    assert called == exports_of("windows")
