"""What the cells of a column are taken to mean."""

import datetime
import decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.helpers import rows_of, write, write_rows


@pytest.fixture
def column(mltool):
    """Reads cells as one column of a file. Returns its kind, its cleaned cells and the warnings."""

    def read(cells, *options, code=0, delimiter=","):
        path = write_rows("input.csv", [["label", "v"], *(["x", cell] for cell in cells)], delimiter=delimiter)
        done = mltool("clean", path, "--json", "-o", "out.csv", *options, code=code)
        if code:
            return done.err
        with open("out.csv", newline="") as file:
            return done.json["columns"][1]["kind"], [row[1] for row in rows_of(file.read())[1:]], done.err

    return read


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,5", "2,25", "3"], [1.5, 2.25, 3]),
        (["1,234.5", "12", "1,000"], [1234.5, 12, 1000]),
        (["1.234,5", "12", "1.000"], [1234.5, 12, 1000]),
        (["1,234,567", "1,234"], [1234567, 1234]),
        (["1 234,5", "1\u202f000", "1'000"], [1234.5, 1000, 1000]),
        (["1,23,456.5", "7"], [123456.5, 7]),
        (["$4.00", "-$1.50", "($2.00)", "$1,200.00"], [4, -1.5, -2, 1200]),
        (["$1,200", "$950"], [1200, 950]),
        (["4,50 €", "12,00 €"], [4.5, 12]),
        (["12%", "7.5 %", "0"], [0.12, 0.075, 0]),
        (["\u22123.5", "+2", "1E3", "3504.", ".5", "4-"], [-3.5, 2, 1000, 3504, 0.5, -4]),
        (["１２.５", "3"], [12.5, 3]),
        (["1.234", "2.5", "17"], [1.234, 2.5, 17]),
        (["20240131", "1700000000.25"], [20240131, 1700000000.25]),
    ],
)
def test_numbers(column, cells, values):
    kind, cleaned, warnings = column(cells)
    assert (kind, list(map(float, cleaned)), warnings) == ("number", values, "")


def test_ambiguous_numbers_are_refused_until_told(column):
    assert "line 2: '1,234' in column 'v' could have a decimal separator" in column(["1,234", "2,987"], code=3)
    assert "--decimal" in column(["1.234", "987"], code=3, delimiter=";")
    assert "--decimal" in column(["177.000", "45.000"], code=3, delimiter=";")
    assert "--decimal" in column(["7.400 €", "12.900 €"], code=3)
    assert column(["1,234", "987"], "--decimal", ".")[1] == ["1234", "987"]
    assert column(["1,234", "987"], "--decimal", ",")[1] == ["1.234", "987"]
    assert column(["1.234", "987"], "--decimal", ",")[1] == ["1234", "987"]
    assert "decimal separator" in column(["1.5", "2,5", "3.5", "4,5"], code=3)
    assert "line 3: '15' in column 'v' lacks the per cent sign" in column(["12%", "15", "9%"], code=3)


def test_other_columns_settle_the_decimal_separator(understood):
    assert understood("a;b\n1.234;0,5\n987;1,25\n")[1:] == [["1234", "0.5"], ["987", "1.25"]]
    assert understood('a,b\n"1,234",0.5\n987,1.25\n')[1:] == [["1234", "0.5"], ["987", "1.25"]]


def test_a_unit_after_every_number(column):
    assert column([f"{n}.5 kg" for n in range(30)])[:2] == ("number", [f"{n}.5" for n in range(30)])
    assert column(["36 months", "60 months"] * 9)[0] == "category"


def test_missing_values_among_numbers(column):
    missing = ["", " ", "NA", "N/A", "null", "?", "#DIV/0!", "NaN", "None", "-"]
    assert column(["1", "2.5", *missing]) == ("number", ["1", "2.5"] + [""] * len(missing), "")
    assert column(["1", "-999", "-999.0", "lost", "3"], "--na", "-999", "--na", "lost")[1] == ["1", "", "", "", "3"]


def test_na_is_a_value_among_text(column):
    assert column(["NA", "ZA", "None", "?", "N/A"])[1] == ["NA", "ZA", "None", "", ""]
    assert column(["yes", "no", "NA"])[1] == ["yes", "no", ""]


