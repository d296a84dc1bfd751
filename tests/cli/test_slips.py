"""Input that would otherwise give a wrong result without a word."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.helpers import customers, rows_of, write, write_rows


def table(name, scale=1.0):
    x = np.random.default_rng(0).random(60)
    rows = [[45_000 + row, one, scale * (one + row % 3)] for row, one in enumerate(x)]
    return write_rows("data.csv", [[name, "x", "y"], *rows])


@pytest.mark.parametrize("twice", [["-t", "x"], ["--where", "x>0.1", "--where", "x<0.9"]])
def test_a_second_column_or_condition_does_not_replace_the_first(mltool, twice):
    assert "only once" in mltool("train", table("n"), "-t", "y", *twice, code=2).err


def test_a_target_too_small_to_square_is_refused(mltool):
    assert "smaller unit" in mltool("train", table("n", 1e-200), "-t", "y", code=3).err


def test_coefficients_are_on_the_positive_class(mltool):
    write_rows("data.csv", [["x", "y"], *([x % 10, "bad" if x % 10 + x % 3 > 7 else "good"] for x in range(90))])
    for positive, sign in (("bad", 1), ("good", -1)):
        report = mltool("train", "data.csv", "-t", "y", "-a", "logistic", "--positive", positive).out
        [line] = [line for line in report.split(f"log odds of {positive}")[1].splitlines() if line.startswith("x ")]
        coefficient, odds_ratio = map(float, line.replace(",", "").split()[1:])
        assert np.sign(coefficient) == np.sign(odds_ratio - 1) == sign


def test_ranges_of_a_slice_have_short_names(mltool):
    mltool("train", table("n"), "-t", "y", "-a", "ridge", "-o", "model.json")
    slices = mltool("evaluate", "model.json", "data.csv", "--by", "x", "--json").json["slices"]
    x = np.sort(pd.read_csv("data.csv").x)
    assert slices[1]["value"] == f"{x[12]:.4g} to {x[23]:.4g}"


def test_periods_in_parquet_are_dates(mltool):
    pd.DataFrame({"month": pd.period_range("2020-01", periods=30, freq="M"), "y": range(30)}).to_parquet("in.parquet")
    arguments = "forecast in.parquet -t y --time month --horizon 1 -a naive -q -o -"
    # In a process that has not loaded pandas.
    done = subprocess.run([sys.executable, "-m", "mltool", *arguments.split()], capture_output=True, text=True)
    assert done.stdout.splitlines()[1].startswith("2022-07-01,"), done.stderr
    mltool("split", "in.parquet", "--time", "month")
    assert pd.read_parquet("splits/test.parquet").month.iloc[-1] == pd.Period("2022-06")
    mltool("train", "in.parquet", "-t", "y", "-a", "ridge", "-o", "model.json")
    assert "\n2020-01," in mltool("predict", "model.json", "in.parquet", "--keep", "month").out


def test_a_mistyped_option_suggests_the_nearest(mltool):
    error = mltool("train", "data.csv", "--treshold", 0.3, code=2).err
    assert error == "error: there is no option '--treshold'. Did you mean '--threshold'?\n"


def test_explain_counts_the_labels_that_it_cannot_use(mltool, churn_model):
    today = pd.read_csv("today.csv")
    today.loc[:6, "churn"] = "maybe"
    today.to_csv("today.csv", index=False)
    assert "leaves out 7 rows" in mltool("explain", churn_model, "today.csv").err


def test_serial_numbers_among_dates_stop_the_job(mltool, churn_model):
    today = customers(60)
    for row in today[1:21]:
        row[4] = "45049"
    error = mltool("predict", churn_model, write_rows("t.csv", today), code=3).err
    assert "line 2: '45049' in column 'joined' looks like a spreadsheet's serial date" in error
    mltool("clean", "t.csv", code=3)


@pytest.mark.parametrize(
    ("command", "uses_it"),
    [
        ("train train.csv -t churn -a logistic --validation today.csv", True),
        ("compare today.csv -t churn -a logistic", True),
        ("evaluate model.json today.csv", True),
        ("explain model.json today.csv", True),
        ("inspect today.csv -t churn", True),
        ("clean today.csv -t churn -o out.csv", True),
        ("drift model.json today.csv", False),
        ("pca today.csv", False),
    ],
)
def test_a_relabel_that_matches_nothing_gets_a_warning(mltool, churn_model, command, uses_it):
    write("today.csv", Path("today.csv").read_text().replace(",yes", ",Left"))
    [warning] = mltool(*command.split(), "--relabel=left=yes", "--relabel=gone=yes", "--json").json["warnings"]
    assert "'gone'" in warning
    assert ("'left'" in warning) != uses_it


def test_forecast_relabels_its_target(mltool):
    forecast = ["forecast", write("s.csv", "y\n1\n2\n4\n3\nfull\n"), "-t", "y", "-a", "naive", "--horizon", 1, "-qo-"]
    done = mltool(*forecast, "--relabel=full=9")
    assert (rows_of(done.out)[1][1], done.err) == ("9", "")
    assert "did nothing for 'ful'" in mltool(*forecast, "--relabel=ful=9").err
