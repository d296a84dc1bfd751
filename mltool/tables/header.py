"""Where a table starts, and which of its first rows are the header."""

import re
from itertools import pairwise, takewhile

from mltool.core.errors import DataError
from mltool.core.option_names import option
from mltool.core.text import folded
from mltool.options.reading import ReadOptions
from mltool.tables.cells.numbers import looks_numeric
from mltool.tables.head import TextRow, filled_columns, is_header_above_numbers, is_word, number_columns, usual_width

FEW_TITLES = 5

_YEAR = re.compile(r"(18|19|20)\d\d|2100")
_HUNDREDS = re.compile(r"^\D*\d{3}|,\d{3}")
_NEAR_A_YEAR = re.compile(r"[12]\d{3}")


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
            and (row.filled != 2 or folded(row.cells[1]) in map(folded, options.like.names))
        ):
            return index  # The header of a file without its target, however short.
        if is_comment and row.filled == width > 2 and _is_above_commented_units(rows[index:]):
            return index
        if has_usual_width:
            may_be_data = options.header is False or any(map(looks_numeric, row.cells))
            is_title = row.filled == 1 and width > 1 + (not row.cells[0]) and not may_be_data
        else:
            is_title = row.filled == 1 or is_comment
        # A fuller line is the header or data, unless a row that is plainly the header follows it.
        if not is_title and (is_comment or not has_usual_width or 2 * row.filled <= width):
            later = next((later for later in range(index + 1, len(rows)) if len(rows[later].cells) == width), None)
            is_title = later is not None and _names_numbers(rows[later], rows[later + 1 :])
        if not is_title and not _is_short_line_above_header(rows[index:], width):
            return index
    return 0


def _is_above_commented_units(rows: list[TextRow]) -> bool:
    """Whether the first two rows are both comments with a word for each column, such as names and their units."""
    top, *below = rows[:3]
    return [row.cells[0].startswith("#") for row in below] == [True, False] and below[0].filled == top.filled


def refuse_doubtful_titles(rows: list[TextRow], header: slice, label: str) -> None:
    """Raise an error if most rows would be skipped as titles, and nothing shows that the table begins below them."""
    body = rows[header.stop :]
    if header.start <= max(FEW_TITLES, len(body)):
        return
    above, top = rows[header.start - 1 : header.start + 1]
    if not (top.is_set_apart_from(above) or above.cells[0].startswith(("#", "//")) or _names_numbers(top, body)):
        raise DataError(
            f"{label}, line {top.first_line}: the lines above have fewer cells, but are too many to pass for titles. "
            f"If the table begins here, use {option('skip_rows', top.first_line - 1)}; if it ends above, "
            f"delete what follows it, and check {option('delimiter')}."
        )


def _is_short_line_above_header(rows: list[TextRow], width: int) -> bool:
    """Whether the rows begin with short lines, such as `Updated,2024-05-02`, and the first long one is a header."""
    full = max((row.extent for row in rows if len(row.cells) == width), default=0)

    def is_short(row: TextRow, following: TextRow) -> bool:
        is_half_empty = row.filled <= max(2, full / 2)
        return row.extent < full and (is_half_empty or len(row.cells) < width or following.is_set_apart_from(row))

    count = len(list(takewhile(lambda pair: is_short(*pair), pairwise(rows))))
    top, *below = rows[count:]
    if not count or not below or top.filled <= rows[0].filled:
        return False
    if number_columns(below, len(top.cells)):
        return _names_numbers(top, below)
    is_set_apart = top.is_set_apart_from(rows[count - 1]) and not below[0].is_set_apart_from(top)
    return is_set_apart and not _looks_like_data(top, below)


def _names_numbers(row: TextRow, below: list[TextRow]) -> bool:
    return is_header_above_numbers(row, below) or has_years_as_names(row, below)


def has_years_as_names(row: TextRow, below: list[TextRow]) -> bool:
    """Whether the row's numbers are years in order, above numbers of another kind."""
    positions = [index for index, cell in enumerate(row.cells) if _YEAR.fullmatch(cell)]
    if not positions or len(positions) < sum(map(looks_numeric, row.cells)):
        return False
    years = [row.cells[index] for index in positions]
    columns = filled_columns(below, len(row.cells))
    numbers = [cell for index in positions for cell in columns[index] if looks_numeric(cell)]
    if len(years) == 1:  # It could be just a large value, unless the others are far smaller.
        stand_out = bool(numbers) and not any(map(_HUNDREDS.search, numbers))
    else:
        is_ordered = sorted(set(years)) in (years, years[::-1])
        stand_out = is_ordered and 4 * len(list(filter(_NEAR_A_YEAR.fullmatch, numbers))) < len(numbers)
    return stand_out and _is_new(row, columns)


def _is_new(row: TextRow, columns: list[list[str]]) -> bool:
    """Whether none of the row's words turns up again in its column, even with other digits."""
    words = [(cell, column) for cell, column in zip(row.cells, columns, strict=True) if is_word(cell)]
    return not any(_without_digits(cell) in map(_without_digits, column) for cell, column in words)


def _without_digits(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)


def find_header(rows: list[TextRow], start: int, label: str, options: ReadOptions) -> slice:
    """The rows of the header, of a table that begins at `start`. The slice is empty if there is none."""
    if options.header_rows == 1:
        return slice(start, start + _is_header(rows[start], rows[start + 1 :], label, options))
    # The upper rows of a header are often sparse, and then pass for titles.
    for first in range(with_group_names(rows, start), -1, -1):
        stop = first + options.header_rows
        if stop <= len(rows) and (options.header or _may_end_header(rows[stop - 1], rows[stop:])):
            return slice(first, stop)
        if not first or rows[first].is_set_apart_from(rows[first - 1]):
            break
    raise DataError(
        f"{label}, line {rows[start].first_line}: {option('header_rows', options.header_rows)} reaches into what "
        f"looks like data. Do not count blank rows, or add {option('header', value=True)} if these are the names."
    )


def _may_end_header(row: TextRow, below: list[TextRow]) -> bool:
    # A survey's last header row has the choices, which turn up again as answers. Its gaps tell it from those.
    has_own_gap = not row.cells[0] and all(other.cells[0] for other in below[:12])
    return (has_own_gap and not any(map(looks_numeric, row.cells))) or not _looks_like_data(row, below)


def with_group_names(rows: list[TextRow], start: int) -> int:
    """The start of a header, with the rows directly above it that name groups of its later columns."""
    while start and not rows[start - 1].cells[0] and not rows[start].is_set_apart_from(rows[start - 1]):
        start -= 1
    return start


def _is_header(top: TextRow, below: list[TextRow], label: str, options: ReadOptions) -> bool:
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
    if _names_numbers(top, below):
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
