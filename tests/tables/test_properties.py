"""Any table in any dialect reads back the same, and damage never gets past the reader as a crash."""

import csv
import gzip
import io
from collections import Counter
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from mltool.options.reading import ReadOptions
from mltool.runtime.run import Run
from mltool.tables.table import Table
from mltool.tables.writing import format_for, prepare
from tests.helpers import customers, read_rows, rows_of, write, write_rows

cells = st.text(" ,;|\t\"'\n\rab=é漢0.-", max_size=6)
dialects = st.fixed_dictionaries(
    {
        "delimiter": st.sampled_from(",;\t|"),
        "lineterminator": st.just("\r\n"),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    }
)


@st.composite
def tables(draw, min_rows=0):
    width = draw(st.integers(1, 4))
    rows = draw(st.lists(st.lists(cells, min_size=width, max_size=width), min_size=min_rows, max_size=25))
    return [["key", *(f"name{index}" for index in range(width))], *([f"k{n}", *row] for n, row in enumerate(rows))]


def read(path, **options):
    table = Table.open(path, ReadOptions(**options), Run())
    return table, list(table.map(lambda batch: batch, Run()))


def as_rows(table, batches):
    columns = [[cell or "" for batch in batches for cell in batch.columns[name].to_pylist()] for name in table.names]
    return [table.names, *map(list, zip(*columns, strict=True))]


@given(tables(), dialects, st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]), st.booleans())
def test_a_table_reads_back_the_same(mltool, table, dialect, encoding, compressed):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(table)
    data = text.getvalue().encode(encoding)
    path = write("a.csv", gzip.compress(data) if compressed else data)
    assert as_rows(*read(path, encoding=encoding, header=True)) == table


@given(tables(), st.sampled_from(["b.csv", "b.tsv"]))
def test_what_is_written_reads_back_in_pythons_csv(mltool, table, name):
    _, [batch] = read(write_rows("a.csv", table, quoting=csv.QUOTE_ALL), header=True)
    format = format_for(name)
    assert rows_of(bytes(prepare(batch.columns, format)).decode(), delimiter=format.delimiter) == table[1:]


@given(tables(min_rows=6), dialects, st.sampled_from([[], ["--folds", 3], ["--group", "key"], ["--stratify", "name0"]]))
def test_split_loses_repeats_and_alters_no_row(mltool, table, dialect, options):
    report = mltool("split", write_rows("a.csv", table, **dialect), "--header", "--json", *options).json
    parts = [read_rows(part["path"], delimiter=dialect["delimiter"]) for part in report["parts"].values()]
    assert all(part[0] == table[0] for part in parts)
    assert Counter(tuple(row) for part in parts for row in part[1:]) == Counter(map(tuple, table[1:]))
    assert [len(part) - 1 for part in parts] == [part["rows"] for part in report["parts"].values()]


@given(st.data())
def test_damaged_csv_gives_exit_3_or_an_answer(mltool, churn_model, data):
    content = bytearray(Path(write_rows("a.csv", customers(12))).read_bytes())
    for _ in range(data.draw(st.integers(1, 4))):
        start = data.draw(st.integers(0, len(content)))
        content[start : start + data.draw(st.integers(0, 9))] = data.draw(
            st.sampled_from([b"", b'"', b",", b"\n", b"\0", b"\xff", b"e9", b"%"])
        )
    write("a.csv", bytes(content))
    for command in (
        ["train", "a.csv", "-t", "churn", "-a", "baseline"],
        ["evaluate", churn_model, "a.csv"],
        ["clean", "a.csv"],
    ):
        assert mltool(*command, "--quiet", code=None).code in (0, 3)
