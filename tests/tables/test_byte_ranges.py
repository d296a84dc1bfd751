"""A file read in byte ranges has the rows and the line numbers of the file read whole."""

import csv
import io
import random

import pytest

from mltool.core.errors import DataError
from mltool.options.reading import ReadOptions
from mltool.runtime.run import Run
from mltool.tables import byte_ranges
from mltool.tables.delimited import DelimitedSource
from mltool.tables.files import InputFile


def source_of(content, tmp_path, monkeypatch, size):
    monkeypatch.setattr(byte_ranges, "MAX_BYTES", size)
    (path := tmp_path / "table.csv").write_bytes(content)
    return DelimitedSource(InputFile(str(path)), ReadOptions(), Run().listener)


def rows_in(source, partitions):
    batches = [read_batch() for partition in partitions for read_batch in source.lazy_batches([], partition)]
    assert [batch.ends_file for batch in batches] == [False] * (len(batches) - 1) + [True]
    return [
        row for batch in batches for row in zip(batch.origin.numbers, batch.columns["note"].to_pylist(), strict=True)
    ]


@pytest.mark.parametrize("seed", range(12))
def test_cuts_never_fall_inside_a_quoted_cell(tmp_path, monkeypatch, seed):
    generator, text = random.Random(seed), io.StringIO()
    notes = [generator.choice(["plain", "two\nlines", '7,"a"\n8,b\n', "\r\n" * 40 + "é", '5" nail']) for _ in range(60)]
    csv.writer(text, lineterminator=["\n", "\r\n"][seed % 2]).writerows([("n", "note"), *enumerate(notes)])
    content = text.getvalue().encode("utf-8-sig" if seed % 3 else "utf-8")
    source = source_of(content.rstrip() if seed % 4 else content, tmp_path, monkeypatch, generator.randrange(5, 200))
    partitions = list(source.partitions(Run()))
    assert len(partitions) > 3
    assert rows_in(source, partitions) == rows_in(source, [None])
    assert [note for _, note in rows_in(source, partitions)] == notes


def test_an_open_quote_is_reported_at_its_line(tmp_path, monkeypatch):
    source = source_of(b"n,note\n" + b"1,a\n" * 200 + b'2,"b\n' + b"1,a\n" * 200, tmp_path, monkeypatch, 100)
    with pytest.raises(DataError, match="line 202: a quote opens"):
        rows_in(source, source.partitions(Run()))
