"""Finding the footnotes and source lines below a table.

A row that is cut off or damaged is short too, so being short proves nothing: a footer needs a sign that no row has.
"""

import re
from collections.abc import Iterator
from itertools import islice, pairwise, takewhile
from typing import NamedTuple

from mltool.core.errors import DataError, quoted
from mltool.core.option_names import option
from mltool.tables.blocks import FOOTER_BYTES, Block
from mltool.tables.cells.numbers import looks_numeric
from mltool.tables.head import TextRow, filled_rows, is_word, number_columns
from mltool.tables.layout import TextLayout
from mltool.tables.totals import TOTAL

MAX_NOTES = 200
SAMPLE_ROWS = 100
FEW_ROWS = 10  # Fewer do not show what a first cell can be like.
PROSE_WORDS = 3

# These are compiled on first use, which most files never come to.
_LABEL = (
    r"((data )?sources?|(foot)?notes?|(last )?updated|quellen?|anmerkung(en)?|fuentes?|fonte|notas?|bron"
    r"|出典|資料|来源|注|출처|자료)"
)
_HEADING = f"(?i:{_LABEL})"
_MARKED = (
    rf"(?i:{_LABEL}(\(s\)| ?\d+)? ?[:\uff1a]|copyright\b|https?://|\(c\) )"
    r"|[-_=*~]{3,}$"  # A rule.
    r"|©|([*†‡§※¹²³]+ ?|#+ |// |\[\w\w?\] |\(?\w\) |[a-z] = (?=[a-z]{4}))[^\W\d]"  # A footnote mark or a comment.
    r"|\(\d+ rows?\b"  # As database clients end.
    r"|.*( [a-z]+){2}( \S+)?\.$"  # A sentence.
)
_BLANK_LINE = re.compile(rb"\n[,;|\t ]*\r?\n")
_COLON = re.compile(r":( |$)")
_WORD = re.compile(r"[^\W\d_]+")
_DIGIT = re.compile(r"\d")


class Footer(NamedTuple):
    """What follows the last row that is plainly data, in the last block of a file."""

    notes: range  # The lines that are certainly notes. It is empty if there are none.
    possible_notes: range  # The lines from which the `skip_footer` option might rightly skip.
    lone_cell: int | None = None  # The line of a last row that differs from the others only in having one value.

    def advice(self, line: int) -> str:
        """The `skip_footer` option that leaves out this line and all below it."""
        return option("skip_footer", self.possible_notes.stop - line)


NO_FOOTER = Footer(range(0), range(0))


def find_footer(block: Block, layout: TextLayout, label: str, quotes: bool) -> Footer:
    """The footer in a file's last block. It is an error if a line could be a note as well as a row."""
    if layout.width == 1:  # Any line is then a whole row.
        return NO_FOOTER
    from_the_end = _rows_from_the_end(block, layout, quotes)
    rows = list(islice(from_the_end, 1))
    has_paragraphs = _BLANK_LINE.search(block.data, max(0, len(block.data) - FOOTER_BYTES))
    if not rows or (not has_paragraphs and _is_data(rows[0], layout) and not _is_labelled(rows[0], layout)):
        return NO_FOOTER
    rows = [*rows, *islice(from_the_end, MAX_NOTES + SAMPLE_ROWS)][::-1]
    start = next((count for count in range(len(rows), 0, -1) if _is_data(rows[count - 1], layout)), 0)
    if not start or len(rows) - start >= MAX_NOTES:
        return NO_FOOTER
    above, tail = rows[:start], rows[start:]
    end = int(block.lines[0]) + len(block.data.rstrip(b"\r\n").splitlines())
    footer = Footer(range(0), range(above[-1].last_line + 1, end))
    if other := _start_of_another_table(above, layout) or _summary_row(above, layout):
        raise _doubt(other, "begin a summary or another table", label, footer)
    if not tail:
        return NO_FOOTER
    column = _FirstColumn(above, layout.first_column)
    has_blank_lines = any(row.is_set_apart_from(previous) for previous, row in pairwise(above))
    may_be_cut_off = block.ends_mid_line and len(tail[-1].cells) < layout.width and column.may_begin_row(tail[-1])
    for index, (previous, row) in enumerate(pairwise([above[-1], *tail])):
        is_set_apart = row.is_set_apart_from(previous) and not has_blank_lines
        is_note = column.is_note(row, is_set_apart)
        may_be_whole = len(row.cells) >= layout.width and column.may_be_odd_row(row, is_set_apart)
        if is_note and not may_be_cut_off and not may_be_whole:
            return footer._replace(notes=range(row.first_line, tail[-1].last_line + 1))
        may_be_heading = is_set_apart and row.filled == 1 and any(column.is_note(one, True) for one in tail[index:])
        if is_note or may_be_heading or column.may_be_note(row, is_set_apart):
            raise _doubt(row, "be a footnote, or a row that is incomplete", label, footer)
    if other := _start_of_another_table(rows, layout):
        raise _doubt(other, "begin a summary or another table", label, footer)
    is_lone = tail[0].filled == 1 and " " in _text(tail[0]) and not column.has_lone_cells
    return footer._replace(lone_cell=tail[0].first_line) if is_lone and len(tail[0].cells) >= layout.width else footer


