"""Detecting that a header goes on below its first row, with units, an underline or more names."""

import re
from itertools import takewhile

from mltool.core.errors import DataError
from mltool.core.option_names import option
from mltool.options.reading import ReadOptions
from mltool.tables.cells.numbers import looks_numeric
from mltool.tables.head import TextRow, is_header_above_numbers, is_word, number_columns
from mltool.tables.header import has_years_as_names, with_group_names

MAX_EXTRA_HEADER_ROWS = 8  # That are looked for. The `header_rows` option may give more.

_DASHES = re.compile("[-\u2013\u2014]+")


def refuse_second_header(rows: list[TextRow], header: slice, label: str, options: ReadOptions) -> None:
    """Raise an error if the first rows of data look like units, an underline, or more of the header."""
    body = rows[header.stop :]
    extra = _count_header_rows(body, above=rows[header]) if len(body) >= 3 else 0
    rows_so_far = header.stop - with_group_names(rows, header.start)
    if not extra and rows[header] and not options.columns and _repeats_under_groups(rows, header):
        raise DataError(
            f"{label}, line {rows[header.start].first_line}: columns have the same name. If the line above has "
            f"their groups, use {option('header_rows', max(rows_so_far, 2))}; if not, rename them."
        )
    if len(body) < 3:
        return
    place = f"{label}, line {body[0].first_line}"
    if options.header is not False and _is_dashes(body[0], options) and not any(map(_has_dash, body[1:])):
        dashes = max(body[0].cells, key=len)
        raise DataError(
            f"{place}: a row of dashes stands under the names. If it has units or only underlines them, use "
            f"{option('header_rows', rows_so_far + 1)}; if they are missing values, {option('na', [dashes])}."
        )
    has_one_row = header.stop - header.start == 1
    if not extra and has_one_row and not options.header and _names_merged_columns(rows[header.start], body):
        raise DataError(
            f"{place}: this row has no first cell, and fills gaps in the header. If it has more names, use "
            f"{option('header_rows', rows_so_far + 1)}; if it is data, {option('header', value=True)}."
        )
    if not extra:
        return
    if header.start == header.stop:
        raise DataError(
            f"{place}: words stand above columns of numbers. If they are names, drop {option('no_header')}."
        )
    last = body[extra - 1]
    skip = option("skip_rows", last.first_line - 1)
    advice = f"If the header goes on to line {last.last_line}, use {option('header_rows', rows_so_far + extra)}"
    if extra == 1 and body[0].is_set_apart_from(rows[header.stop - 1]):
        advice = f"If this line has the names, use {skip}; if it has units, {option('header_rows', rows_so_far + 1)}"
    elif len(set(last.cells) - {""}) == last.extent > 1:
        advice += f"; if that line alone has the names, {skip}"
    raise DataError(f"{place}: words stand above columns of numbers. {advice}.")


def refuse_settings(rows: list[TextRow], header: slice, label: str, options: ReadOptions) -> None:
    """Raise an error if the first rows look like an instrument's settings, above a table of the same width."""
    body = rows[header.stop :]
    settings = list(takewhile(lambda row: row.cells[0][:1].isalpha() and is_word(row.cells[0]), body))
    if len(settings) < 2 or len(body) <= 2 * len(settings) or options.header is not None:
        return
    below = body[len(settings) :]
    positions = number_columns(below, len(below[0].cells))
    values = [row.cells[1] for row in settings if row.extent == 2]
    # Settings have values of every kind. Rows of words alone may be those of a header.
    if positions[:2] != [0, 1] or not any(map(looks_numeric, values)) or not any(map(is_word, values)):
        return
    has_names = is_header_above_numbers(settings[-1], below) and settings[-1].extent >= below[0].extent
    top = settings[-1] if has_names else below[0]
    skip = option("skip_rows", top.first_line - 1) + ("" if has_names else f" {option('no_header', value=True)}")
    raise DataError(
        f"{label}, line {top.first_line}: the lines above look like settings, not rows. If the table begins here, "
        f"use {skip}; if the first row has the names, {option('header', value=True)}."
    )


def _names_merged_columns(top: TextRow, body: list[TextRow]) -> bool:
    """Whether the body's first row, alone in having no first cell, fills every gap that merged cells left above it."""
    first, *others = body
    gaps = [below for above, below in zip(top.cells[1 : first.extent], first.cells[1:], strict=False) if not above]
    return bool(gaps) and all(gaps) and not first.cells[0] and all(row.cells[0] for row in others[:12])


def _repeats_under_groups(rows: list[TextRow], header: slice) -> bool:
    """Whether a header of one row repeats a name, directly below a title of several cells."""
    if not header.start or header.stop - header.start > 1:
        return False
    above, top = rows[header.start - 1 : header.stop]
    return len(set(top.cells) - {""}) < top.filled and above.extent > 1 and not top.is_set_apart_from(above)


def _count_header_rows(body: list[TextRow], above: list[TextRow]) -> int:
    """How many of the first rows of the body have names or units above its columns of numbers."""
    if above and len(set(above[-1].cells)) < above[-1].extent and has_years_as_names(body[0], body[1:]):
        return 1
    first_rows = body[: min(MAX_EXTRA_HEADER_ROWS, len(body) - 2)]
    count = 1 + len(list(takewhile(lambda row: not any(map(looks_numeric, row.cells)), first_rows[1:])))
    last = 0
    for position, row in enumerate(body[:count], 1):
        above_numbers = [row.cells[index] for index in number_columns(body[count:], len(row.cells))]
        if any(map(looks_numeric, above_numbers)):
            break
        words = sum(map(is_word, above_numbers))
        has_other_cells = sum(map(_has_content, row.cells)) > sum(map(_has_content, above_numbers))
        # One word among other data is an unreadable cell, and gets a warning later.
        if words > has_other_cells or (words and (last or _follows_a_title(body, above))):
            last = position
        elif position == 1 and row.cells[0]:
            break
    return last


def _follows_a_title(body: list[TextRow], above: list[TextRow]) -> bool:
    """Whether the body's first row begins a paragraph, or starts with a word where the others have a date."""
    first, second, *_ = body
    begins_paragraph = bool(above) and first.is_set_apart_from(above[-1]) and not second.is_set_apart_from(first)
    has_dates = all(row.cells[0][:1].isdecimal() and not looks_numeric(row.cells[0]) for row in body[1:12])
    return begins_paragraph or (has_dates and first.cells[0][:1].isalpha() and is_word(first.cells[0]))


def _has_content(cell: str) -> bool:
    return bool(cell) and not _DASHES.fullmatch(cell)


def _has_dash(row: TextRow) -> bool:
    return any(map(_DASHES.fullmatch, row.cells))


def _is_dashes(row: TextRow, options: ReadOptions) -> bool:
    missing_values = {*options.na, *(options.like.na if options.like else [])}
    return len(row.cells) > 1 and not any(map(_has_content, row.cells)) and missing_values.isdisjoint(row.cells)
