"""The separator, the header and the lines above it, worked out from the first rows of a text file."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Literal, NamedTuple

from msgspec import Struct

from mltool.core.errors import DataError, UsageError
from mltool.core.text import folded
from mltool.tables.batch import column_names
from mltool.tables.cells.gaps import NUMBER_GAPS
from mltool.tables.cells.numbers import evident_decimal, looks_numeric
from mltool.tables.limits import MAX_ROW_BYTES
from mltool.tables.options import ReadOptions

csv.field_size_limit(MAX_ROW_BYTES)

# In a tie the first wins: commas also turn up in numbers and prose.
DELIMITERS = "\t;|,"
_SEP_LINE = re.compile(r'"?sep=([^\r\n"])"?[,;\t]*\s*', re.IGNORECASE)
_THOUSANDS = re.compile(r"\D{0,3}\d{1,3},\d{3}\D{0,4}")
_DECIMAL = re.compile(r"-?\d+\.\d+")


class Row(NamedTuple):
    first_line: int
    last_line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")


class Layout(Struct, frozen=True):
    delimiter: str  # A space stands for any run of blanks.
    names: list[str]
    header: Row | None
    lines_before_body: int
    titles: list[int]  # The lines of text that were skipped above the table.
    decimal: str | None
    decimal_columns: list[str]  # Those that begin with plain decimal numbers.


def split_lines(lines: Iterable[str], delimiter: str, quotes: bool) -> Iterator[Row]:
    """Slower than Arrow, but it copes with padding round quotes and with runs of blanks."""
    if delimiter == " ":
        lines = (re.sub(r" +(?=[\r\n]*$)", "", line.replace("\t", " ")) for line in lines)
    quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE
    reader, done = csv.reader(lines, delimiter=delimiter, quoting=quoting, skipinitialspace=True), 0
    for cells in reader:
        yield Row(done + 1, reader.line_num, cells)
        done = reader.line_num


def find_layout(lines: list[str], label: str, options: ReadOptions) -> Layout:
    """`lines` are the file's first, with those that `--skip-rows` covers left blank."""
    delimiter = options.delimiter
    first = next((index for index, line in enumerate(lines) if line.strip()), 0)
    if lines and (declared := _SEP_LINE.fullmatch(lines[first])):
        delimiter, lines = delimiter or declared[1], [*lines[:first], "", *lines[first + 1 :]]
    delimiter = delimiter or _find_delimiter(lines, options.quotes)
    rows = filled_rows(lines, delimiter, options.quotes)
    if not rows:
        raise DataError(f"{label} is empty")
    start = _table_start(rows, options)
    top, below = rows[start], rows[start + 1 :]
    has_header = _is_header(top, below, label, options)
    body = below if has_header else rows[start:]
    _refuse_second_header(body, label, options)
    names = _names(top, body, has_header, label, options)
    cells_by_column = dict(zip(names, _columns(body, len(names)), strict=True))
    sample = [cell for row in body for cell in row.cells[:200]]
    # Without evidence a dot is taken for granted, except where there is a sign of other customs.
    in_doubt = delimiter == ";" or any(_THOUSANDS.fullmatch(cell) for cell in sample if "," in cell)
    return Layout(
        delimiter,
        names,
        top if has_header else None,
        top.last_line if has_header else top.first_line - 1,
        [row.first_line for row in rows[:start]],
        evident_decimal(sample) or (None if in_doubt else "."),
        [name for name, cells in cells_by_column.items() if cells and _all_decimal(cells[:10])],
    )


def _all_decimal(cells: list[str]) -> bool:
    return all(map(looks_numeric, cells)) and any(map(_DECIMAL.fullmatch, cells))


def filled_rows(lines: list[str], delimiter: str, quotes: bool) -> list[Row]:
    rows = (row._replace(cells=list(map(str.strip, row.cells))) for row in split_lines(lines, delimiter, quotes))
    return [row for row in rows if row.filled]


def _usual_width(rows: list[Row]) -> int:
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    # Among equals, the later width: titles come first.
    return max(reversed(widths), key=widths.__getitem__, default=1)


def _find_delimiter(lines: list[str], quotes: bool) -> str:
    """The one that puts the most lines in rows of one width."""

    def support(delimiter: str) -> float:
        rows = filled_rows(lines, delimiter, quotes)
        width = _usual_width(rows)
        agreeing = [row for row in rows if len(row.cells) == width > 1]
        if not agreeing or (len(agreeing) == 1 and len(rows) > 2):
            return 0
        first = rows.index(agreeing[0])
        share = len(agreeing) / (len(rows) - first)
        if delimiter == " ":  # Prose has spaces too, so only a regular table with numbers counts.
            is_table = share >= 0.9 and len(_number_columns(agreeing[1:], width)) > (first > 0)
        else:
            is_table = share >= 0.5 or first == 0
        # Lines, not rows: a wrong separator turns one row with line breaks in quotes into many.
        return is_table * (sum(row.last_line - row.first_line + 1 for row in agreeing) + 0.5 * (first == 0))

    text = "".join(lines)
    supports = {delimiter: support(delimiter) for delimiter in DELIMITERS if delimiter in text}
    best = max(supports, key=supports.__getitem__, default=",")
    # A lone tab may be one of the blanks in an aligned table.
    aligned = best == "\t" and all("  " in line for line in lines[-3:]) and lines[-1].count("\t") == 1
    if (aligned or not supports.get(best)) and support(" ") >= max(1, supports.get(best, 0)):
        return " "
    return best if supports.get(best) else ","


