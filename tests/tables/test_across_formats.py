"""Values keep their meaning where files, or the cells of a sheet, store one column in different ways."""

import datetime
import json
import zipfile
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.helpers import rows_of, write, write_rows
from tests.tables.test_formats import write_xlsx


def first_column(mltool, data, *options):
    return [row[0] for row in rows_of(mltool("clean", data, "-q", *options).out)[1:]]


@pytest.mark.parametrize("name", ["wait", "end_date"])
def test_a_model_of_declared_durations_reads_them_as_text_or_seconds(mltool, name):
    seconds = [40_000 + 173 * n for n in range(40)]
    frame = pd.DataFrame({name: pd.to_timedelta(seconds, "s"), "y": [n + n * 7 % 5 for n in range(40)]})
    frame.to_parquet("a.parquet")
    frame.to_csv("text.csv", index=False)
    frame.assign(**{name: seconds}).to_csv("seconds.csv", index=False)
    mltool("train", "a.parquet", "-t", "y", "-a", "ridge", "-o", "m.json")
    assert len({mltool("predict", "m.json", data).out for data in ("a.parquet", "text.csv", "seconds.csv")}) == 1


def test_a_folder_may_have_durations_as_text_but_not_as_bare_numbers(mltool):
    Path("d").mkdir()
    pq.write_table(pa.table({"v": pa.array([1500, 90_000_000], pa.duration("ms"))}), "d/a.parquet")
    write("d/b.csv", "v\n0 days 18:42:51\n00:00:02.25\n")
    assert first_column(mltool, "d") == ["1.5", "90000", "67371", "2.25"]
    pq.write_table(pa.table({"v": [7, None]}), "d/c.parquet")
    assert "'7' in column 'v' is not a duration" in mltool("clean", "d", code=3).err
    write("d/b.csv", "v\n00:00:02\nlong\n")
    assert "'long' in column 'v' is not a duration" in mltool("clean", "d", code=3).err


def test_a_sheet_may_have_durations_beside_clock_times(mltool):
    cells = [datetime.timedelta(hours=25), datetime.time(3), "07:30:15", datetime.timedelta(hours=2)]
    write_xlsx("a.xlsx", data=[["v", "n"], *([cell, 1] for cell in cells)])
    assert first_column(mltool, "a.xlsx") == ["90000", "10800", "27015", "7200"]


def test_declared_numbers_keep_their_value_beside_decimal_commas(mltool):
    Path("d").mkdir()
    pq.write_table(pa.table({"v": [1.125, 2.5], "n": [1, 2]}), "d/a.parquet")
    write("d/b.csv", "v;n\n1,5;3\n3,25;4\n")
    write_xlsx("a.xlsx", data=[["v", "n"], [1.125, 1], [2.5, 2], ["1,5", 3], ["3,25", 4]])
    assert first_column(mltool, "d") == first_column(mltool, "a.xlsx") == ["1.125", "2.5", "1.5", "3.25"]


def test_clean_keeps_decimals_that_floats_cannot_hold(mltool):
    amounts = [Decimal("12345678901234567.89"), Decimal("12345678901234567.88"), Decimal("-0.50"), None]
    table = pa.table({"v": pa.array(amounts, pa.decimal128(22, 2))})
    pq.write_table(table, "a.parquet")
    mltool("clean", "a.parquet", "--drop-duplicates", "-o", "b.parquet")
    assert pq.read_table("b.parquet").equals(table)
    assert first_column(mltool, "a.parquet", "--gaps", "fill") == [*map(str, amounts[:3]), str(amounts[1])]


def test_nested_times_in_json_keep_their_offsets(mltool):
    row = {"event": {"at": "2024-01-01T00:00:00+02:00"}, "n": 1}
    write("a.jsonl", json.dumps(row) + "\n")
    mltool("clean", "a.jsonl", "-o", "b.jsonl")
    assert json.loads(Path("b.jsonl").read_text()) == row


def test_one_file_of_a_delta_table_stops(mltool):
    Path("d/_delta_log").mkdir(parents=True)
    pq.write_table(pa.table({"v": [1, 2]}), "d/part-0.parquet")
    assert "inside a Delta table" in mltool("clean", "d/part-0.parquet", code=3).err


def test_repeated_shared_text_counts_towards_the_limit(mltool):
    write_xlsx("plain.xlsx", data=[["v"], [1]])
    rows = "".join(f'<row r="{n}"><c r="A{n}" t="s"><v>1</v></c></row>' for n in range(1, 4001))
    with zipfile.ZipFile("plain.xlsx") as plain, zipfile.ZipFile("a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        members = {name: plain.read(name) for name in plain.namelist()}
        members["xl/sharedStrings.xml"] = f"<sst><si><t>v</t></si><si><t>{'x' * 30_000}</t></si></sst>"
        members["xl/worksheets/sheet2.xml"] = f"<worksheet><sheetData>{rows}</sheetData></worksheet>"
        for name, content in members.items():
            archive.writestr(name, content)
    assert "expands past the limit" in mltool("clean", "a.xlsx", code=3).err


def test_nothing_is_written_under_a_workbooks_name(mltool):
    write("a.csv", "x,y\n" + "".join(f"{n % 7},{n % 2}\n" for n in range(40)))
    for command in (["clean", "a.csv"], ["train", "a.csv", "-t", "y"]):
        assert "writes no workbooks" in mltool(*command, "-o", "out.xlsx", code=2).err
    assert not Path("out.xlsx").exists()


BASKETS = [["milk", "egg", "jam"], ["tea"], ["egg", "milk"], ["jam", "tea"]] * 15


@pytest.mark.parametrize(
    "rows",
    [
        BASKETS,
        [["order", "item"], *([order, item] for order, basket in enumerate(BASKETS) for item in basket)],
        [["order", "items"], *([order, ", ".join(basket)] for order, basket in enumerate(BASKETS))],
        [["milk", "egg", "tea"], *([item in basket for item in ("milk", "egg", "tea")] for basket in BASKETS)],
    ],
)
def test_a_sheet_of_baskets_gives_the_rules_of_its_text(mltool, rows):
    write_rows("a.csv", rows)
    write_xlsx("a.xlsx", data=rows)
    expected = mltool("rules", "a.csv", "--min-count", "5", "-o", "-", "--model", "m.json").out
    assert ["egg", "milk"] in [row[:2] for row in rows_of(expected)]
    assert mltool("rules", "a.xlsx", "--min-count", "5", "-o", "-").out == expected
    assert mltool("predict", "m.json", "a.xlsx").out == mltool("predict", "m.json", "a.csv").out
