import datetime
import gzip
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
import xlwt
from hypothesis import given, settings
from hypothesis import strategies as st

from mltool.tables.limits import ExpansionLimit
from tests.helpers import customers, rows_of, write, write_rows

CELLS = [
    st.integers(-(10**12), 10**12),
    st.integers(-(10**6), 10**6).map(lambda number: number / 16),
    st.dates(datetime.date(1950, 1, 1), datetime.date(2100, 1, 1)),
    st.datetimes(datetime.datetime(1950, 1, 1), datetime.datetime(2100, 1, 1)).map(lambda t: t.replace(microsecond=0)),
    st.booleans(),
    st.sampled_from(["007", "010", "123"]),
    st.sampled_from(["Zürich", 'say "a, b"', "back\\slash", "東京", "+x"]),
]
ROWS = 8


def write_xlsx(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def write_xls(path, rows):
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    dated = xlwt.easyxf(num_format_str="yyyy-mm-dd hh:mm:ss")
    for row, cells in enumerate(rows):
        for column, cell in enumerate(cells):
            sheet.write(row, column, cell, *[dated] * isinstance(cell, datetime.date))
    book.save(path)


def write_every_format(columns):
    table = pa.table(columns)
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    pyarrow.csv.write_csv(table, "t.csv")
    pq.write_table(table, "t.parquet")
    with pa.ipc.new_file("t.arrow", table.schema) as file, pa.ipc.new_stream("t.arrows", table.schema) as stream:
        file.write(table)
        stream.write(table)
    lines = "".join(json.dumps(row, default=str) + "\n" for row in table.to_pylist())
    write("t.jsonl", lines)
    write("t.jsonl.gz", gzip.compress(lines.encode()))
    write_xlsx("t.xlsx", data=rows)
    write_xls("t.xls", rows)
    pd.DataFrame(columns, dtype=object).to_excel("t.ods", index=False)
    return sorted(Path().glob("t.*"))


@settings(max_examples=15)
@given(st.tuples(*(st.lists(st.none() | cells, min_size=ROWS, max_size=ROWS) for cells in CELLS)))
def test_one_table_gives_one_result_in_every_format(mltool, cells):
    columns = {"row": [f"r{n}" for n in range(ROWS)]} | {f"v{index}": column for index, column in enumerate(cells)}

    def result(path):
        mltool("clean", path, "-o", "out.parquet")
        frame = pd.read_parquet("out.parquet")
        frame[["v2", "v3"]] = frame[["v2", "v3"]].apply(pd.to_datetime).astype("datetime64[s]")
        frame["v4"] = frame["v4"].map(lambda cell: str(cell).lower(), na_action="ignore")
        return frame.to_csv()

    paths = write_every_format(columns)
    for written in ("w.jsonl", "w.arrow", "w.jsonl.zst"):
        mltool("clean", "t.parquet", "-o", written)
        paths.append(written)
    results = {str(path): result(path) for path in paths}
    assert results == dict.fromkeys(results, results["t.csv"])


def test_every_format_trains_splits_and_inspects_alike(mltool):
    columns = pyarrow.csv.read_csv(write_rows("source.csv", customers())).to_pydict()
    predictions = set()
    for path in write_every_format(columns):
        mltool("train", path, "-t", "churn", "-a", "logistic", "-o", "m.json")
        predictions.add(mltool("predict", "m.json", path, "--probabilities").out)
        assert mltool("inspect", path, "--json").json["rows"] == len(columns["churn"])
        folder = f"parts{path.name}"
        parts = mltool("split", path, "--ratios", "50,50", "-o", folder, "--json").json["parts"]
        suffix = {".xlsx": ".parquet", ".xls": ".parquet", ".ods": ".parquet", ".arrows": ".arrow"}
        assert parts["test"]["path"].endswith(suffix.get(path.suffix, path.suffix))
        assert sorted(rows_of(mltool("clean", folder, "-q").out)) == sorted(rows_of(mltool("clean", path, "-q").out))
    assert len(predictions) == 1


def test_a_sheet_is_chosen_where_several_have_data(mltool):
    write_xlsx("a.xlsx", Sales=[["a", "b"], [1, 2]], Costs=[["c", "d"], [3, 4]], Blank=[])
    assert "the sheets 'Sales', 'Costs'. Choose one with --sheet" in mltool("clean", "a.xlsx", code=3).err
    for sheet in ("Costs", "costs", "3"):
        assert rows_of(mltool("clean", "a.xlsx", "--sheet", sheet, "-q").out) == [["c", "d"], ["3", "4"]]
    assert "has no sheet 'x'" in mltool("clean", "a.xlsx", "--sheet", "x", code=3).err
    assert "is empty" in mltool("clean", "a.xlsx", "--sheet", "Blank", code=3).err


def test_a_table_under_a_title_keeps_what_its_cells_declare(mltool):
    body = [
        ["north", 1.299, "007", datetime.timedelta(hours=30), datetime.date(2024, 2, 1), "1,5"],
        [None, 950, "010", datetime.timedelta(seconds=1.5), datetime.date(2024, 1, 2), 2.5],
        ["two\nlines", "#DIV/0!", "011", None, "n/a", 3],
    ]
    rows = [
        [],
        [None, "Sales"],
        [],
        *([None, *row] for row in [["area", "unit\nprice", "code", "t", "on", "m"], *body]),
    ]
    book = openpyxl.load_workbook(write_xlsx("a.xlsx", data=rows))
    book["data"].merge_cells("B5:B6")
    book.save("a.xlsx")
    assert rows_of(mltool("clean", "a.xlsx", "--decimal", ",", "-q").out) == [
        ["area", "unit\nprice", "code", "t", "on", "m"],
        ["north", "1.299", "007", "108000", "2024-02-01", "1.5"],
        ["north", "950", "010", "1.5", "2024-01-02", "2.5"],
        ["two\nlines", "", "011", "", "", "3"],
    ]
    assert "row 7" in mltool("split", "a.xlsx", "--key", "t", "-o", "parts", code=3).err


def test_json_lines_may_change_keys_and_types_anywhere(mltool, monkeypatch):
    monkeypatch.setattr("mltool.tables.json_lines.BLOCK_BYTES", 4096)
    first = {"n": 1, "id": 1, "at": "2024-01-01T09:00:00+02:00", "nested": {"a": 1}}
    last = {"n": 0.5, "id": 2**70 + 1, "new": "x", "nested": {"b": "c"}}
    write("a.jsonl", "\ufeff" + (json.dumps(first) + "\r\n") * 2000 + "\n" + json.dumps(last) + '\n{"n": NaN}')
    write("b.jsonl", '{"n": 2}\n')
    pq.write_table(pa.table({"n": [1, 2, 4, 3] * 9, "y": [1.5, 2, 3] * 12}), "train.parquet")
    mltool("train", "train.parquet", "-t", "y", "-a", "ridge", "-o", "m.json")
    mltool("predict", "m.json", "*.jsonl", "--keep", "all", "-o", "out.parquet")
    rows = pq.read_table("out.parquet").to_pylist()
    assert len(rows) == 2003
    assert (rows[0]["at"], rows[0]["new"]) == (first["at"], None)
    assert (rows[-3]["n"], rows[-3]["id"], rows[-3]["nested"]) == (0.5, str(last["id"]), {"a": None, "b": "c"})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"a": 1}\n\n{"a": 2', "line 3: not a whole JSON object"),
        (b'{"a": 1}\n{"a": 2}{"a": 3}\n', "line 2: not a whole"),
        (b'{"a": 1}\nnull\n', "line 2: not a whole"),
        (b'{\n"a": 1\n}\n', "line 1: not a whole"),
        (b'{"a": 1}\n{"a": "\xe9"}\n', "line 2: not UTF-8"),
        (b'[{"a": 1}]', "jq -c"),
        (b"ARROW1\0\0" + bytes(40), "not a readable Arrow file"),
        (b"\xd0\xcf\x11\xe0" + bytes(600), "not a readable workbook"),
    ],
)
def test_faulty_files_stop(mltool, content, cause):
    assert cause in mltool("clean", write("a", content), code=3).err


