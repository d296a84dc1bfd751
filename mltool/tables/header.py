"""Where a table starts, whether its first row has the names, and what its columns are called."""

import re
from itertools import pairwise

from mltool.core.errors import DataError, UsageError
from mltool.core.option_names import option
from mltool.core.text import folded
from mltool.options.reading import ReadOptions
from mltool.tables.batch import column_names
from mltool.tables.cells.numbers import looks_numeric
from mltool.tables.head import TextRow, filled_columns, is_header_above_numbers, is_word, number_columns, usual_width

_DASHES = re.compile("[-\u2013\u2014]+")


def table_start(rows: list[TextRow], options: ReadOptions) -> int:
    """The index of the first row that is not a title or a comment."""
    width = usual_width(rows)
    for index, row in enumerate(rows):
        has_usual_width = len(row.cells) == width
        is_comment = row.cells[0].startswith(("#", "//"))
        if (
            options.like
            and folded(row.cells[0]) in map(folded, options.like.names)
            and row.filled == len(options.like.names) - 1
        ):
            return index  # The header of a file without its target, however short.
        if has_usual_width:
            may_be_data = options.header is False or any(map(looks_numeric, row.cells))
            is_title = row.filled == 1 and width > 1 + (not row.cells[0]) and not may_be_data
        else:
            is_title = row.filled == 1 or is_comment
        # A fuller line is the header or data, unless a row that is plainly the header follows it.
        if not is_title and (is_comment or not has_usual_width or 2 * row.filled <= width):
            later = next((later for later in range(index + 1, len(rows)) if len(rows[later].cells) == width), None)
            is_title = later is not None and is_header_above_numbers(rows[later], rows[later + 1 :])
        if not is_title:
            return index
    return 0


def is_header(top: TextRow, below: list[TextRow], label: str, options: ReadOptions) -> bool:
    """Whether the `top` row has the column names. It is an error if it looks like data and no option settles it."""
    if options.header is not None:
        return options.header
    if options.like:
        known = set(map(folded, options.like.names)) & set(map(folded, top.cells))
        if 2 * len(known) >= min(len(options.like.names), top.filled):
            return True
        if not options.like.header:
            return is_header_above_numbers(top, below)
    if _looks_like_data(top, below):
        raise DataError(
            f"{label}, line {top.first_line}: the first row looks like data, not column names. "
            f"Use {option('no_header', value=True)}, or {option('header', value=True)} if these are the names."
        )
    return True


def _looks_like_data(top: TextRow, below: list[TextRow]) -> bool:
    if is_header_above_numbers(top, below):
        return False
    above_numbers = [top.cells[index] for index in number_columns(below, len(top.cells))]
    if numbers := list(filter(looks_numeric, above_numbers)):
        counts_up = all(map(str.isdecimal, numbers)) and all(int(b) == int(a) + 1 for a, b in pairwise(numbers))
        is_numbering = counts_up and len(numbers) > 2 and (numbers[0] == "0" or int(numbers[0]) > 1800)
        return not is_numbering and 2 * sum(map(is_word, above_numbers)) < len(numbers)
    # With no numbers to go by: names do not turn up again among their columns' values.
    others = [row for row in below if row.cells != top.cells]
    columns = zip(top.cells, filled_columns(others, len(top.cells)), strict=True)
    repeated = [name in cells for name, cells in columns if 2 * len(set(cells)) <= len(cells) > 0]
    return 2 * sum(repeated) > len(repeated)


def refuse_second_header(body: list[TextRow], label: str, options: ReadOptions) -> None:
    """Raise an error if the first row of data looks like units, an underline, or the real header."""
    if len(body) < 3:
        return
    if options.header is not False and _is_dashes(body[0], options) and not any(map(_has_dash, body[1:])):
        dashes = max(body[0].cells, key=len)
        raise DataError(
            f"{label}, line {body[0].first_line}: a row of dashes stands under the names. If this line has units or "
            f"only underlines them, delete it; if they are missing values, use {option('na', [dashes])}."
        )
    if not is_header_above_numbers(body[0], body[1:]):
        return
    above_numbers = [body[0].cells[index] for index in number_columns(body[1:], len(body[0].cells))]
    has_other_cells = sum(map(_has_content, body[0].cells)) > sum(map(_has_content, above_numbers))
    # One word among other data is an unreadable cell, and gets a warning later.
    if sum(map(is_word, above_numbers)) > has_other_cells:
        line = body[0].first_line
        remedy = f"drop {option('no_header')}" if options.header is False else f"use {option('skip_rows', line - 1)}"
        raise DataError(
            f"{label}, line {line}: words stand above columns of numbers. If this line has units, delete it; "
            f"if it has the names, {remedy}."
        )


def _has_content(cell: str) -> bool:
    return bool(cell) and not _DASHES.fullmatch(cell)


def _has_dash(row: TextRow) -> bool:
    return any(map(_DASHES.fullmatch, row.cells))


def _is_dashes(row: TextRow, options: ReadOptions) -> bool:
    missing_values = {*options.na, *(options.like.na if options.like else [])}
    return row.filled > 1 and not any(map(_has_content, row.cells)) and missing_values.isdisjoint(row.cells)


def names_of_columns(
    top: TextRow, body: list[TextRow], *, has_header: bool, label: str, options: ReadOptions
) -> list[str]:
    """The column names: those of the `columns` option, the header or the training file, or else c1, c2, ..."""
    cells = [top.cells[0].removeprefix("# "), *top.cells[1:]]  # NumPy writes a header as a comment.
    width = usual_width(body)
    # Only the header, or only the body, may end each line with a separator.
    if has_header and len(cells) == width + 1 and not cells[-1] and width > 1:
        cells = cells[:-1]
    elif has_header and len(cells) == width - 1 and all(len(row.cells) == width and not row.cells[-1] for row in body):
        cells = [*cells, ""]
    if options.columns:
        if len(options.columns) != len(cells):
            raise UsageError(
                f"{option('columns')} gives {len(options.columns)} names, but {label} has {len(cells)} columns"
            )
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
        f"Name them with {option('columns')}."
    )