def _doubt(row: TextRow, what: str, label: str, footer: Footer) -> DataError:
    return DataError(
        f"{label}, line {row.first_line}: {quoted(_text(row))} may {what}. "
        f"If the table ends above it, use {footer.advice(row.first_line)}; if not, {option('skip_footer', 0)}."
    )


def _start_of_another_table(rows: list[TextRow], layout: TextLayout) -> TextRow | None:
    """The row below the first blank line, if its paragraph begins with words where the rows above have numbers."""
    start = next((index for index, pair in enumerate(pairwise(rows), 1) if pair[1].is_set_apart_from(pair[0])), 0)
    positions = number_columns(rows[:start], layout.width) if start > 2 else []
    top = next((row for row in rows[start:] if row.filled > 1), None)
    if not top or any(top.cells == row.cells for row in layout.header) or TOTAL.fullmatch(_text(top)):
        return None
    cells = [top.cells[index] for index in positions if index < len(top.cells)]
    return rows[start] if any(map(is_word, cells)) and not any(map(looks_numeric, cells)) else None


def _is_labelled(row: TextRow, layout: TextLayout) -> bool:
    """Whether a row with gaps begins with a word. Totals rows have an error of their own."""
    first = row.cells[0]
    return row.filled < len(layout.names) and first[:1].isalpha() and is_word(first) and not TOTAL.fullmatch(first)


def _summary_row(rows: list[TextRow], layout: TextLayout) -> TextRow | None:
    """The first of the last rows, such as `Closing balance,,,12.50`, with a word under dates and a gap that is new."""
    count = len(list(takewhile(lambda row: _is_labelled(row, layout), reversed(rows))))
    others = rows[: len(rows) - count]
    if not count or len(others) < 3 or not all(_is_date(row.cells[0]) for row in others):
        return None
    row = rows[-count]
    columns = zip(row.cells, *(other.cells for other in others), strict=False)
    return row if any(not cell and all(above) for cell, *above in columns) else None


def _is_date(cell: str) -> bool:
    return bool(re.match(r"\d+[-/. ]\w+[-/. ]\d", cell))


def _rows_from_the_end(block: Block, layout: TextLayout, quotes: bool) -> Iterator[TextRow]:
    """The rows that are not blank, from only as many bytes as any last block has, however the file was cut up."""
    for index in reversed(range(len(block.lines))):
        start, stop = block.starts[index : index + 2]
        if block.starts[-1] - start > FOOTER_BYTES:
            return
        lines = [line.decode(errors="replace") for line in block.data[start:stop].splitlines(keepends=True)]
        first_line = int(block.lines[index])
        for row in filled_rows(lines, layout.delimiter, quotes):
            text = "".join(lines).strip()
            cells = [text] if _is_prose(text, row, layout) else row.cells
            yield TextRow(first_line, first_line + len(lines) - 1, cells)


def _is_prose(text: str, row: TextRow, layout: TextLayout) -> bool:
    """Whether a line's delimiters are only its punctuation, as in `Source: City office, 2020`."""
    delimiter = layout.delimiter
    if delimiter == " ":
        if len(row.cells) != layout.width or (re.match(_HEADING, text) and re.match(_MARKED, text)):
            return True
        return len(layout.number_columns) > 1 and all(is_word(row.cells[index]) for index in layout.number_columns)
    is_punctuated = len(row.cells) > 1 and text.count(delimiter) == text.count(delimiter + " ")
    return is_punctuated and (len(row.cells) != layout.width or bool(re.match(_MARKED, row.cells[0])))