def test_text_is_written_as_text(mltool, churn_model):
    texts = ["007", "=1+1", "true", '"\\\n\t\x01é']
    table = pyarrow.csv.read_csv("today.csv").slice(0, 4).append_column('a "b"', pa.array(texts))
    pq.write_table(table, "in.parquet")
    for path, read in [("o.jsonl", lambda path: pd.read_json(path, lines=True)), ("o.arrow", pd.read_feather)]:
        mltool("predict", churn_model, "in.parquet", "--keep", 'a "b"', "-o", path)
        assert list(read(path)['a "b"']) == texts


def test_a_model_on_one_line_is_still_a_model(mltool, churn_model):
    write("line.json", json.dumps(json.loads(Path(churn_model).read_text())) + "\n")
    assert mltool("inspect", "line.json", "--json").json.keys() == mltool("inspect", churn_model, "--json").json.keys()


@pytest.mark.parametrize("suffix", ["xlsx", "jsonl.gz", "arrow"])
def test_a_pipe_is_read_without_pandas(mltool, suffix):
    write_every_format({"a": [1, 2], "b": ["x", "y"]})
    script = (
        "import sys; from mltool.cli.main import execute; execute(['clean', '-']); assert 'pandas' not in sys.modules"
    )
    data = Path(f"t.{suffix}").read_bytes()
    done = subprocess.run([sys.executable, "-c", script], input=data, capture_output=True, check=True)
    assert done.stdout == b"a,b\n1,x\n2,y\n"


def test_a_file_that_expands_past_the_limit_is_refused(mltool, monkeypatch):
    with zipfile.ZipFile(write_xlsx("a.xlsx", data=[["a"], [1]]), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", bytes(101 << 20))
    assert "expands past the limit of 100 MB" in mltool("clean", "a.xlsx", code=3).err
    monkeypatch.setattr("mltool.tables.files.TEXT_EXPANSION", ExpansionLimit(megabytes=1, ratio=500))
    write("a.csv.gz", gzip.compress(b"a,b\n" + b"1,1\n" * 2_000_000))
    assert "expands past the limit" in mltool("clean", "a.csv.gz", code=3).err
    write("b.csv.gz", gzip.compress(b"a,b\n" + b"".join(b"%d,1\n" % n for n in range(200_000))))
    assert mltool("inspect", "b.csv.gz", "--json").json["rows"] == 200_000