@pytest.mark.parametrize("unreadable", ["twelve", "inf", "1e999", "0x1F"])
def test_one_unreadable_cell_leaves_the_column_numeric(column, unreadable):
    kind, cleaned, warnings = column(["1.5", "2", "3", unreadable, "5", "2"])
    assert (kind, cleaned) == ("number", ["1.5", "2", "3", "", "5", "2"])
    assert f"'{unreadable}' at input.csv, line 5" in warnings


def test_a_common_word_among_few_numbers_is_a_category(column):
    assert column(["1", "2", "3+", "1", "3+", "2"])[0] == "category"
    assert column(["1", "2", "3"] * 20 + ["two", "oops"])[0] == "number"


def test_columns_are_typed_from_all_their_cells(column):
    many = [str(n % 7) for n in range(600_000)]
    assert column([*many, "0.5"])[1][-2:] == ["1", "0.5"]
    kind, cleaned, _ = column(many + ["A1", "B2"] * 20_000)
    assert (kind, cleaned[1], cleaned[-1]) == ("category", "1", "B2")


def test_training_sees_numbers_that_turn_into_codes(mltool):
    rows = [f"{n % 7}.0,{n % 2}\n" for n in range(400_000)] + [f"A{n % 3},{n % 2}\n" for n in range(40_000)]
    report = mltool("train", write("a.csv", "v,y\n" + "".join(rows)), "-t", "y", "-a", "logistic", "--json").json
    assert report["features"] == [{"name": "v", "kind": "category"}]
    assert {"v=3.0", "v=A2"} <= {row["term"] for row in report["coefficients"]}


@pytest.mark.parametrize("codes", [["031846", "120000", "031846"], ["12345678901234567890", "12345678901234567891"]])
def test_codes_stay_text(column, codes):
    assert column(codes)[:2] == ("category", codes)


@pytest.mark.parametrize(
    "spelling",
    ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m/%d/%y", "%d-%b-%y", "%d %B %Y",
     "%b %d, %Y", "%A, %B %d, %Y", "%Y-%m-%dT%H:%M:%SZ", "%m/%d/%Y %I:%M %p", "%Y-%m-%d %H:%M:%S.%f+00:00"],
)  # fmt: skip
def test_dates(column, spelling):
    days = [datetime.date(2024, 2, 1), datetime.date(2024, 1, 31), datetime.date(1999, 12, 5)]
    assert column([day.strftime(spelling) for day in days] + ["N/A"]) == ("date", [*map(str, days), ""], "")


def test_times_zones_and_months(column):
    assert column(["31/01/2024 1:05 PM", "1/2/2024 12:30 AM"])[1] == ["2024-01-31 13:05:00", "2024-02-01 00:30:00"]
    assert column(["2024-01-31T23:30:00-01:00", "2024-01-31 10:00"])[1] == [
        "2024-01-31 23:30:00-01:00",
        "2024-01-31 10:00:00",
    ]
    assert column(["1949-01", "1949-12"])[1] == column(["Jan 1949", "12/1949"])[1] == ["1949-01-01", "1949-12-01"]
    assert column(["Jan-23", "01FEB2023"])[1] == ["2023-01-01", "2023-02-01"]
    assert column(["Mon Jan  1 10:00:00 2024", "2024-01-01 10:00:00 EST"])[1] == ["2024-01-01 10:00:00"] * 2
    assert column(["1.2.10", "1.3.11", "2.1.10"])[0] == "category"


def test_day_and_month_are_never_guessed(column):
    unclear = ["01/02/2024", "03/04/2024"]
    assert "--type v=date:dmy" in column(unclear, code=3)
    assert column(unclear, "--type", "v=date:mdy")[1] == ["2024-01-02", "2024-03-04"]
    assert column(unclear, "--type", "v=date:%d/%m/%Y")[1] == ["2024-02-01", "2024-04-03"]
    assert "v=date:ymd" in column(["24/01/05", "24/01/14", "24/01/28"], code=3)
    assert column(["24/01/05"], "--type", "v=date:ymd")[1] == ["2024-01-05"]
    assert "the other way round" in column(["31/01/2024", "30/01/2024", "01/31/2024"], code=3)


def test_an_impossible_date_is_missing_with_a_warning(column):
    _, cleaned, warnings = column(["2023-02-28", "2023-02-29", "2023-03-01", "2024-02-29"])
    assert cleaned == ["2023-02-28", "", "2023-03-01", "2024-02-29"]
    assert "line 3" in warnings


