"""Finding the footnotes and source lines below a table.

A row that is cut off or damaged is short too, so being short proves nothing: a footer needs a sign that no row has.
"""

import re
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import NamedTuple

from mltool.core.errors import DataError, quoted
from mltool.core.option_names import option
from mltool.tables.blocks import FOOTER_BYTES, Block
from mltool.tables.cells.numbers import looks_numeric
from mltool.tables.head import TextRow, filled_rows
from mltool.tables.layout import TextLayout

MAX_NOTES = 200
SAMPLE_ROWS = 100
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
    r"|©|([*†‡§※¹²³]+ ?|#+ |// |\[\w\w?\] |\(?\w\) )[^\W\d]"  # A footnote mark or a comment.
    r"|\(\d+ rows?\b"  # As database clients end.
    r"|.*( [a-z]+){2}( \S+)?\.$"  # A sentence.
)
_COLON = re.compile(r":( |$)")
_WORD = re.compile(r"[^\W\d_]+")
_DIGIT = re.compile(r"\d")


class Footer(NamedTuple):
    """What follows the last row that is plainly data, in the last block of a file."""

    notes: range  # The lines that are certainly notes. It is empty if there are none.
    possible_notes: range  # The lines from which the `skip_footer` option might rightly skip.

    def advice(self, line: int) -> str:
        """The `skip_footer` option that leaves out this line and all below it."""
        return option("skip_footer", self.possible_notes.stop - line)


NO_FOOTER = Footer(range(0), range(0))


def find_footer(block: Block, layout: TextLayout, label: str, quotes: bool) -> Footer:
    """The footer in a file's last block. It is an error if a line could be a note as well as a row."""
    if layout.width == 1:  # Any line is then a whole row.
        return NO_FOOTER
    rows = _rows_from_the_end(block, layout, quotes)
    tail: list[TextRow] = []
    for row in islice(rows, MAX_NOTES):
        if _is_data(row, layout):
            break
        tail.insert(0, row)
    else:
        return NO_FOOTER
    if not tail:
        return NO_FOOTER
    above = [row, *islice(rows, SAMPLE_ROWS)][::-1]
    end = int(block.lines[0]) + len(block.data.rstrip(b"\r\n").splitlines())
    footer = Footer(range(0), range(tail[0].first_line, end))
    column = _FirstColumn(above, layout.first_column)
    has_blank_lines = any(row.is_set_apart_from(previous) for previous, row in pairwise(above))
    may_be_cut_off = block.ends_mid_line and len(tail[-1].cells) < layout.width and column.may_begin_row(tail[-1])
    for index, (previous, row) in enumerate(pairwise([above[-1], *tail])):
        is_set_apart = row.is_set_apart_from(previous) and not has_blank_lines
        is_note = column.is_note(row, is_set_apart)
        if is_note and not may_be_cut_off:
            return footer._replace(notes=range(row.first_line, tail[-1].last_line + 1))
        may_be_heading = is_set_apart and row.filled == 1 and any(column.is_note(one, True) for one in tail[index:])
        if is_note or may_be_heading or column.may_be_note(row, is_set_apart):
            raise DataError(
                f"{label}, line {row.first_line}: {quoted(_text(row))} may be a footnote, or a row that is incomplete. "
                f"If the table ends above it, use {footer.advice(row.first_line)}; if not, {option('skip_footer', 0)}."
            )
    return footer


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
        return len(row.cells) != layout.width or bool(re.match(_HEADING, text) and re.match(_MARKED, text))
    is_punctuated = len(row.cells) > 1 and text.count(delimiter) == text.count(delimiter + " ")
    return is_punctuated and (len(row.cells) != layout.width or bool(re.match(_MARKED, row.cells[0])))


def _is_data(row: TextRow, layout: TextLayout) -> bool:
    """Whether a row has values where no note would."""
    first = layout.first_column
    if not any(row.cells[: first + 1]):
        return True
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
