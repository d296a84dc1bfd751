import datetime
import uuid
from decimal import Decimal

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mltool as library
from mltool.options.reading import FileShape, ReadOptions
from mltool.runtime.run import Run
from mltool.tables.loading import load
from mltool.tables.table import Table
from tests.helpers import rows_of

LONG = ["1234567890123456001", "1234567890123456002"]
IDS = [uuid.UUID(int=n * 3**70) for n in (1, 2)]


def decimals(texts, precision, scale):
    return pa.array(map(Decimal, texts), pa.decimal128(precision, scale))


@pytest.mark.parametrize(
    ("values", "cells"),
    [
        (decimals(LONG, 38, 0), LONG),
        (decimals(LONG, 38, 9), LONG),
        (decimals(["0", "100", "1.299", "0.00000001"], 38, 18), ["0", "100", "1.299", "1e-8"]),
        (pa.array(map(int, LONG)), LONG),
        (pa.array([250, 1_500_000], pa.duration("us")), ["0.00025", "1.5"]),
        (pa.array([90, 86_400], pa.duration("s")), ["90", "86400"]),
        (pa.array(["a", "b"], pa.string_view()), ["a", "b"]),
        (pa.array([one.bytes for one in IDS], pa.uuid()), list(map(str, IDS))),
    ],
)
def test_declared_values_are_kept(mltool, values, cells):
    values = pa.concat_arrays([pa.nulls(1, values.type), values])
    pq.write_table(pa.table({"v": values, "n": range(len(values))}), "a.parquet")
    rows = rows_of(mltool("clean", "a.parquet", "-q", "--where", "n != 9", "--decimal", ",").out)
    assert [row[0] for row in rows[1:]] == ["", *cells]
    from_python = library.clean(pq.read_table("a.parquet").to_pandas(integer_object_nulls=True))
    assert from_python.equals(library.clean("a.parquet"))


def test_times_of_day_read_as_their_text_does(mltool):
    times = [datetime.time(7, 30, 10), datetime.time(0, 0), datetime.time(23, 59, 59, 500_000)]
    pq.write_table(pa.table({"v": times}), "a.parquet")
    pq.write_table(pa.table({"v": ["07:30:10", "00:00:00", "23:59:59.5"]}), "b.parquet")
    assert mltool("clean", "a.parquet").out == mltool("clean", "b.parquet").out


def test_intervals_are_seconds(mltool):
    query = "select * from (values (interval 90 second), (interval 2 day)) t(v)"
    duckdb.sql(f"copy ({query}) to 'a.parquet'")
    assert rows_of(mltool("clean", "a.parquet", "-q").out) == [["v"], ["90"], ["172800"]]
    assert list(library.clean(duckdb.sql(query))["v"]) == [90, 172_800]


def test_int96_reaches_9999(mltool):
    dates = [datetime.datetime(9999, 12, 31), datetime.datetime(1, 1, 1)]
    pq.write_table(pa.table({"v": dates}), "a.parquet", use_deprecated_int96_timestamps=True)
    assert [row[0][:10] for row in rows_of(mltool("clean", "a.parquet", "-q").out)[1:]] == ["9999-12-31", "0001-01-01"]


def test_a_model_of_format_1_reads_types_as_it_was_trained_on_them(tmp_path):
    columns = {
        "wait": pa.array([1_500_700], pa.duration("us")),
        "id": decimals(LONG[:1], 38, 0),
        "at": [datetime.time(7, 30)],
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    options = ReadOptions(like=FileShape(list(columns), header=True, na=[]))
    cells = load(Table.open(str(tmp_path / "a.parquet"), options, Run()), list(columns), Run())
    assert [one.values[0].as_py() for one in cells.values()] == [1500, float(LONG[0]), "07:30:00.000000"]


@pytest.mark.parametrize("index", [[n // 2 for n in range(60)], pd.date_range("2024", periods=60), list("ab") * 30])
def test_an_unnamed_index_is_no_feature(mltool, index):
    frame = pd.DataFrame({"x": [n % 7 for n in range(60)], "y": [n % 11 + 0.5 for n in range(60)]}, index)
    frame.to_parquet("a.parquet")
    frame.reset_index(drop=True).to_parquet("b.parquet")
    for data in ("a.parquet", "*.parquet", frame):
        assert [feature["name"] for feature in library.train(data, "y", "ridge").report["features"]] == ["x"]


@pytest.mark.parametrize("index", [pd.RangeIndex(100, 160, 2, name="key"), pd.Index(range(30), name="key") ** 2])
def test_a_named_index_is_a_column(mltool, index):
    frame = pd.DataFrame({"x": [n % 7 for n in range(30)]}, index)
    frame.to_parquet("a.parquet", row_group_size=8)
    assert list(library.clean("a.parquet")["key"]) == list(index)
    assert library.clean(frame, where="key > 120").equals(frame[index > 120])
    mltool("split", "a.parquet", "--key", "key", "--ratios", "50,50", "-o", "parts")
    parts = [pd.read_parquet(f"parts/{name}.parquet") for name in ("train", "test")]
    assert pd.concat(parts).sort_index().equals(frame)


def rows_in_test(mltool, keys, **options):
    pq.write_table(pa.table({"key": keys, "row": range(len(keys))}), "a.parquet", **options)
    mltool("split", "a.parquet", "--key", "key", "--ratios", "50,50", "-o", "parts")
    return pq.read_table("parts/test.parquet")["row"].to_pylist()


@pytest.mark.parametrize("first", [1, 10**11, 10**18])
def test_a_key_has_one_part_as_text_integer_or_decimal(mltool, first):
    texts = [str(first + 10 * n) for n in range(40)]
    expected = rows_in_test(mltool, texts)
    fitting = [(38, 0), (38, 10), (len(texts[-1]), 0), (len(texts[-1]) + 2, 2)]
    for keys in (list(map(int, texts)), pa.array(texts, pa.string_view()), *(decimals(texts, *fit) for fit in fitting)):
        assert rows_in_test(mltool, keys) == expected


def test_an_int96_key_is_hashed_in_nanoseconds(mltool):
    times = pa.array([n * 10**12 for n in range(40)], pa.timestamp("ns"))
    assert rows_in_test(mltool, times, use_deprecated_int96_timestamps=True) == rows_in_test(mltool, times)
