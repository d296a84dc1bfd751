"""The first rows of a text file, and what can be seen in them."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import takewhile, zip_longest
from typing import Literal, NamedTuple

from mltool.tables.cells.missing import MISSING_NUMBER
from mltool.tables.cells.numbers import looks_numeric
from mltool.tables.limits import MAX_ROW_BYTES

csv.field_size_limit(MAX_ROW_BYTES)

MAX_COMMENT_LINES = 1000

_COMMENT = re.compile(rb'"?#( |[,;\t"]*\s*$)')


class TextRow(NamedTuple):
    """A record's cells, and the lines that it spans, counted from 1."""

    first_line: int
    last_line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        """The number of cells that are not empty."""
        return len(self.cells) - self.cells.count("")

    @property
    def extent(self) -> int:
        """The number of cells up to the last that is not empty."""
        return next((count for count in range(len(self.cells), 0, -1) if self.cells[count - 1]), 0)

    def is_set_apart_from(self, above: "TextRow") -> bool:
        """Whether blank lines stand between the row above and this one."""
        return self.first_line > above.last_line + 1


def line_range(first: int, last: int) -> str:
    """Some lines, as a message names them."""
    return f"lines {first} to {last}" if last > first else f"line {first}"


def count_comments(lines: list[bytes]) -> int:
    """The number of lines at the top that are plainly comments."""
    return len(list(takewhile(_COMMENT.match, lines[:MAX_COMMENT_LINES])))


def split_lines(lines: Iterable[str], delimiter: str, quotes: bool) -> Iterator[TextRow]:
    """Parse lines with Python's csv module.

    It is slower than Arrow, but copes with padding round quotes and with runs of blanks.
    """
    if delimiter == " ":
        lines = (re.sub(r" +(?=[\r\n]*$)", "", line.replace("\t", " ")) for line in lines)
    quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE
    reader = csv.reader(lines, delimiter=delimiter, quoting=quoting, skipinitialspace=True)
    lines_read = 0
    for cells in reader:
        yield TextRow(lines_read + 1, reader.line_num, cells)
        lines_read = reader.line_num


def filled_rows(lines: list[str], delimiter: str, quotes: bool) -> list[TextRow]:
    """The rows that are not blank, with their cells trimmed."""
    rows = (row._replace(cells=list(map(str.strip, row.cells))) for row in split_lines(lines, delimiter, quotes))
    return [row for row in rows if row.filled]


def usual_width(rows: list[TextRow]) -> int:
    """The commonest number of cells among rows that have several, or 1 if there are none."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    # A few wide rows outweigh many narrow titles. Among equals, the later width: titles come first.
    return max(reversed(widths), key=lambda width: widths[width] * (width if widths[width] > 2 else 1), default=1)


def filled_columns(rows: list[TextRow], width: int) -> list[list[str]]:
    """The non-empty cells of the first `width` columns, from the rows that have this width or the usual one."""
    widths = (width, max(usual_width(rows), min(width, 2)))
    whole = [row.cells for row in rows if len(row.cells) in widths]
    columns = [[cell for cell in column if cell] for column in zip_longest(*whole)]
    return (columns + [[]] * width)[:width]


def is_word(cell: str) -> bool:
    """Whether a cell is neither a number nor a missing value."""
    return not looks_numeric(cell) and cell.lower() not in MISSING_NUMBER


def number_columns(rows: list[TextRow], width: int) -> list[int]:
    """The positions of the columns whose first cells are nearly all numbers."""

    def is_numeric(cells: list[str]) -> bool:
        return any(map(looks_numeric, cells)) and sum(map(is_word, cells)) <= len(cells) / 8

    return [index for index, cells in enumerate(filled_columns(rows[:12], width)[:200]) if is_numeric(cells)]


def is_header_above_numbers(row: TextRow, below: list[TextRow]) -> bool:
    """Whether the row has words, and no numbers, above columns of numbers."""
    cells = [row.cells[index] for index in number_columns(below, len(row.cells))]
    return any(map(is_word, cells)) and not any(map(looks_numeric, cells))
