import json
import sys
from pathlib import Path
from subprocess import run

import numpy as np
import pandas as pd
import pytest

import mltool as api
from mltool.algorithms.forecasting.lagged import LaggedRegression
from tests.helpers import ROOT, SAMPLES, read_rows, rows_of, write, write_rows

SALES = ["forecast", SAMPLES / "sales.csv", "-t", "units", "--time", "day", "--series", "store", "--horizon", 7]
PLAIN = ["forecast", "data.csv", "-t", "y", "--time", "t"]


def table(**series):
    rows = [[name, time, value] for name, values in series.items() for time, value in enumerate(values, 1)]
    return write_rows("data.csv", [["s", "t", "y"], *rows])


def test_a_cron_job_writes_its_files_in_silence_whatever_the_order_of_rows(mltool):
    done = mltool(*SALES, "-o", "next.csv", "--model", "model.json", "--quiet")
    rows = read_rows("next.csv")
    assert (done.out, done.err, len(rows)) == ("", "", 22)
    assert (rows[0], rows[8][:2]) == (["store", "day", "forecast", "lower", "upper"], ["market", "2025-07-01"])
    [_, market, _] = json.loads(Path("model.json").read_text())["series"]
    assert sum(member["weight"] for member in market["parameters"]["members"]) == pytest.approx(1)

    header, *sales = read_rows(SAMPLES / "sales.csv")
    write_rows("shuffled.csv", [header, *np.random.default_rng(0).permutation(sales)], delimiter=";")
    assert rows_of(mltool("forecast", "shuffled.csv", *SALES[2:], "-o", "-", "--threads", 1).out) == rows


def test_the_report_shows_what_was_inferred(mltool):
    shown = mltool(*SALES, "--backtest", 1, "-a", "ets").out
    parts = ("Step: 1 day. Season: 7", "ETS(", "seasonal naive", "90% prediction interval", "2025-07-07")
    assert all(part in shown for part in parts)


def test_other_commands_explain_a_forecast_model(mltool):
    mltool(*SALES, "-a", "theta", "--model", "model.json")
    for command in ("predict", "evaluate", "drift"):
        assert "Run `mltool forecast`" in mltool(command, "model.json", SAMPLES / "sales.csv", code=3).err
    assert "theta x season[7]" in mltool("inspect", "model.json").out


def test_the_backtest_by_hand(mltool):
    table(a=[1, 3, 2, 6, 4, 8, 5, 9])
    report = mltool(*PLAIN, "--horizon", 2, "--backtest", 2, "--period", 2, "-a", "naive", "--json").json
    assert report["metrics"]["mase"] == pytest.approx((2 / 2 + 2 / 2) / 2)
    assert report["metrics"]["smape"] == pytest.approx(200 * (2 / 10 + 2 / 14 + 3 / 13 + 1 / 17) / 4)
    assert report["baseline"]["mase"] == pytest.approx((2 / 2 + 1 / 2) / 2)


def test_an_imputed_value_takes_nothing_from_the_future_and_is_not_scored(mltool):
    table(a=[1, 2, 3, "", 100, "", 100])
    options = ["--horizon", 3, "--backtest", 1, "--fill", "interpolate", "-a", "naive", "--json"]
    assert mltool(*PLAIN, *options).json["metrics"]["mae"] == 97


def test_a_global_model_sees_no_series_past_the_origin(mltool, monkeypatch):
    latest, forecast = [], LaggedRegression.forecast
    monkeypatch.setattr(
        LaggedRegression,
        "forecast",
        lambda self, series, *rest: latest.append([one.values[-1] for one in series]) or forecast(self, series, *rest),
    )
    table(long=range(1, 61), short=range(1, 53))
    mltool(*PLAIN, "--series", "s", "--horizon", 5, "--backtest", 2, "-a", "lagged")
    assert latest == [[55, 52], [50, 50], [60, 52]]


def test_a_failed_requirement_leaves_the_old_file(mltool):
    write("next.csv", "old")
    assert "mase is" in mltool(*SALES, "-a", "naive", "--require", "mase<baseline_mase", "-o", "next.csv", code=4).err
    assert Path("next.csv").read_text() == "old"
    mltool(*SALES, "-a", "ets", "--require", "mase<baseline_mase and coverage>0.7")


@pytest.mark.parametrize(
    ("fill", "season"), [("zero,sum", [8, 0, 10]), ("previous,last", [6, 6, 10]), ("mean,interpolate", [4, 7, 10])]
)
def test_fill(mltool, fill, season):
    write("data.csv", "t,y\n1,1\n2,1\n3,2\n3,6\n5,10\n")
    report = mltool(*PLAIN, "--horizon", 3, "--period", 3, "-a", "seasonal-naive", "--fill", fill, "--json").json
    assert [row["forecast"] for row in report["forecasts"]] == season


