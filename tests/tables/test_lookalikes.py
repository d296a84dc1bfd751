"""Cells that look like numbers or times of one kind, and may be another."""

import pyarrow as pa
import pytest
from pyarrow import parquet

from tests.helpers import read_rows, rows_of, write, write_rows

FRACTIONS = [f"{n}.5" for n in range(30)]


def table(cells, name="v", path="a.csv", delimiter=","):
    return write_rows(
        path, [[name, "y"], *([cell, n % 7 * 3 + n] for n, cell in enumerate(cells))], delimiter=delimiter
    )


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("seat", [f"{row}{seat}" for row in range(1, 9) for seat in "BK"]),
        ("size", ["3M", "6M", "9M", "2T", "3T"]),
        ("shoe", ["7M", "7.5M", "8", "9"]),
        ("race", ["5K", "10K", "42"]),
        ("race", ["400m", "1500m", "5k", "10k"]),
        ("score", ["25:31", "19:22", "30:30"]),
        ("verse", ["3:16", "11:35"]),
        ("timestamp", ["12000", "25000", "48000"]),
    ],
)
def test_honest_columns_stay_as_typed(mltool, name, cells):
    mltool("clean", table(cells * 5, name), "-o", "b.csv")
    assert [row[0] for row in read_rows("b.csv")[1:]] == cells * 5


@pytest.mark.parametrize(("usual", "other"), [("kg", "lb"), ("MW", "mW")])
def test_one_cell_in_a_second_unit_stops(mltool, usual, other):
    path = table([f"{cell} {usual}" for cell in FRACTIONS] + [f"1.2 {other}"])
    assert f"'1.2 {other}'" in mltool("clean", path, code=3).err


def test_an_unknown_suffix_is_never_read_as_the_usual_unit(mltool):
    prices = [f"{cell} Lakh" for cell in FRACTIONS]
    one = table([*prices, "1.2 Cr"])
    assert "'1.2 Cr'" in mltool("clean", one, "-o", "b.csv").err
    assert read_rows("b.csv")[-1][0] == ""
    assert "'1.2 Cr'" in mltool("train", one, "-t", "v", "-a", "baseline", code=3).err
    assert "'1.2 Cr'" in mltool("clean", table([*prices, "1.2 Cr", "2.5 Cr"]), code=3).err


def test_short_typed_durations_are_not_taken_for_hours(mltool):
    parquet.write_table(pa.table({"latency": pa.array(range(1, 31), pa.duration("us"))}), "a.parquet")
    mltool("clean", "a.parquet", "-o", "b.csv")
    assert [float(row[0]) for row in read_rows("b.csv")[1:]] == pytest.approx([n / 1e6 for n in range(1, 31)])


@pytest.mark.parametrize("cell", ["1.2 Cr", "12lb", "Rs 500"])
def test_a_target_with_a_unit_is_never_missing(mltool, cell):
    train = ("train", table([*FRACTIONS, cell]), "-t", "v", "-a", "baseline", "--json")
    assert "--relabel" in mltool(*train, code=3).err
    assert mltool(*train, "--relabel", f"{cell}=50").json["rows"] == 31
    assert mltool(*train, "--na", cell).json["rows"] == 30


@pytest.mark.parametrize("rows", [150, 100_000])
def test_a_late_small_count_proves_thousands(mltool, rows):
    cells = ["1,395", "12,400"] * rows + ["953"]
    mltool("clean", table(cells), "-o", "b.csv")
    assert {row[0] for row in read_rows("b.csv")[1:]} == {"1395", "12400", "953"}
    assert "--decimal" in mltool("clean", table(cells, delimiter=";"), code=3).err


def test_where_does_not_guess_what_two_parts_mean(mltool):
    where = ("clean", table(["5:47", "2:10", "7:05"]), "--where", "v > 400")
    assert "--type v=number:m:ss" in mltool(*where, code=3).err
    assert len(rows_of(mltool(*where, "--type", "v=number:m:ss").out)) == 2
    assert len(rows_of(mltool(*where, "--type", "v=number:h:mm").out)) == 4


def test_where_stops_if_a_suffix_changes_meaning(mltool):
    thousands = "".join(f"{n}K,{'a' * 50}\n" for n in range(100, 1000))
    write("a.csv", "v,w\n" + thousands * 30 + "1.5M,b\n")
    assert "Clean it first" in mltool("clean", "a.csv", "--where", "v > 500000", code=3).err
    mltool("clean", "a.csv", "-o", "b.csv")
    assert len(rows_of(mltool("clean", "b.csv", "--where", "v > 998000").out)) == 32


def test_a_bare_hour_is_not_seconds(mltool):
    mltool("train", table([f"{hour:02}:30" for hour in range(24)]), "-t", "y", "-a", "linear", "-o", "m.json")

    def predict(cell, *options, code=0):
        return mltool("predict", "m.json", table([cell], path="b.csv"), *options, code=code)

    assert predict("27000").out == predict("7:30").out
    for cell in ("7", "730", "0.3125"):
        assert "--type v=number" in predict(cell, code=3).err
    assert predict("1800", "--type", "v=number").out == predict("0:30").out
