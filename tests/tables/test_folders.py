import json
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from tests.helpers import rows_of

REGIONS = ["a/b =%c+", "Zürich", None, "north"]
FRAME = pd.DataFrame({"x": [n / 2 + 0.25 for n in range(40)], "n": [n * 7 % 11 for n in range(40)]})
FRAME["region"] = REGIONS * 10


def put(path, content=b"", **columns):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path) if columns else Path(path).write_bytes(content)


@pytest.fixture
def read(mltool):
    def rows(data, *options):
        header, *body = rows_of(mltool("clean", data, "-q", *options).out)
        return [header, *sorted(body)]

    return rows


@pytest.fixture
def expected(read):
    FRAME.to_csv("whole.csv", index=False)
    return read("whole.csv")


@pytest.mark.parametrize("writer", ["pandas", "parquet", "csv", "json", "delta"])
def test_a_partitioned_folder_is_the_table_that_was_written(mltool, read, expected, writer):
    if writer == "pandas":
        FRAME.to_parquet("lake", partition_cols=["region"])
    elif writer == "delta":
        write_deltalake("lake", FRAME, partition_by=["region"])
    else:
        duckdb.sql(f"copy FRAME to 'lake' (format {writer}, partition_by (region))")
    for junk in ("_SUCCESS", "_temporary/0/part-0.csv", ".staging/a.csv", "region=north/.part-0.crc"):
        put(f"lake/{junk}", b"other\n1\n")
    for data in ["lake", "lak*"] + (["lake/*", "lake/**", "lake/*/*"] if writer != "delta" else []):
        assert read(data) == expected
    mltool("split", "lake", "--ratios", "50,50", "-o", "parts")
    assert read("parts") == expected


def test_a_model_of_a_folder_reads_one_partition(mltool):
    FRAME.to_parquet("lake", partition_cols=["region"])
    mltool("train", "lake", "-t", "x", "-a", "ridge", "-o", "m.json")
    rows = rows_of(mltool("predict", "m.json", "lake/region=north", "--keep", "region").out)
    assert [row[0] for row in rows] == ["region"] + ["north"] * 10


def test_subfolders_are_read_once_and_names_above_the_folder_are_no_columns(read):
    put("run=1/data/a.csv", b"n,m\n1,x\n")
    put("run=1/data/a.xlsx", b"the workbook that a.csv was saved from")
    put("run=1/data/2025/b.parquet", n=[2], m=["y"])
    put("run=1/data/2025/part-00000.csv")
    Path("run=1/data/latest").symlink_to("2025")
    assert read("run=1/data") == [["n", "m"], ["1", "x"], ["2", "y"]]


@pytest.mark.parametrize(
    ("first", "second", "common"),
    [
        (pa.array([1, 2]), pa.array([0.5, 1.5]), pa.float64()),
        (pa.array([1, 2], pa.int8()), pa.array([2**40, 4]), pa.int64()),
        (pa.nulls(2), pa.array(["a", "b"]), pa.string()),
        (pa.array([1, 2]), pa.array(["a", "007"]), pa.string()),
        (pa.array([1, 2], pa.date32()), pa.array([1, 2], pa.timestamp("ms")), pa.timestamp("ms")),
        (pa.array([2**62, 2]), pa.array(["1.25", "2.50"]).cast(pa.decimal128(5, 2)), pa.decimal128(22, 2)),
    ],
)
def test_types_are_widened_alike_in_every_command(mltool, read, first, second, common):
    put("data/a.parquet", v=pa.concat_arrays([first] * 10), x=range(20), y=[n % 7 + 0.5 for n in range(20)])
    put("data/b.parquet", x=range(20), v=pa.concat_arrays([second] * 10), y=[n % 5 + 0.5 for n in range(20)])
    mltool("split", "data", "--key", "x", "--ratios", "50,50", "-o", "parts")
    assert pq.read_schema("parts/train.parquet").field("v").type == common
    assert read("parts") == read("data")
    mltool("train", "data", "-t", "y", "-a", "ridge", "-o", "m.json")
    mltool("predict", "m.json", "data", "--keep", "v", "-o", "out.parquet")
    assert pq.read_table("out.parquet")["v"].to_pylist()[:2] == first.cast(common).to_pylist()


def test_widening_never_rounds(mltool):
    put("data/a.parquet", v=[2**60 + 1])
    put("data/b.parquet", v=[0.5])
    assert "would change a value" in mltool("clean", "data", code=3).err


def test_delta_gives_its_current_rows_and_columns(mltool, read, monkeypatch):
    write_deltalake("my table", pa.table({"n": [1, 2, 3], "k": [7, 7, 8]}), partition_by=["k"])
    DeltaTable("my table").delete("n = 2")
    write_deltalake("my table", pa.table({"n": [4], "k": [8], "new": ["a"]}), mode="append", schema_mode="merge")
    assert read("my table") == [["n", "k", "new"], ["1", "7", ""], ["3", "8", ""], ["4", "8", "a"]]
    for inside in ("my table/*/*.parquet", "my table/k=7", "**/*.parquet"):
        assert "Name the table" in mltool("clean", inside, code=3).err
    monkeypatch.setattr("mltool.tables.delta.find_spec", lambda name: None)
    assert "[delta]" in mltool("clean", "my table", code=3).err


@pytest.mark.parametrize("use", ["unused", "deleted rows", "renamed columns", "unknown"])
def test_a_delta_feature_stops_if_it_is_used(mltool, use):
    write_deltalake("t", pa.table({"n": range(40)}), configuration={"delta.enableDeletionVectors": "true"})
    log = Path("t/_delta_log/00000000000000000000.json")
    actions = {key: value for line in log.read_text().splitlines() for key, value in json.loads(line).items()}
    if use == "deleted rows":  # A bitmap of row 0, with its magic number, in Z85.
        vector = "^Bg9^0rr910000000000iXQKl0rr91000005c8Xg00000"
        actions["add"]["deletionVector"] = {
            "storageType": "i",
            "pathOrInlineDv": vector,
            "sizeInBytes": 34,
            "cardinality": 1,
        }
    elif use == "renamed columns":
        actions["metaData"]["configuration"]["delta.columnMapping.mode"] = "name"
    elif use == "unknown":
        actions["protocol"]["readerFeatures"].append("future")
        actions["protocol"]["writerFeatures"].append("future")
    log.write_text("\n".join(json.dumps({key: value}) for key, value in actions.items()))
    outcome = mltool("clean", "t", code=0 if use == "unused" else 3)
    assert use != "deleted rows" or "uses 'deletionVectors'" in outcome.err


@pytest.mark.parametrize(
    ("marker", "name"), [("metadata/v1.metadata.json", "Iceberg"), (".hoodie/hoodie.properties", "Hudi")]
)
@pytest.mark.parametrize("data", ["lake/t", "lake", "lake/t/data", "lake/*", "lake/**/*.parquet", "lake/t/data/*"])
def test_other_table_formats_stop(mltool, marker, name, data):
    put("lake/t/data/a.parquet", n=[1, 2])
    put(f"lake/t/{marker}")
    assert name in mltool("clean", data, code=3).err