def test_fallbacks_are_noted_and_each_follows_its_own_end(mltool):
    table(s1=[5], s2=[3] * 20, s10=[0, 0, 4, 0, 0, 0, 0, 1, 0, 0, 0, 0], s11=["", *range(18), ""], s12=["", ""])
    options = [*PLAIN, "--series", "s", "--horizon", 1, "--json"]
    report = mltool(*options).json
    found = [(row["s"], row["t"], round(row["forecast"], 1)) for row in report["forecasts"]]
    assert found == [("s1", "2", 5), ("s2", "21", 3), ("s10", "13", 0.4), ("s11", "20", 18)]
    assert all(word in str(report["notes"]) for word in ("fewer than 8", "one value", "mostly zeros", "end before"))
    assert "no values: 's12'" in mltool(*options, "--strict", code=3).err
    assert {row["t"] for row in mltool(*options, "--fill", "zero").json["forecasts"]} == {"21"}


def test_wide_tables_and_tables_with_no_times(mltool):
    write("data.csv", "item,Nov 2024,Dec 2024\nb,1,2\na,3,\n")
    done = mltool("forecast", "data.csv", "--wide", "--header", "--series", "item", "--horizon", 1, "-o", "-")
    assert [row[:3] for row in rows_of(done.out)[1:]] == [["b", "Jan 2025", "2"], ["a", "Dec 2024", "3"]]
    write("data.csv", "y\n4\n6\n")
    assert rows_of(mltool("forecast", "data.csv", "-t", "y", "--horizon", 1, "-o", "-").out)[1][:2] == ["3", "6"]


def test_lagged_takes_other_regressors(mltool):
    options = ["-a", "lagged", "-s", "regressor=boosting", "-s", "regressor_settings=trees=9,early_stopping=false"]
    assert mltool(*SALES, *options, "--json").json["series"][0]["form"] == "log boosting on 15 lags"


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        (["--horizon", 0], 2, "--horizon"),
        (["--interval", 90], 2, "such as 0.9"),
        (["--fill", "zeros"], 2, "Did you mean 'zero'"),
        (["--fill", "sum,mean"], 2, "only one of"),
        (["--period", "week"], 2, "number of steps"),
        (["--require", "auc>0.5"], 2, "no 'auc'"),
        (["-a", "ridge"], 2, "another job"),
        (["-a", "lagged", "-s", "regressor=logistic"], 2, "not a regressor"),
        (["-o", "a.csv", "--model", "a.csv"], 2, "same file"),
        (["--series", "unit"], 3, "Did you mean 'units'"),
        (["--where", "units<0"], 3, "no rows"),
        (["--horizon", 400, "--backtest", 1], 3, "long enough"),
    ],
)
def test_mistakes(mltool, options, code, message):
    assert message in mltool(*SALES, *options, code=code).err


def test_the_default_path_needs_neither_pandas_nor_scipy():
    check = "import sys; from mltool.cli.main import execute; execute(sys.argv[1:]); print(*sys.modules)"
    done = run([sys.executable, "-c", check, *map(str, SALES)], cwd=ROOT, capture_output=True, text=True, check=True)
    assert "2025-07-01" in done.stdout
    assert not {"pandas", "scipy"} & set(done.stdout.split())


def test_python_gives_the_same_forecasts_with_typed_times(mltool):
    sales = pd.read_csv(SAMPLES / "sales.csv", parse_dates=["day"], index_col="day")
    found = api.forecast(sales, "units", "theta", series="store", horizon=7, period=np.int64(7), backtest=1)
    report = mltool(*SALES, "-a", "theta", "--backtest", 1, "--json").json
    assert found.forecast.tolist() == [row["forecast"] for row in report["forecasts"]]
    assert (found.day[0], found.attrs["report"]["metrics"]) == (pd.Timestamp("2025-07-01"), report["metrics"])


@pytest.mark.parametrize(("algorithm", "smape", "mase"), [("naive", 43.003, 11.608), ("seasonal-naive", 13.912, 1.193)])
def test_the_published_figures_for_m4_hourly(mltool, public_data, algorithm, smape, mase):
    past, future = (read_rows(public_data / f"series/M4-Hourly-{part}.csv") for part in ("train", "test"))
    rows = [[*filter(None, before), *after[1:]] for before, after in zip(past[1:], future[1:], strict=True)]
    write_rows("m4.csv", [[f"V{number}" for number in range(1009)], *(row + [""] * (1009 - len(row)) for row in rows)])
    options = ["--wide", "--series", "V0", "--horizon", 48, "--backtest", 1, "-a", algorithm, "-o", "out.csv", "--json"]
    metrics = mltool("forecast", "m4.csv", *options).json["metrics"]
    assert (metrics["smape"], metrics["mase"]) == pytest.approx((smape, mase), abs=5e-4)
