"""The first rows of a text file, and what can be seen in them."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from mltool.tables.cells.missing import MISSING_NUMBER
from mltool.tables.cells.numbers import looks_numeric
from mltool.tables.limits import MAX_ROW_BYTES

csv.field_size_limit(MAX_ROW_BYTES)


class Row(NamedTuple):
    first_line: int
    last_line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")


def split_lines(lines: Iterable[str], delimiter: str, quotes: bool) -> Iterator[Row]:
    """Slower than Arrow, but it copes with padding round quotes and with runs of blanks."""
    if delimiter == " ":
        lines = (re.sub(r" +(?=[\r\n]*$)", "", line.replace("\t", " ")) for line in lines)
    quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE
    reader, done = csv.reader(lines, delimiter=delimiter, quoting=quoting, skipinitialspace=True), 0
    for cells in reader:
        yield Row(done + 1, reader.line_num, cells)
        done = reader.line_num


def filled_rows(lines: list[str], delimiter: str, quotes: bool) -> list[Row]:
    rows = (row._replace(cells=list(map(str.strip, row.cells))) for row in split_lines(lines, delimiter, quotes))
    return [row for row in rows if row.filled]


def usual_width(rows: list[Row]) -> int:
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    # Among equals, the later width: titles come first.
    return max(reversed(widths), key=widths.__getitem__, default=1)


def filled_columns(rows: list[Row], width: int) -> list[list[str]]:
    """The filled cells of each column."""
    whole = [row.cells for row in rows if len(row.cells) == width]
    return [[cell for cell in column if cell] for column in zip(*whole, strict=True)] or [[]] * width


def is_word(cell: str) -> bool:
    return not looks_numeric(cell) and cell.lower() not in MISSING_NUMBER


def number_columns(rows: list[Row], width: int) -> list[int]:
    def is_numeric(cells: list[str]) -> bool:
        return any(map(looks_numeric, cells)) and sum(map(is_word, cells)) <= len(cells) / 8

    return [index for index, cells in enumerate(filled_columns(rows[:12], width)[:200]) if is_numeric(cells)]


def names_numbers(row: Row, below: list[Row]) -> bool:
    """Whether the row has words, and no numbers, above columns of numbers."""
    cells = [row.cells[index] for index in number_columns(below, len(row.cells))]
    return any(map(is_word, cells)) and not any(map(looks_numeric, cells))