def _columns(rows: list[Row], width: int) -> list[list[str]]:
    """The filled cells of each column."""
    whole = [row.cells for row in rows if len(row.cells) == width]
    return [[cell for cell in column if cell] for column in zip(*whole, strict=True)] or [[]] * width


def _is_word(cell: str) -> bool:
    return not looks_numeric(cell) and cell.lower() not in NUMBER_GAPS


def _number_columns(rows: list[Row], width: int) -> list[int]:
    def is_numeric(cells: list[str]) -> bool:
        return any(map(looks_numeric, cells)) and sum(map(_is_word, cells)) <= len(cells) / 8

    return [index for index, cells in enumerate(_columns(rows[:12], width)[:200]) if is_numeric(cells)]


def _names_numbers(row: Row, below: list[Row]) -> bool:
    """Whether the row has words, and no numbers, above columns of numbers."""
    cells = [row.cells[index] for index in _number_columns(below, len(row.cells))]
    return any(map(_is_word, cells)) and not any(map(looks_numeric, cells))


def _table_start(rows: list[Row], options: ReadOptions) -> int:
    """The first row that is not a title or a comment."""
    width = _usual_width(rows)
    for index, row in enumerate(rows):
        is_whole, is_comment = len(row.cells) == width, row.cells[0].startswith(("#", "//"))
        if (
            options.like
            and folded(row.cells[0]) in map(folded, options.like.names)
            and row.filled == len(options.like.names) - 1
        ):
            return index  # The header of a file without its target, however short.
        if is_whole:
            may_be_data = options.header is False or any(map(looks_numeric, row.cells))
            is_title = row.filled == 1 and width > 1 + (not row.cells[0]) and not may_be_data
        else:
            is_title = row.filled == 1 or is_comment
        # A fuller line is the header or data, unless a row that is plainly the header follows it.
        if not is_title and (is_comment or not is_whole or 2 * row.filled <= width):
            later = next((later for later in range(index + 1, len(rows)) if len(rows[later].cells) == width), None)
            is_title = later is not None and _names_numbers(rows[later], rows[later + 1 :])
        if not is_title:
            return index
    return 0


def _is_header(top: Row, below: list[Row], label: str, options: ReadOptions) -> bool:
    if options.header is not None:
        return options.header
    if options.like:
        known = set(map(folded, options.like.names)) & set(map(folded, top.cells))
        if 2 * len(known) >= min(len(options.like.names), top.filled):
            return True
        if not options.like.header:
            return _names_numbers(top, below)
    if _looks_like_data(top, below):
        raise DataError(
            f"{label}, line {top.first_line}: the first row looks like data, not column names. "
            "Use --no-header, or --header if these are the names."
        )
    return True


def _looks_like_data(top: Row, below: list[Row]) -> bool:
    if _names_numbers(top, below):
        return False
    above_numbers = [top.cells[index] for index in _number_columns(below, len(top.cells))]
    if numbers := list(filter(looks_numeric, above_numbers)):
        counts_up = all(map(str.isdecimal, numbers)) and all(int(b) == int(a) + 1 for a, b in pairwise(numbers))
        is_numbering = counts_up and len(numbers) > 2 and (numbers[0] == "0" or int(numbers[0]) > 1800)
        return not is_numbering and 2 * sum(map(_is_word, above_numbers)) < len(numbers)
    # With no numbers to go by: names do not turn up again among their columns' values.
    others = [row for row in below if row.cells != top.cells]
    columns = zip(top.cells, _columns(others, len(top.cells)), strict=True)
    repeated = [name in cells for name, cells in columns if 2 * len(set(cells)) <= len(cells) > 0]
    return 2 * sum(repeated) > len(repeated)


def _refuse_second_header(body: list[Row], label: str, options: ReadOptions) -> None:
    if len(body) < 3 or not _names_numbers(body[0], body[1:]):
        return
    above_numbers = [body[0].cells[index] for index in _number_columns(body[1:], len(body[0].cells))]
    has_other_cells = body[0].filled > sum(map(bool, above_numbers))
    if (
        sum(map(_is_word, above_numbers)) > has_other_cells
    ):  # One word among other data is a stray, and gets a warning later.
        line = body[0].first_line
        mend = "drop --no-header" if options.header is False else f"use --skip-rows {line - 1}"
        raise DataError(
            f"{label}, line {line}: words stand above columns of numbers. If this line has units, delete it; "
            f"if it has the names, {mend}."
        )


def _names(top: Row, body: list[Row], has_header: bool, label: str, options: ReadOptions) -> list[str]:
    cells, width = [top.cells[0].removeprefix("# "), *top.cells[1:]], _usual_width(body)  # As NumPy writes it.
    # Only the header, or only the body, may end each line with a separator.
    if has_header and len(cells) == width + 1 and not cells[-1] and width > 1:
        cells = cells[:-1]
    elif has_header and len(cells) == width - 1 and all(len(row.cells) == width and not row.cells[-1] for row in body):
        cells = [*cells, ""]
    if options.columns:
        if len(options.columns) != len(cells):
            raise UsageError(f"--columns gives {len(options.columns)} names, but {label} has {len(cells)} columns")
        cells = options.columns
    elif not has_header:
        cells = _names_as_in_training(len(cells), label, options) if options.like else [""] * len(cells)
    return column_names(cells, f"{label}, line {top.first_line}")


def _names_as_in_training(width: int, label: str, options: ReadOptions) -> list[str]:
    assert options.like
    for names in (options.like.names, [name for name in options.like.names if name != options.like.target]):
        if len(names) == width:
            return names
    raise DataError(
        f"{label} has no header and {width} columns, but the training file had {len(options.like.names)}. "
        "Name them with --columns."
    )
