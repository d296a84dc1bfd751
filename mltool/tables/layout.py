"""How a text file is laid out, worked out from its first rows."""

import re

from msgspec import Struct

from mltool.core.errors import DataError
from mltool.core.option_names import option
from mltool.options.reading import ReadOptions
from mltool.tables.cells.missing import COMMON_MISSING_NUMBER
from mltool.tables.cells.numbers import are_comma_grouped, evident_decimal, fit_dot_grouping
from mltool.tables.head import TextRow, filled_columns, filled_rows, is_word, number_columns
from mltool.tables.header import find_header, has_years_as_names, refuse_doubtful_titles, table_start
from mltool.tables.names import find_columns
from mltool.tables.second_header import refuse_second_header, refuse_settings
from mltool.tables.separator import find_delimiter

STRAY_SEPARATORS = "ignored stray separators at the ends of lines"

_SEP_LINE = re.compile(r'"?sep=([^\r\n"])"?[,;\t]*\s*', re.IGNORECASE)
_THOUSANDS = re.compile(r"\D{0,3}\d{1,3},\d{3}\D{0,4}")
_BARE_NUMBERS = re.compile(r"(?:[-+]?+\d++(?:\.\d++)?+(?:[eE][-+]?+\d++)?+ )+")


class TextLayout(Struct, frozen=True):
    """The delimiter, header and decimal separator of a text file, and where its data begins."""

    delimiter: str  # A space stands for any run of blanks.
    names: list[str]
    width: int  # The cells in a row. Any after the named columns must be empty.
    titles: list[TextRow]
    header: list[TextRow]
    lines_before_body: int
    notes: list[str]  # What the user should know of how the top of the file was read.
    first_column: int  # The position of the first that has values.
    number_columns: list[int]
    last_column_has_blanks: bool
    decimal: str | None  # The decimal separator; None if there is no telling.
    decimal_columns: list[str]  # Those that begin with plain decimal numbers.


def find_layout(lines: list[str], label: str, options: ReadOptions) -> TextLayout:
    """Infer a file's layout from its first `lines`, with those that the `skip_rows` option covers left blank."""
    delimiter = options.delimiter
    first = next((index for index, line in enumerate(lines) if line.strip()), 0)
    if lines and (declared := _SEP_LINE.fullmatch(lines[first])):
        delimiter = delimiter or declared[1]
        lines = [*lines[:first], "", *lines[first + 1 :]]
    delimiter = delimiter or find_delimiter(lines, options.quotes)
    rows = filled_rows(lines, delimiter, options.quotes)
    if not rows:
        raise DataError(f"{label} is empty")
    header_slice = find_header(rows, table_start(rows, options), label, options)
    refuse_doubtful_titles(rows, header_slice, label)
    refuse_settings(rows, header_slice, label, options)
    refuse_second_header(rows, header_slice, label, options)
    titles = rows[: header_slice.start]
    header = rows[header_slice]
    body = rows[header_slice.stop :]
    names, width = find_columns(header, body, label, options)
    whole_rows = [row for row in body if len(row.cells) == width and row.filled > 1]
    columns = filled_columns(body, len(names))
    notes = []
    if header and len(names) > 2 and _begins_with_lone_word(body):
        notes.append(
            f"line {body[0].first_line} has only its first cell, and was read as a row. "
            f"If it belongs to the header, use {option('header_rows', len(header) + 1)}."
        )
    if header and not (options.header or options.like) and has_years_as_names(header[-1], body):
        notes.append(f"took the years on line {header[-1].first_line} for column names")
    if max([width, *(len(row.cells) for row in header)]) > len(names):
        notes.append(STRAY_SEPARATORS)
    sample = [cell for row in body for cell in row.cells[:200]]
    # Without evidence a dot is taken for granted, except where there is a sign of another locale.
    in_doubt = delimiter == ";" or any(_THOUSANDS.fullmatch(cell) for cell in sample if "," in cell)
    in_doubt = in_doubt and not (delimiter == "," and any(map(are_comma_grouped, columns)))
    return TextLayout(
        delimiter=delimiter,
        names=names,
        width=width,
        titles=titles,
        header=header,
        lines_before_body=header[-1].last_line if header else body[0].first_line - 1,
        notes=notes,
        first_column=next((index for index in range(width) if any(row.cells[index] for row in whole_rows)), 0),
        number_columns=number_columns(body, width),
        last_column_has_blanks=not all(row.cells[len(names) - 1] for row in whole_rows),
        decimal=evident_decimal(sample) or (None if in_doubt else "."),
        decimal_columns=[
            name for name, cells in zip(names, columns, strict=True) if cells and _all_decimal(cells[:10])
        ],
    )


def _begins_with_lone_word(body: list[TextRow]) -> bool:
    """Whether the first row, unlike the next ones, has nothing but a word in its first cell."""
    return len(body) > 3 and [row for row in body[:12] if row.extent == 1] == body[:1] and is_word(body[0].cells[0])


def _all_decimal(cells: list[str]) -> bool:
    text = " ".join([cell for cell in cells if cell not in COMMON_MISSING_NUMBER]) + " "
    return "." in text and _BARE_NUMBERS.fullmatch(text) is not None and not fit_dot_grouping(text.split())
