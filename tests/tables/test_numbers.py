"""Numbers as people write them: multipliers, units, separators, flags, limits, and digits that are codes."""

import json

import numpy as np
import pyarrow as pa
import pytest

from mltool.tables.cells.cells import Cells
from mltool.tables.cells.codes import has_leading_zeros
from mltool.tables.cells.numbers import NumberSpec
from tests.helpers import read_rows, rows_of, write, write_rows

FRACTIONS = [f"{n}.5" for n in range(30)]


def table(path, cells, delimiter=","):
    rows = [[cell, n % 7 * 3 + n] for n, cell in enumerate(cells)]
    return write_rows(path, [["v", "y"], *rows], delimiter=delimiter)


@pytest.fixture
def cleaned(mltool):
    """Reads cells as one column. Returns its kind and its cleaned cells, or the error."""

    def read(cells, *options, code=0, delimiter=","):
        done = mltool("clean", table("in.csv", cells, delimiter), "--json", "-o", "out.csv", *options, code=code)
        return done.err if code else (done.json["columns"][0]["kind"], [row[0] for row in read_rows("out.csv")[1:]])

    return read


@pytest.fixture
def later(mltool):
    """Trains on a column, and returns a function that predicts for other cells."""

    def train(cells, *options, delimiter=","):
        mltool("train", table("a.csv", cells, delimiter), "-t", "y", "-a", "linear", "-o", "m.json", *options)

        def predict(cells, *options, code=0):
            done = mltool("predict", "m.json", table("b.csv", cells, delimiter), *options, code=code)
            return done.err if code else [row[-1] for row in rows_of(done.out)[1:]]

        return predict

    return train


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["4.1M", "102.4K", "2B"], ["4100000", "102400", "2000000000"]),
        (["$5K", "$12K", "($1.5K)"], ["5000", "12000", "-1500"]),
        (["950", "1.2k", "30k"], ["950", "1200", "30000"]),
        (["€1,5 bn", "€20 million"], ["1500000000", "20000000"]),
        (["$4", "5 USD", "US$6"], ["4", "5", "6"]),
        (["1,395", "953", "12,400"], ["1395", "953", "12400"]),
        (["1.5*", "2.5 [u]", "[c]", "3.5 (p)", "4.5 e", ": c", "7.5†"], ["1.5", "2.5", "", "3.5", "4.5", "", "7.5"]),
        (["..", "1", "..", "2", "...", ":", ".."], ["", "1", "", "2", "", "", ""]),
        (["<0.6", "0.7", "< 0.6", ">100", "≤0.2"], ["0.3", "0.7", "0.3", "100", "0.1"]),
        (["-05.2", "03.1", "12.4"], ["-5.2", "3.1", "12.4"]),
        (["1E3", "2E4"], ["1000", "20000"]),
        (["1 year", *(f"{n} years" for n in range(2, 20))], [str(n) for n in range(1, 20)]),
    ],
)
def test_numbers(cleaned, cells, values):
    assert cleaned(cells) == ("number", values)


@pytest.mark.parametrize(
    "cells",
    [
        ["007.1", "250.1", "250.10"],
        ["250.1", "042", "250.10", "V45.81"],
        ["12E12", "3E4", "7E2"],
        ["<=50K", ">50K"],
        ["1", "2", ">2"],
        ["1", "2", "2*"],
        ["12", "12B", "14", "14B"],
        [f"{row}{seat}" for row in range(1, 9) for seat in "ABKM"],
        [f"{day} {month}" for day in range(1, 9) for month in ("Oak", "Elm")],
    ],
)
def test_codes_and_grades_stay_as_typed(cleaned, cells):
    assert cleaned(cells * 5) == ("category", cells * 5)


@pytest.mark.parametrize("rows", [500, 300_000])
def test_a_late_leading_zero_proves_a_code(mltool, rows):
    write("a.csv", "v,y\n" + "250.1,0.5\n250.10,1.5\n" * rows + "007.1,2.5\n")
    report = mltool("train", "a.csv", "-t", "y", "-a", "baseline", "--json", "-o", "m.json").json
    assert report["features"] == [{"name": "v", "kind": "category"}]
    with open("m.json") as file:
        assert json.load(file)["schema"]["columns"][0]["levels"] == ["007.1", "250.1", "250.10"]


@pytest.mark.parametrize("delimiter", ",;|\t")
def test_leading_zeros_are_found_at_every_offset(delimiter):
    for offset in [1, 2, *range(65530, 65540)]:
        for cell, expected in [("07.1", True), ("07", True), ("0.7", False), ("107.1", False), ("07/01/24", False)]:
            records = f"{'1' * offset}{delimiter}{cell}\n".encode()
            assert has_leading_zeros(memoryview(records), delimiter) == expected


