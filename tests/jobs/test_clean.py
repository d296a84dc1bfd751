import pyarrow.parquet as pq

from tests.helpers import write

MESSY = """Export
id;city;price;day
007;Paris;1.200,50 €;31.01.2024
008; paris;N/A;01.02.2024
009;Lyon;3 €;
010;Paris;4 €;
"""


def test_a_tidy_copy_with_each_change_counted(mltool, understood):
    assert understood(MESSY)[1:3] == [["007", "Paris", "1200.5", "2024-01-31"], ["008", "Paris", "", "2024-02-01"]]
    report = mltool("clean", "input.csv", "-o", "tidy.parquet", "--json").json
    assert (report["rows_in"], report["rows_out"]) == (4, 4)
    assert {(change["column"], change["change"]): change["count"] for change in report["changes"]} == {
        ("city", "cells respelled"): 1,
        ("price", "cells made missing"): 1,
        ("price", "cells respelled"): 3,
        ("day", "cells respelled"): 2,
    }
    assert list(map(str, pq.read_schema("tidy.parquet").types)) == ["string", "string", "double", "date32[day]"]


def test_cleaning_twice_changes_nothing(mltool):
    mltool("clean", write("a.csv", MESSY), "-o", "b.csv")
    assert mltool("clean", "b.csv", "-o", "c.csv", "--json").json["changes"] == []


def test_duplicates_are_found_after_tidying(understood):
    assert understood("a,b\nx,1\nX ,1.0\ny,1\nx,\nx,NA\nx,1\n", "--drop-duplicates")[1:] == [
        ["x", "1"],
        ["y", "1"],
        ["x", ""],
    ]


def test_missing_values(understood):
    content = "n,c,y\n1,a,1\n,b,2\n9,,3\n2,b,\n"
    assert understood(content, "--gaps", "drop")[1:] == [["1", "a", "1"]]
    assert understood(content, "--gaps", "fill", "-t", "y")[1:] == [["1", "a", "1"], ["2", "b", "2"], ["9", "b", "3"]]


def test_outliers(understood):
    content = "n,mostly_zero\n" + "".join(f"{n},{7 * (n == 2)}\n" for n in (1, 2, 3, 4, 5, 6, 7, 8, 500))
    assert [row[0] for row in understood(content, "--outliers", "drop")[1:]] == list("12345678")
    assert understood(content, "--outliers", "clip")[-1] == ["19", "0"]
