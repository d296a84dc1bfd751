"""The table in an export is found below titles and above footnotes, and damage never passes for either."""

import csv
import gzip
import io
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from mltool.core.errors import DataError
from mltool.options.reading import ReadOptions
from mltool.runtime.run import Run
from mltool.tables import byte_ranges
from mltool.tables.blocks import FOOTER_BYTES
from mltool.tables.delimited import DelimitedSource
from mltool.tables.files import InputFile
from tests.helpers import rows_of, write

TOWNS = ["Lyon", "New York", "Oslo", "Rio de Janeiro", "Bern", "San Jose"]
ROWS = [["town", "size", "rate", "kind"]] + [
    [TOWNS[n % 6], str(n * 37 % 91 + 10), f"{n * 7 % 13}.5", "xy"[n % 2]] for n in range(24)
]
DATED = [["day", "count"]] + [[f"2024-01-{n + 1:02}", str(n * 37 % 91)] for n in range(24)]
WORDS = [["colour", "shape", "size"]] + [
    [["red", "blue"][n % 2], ["round", "flat", "long"][n % 3], ["big", "small"][n // 12]] for n in range(24)
]
TABLES = {"towns": ROWS, "dated": DATED, "words": WORDS}


def text_of(rows, delimiter=",", width=0):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(
        row + [""] * (width - len(row)) for row in rows
    )
    return text.getvalue()


CLEAN = text_of(ROWS)
HEADER, *BODY = CLEAN.splitlines(keepends=True)

FOOTERS = {
    "source": [["Source: City office, 2020"]],
    "rule": [["__________"], ["Until 1995: old boundaries\n\nFrom 2011: new count."], ["City office, 2020"]],
    "marks": [["* provisional figures"], ["(1) without the suburbs"]],
    "sentence": [["Figures are rounded to the nearest ten."]],
    "set apart": [[], ["Compiled by the city office"], [], ["Licence CC BY 4.0"], []],
    "heading": [[], ["Notes"], ["1. Provisional"], ["2. Revised"]],
    "row count": [["(24 rows)"]],
}


@pytest.mark.parametrize("footer", FOOTERS)
@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize(("delimiter", "padded"), [(",", False), (";", True)])
def test_footnotes_are_skipped(understood, footer, table, delimiter, padded):
    rows = TABLES[table]
    assert understood(text_of(rows + FOOTERS[footer], delimiter, padded * len(rows[0]))) == rows


@pytest.mark.parametrize("footer", ["Source: City office, 2020", "\nSource,Farm Survey\nUpdated,2024-05-02\n"])
@pytest.mark.parametrize("table", ["towns", "dated"])
def test_typed_notes_may_have_separators(understood, table, footer):
    assert understood(text_of(TABLES[table]) + footer) == TABLES[table]


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("gap", ["", "\n"])
@pytest.mark.parametrize("below", ["", "\nSource: a book\n"])
def test_a_damaged_last_row_is_never_a_footnote(tmp_path, table, gap, below):
    rows = TABLES[table]
    for row in rows[1:7]:
        line = ",".join(row)
        cut_off = [line[:length] for length in range(1, line.rindex(",") + 1)]
        for damaged in [*cut_off, " ".join(row), ";".join(row), "".join(row), line + ",9"]:
            (path := tmp_path / "a.csv").write_text(text_of(rows) + gap + damaged + below)
            with pytest.raises(DataError, match=f"line {26 + len(gap)}:"):
                lines_in(source_of(path), [None])


@pytest.mark.parametrize("last", [["Paris", "", "", ""], ["La Paz", "", "", ""], ["", "", "", "a long last word"]])
def test_a_last_row_with_missing_values_is_data(understood, last):
    assert understood(text_of([*ROWS, last, ["Source: a book"]])) == [*ROWS, last]


@pytest.mark.parametrize(
    "end", ["\nSanta Cruz de la Sie", "Source: a book\nOs", "Data: ONS,,,\n", ",,,\nONS 2020,,,\n"]
)
def test_what_may_be_a_note_or_a_row_stops(mltool, end):
    assert "may be a footnote" in mltool("clean", write("a.csv", CLEAN + end), code=3).err


def test_free_text_without_labels_is_data(understood):
    rows = [["said", "stars"], *([f"it was good on day {n}", str(n % 5)] for n in range(9))]
    rows += [["It came late and broken.", ""], ["# one of the best", ""]]
    assert understood(text_of(rows)) == rows


def test_a_line_that_could_be_either_is_settled_by_an_option(mltool, understood):
    rows = [*ROWS, ["Santa Cruz de la Sierra", "", "", ""]]
    error = mltool("clean", write("a.csv", text_of(rows)), code=3).err
    assert "--skip-footer 1; if not, --skip-footer 0" in error
    assert understood(text_of(rows), "--skip-footer", 0) == rows
    assert understood(text_of(rows), "--skip-footer", 1) == ROWS


TITLES = {
    "two cells": [["Source", "Farm Survey"], [], ["Updated", "2024-05-02"], []],
    "with a number": [["Report"], ["Year", "2024"], []],
    "many": [*([f"Key {n}", "value"] for n in range(30)), []],
}


@pytest.mark.parametrize("titles", TITLES)
@pytest.mark.parametrize("table", ["towns", "words"])
@pytest.mark.parametrize("padded", [False, True])
def test_titles_of_several_cells(understood, titles, table, padded):
    rows = TABLES[table]
    assert understood(text_of(TITLES[titles] + rows, ";", padded * len(rows[0]))) == rows


@pytest.mark.parametrize("years", [["2020", "2021"], ["2021", "2020"], ["1990", "2000", "2019"], ["2020"]])
def test_years_as_names(mltool, understood, years):
    rows = [["town", *years], *([row[0], *[row[2]] * len(years)] for row in ROWS[1:])]
    assert understood(text_of([["Unit", "tonnes"], [], *rows] if years[1:] else rows)) == rows
    assert "took the years on line 1" in mltool("inspect", write("a.csv", text_of(rows)), "--json").json["notes"][0]


@pytest.mark.parametrize(
    "content", ["Al,1990,2005\nBo,1971,1999\nCy,1985,2011\n", "Al,2000\nBo,350.5\nCy,410.25\nDi,95.5\n"]
)
def test_years_among_their_like_are_data(mltool, content):
    assert "looks like data" in mltool("clean", write("a.csv", content), code=3).err


@pytest.mark.parametrize("lines", [[0], [5], [24], range(1, 25), range(24), range(0, 25, 2), range(25)])
@pytest.mark.parametrize("stray", [",", ",,"])
def test_stray_separators(mltool, lines, stray):
    content = "".join(line + stray * (n in lines) + "\n" for n, line in enumerate(CLEAN.splitlines()))
    report = mltool("clean", write("a.csv", content), "-o", "b.csv", "--json").json
    assert Path("b.csv").read_text() == CLEAN
    assert report["notes"] == ["a.csv: ignored stray separators at the ends of lines"]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN + "Paris,Texas,12,3.5,\n",
        CLEAN.replace("\n", ",\n") + "Oslo,12,3.5,",
        CLEAN.replace("\n", ",\n") + "Oslo,12,3.5,x",
    ],
)
def test_shifted_or_cut_off_rows_are_not_stray_separators(mltool, content):
    assert "line 26: " in mltool("clean", write("a.csv", content), code=3).err