@pytest.mark.parametrize(
    ("cell", "is_serial"), [("9999", False), ("10000", True), ("59999,5", True), ("60000", False), ("045000", False)]
)
def test_the_bounds_of_serial_dates(column, cell, is_serial):
    cells = [*(f"2024-01-{day:02}" for day in range(1, 21)), cell]
    if is_serial:
        assert "serial date" in column(cells, code=3)
    else:
        assert column(cells)[1][-1] == ""


def test_spellings_of_a_category_merge(column):
    assert (
        column(["Paris", "paris ", "Paris", "Orléans", "Orle\u0301ans", "Orléans"])[1]
        == ["Paris"] * 3 + ["Orléans"] * 3
    )
    assert set(column(["basic", "basic.", "ｂａｓｉｃ", "basic"])[1]) == {"basic"}
    assert set(column(["TRUE", "true", "TRUE", "false"] * 5)[1]) == {"TRUE", "false"}
    assert set(column(["Y", "y", "Y", "N"] * 5)[1]) == {"Y", "N"}


def test_codes_that_differ_in_case_stay_apart(column):
    assert set(column(["a", "A", "b"] * 10)[1]) == {"a", "A", "b"}
    assert set(column(["A", "B"] * 15 + ["a"])[1]) == {"A", "B"}


def test_type_overrides(column):
    assert column(["1", "2"], "--type", "v=category")[0] == "category"
    assert column(["007", "010"], "--type", "v=number")[1] == ["7", "10"]
    assert column(["20240131"], "--type", "v=date")[1] == ["2024-01-31"]
    assert "is not a number" in column(list("abcdef"), "--type", "v=number", code=3)


def test_parquet_types(mltool):
    rows = range(30)
    table = {
        "price": [decimal.Decimal(n) / 10 for n in rows],
        "city": pa.array(["Lyon", "Nice"] * 15).dictionary_encode(),
        "half": np.array([n % 4 / 2 for n in rows], np.float16),
        "when": pa.array([datetime.datetime(2024, 1, 1 + n, 6) for n in rows], pa.timestamp("ns", "Europe/Paris")),
        "flag": [n % 3 == 0 for n in rows],
        "raw": [b"a", b"b", b"c"] * 10,
        "tags": [[n] for n in rows],
        "y": [n * 7 % 11 * 1.5 for n in rows],
    }
    pq.write_table(pa.table(table), "a.parquet")
    report = mltool("train", "a.parquet", "-t", "y", "-a", "ridge", "--json", "-o", "m.json").json
    assert [feature["kind"] for feature in report["features"]] == [
        "number",
        "category",
        "number",
        "date",
        "category",
        "category",
    ]
    assert report["ignored"] == [{"name": "tags", "reason": "nested or binary"}]
    mltool("clean", "a.parquet", "-o", "b.parquet")
    assert pq.read_table("b.parquet")["price"].to_pylist() == [n / 10 for n in rows]
    assert pq.read_table("b.parquet")["tags"].to_pylist() == table["tags"]
    assert len(rows_of(mltool("predict", "m.json", "a.parquet").out)) == 31


def test_a_pandas_index_is_set_aside(mltool):
    frame = pd.DataFrame({"x": np.arange(60) % 7, "y": np.arange(60) % 2}).sample(40, random_state=0)
    frame.to_parquet("a.parquet")
    frame.to_csv("a.csv")
    for path in ("a.parquet", "a.csv"):
        report = mltool("train", path, "-t", "y", "-a", "baseline", "--json").json
        assert [feature["name"] for feature in report["features"]] == ["x"]


@pytest.mark.parametrize(
    ("condition", "names"),
    [
        ("`unit price` > 2 and city == 'paris'", ["b"]),
        ("city in ('Lyon', 'Nice') or gap(`unit price`)", ["c", "d"]),
        ("day >= '2024-02-01'", ["b", "d"]),
        ("`unit price` != 1.5", ["b", "c"]),
    ],
)
def test_where(understood, condition, names):
    content = (
        "name,unit price,city,day\na,$1.50,Paris,31/01/2024\nb,$3,PARIS,13/02/2024\nc,$9,Lyon,\nd,,Rome,22/03/2024\n"
    )
    assert [row[0] for row in understood(content, "--where", condition)[1:]] == names