@pytest.mark.parametrize("delimiter", ",\t")
@pytest.mark.parametrize("cells", [["950", "1.299", "12.400"], ["12.401", "1.299"] * 200 + ["950"]])
def test_dots_that_may_group_thousands_stop(cleaned, cells, delimiter):
    assert "--decimal" in cleaned(cells, code=3, delimiter=delimiter)
    assert {"950", "1299"} < set(cleaned(cells, "--decimal", ",", delimiter=delimiter)[1])
    assert {"950", "1.299"} < set(cleaned(cells, "--decimal", ".", delimiter=delimiter)[1])


@pytest.mark.parametrize("cells", [["1.299", "12.401"], ["950", "120.895", "87"], ["950", "1.299", "0.125", "3.555"]])
def test_three_decimals_alone_are_no_sign_of_grouping(cleaned, cells):
    assert cleaned(cells) == ("number", cells)


def test_a_settled_dot_is_remembered(later):
    assert len(later(["950", "1.299", "12.400"] * 9, "--decimal", ".")(["950", "12.400"])) == 2


@pytest.mark.parametrize(
    "cells",
    [
        ["$10.00", "¥1500", "€9.00"],
        [f"{n} kg" for n in range(40)] + ["3 lbs"],
        [f"{n} {unit}" for n in FRACTIONS for unit in ("rod", "ell")],
    ],
)
def test_mixed_units_stop_until_told(cleaned, cells):
    assert "--type v=number" in cleaned(cells, code=3)
    kind, values = cleaned(cells, "--type", "v=number")
    assert (kind, "" in values) == ("number", False)


def test_a_model_remembers_that_units_may_mix(later):
    predict = later([f"{'$€'[n % 2]}{n}" for n in range(30)], "--type", "v=number")
    assert predict(["£7"]) == predict(["7"])


@pytest.mark.parametrize(
    ("trained", "same", "other"),
    [
        ("${}", "7 USD", "£7"),
        ("{} kg", "7KG", "7 lb"),
        ("{} kg", "7", "7 stone"),
        ("{}K", "7K", "7M"),
        ("{}K", "7k", "7"),
    ],
)
def test_a_later_file_in_another_unit_stops(later, trained, same, other):
    predict = later([trained.format(cell) for cell in FRACTIONS])
    assert predict([same]) == predict([trained.format(7)])
    assert "--type v=number" in predict([other], code=3)
    assert predict([other], "--type", "v=number") == predict([same])


def test_a_target_in_another_currency_stops(mltool):
    for path, sign in (("a.csv", "$"), ("b.csv", "£")):
        table(path, [sign + cell for cell in FRACTIONS])
    mltool("train", "a.csv", "-t", "v", "-a", "linear", "-o", "m.json")
    assert "--type v=number" in mltool("evaluate", "m.json", "b.csv", code=3).err
    assert "taken as written" in mltool("evaluate", "m.json", "b.csv", "--type", "v=number").err


@pytest.mark.parametrize(("cell", "plain"), [("2K", "2000"), ("<8", "4"), ("7*", "7"), ("7 p", "7"), ("1,395", "1395")])
def test_one_later_row_is_read_as_training_was(later, cell, plain):
    predict = later([*FRACTIONS, "1.5K", "2M"])
    assert predict([cell]) == predict([plain])


def test_a_lone_multiplier_stops_where_training_had_none(later):
    assert "unlike training" in later(FRACTIONS)(["300K"], code=3)


def test_a_target_below_a_limit_is_never_missing(mltool):
    train = ("train", "a.csv", "-t", "v", "-a", "baseline", "--json")
    table("a.csv", FRACTIONS + ["<0.4"] * 20)
    done = mltool(*train)
    assert done.json["rows"] == 50
    assert "half" in done.err
    table("a.csv", FRACTIONS + ["<LOD"] * 20)
    assert "--relabel" in mltool(*train, code=3).err
    assert mltool(*train, "--relabel", "<LOD=0.2").json["rows"] == 50
    assert mltool(*train, "--na", "<LOD").json["rows"] == 30


def test_a_recurring_word_among_numbers_gets_a_warning(mltool):
    assert "'refused' at" in mltool("clean", table("a.csv", FRACTIONS + ["refused"] * 5), "-o", "b.csv").err


def test_half_in_another_unit_stops(cleaned):
    assert "'0 lb'" in cleaned([f"{n} {unit}" for n in range(20) for unit in ("kg", "lb")], code=3)


def test_a_spec_of_format_1_reads_as_it_did():
    texts = pa.array(["£5", "$6", "<0.6", "2K", "3*", "7 kg"])
    column, _ = NumberSpec("v", unit="kg").read(Cells("v", texts, place=str, decimal=".", decimal_is_given=False))
    np.testing.assert_array_equal(column.values, [5, 6, np.nan, np.nan, np.nan, 7])