GAPPY = [row if n % 3 or not n else [*row[:2], "", ""] for n, row in enumerate(ROWS)]
GROUPED = [["town", "A size", "A rate", "B size", "B rate"], *([*row[:3], *row[1:3]] for row in ROWS[1:])]
IN_YEARS = [["town", "rate 2020", "rate 2021"], *([row[0], row[1], row[2]] for row in ROWS[1:])]
NAMELESS = [["town", "size", "c3", "c4"], *ROWS[1:]]
ADVISED = {
    "short rows": (re.sub(",+\n", "\n", text_of(GAPPY)), GAPPY),
    "short rows, a title and a footer": ("Towns\n" + re.sub(";+\n", "\n", text_of(GAPPY, ";")) + "Source: us", GAPPY),
    "units": (HEADER + ",km,%,\n" + "".join(BODY), ROWS),
    "dashes": (HEADER + "--,--,--,--\n" + "".join(BODY), ROWS),
    "survey": (HEADER + "Where?,How big?,How fast?,Which?\nq1,q2,q3,q4\ntext,int,real,text\n" + "".join(BODY), ROWS),
    "groups": ("Saved today\n\n,A,A,B,B\ntown,size,rate,size,rate\n" + text_of(GROUPED[1:]), GROUPED),
    "merged cells": (",A,,B,\ntown,size,rate,size,rate\n" + text_of(GROUPED[1:]), GROUPED),
    "years below": ("town,rate,rate\n,2020,2021\n" + text_of(IN_YEARS[1:]), IN_YEARS),
    "nameless columns": ("town,size,,\n" + "".join(BODY), NAMELESS),
    "a word at the end": (CLEAN + "END\n\n", ROWS),
}


def advice_in(error):
    return shlex.split(re.findall(r"--(?:ragged|header-rows \d+|skip-footer \d+|type c\d=\w+)", error)[-1])


