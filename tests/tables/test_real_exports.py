"""Exports of banks, surveys, statistics offices and instruments neither gain nor lose a row in silence."""

import re
import shlex

import pytest

from tests.helpers import write
from tests.tables.test_exports import BODY, CLEAN, DATED, HEADER, ROWS, text_of

STATEMENT = [["day", "payee", "balance"], *([day, "shop", count] for day, count in DATED[1:])]
TRACE = [["time", "volts"], *([str(n), str(n * 37 % 91)] for n in range(24))]
SURVEY = [["id", "Uses Car", "Uses Bus", "Age Response"], *([str(n), "Car", "Bus", "18-24"] for n in range(24))]

ADVISED = {
    "closing balance": ([*STATEMENT, ["Closing balance", "", "12"]], "--skip-footer", STATEMENT),
    "second table": ([*DATED, [], ["# New users"], ["day", "new"], *DATED[1:]], "--skip-footer", DATED),
    "settings below": ([*TRACE, [], ["Mode", "Single"], ["Gain", "2"]], "--skip-footer", TRACE),
    "settings above": ([["Model", "T1"], ["Length", "24"], ["Step", "1"], [], *TRACE], "--skip-rows", TRACE),
    "notes as wide as the table": ([["Land", "January"], ["Units", "Celsius"], *TRACE], "--skip-rows", TRACE),
    "answers": ([["id", "Uses", "", "Age"], ["", "Car", "Bus", "Response"], *SURVEY[1:]], "--header-rows", SURVEY),
    "one dash for a unit": ([DATED[0], ["", "-"], *DATED[1:]], "--header-rows", DATED),
    "several totals": ([*ROWS, *([f"Total: {part}", "9", "1.5", "x"] for part in "ABCD")], "--where", ROWS),
}


@pytest.mark.parametrize("form", ADVISED)
@pytest.mark.parametrize("padded", [False, True])
def test_the_advice_gives_the_table(mltool, understood, form, padded):
    rows, flag, table = ADVISED[form]
    content = text_of(rows, width=padded * len(table[0]))
    error = mltool("clean", write("a.csv", content), code=3).err
    assert understood(content, *shlex.split(re.search(rf"{flag} (\d+|'.*')", error)[0])) == table


def test_long_comments_do_not_hide_the_header(understood):
    assert understood("#\n# Free to use, share, and change, with credit.\n" * 80 + CLEAN) == ROWS


def test_rows_that_all_begin_like_comments_are_kept(understood):
    assert len(understood("# rank,size\n# 1,5\n# 2,7\n# 3,4\n")) == 4


def test_commented_units_do_not_replace_the_names(mltool, understood):
    content = "#YY MM WSPD\n#yr mo m/s\n" + "".join(f"2024 {n} {n}.5\n" for n in range(1, 9))
    assert "--header-rows 2" in mltool("clean", write("a.csv", content), code=3).err
    assert understood(content, "--header-rows", 2)[:2] == [["#YY", "MM", "WSPD"], ["2024", "1", "1.5"]]


@pytest.mark.parametrize("footer", ["Source: a lab\n* provisional\nValues are in volts.\n", "\nSource: us\nSee site\n"])
def test_footnotes_below_space_separated_columns(understood, footer):
    assert understood(text_of(TRACE, " ") + footer) == TRACE


def test_a_table_is_never_skipped_as_titles(mltool):
    content = "".join(f"{day};{count},\n" for day, count in DATED) + "City office, 2020\n"
    assert "too many to pass for titles" in mltool("clean", write("a.csv", content), code=3).err


@pytest.mark.parametrize("last", ["*batteries not included", "I will be there soon.", "https://example.org"])
def test_an_odd_last_row_of_a_small_table_is_not_skipped(mltool, understood, last):
    rows = [*ROWS[:4], [last, "", "", ""]]
    assert "--skip-footer 0" in mltool("clean", write("a.csv", text_of(rows)), code=3).err
    assert understood(text_of(rows), "--skip-footer", 0) == rows


@pytest.mark.parametrize(
    ("content", "advice"),
    [(CLEAN + "Provisional data,,,\n", "--skip-footer 1"), (HEADER + "GEO,,,\n" + "".join(BODY), "--header-rows 2")],
)
def test_a_first_or_last_row_of_one_cell_gets_a_note(mltool, understood, content, advice):
    assert advice in mltool("clean", write("a.csv", content)).err
    assert understood(content, *advice.split()) == ROWS


def test_a_totals_row_without_a_label_stops(mltool):
    rows = [*ROWS[:9], ["", str(sum(int(row[1]) for row in ROWS[1:9])), "4.5", ""]]
    assert "the sum of those above" in mltool("clean", write("a.csv", text_of(rows)), code=3).err


def test_settings_above_a_table_without_names(mltool, understood):
    content = "TITLE,sample 1\nXUNITS,seconds\nNPOINTS,24\nXYDATA,\n" + text_of(TRACE[1:])
    assert "--skip-rows 4 --no-header" in mltool("clean", write("a.csv", content), code=3).err
    assert understood(content, "--skip-rows", 4, "--no-header")[1:] == TRACE[1:]
