"""The backtest's rows, its report and its page, and that it sees nothing after a cutoff."""

import base64
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mltool as api
from mltool.algorithms.registry import REGISTRY, load
from mltool.interfaces.forecaster import Forecaster
from tests.helpers import SAMPLES

SALES = ["forecast", SAMPLES / "sales.csv", "-t", "units", "--time", "day", "--series", "store", "--horizon", 7]
FORECASTERS = [name for name, entry in REGISTRY.items() if entry.family == "forecasting"]
DAYS = pd.date_range("2023-11-01", periods=75)
HORIZON = 5


@pytest.fixture(autouse=True)
def _in_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def demand(random):
    """Three series, one of them new and one intermittent, with missing days and with prices for the horizon."""
    parts = []
    for shop, start, level in (("old", 0, 50), ("new", 45, 20), ("rare", 0, 0.3)):
        days = DAYS[start:]
        price = random.uniform(1, 2, len(days))
        sold = random.poisson(level * (1 + days.day_of_week / 7) / price).astype(float)
        sold[[3, -2 * HORIZON - 1, *range(-HORIZON, 0)]] = np.nan
        parts.append(pd.DataFrame({"shop": shop, "day": days, "y": sold, "price": price}))
    return pd.concat(parts)


@pytest.mark.parametrize("algorithm", FORECASTERS)
@pytest.mark.parametrize(("seed", "fill", "totals"), [(0, "interpolate", True), (1, "zero", False)])
def test_no_value_after_a_cutoff_changes_its_forecast(algorithm, seed, fill, totals):
    random = np.random.default_rng(seed)
    options = {"time": "day", "series": "shop", "horizon": HORIZON, "fill": fill, "totals": totals, "quantiles": 0.8}
    if load(algorithm, Forecaster).uses_known:
        options |= {"known": "price", "holidays": "US"}

    def backtest(table):
        api.forecast(table, "y", algorithm, backtest=1, backtest_output="rows.parquet", **options)
        return pd.read_parquet("rows.parquet")

    table = demand(random)
    rows = backtest(table)
    cutoff = rows.cutoff[0]
    changed = table.assign(
        y=table.y.where(table.day <= cutoff, table.y + random.normal(0, 1000, len(table))),
        price=table.price.where(table.day <= rows.day.max(), 99),
    )
    after = backtest(changed)
    assert (after.actual != rows.actual).all()
    pd.testing.assert_frame_equal(after.drop(columns="actual"), rows.drop(columns="actual"), check_exact=True)


def test_a_backtest_is_the_forecast_that_would_have_been_made(mltool):
    options = ["-a", "lagged", "--totals", "--quantiles", "0.95,.5"]
    mltool(*SALES, *options, "--backtest", 2, "--backtest-output", "rows.csv")
    rows = pd.read_csv("rows.csv")
    assert " ".join(rows) == "store day cutoff horizon actual forecast lower upper quantile_0.5 quantile_0.95 baseline"
    cutoff = rows.cutoff.min()
    mltool(*SALES, *options, "--where", f"day <= '{cutoff}'", "-o", "then.csv")
    then = pd.read_csv("then.csv")
    pd.testing.assert_frame_equal(rows[rows.cutoff == cutoff][then.columns].reset_index(drop=True), then)


def test_the_report_agrees_with_the_rows(mltool):
    report = mltool(*SALES, "-a", "theta", "--backtest-output", "rows.csv", "--json").json
    rows = pd.read_csv("rows.csv").merge(pd.read_csv(SAMPLES / "sales.csv"))
    assert len(rows) == 3 * 3 * 7 and (rows.actual == rows.units).all()
    rows = rows.assign(bias=rows.forecast - rows.actual, wape=(rows.forecast - rows.actual).abs())
    rows["baseline_wape"] = (rows.baseline - rows.actual).abs()
    for metric in ("wape", "bias"):
        assert report["metrics"][metric] == pytest.approx(rows[metric].sum() / rows.actual.sum())
    for part, key, column in (("by_series", "name", "store"), ("by_horizon", "horizon", "horizon")):
        sums = rows.groupby(column)[["wape", "bias", "baseline_wape", "actual"]].sum()
        found = pd.DataFrame(report["backtest"][part]).set_index(key).sort_index()
        np.testing.assert_allclose(found[sums.columns[:3]], sums.iloc[:, :3].div(sums.actual, axis=0))
    worst = rows.groupby("store").wape.sum().idxmax()
    assert report["backtest"]["by_series"][0]["name"] == worst
    shown = mltool(*SALES, "-a", "theta", "--require", "wape < 0.5 and abs(bias) < 0.2").out
    assert re.search(rf"Worst series.*\n.*\n.*\n{worst} ", shown) and "Error by horizon" in shown


def test_quantiles_are_in_order_and_meet_the_interval():
    table = pd.read_csv(SAMPLES / "sales.csv")
    found = api.forecast(table, "units", "theta", time="day", series="store", horizon=7, quantiles=[0.05, 0.5, 0.99])
    np.testing.assert_allclose(found["quantile_0.05"], found.lower)
    assert (
        (found.lower < found["quantile_0.5"])
        & (found["quantile_0.5"] < found.upper)
        & (found.upper < found["quantile_0.99"])
    ).all()


@pytest.mark.parametrize("times", [DAYS[:30], range(30)])
@pytest.mark.parametrize("horizon", [1, 4])
def test_the_page_has_the_plots_and_shows_names_as_text(times, horizon):
    table = pd.DataFrame({"t": times, "s": "<script>$a$", "y": np.arange(30) % 4})
    api.forecast(table, "y", "naive", time="t", series="s", horizon=horizon, backtest=2, html="page.html")
    page = Path("page.html").read_text()
    image = base64.b64decode(re.search('base64,([^"]+)', page)[1]).decode()
    assert all(label in image for label in ("history", "backtest", "forecast", "90% prediction interval"))
    assert "<script>" not in page and "&lt;script&gt;$a$" in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--quantiles", "95"], "between 0 and 1"),
        (["--quantiles", "high"], "between 0 and 1"),
        (["--backtest-output", "rows.json"], "cannot write a table"),
        (["--backtest-output", "a.csv", "-o", "a.csv"], "same file"),
    ],
)
def test_mistakes(mltool, options, message):
    assert message in mltool(*SALES, *options, code=2).err
