"""Deciding what kind of column some cells are. Training does this once; later files follow its specs."""

from typing import NamedTuple, TypeAlias

import numpy as np

from mltool.core.arrays import Array
from mltool.core.errors import DataError, quoted
from mltool.core.text import folded
from mltool.interfaces.dataset import MISSING, Categories, Column, Dates, Numbers, Words
from mltool.tables.cells.categories import CategorySpec, infer_categories, pool_rare
from mltool.tables.cells.cells import CellProblem, Cells
from mltool.tables.cells.dates import DateSpec, infer_dates
from mltool.tables.cells.numbers import NumberSpec, Survey, infer_numbers
from mltool.tables.cells.words import TextSpec, infer_words, is_prose

Spec: TypeAlias = NumberSpec | CategorySpec | DateSpec | TextSpec


class TypedColumn(NamedTuple):
    spec: Spec
    column: Column
    problems: list[CellProblem]


def kind_of(spec: Spec) -> str:
    return str(spec.__struct_config__.tag)


def infer_ordered(cells: Cells, given: str | None = None) -> TypedColumn | None:
    """Numbers or dates, or None if the cells are neither. `given` is the column's `--type`."""
    kind, _, date_format = (given or "").partition(":")
    found: tuple[Spec, Column, list[CellProblem]] | None = None
    if kind == "number" or not (kind or cells.is_date):
        found = infer_numbers(cells, forced=bool(kind))
    if kind == "date" or not (kind or found):
        found = infer_dates(cells, forced=bool(kind), given=date_format or None)
    if found and kind:
        refuse_mostly_unreadable(cells, found[2], f"a {kind}, as --type says")
    return found and TypedColumn(*found)


def infer_unordered(cells: Cells, given: str | None = None) -> TypedColumn:
    is_text = given == "text" or (given is None and is_prose(cells))
    return TypedColumn(*infer_words(cells)) if is_text else TypedColumn(*infer_categories(cells))


def infer(cells: Cells, given: str | None = None) -> TypedColumn:
    return infer_ordered(cells, given) or infer_unordered(cells, given)


def with_rare_pooled(typed: TypedColumn, cells: Cells) -> TypedColumn:
    """Read as a later file will be, so that a value that is not stored trains the category that new values get."""
    spec = pool_rare(typed.column) if isinstance(typed.column, Categories) else None
    return TypedColumn(spec, spec.read(cells)[0], typed.problems) if spec else typed


def refuse_mostly_unreadable(cells: Cells, problems: list[CellProblem], expected: str) -> None:
    """A few bad cells are gaps. When most are bad, the column is not what was expected at all."""
    for oddity in problems:
        if oddity.kind == "unreadable" and (oddity.rows > max(4, cells.filled / 2) or 1 < oddity.rows == cells.filled):
            raise DataError(
                f"{oddity.place}: {quoted(oddity.value)} in column {quoted(cells.name)} is not {expected}, "
                "nor are most of its cells. If it stands for a gap, use --na."
            )


def ordered_values(cells: Cells, given: str | None, purpose: str) -> Numbers:
    """For a column that has to be numbers or dates."""
    typed = infer_ordered(cells, given) or (cells.is_usable and padded_numbers(cells))
    if not typed:
        example, place = cells.example(Survey.of(cells).words)
        raise DataError(f"{place}: column {quoted(cells.name)} has text such as {quoted(example)}, but {purpose}")
    assert isinstance(typed.column, Numbers)
    return typed.column


def padded_numbers(cells: Cells) -> TypedColumn | None:
    """Digits with leading zeros are codes by default, but numbers where only numbers will do."""
    found = infer_numbers(cells, forced=True)
    return TypedColumn(*found) if found and not found[2] else None


def column_for_expression(column: Column, form: str) -> Array:
    if isinstance(column, Categories) and form == "text":
        return np.array([*map(folded, column.categories), ""], object)[column.codes]
    if isinstance(column, Dates if form == "date" else Numbers) and form != "text":
        return column.values
    raise DataError(
        f"column {quoted(column.name)} cannot be used as {'' if form == 'text' else 'a '}{form} in an expression"
    )


def values_for_expression(cells: Cells, form: str, given: str | None) -> Array:
    """One batch's cells in the form that an expression uses them."""
    if form == "text":
        return cells.distinct.spread(np.array(list(map(folded, cells.distinct.texts.to_pylist())), object), "")
    wanted = given if given and given.startswith(("number", "date")) else "date" if form == "date" else None
    return ordered_values(cells, wanted, "the expression needs numbers. Put text in quotes.").values


def blank_column(spec: Spec) -> Column:
    """One row, which is a gap."""
    if isinstance(spec, CategorySpec):
        return Categories(spec.name, np.full(1, MISSING, np.int32), spec.categories)
    if isinstance(spec, TextSpec):
        return Words(spec.name, np.zeros(2, np.int64), np.empty(0, np.int32), spec.vocabulary)
    return (Dates if isinstance(spec, DateSpec) else Numbers)(spec.name, np.full(1, np.nan))
