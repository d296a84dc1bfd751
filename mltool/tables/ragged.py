"""Rows with another number of cells than the table has, and values that stand under no name."""

import re
from typing import Any

import numpy as np

from mltool.core.errors import DataError, counted, quoted
from mltool.core.option_names import option
from mltool.tables import arrow
from mltool.tables.batch import Batch
from mltool.tables.cells.numbers import looks_numeric
from mltool.tables.footer import Footer
from mltool.tables.head import is_word, split_lines
from mltool.tables.layout import TextLayout


def fitted(row: Any, delimiter: str) -> str | None:
    """The text of a row that Arrow refused, with empty last cells added or removed. None if a value would be lost."""
    excess = row.actual_columns - row.expected_columns
    if excess < 0:
        return str(row.text + delimiter * -excess)
    kept, *extra = row.text.rsplit(delimiter, excess)
    return None if any(not re.fullmatch(r'\s*("")?\s*', cell) for cell in extra) else str(kept)


def has_stray_separator(text: str, layout: TextLayout, *, delimiter: str, quotes: bool) -> bool:
    """Whether a row differs from the others only in the separators after its last value.

    A row with a cell too many also ends in a separator if its last value is missing, so its values must be in place.
    """
    cells = [cell.strip() for cell in next(split_lines(text.splitlines(keepends=True), delimiter, quotes)).cells]
    named = len(layout.names)
    if len(cells) < named or any(is_word(cells[index]) for index in layout.number_columns if index < named):
        return False
    if len(cells) < layout.width:
        return bool(cells[named - 1])
    return not (cells[named - 1] and layout.last_column_has_blanks)


def ragged_row_error(row: Any, *, can_fit: bool, label: str, line: int, footer: Footer) -> DataError:
    """The error for a row that Arrow refused, with the options that could read it."""
    if not can_fit:
        advice = f"Fix the line, or check {option('delimiter')} and {option('skip_rows')}."
    elif row.actual_columns < row.expected_columns:
        advice = f"The file may be cut off. If rows only leave out empty last cells, use {option('ragged', True)}."
    else:
        advice = f"Its cells may have shifted. If it only ends in a stray separator, use {option('ragged', True)}."
    if line in footer.possible_notes:
        advice += f" If the table ends above this line, use {footer.advice(line)}."
    return DataError(
        f"{label}, line {line}: {counted(row.actual_columns, 'cell')}, where the table has {row.expected_columns}. "
        + advice
    )


def refuse_nameless_values(batch: Batch, layout: TextLayout) -> None:
    """Raise an error if a column after the last named one has a value."""
    for position in range(len(layout.names), layout.width):
        values = arrow.trimmed(batch.columns[padding_name(position)])
        if (rows := np.flatnonzero(arrow.lengths(values))).size:
            cells = arrow.take(values, rows).to_pylist()
            kind = "number" if all(map(looks_numeric, cells)) else "text" if " " in cells[0] else "category"
            raise DataError(
                f"{batch.origin.place(rows[0])}: {quoted(cells[0])} stands after the last named column, so cells may "
                f"have shifted, as at a decimal comma or a comma without quotes. Fix the file, or keep the nameless "
                f"columns with {option('types', {f'c{position + 1}': kind})}."
            )


def padding_name(position: int) -> str:
    """What a column after the last named one is called while it is parsed. No trimmed name can be the same."""
    return f" {position}"
