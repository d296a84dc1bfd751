"""Totals, and their reconciliation against dense least squares."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import lsq_linear

import mltool as api
from mltool.core.errors import DataError, UsageError
from mltool.jobs.forecast.reconciliation import reconcile

KEYS = ["state", "city", "item"]


def sales():
    random = np.random.default_rng(0)
    places = [("north", "a"), ("north", "b"), ("south", "c")]
    rows = [
        (*place, item, day, random.poisson(rate * (1 + day % 7)))
        for place, (item, rate) in product(places, [(1, 0.05), (2, 9)])
        for day in range(10 * (place[1] == "c"), 40)
    ]
    return pd.DataFrame(rows, columns=[*KEYS, "day", "y"])


def forecast(table, algorithm="theta", **more):
    return api.forecast(table, "y", algorithm, time="day", series=KEYS, horizon=7, period=7, totals=True, **more)


@pytest.mark.parametrize("seed", range(20))
def test_reconciliation_is_bounded_weighted_least_squares(seed):
    random = np.random.default_rng(seed)
    stores, items = random.integers(2, 7, 2)
    count = stores * items
    summing = np.vstack([np.kron(np.eye(stores), np.ones(items)), np.tile(np.eye(items), stores), np.ones(count)])
    full = np.vstack([np.eye(count), summing])
    base = random.exponential(size=(len(full), 4)) ** 3 * np.where(random.random((len(full), 4)) < 0.1, -1, 1)
    variances = np.exp(random.normal(0, 3, len(full)))
    found = reconcile(sparse.csr_array(summing), base, variances)
    weights = variances[:, None] ** -0.5
    for step, wanted in enumerate((base * weights).T):
        bounds = np.where(base[:count, step] >= 0, 0, -np.inf), np.inf
        expected = lsq_linear(full * weights, wanted, bounds, "bvls", tol=1e-14).x
        np.testing.assert_allclose(found[:, step], full @ expected, atol=1e-6)


def test_forecasts_that_are_certain_stay():
    summing = sparse.csr_array(np.ones((1, 2)))
    found = reconcile(summing, np.array([[3.0], [4], [10]]), np.array([0.0, 1, 0]))
    np.testing.assert_allclose(found.ravel(), [3, 7, 10])
    np.testing.assert_allclose(reconcile(summing, np.array([[3.0], [4], [7]]), np.zeros(3)).ravel(), [3, 4, 7])


def test_every_level_adds_up_and_none_is_negative():
    found = forecast(sales())
    is_summed = found[KEYS] == "(all)"
    bottom = found[~is_summed.any(axis=1)]
    levels = {tuple(key for key in KEYS if not summed[key]) for _, summed in is_summed.drop_duplicates().iterrows()}
    # A city is in one state, so it gets no second total over the states.
    assert levels == {tuple(KEYS), ("state", "city"), ("state", "item"), ("state",), ("item",), ()}
    for level in levels:
        rows = found[(is_summed == [key not in level for key in KEYS]).all(axis=1)].set_index([*level, "day"])
        pd.testing.assert_series_equal(rows.forecast.sort_index(), bottom.groupby([*level, "day"]).forecast.sum())
    assert (found.lower >= 0).all() and found.forecast.between(found.lower, found.upper).all()


def test_forecasts_that_already_add_up_are_kept_and_totals_do_not_count_in_the_metrics():
    table = sales()
    found = forecast(table, "seasonal-naive", backtest=1)
    np.testing.assert_allclose(found.forecast[-7:], table.groupby("day").y.sum()[-7:])
    plain = api.forecast(table, "y", "seasonal-naive", time="day", series=KEYS, horizon=7, period=7, backtest=1)
    assert found.attrs["report"]["metrics"] == pytest.approx(plain.attrs["report"]["metrics"])


def test_mistakes():
    table = sales()
    with pytest.raises(DataError, match="'south / c / 2' ends at 38"):
        forecast(table[:-1])
    forecast(table[:-1], fill="zero")
    with pytest.raises(DataError, match=r"already has '\(all\)'"):
        forecast(table.replace("south", "(all)"))
    with pytest.raises(UsageError, match="needs series="):
        api.forecast(table, "y", time="day", horizon=1, totals=True)
