"""Columns of ticks and blanks, in which a blank means "no" and is not a missing value."""

import numpy as np
from msgspec.structs import replace

from mltool.core.arrays import is_constant
from mltool.interfaces.dataset import MISSING, Categories, Column, Numbers
from mltool.tables.cells.categories import category_key, has_rare_category
from mltool.tables.cells.cells import Cells
from mltool.tables.cells.inference import TypedColumn
from mltool.tables.cells.numbers import NumberSpec

BLANK = "(blank)"


def with_blanks_as_zeros(typed: TypedColumn, cells: Cells) -> TypedColumn:
    """A column of one value and blanks as numbers: 0 for a blank, and 1 for a mark. Any other is unchanged.

    Imputation would fill the blanks with that one value, and leave a constant.
    """
    spec, column, problems = typed
    if isinstance(spec, NumberSpec) and isinstance(column, Numbers) and _is_one_number_or_blank(column):
        spec = replace(spec, blank_is_zero=True)
    elif isinstance(column, Categories) and _is_one_mark_or_blank(column):
        spec = NumberSpec(spec.name, tick=category_key(column.categories[0]))
    else:
        return typed
    return TypedColumn(spec, spec.read(cells)[0], problems)


def is_tick(column: Column) -> bool:
    """Whether a column has one value and blanks."""
    if isinstance(column, Categories):
        return _is_one_mark_or_blank(column)
    return type(column) is Numbers and _is_one_number_or_blank(column)


def with_blanks_filled(column: Column) -> Column:
    """A column of ticks that was read as written, with 0 or a category of their own for its blanks."""
    if isinstance(column, Categories):
        codes = np.where(column.codes == MISSING, len(column.categories), column.codes).astype(np.int32)
        return Categories(column.name, codes, [*column.categories, BLANK])
    assert isinstance(column, Numbers)
    return Numbers(column.name, np.nan_to_num(column.values))


def _is_one_number_or_blank(column: Numbers) -> bool:
    values = column.values
    return is_constant(values) and bool(np.isnan(values).any() and np.nan_to_num(values).any())


def _is_one_mark_or_blank(column: Categories) -> bool:
    """The mark may come in both cases, as `x` and `X`."""
    marks = column.categories
    is_one = len(marks) <= 2 and len(set(map(category_key, marks))) == 1 and not has_rare_category(marks)
    return is_one and MISSING in column.codes