@pytest.mark.parametrize("form", ADVISED)
def test_the_advised_option_reads_the_file_in_every_command(mltool, understood, form):
    content, rows = ADVISED[form]
    path = write("a.csv", content)
    advice = advice_in(mltool("clean", path, code=3).err)
    assert understood(content, *advice) == rows
    assert mltool("inspect", path, "--json", *advice).json["rows"] == 24
    train = ["-t", rows[0][1], "--task", "regression", "-a", "tree", "-o", "m.json"]
    mltool("train", path, *train, *advice)
    expected = mltool("predict", "m.json", write("clean.csv", text_of(rows))).out
    assert mltool("predict", "m.json", path, *advice).out == expected
    assert mltool("evaluate", "m.json", path, "--json", *advice).json["rows"] == 24
    if form != "nameless columns":  # The model knows that it has those.
        assert advice_in(mltool("predict", "m.json", path, code=3).err) == advice
    parts = mltool("split", path, "--json", *advice).json["parts"].values()
    again = [] if "--skip-footer" in advice else advice
    read = [row for part in parts for row in rows_of(mltool("clean", part["path"], *again).out)[1:]]
    assert sorted(read) == sorted(rows[1:])


@pytest.mark.parametrize(("gap", "lines"), [("", 1), ("\n", 2)])
def test_a_title_as_wide_as_the_table(mltool, understood, gap, lines):
    content = "Source,Survey\n" + gap + text_of(DATED)
    assert f"--skip-rows {lines}" in mltool("clean", write("a.csv", content), code=3).err
    assert understood(content, "--skip-rows", lines) == DATED


def test_one_unreadable_cell_in_the_first_row_is_no_header(understood):
    assert len(understood("size,town\nunknown,Oslo\n" + text_of([[row[1], row[0]] for row in ROWS[1:]]))) == 26


def test_too_many_header_rows_lose_no_data(mltool):
    assert "reaches into" in mltool("clean", write("a.csv", CLEAN), "--header-rows", 2, code=3).err


def test_a_late_value_under_no_name_stops_training_and_prediction(mltool):
    padded = HEADER.replace("\n", ",\n") + "".join(BODY * 10).replace("\n", ",\n")
    mltool("train", write("a.csv", padded), "-t", "kind", "-a", "tree", "-o", "m.json")
    write("b.csv", padded + "Oslo,12,3,5,x\n")
    for command in (["inspect"], ["predict", "m.json"]):
        assert "line 242: 'x' stands after the last named column" in mltool(*command, "b.csv", code=3).err


def test_a_compressed_pipe():
    content = "Source,Survey\n\n" + HEADER + "".join(BODY * 3000) + "\nSource: a book\n"
    command = [sys.executable, "-m", "mltool", "clean", "-"]
    done = subprocess.run(command, input=gzip.compress(content.encode()), capture_output=True, check=True)
    assert rows_of(done.stdout.decode()) == [ROWS[0], *ROWS[1:] * 3000]


def source_of(path, **options):
    return DelimitedSource(InputFile(str(path)), ReadOptions(**options), Run().listener)


def lines_in(source, partitions):
    batches = (read() for partition in partitions for read in source.lazy_batches([], partition))
    return [line for batch in batches for line in batch.origin.numbers.tolist()]


@pytest.mark.parametrize("options", [{}, {"skip_footer": 41}])
@pytest.mark.parametrize("past_a_cut", [-3000, -400, -1, 0, 30])
def test_a_footer_across_blocks_and_byte_ranges(tmp_path, monkeypatch, options, past_a_cut):
    size = 2 * FOOTER_BYTES
    monkeypatch.setattr("mltool.tables.delimited.block_bytes", lambda columns: size)
    monkeypatch.setattr(byte_ranges, "MAX_BYTES", size)
    for first_read in (0, 1 << 16):  # Blocks are counted from the end of the bytes that showed the layout.
        count = (3 * size + first_read + past_a_cut) // len("Oslo,12,3.5,x\n")
        (path := tmp_path / "a.csv").write_text(HEADER + "Oslo,12,3.5,x\n" * count + "Notes:,,,\n" + "more,,,\n" * 40)
        source = source_of(path, **options)
        partitions = list(source.partitions(Run()))
        assert len(partitions) > 1
        assert lines_in(source, partitions) == lines_in(source, [None]) == list(range(2, count + 2))


@pytest.mark.parametrize(("encoding", "name"), [("cp949", "서울"), ("shift_jis", "東京"), ("cp1252", "Zoë")])
def test_the_encoding_error_has_the_line_and_no_guess(mltool, understood, encoding, name):
    rows = [*ROWS, *ROWS[1:] * 300, [name, "1", "2.5", "x"]]
    content = text_of(rows).encode(encoding)
    for options, assumed in [([], "UTF-8"), (["--encoding", "ascii"], "ASCII")]:
        error = mltool("clean", write("a.csv", content), *options, code=3).err
        assert f"line {len(rows)}: not {assumed} text" in error
        assert "--encoding" in error
        assert "cp1252" not in error
    assert understood(content, "--encoding", encoding) == rows


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_without_a_byte_order_mark(mltool, understood, encoding):
    assert f"--encoding {encoding}" in mltool("clean", write("a.csv", CLEAN.encode(encoding)), code=3).err
    assert understood(CLEAN.encode(encoding), "--encoding", encoding) == ROWS
