"""How a text file is laid out, worked out from its first rows."""

import re

from msgspec import Struct

from mltool.core.errors import DataError
from mltool.options.reading import ReadOptions
from mltool.tables.cells.missing import COMMON_MISSING_NUMBER
from mltool.tables.cells.numbers import are_comma_grouped, evident_decimal, fit_dot_grouping
from mltool.tables.head import TextRow, filled_columns, filled_rows
from mltool.tables.header import is_header, names_of_columns, refuse_second_header, table_start
from mltool.tables.separator import find_delimiter

_SEP_LINE = re.compile(r'"?sep=([^\r\n"])"?[,;\t]*\s*', re.IGNORECASE)
_THOUSANDS = re.compile(r"\D{0,3}\d{1,3},\d{3}\D{0,4}")
_BARE_NUMBERS = re.compile(r"(?:[-+]?+\d++(?:\.\d++)?+(?:[eE][-+]?+\d++)?+ )+")


class TextLayout(Struct, frozen=True):
    """The delimiter, header and decimal separator of a text file, and where its data begins."""

    delimiter: str  # A space stands for any run of blanks.
    names: list[str]
    header: TextRow | None
    lines_before_body: int
    titles: list[int]  # The lines of text that were skipped above the table.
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
    start = table_start(rows, options)
    top = rows[start]
    below = rows[start + 1 :]
    has_header = is_header(top, below, label, options)
    body = below if has_header else rows[start:]
    refuse_second_header(body, label, options)
    names = names_of_columns(top, body, has_header=has_header, label=label, options=options)
    cells_by_column = dict(zip(names, filled_columns(body, len(names)), strict=True))
    sample = [cell for row in body for cell in row.cells[:200]]
    # Without evidence a dot is taken for granted, except where there is a sign of another locale.
    in_doubt = delimiter == ";" or any(_THOUSANDS.fullmatch(cell) for cell in sample if "," in cell)
    in_doubt = in_doubt and not (delimiter == "," and any(map(are_comma_grouped, cells_by_column.values())))
    return TextLayout(
        delimiter=delimiter,
        names=names,
        header=top if has_header else None,
        lines_before_body=top.last_line if has_header else top.first_line - 1,
        titles=[row.first_line for row in rows[:start]],
        decimal=evident_decimal(sample) or (None if in_doubt else "."),
        decimal_columns=[name for name, cells in cells_by_column.items() if cells and _all_decimal(cells[:10])],
    )


def _all_decimal(cells: list[str]) -> bool:
    text = " ".join([cell for cell in cells if cell not in COMMON_MISSING_NUMBER]) + " "
    return "." in text and _BARE_NUMBERS.fullmatch(text) is not None and not fit_dot_grouping(text.split())