def _is_data(row: TextRow, layout: TextLayout) -> bool:
    """Whether a row has values where no note would."""
    first = layout.first_column
    if not any(row.cells[: first + 1]):
        return not (row.filled == 1 and row.extent - 1 in layout.number_columns and re.match(_MARKED, _text(row)))
    text = " ".join(row.cells)
    if _DIGIT.search(text) and not _WORD.search(text):
        return True
    numbers = [index for index in layout.number_columns if index > first]
    if any(looks_numeric(row.cells[index]) for index in numbers if index < len(row.cells)):
        return True
    is_mostly_filled = len(row.cells) >= len(layout.names) and 2 * row.filled > len(layout.names)
    return is_mostly_filled and row.filled > (2 if numbers else 1)


def _text(row: TextRow) -> str:
    return next(filter(None, row.cells))


def _pattern(text: str) -> str:
    """The order of the words and numbers in a text: "aa0" for `New York, 8.3, 12`."""
    return re.sub("0+", "0", re.sub("[^a0]", "", _DIGIT.sub("0", _WORD.sub("a", text))))


class _FirstColumn:
    """Judges a line by how it differs from the way in which the rows above it begin."""

    def __init__(self, rows: list[TextRow], position: int) -> None:
        cells = [row.cells[position] for row in rows if position < len(row.cells) and row.cells[position]]
        self._cell_patterns = list(map(_pattern, cells))
        self._row_patterns = {_pattern(" ".join(row.cells)) for row in rows}
        self.has_lone_cells = any(row.filled == 1 for row in rows)
        self._has_few_rows = len(rows) < FEW_ROWS
        self._has_marks = any(re.match(_MARKED, cell) for cell in cells)
        self._has_colons = any(map(_COLON.search, cells))
        self._is_prose = 2 * sum(one.count("a") >= PROSE_WORDS for one in self._cell_patterns) > len(cells)
        self._begins_with_digits = bool(cells) and all(one.startswith("0") for one in self._cell_patterns)

    def is_note(self, row: TextRow, is_set_apart: bool) -> bool:
        """Whether a line is certainly a note. It takes less if a blank line sets it apart from the rows."""
        if is_set_apart and (self._is_marked(row) or re.fullmatch(_HEADING, _text(row))):
            return True
        if self._is_prose:
            return False
        is_misplaced = self._begins_with_digits and _pattern(_text(row)).startswith("a")
        return self._is_marked(row) or ((is_set_apart or is_misplaced) and self._is_unlike_rows(row, words=2))

    def may_be_note(self, row: TextRow, is_set_apart: bool) -> bool:
        """Whether a line is too much like a note to be read as a row without asking."""
        text = _text(row)
        if self._is_prose:
            return self._is_marked(row) and bool(re.match(_HEADING, text))
        if row.filled == 1 and ((is_set_apart and " " in text) or (_COLON.search(text) and not self._has_colons)):
            return True
        return self._is_unlike_rows(row, words=PROSE_WORDS)

    def may_be_odd_row(self, row: TextRow, is_set_apart: bool) -> bool:
        """Whether a line with all its cells that looks like a note could still be a row, as of a film's title."""
        if self._begins_with_digits or re.match(rf"{_HEADING}\b|©|[-_=*~]{{3}}", _text(row)):
            return False
        return self._has_few_rows or (not is_set_apart and (self.has_lone_cells or row.filled > 1))

    def may_begin_row(self, row: TextRow) -> bool:
        """Whether a line could be all that is left of a row, if only of one with an unusually long first cell."""
        pattern = _pattern(_text(row))
        is_like_rows = any(one.startswith(pattern) for one in self._row_patterns)
        return not self._is_marked(row) and (is_like_rows or not (self._begins_with_digits or "0" in pattern))

    def _is_marked(self, row: TextRow) -> bool:
        return not self._has_marks and bool(re.match(_MARKED, _text(row)))

    def _is_unlike_rows(self, row: TextRow, words: int) -> bool:
        """Whether it is one cell of some words, and not how a row begins, with or without its separators."""
        pattern = _pattern(_text(row))
        could_be_row = any(one.startswith(pattern) for one in self._cell_patterns) or any(
            one.startswith(pattern) if "0" in pattern else one == pattern for one in self._row_patterns
        )
        return row.filled == 1 and pattern.count("a") >= words and not could_be_row
