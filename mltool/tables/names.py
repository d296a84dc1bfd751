"""What the columns of a text file are called."""

from typing import NamedTuple

from mltool.core.errors import DataError, UsageError
from mltool.core.option_names import option
from mltool.options.reading import ReadOptions
from mltool.tables.batch import column_names
from mltool.tables.head import TextRow, usual_width


class Columns(NamedTuple):
    """The names of a table's columns, and the number of cells in its rows, which may end in some that are empty."""

    names: list[str]
    width: int


def find_columns(header: list[TextRow], body: list[TextRow], label: str, options: ReadOptions) -> Columns:
    """The columns as named by the `columns` option, the header or the training file, or else c1, c2, ..."""
    top = (header or body)[0]
    usual = usual_width(body) if body else len(top.cells)
    if header:
        cells = _joined(header)
        # The header, the body or both may end each line with separators.
        is_padded = all(row.extent <= len(cells) for row in body if len(row.cells) == usual)
        width = max(usual, len(cells)) if is_padded or usual <= len(top.cells) else max(len(top.cells), len(cells))
        if _keeps_nameless(range(len(cells), width), options):
            cells += [""] * (width - len(cells))
    else:
        width = max(len(row.cells) for row in body) if options.ragged else len(top.cells)
        if top.extent <= usual < width and usual > 1 and not options.ragged:
            width = usual
        cells = [""] * width
    if options.columns:
        if not len(cells) <= len(options.columns) <= max(width, len(top.cells)):
            raise UsageError(
                f"{option('columns')} gives {len(options.columns)} names, but {label} has {len(cells)} columns"
            )
        cells = options.columns
    elif options.like and not header:
        cells = _names_as_in_training(width, label, options)
    return Columns(column_names(cells, f"{label}, line {top.first_line}"), max(width, len(cells)))


def _joined(header: list[TextRow]) -> list[str]:
    """The names up to the last column that has one, from as many of the header's rows as tell the columns apart."""
    width = max(row.extent for row in header)
    rows = [(row.cells + [""] * width)[:width] for row in header]
    rows[0][0] = rows[0][0].removeprefix("# ")  # NumPy writes a header as a comment.
    groups = [""] * width
    for row in rows:
        names = [f"{group} {cell}".strip() for group, cell in zip(groups, row, strict=True)]
        if all(names) and len(set(names)) == width:
            break
        # A merged cell is saved in the first of its columns only.
        spread = list(names)
        for index in range(1, width):
            if not row[index] and groups[index] == groups[index - 1]:
                spread[index] = spread[index - 1]
        groups = spread
    return names


def _keeps_nameless(positions: range, options: ReadOptions) -> bool:
    """Whether the `types` option or the training file has one of the columns after the last named one."""
    wanted = {*options.types, *(options.like.names if options.like else [])}
    return any(f"c{position + 1}" in wanted for position in positions)


def _names_as_in_training(width: int, label: str, options: ReadOptions) -> list[str]:
    assert options.like
    for names in (options.like.names, [name for name in options.like.names if name != options.like.target]):
        if len(names) == width:
            return names
    raise DataError(
        f"{label} has no header and {width} columns, but the training file had {len(options.like.names)}. "
        f"Name them with {option('columns')}."
    )
