"""The inputs of an export, and the typed columns that they become: the counterparts of a `Dataset`'s."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from mltool.core.arrays import Array, Floats
from mltool.core.errors import quoted
from mltool.exporting.operations import Input, NotExportable, Values, fill, is_missing, look_up, result_of, where
from mltool.interfaces.dataset import Categories, Numbers
from mltool.tables import arrow
from mltool.tables.cells.categories import CategorySpec
from mltool.tables.cells.cells import Cells
from mltool.tables.cells.dates import DateSpec
from mltool.tables.cells.inference import ColumnSpec
from mltool.tables.cells.missing import COMMON_MISSING_NUMBER, MISSING_NUMBER
from mltool.tables.cells.numbers import NumberSpec

SECONDS_IN_DAY = 86_400
_BOOLEANS = ("true", "false", "1", "0")
_UNSEEN = "\0"  # A text that is no category.


@dataclass
class NumberColumn:
    values: Values


@dataclass
class CategoryColumn:
    positions: Values  # 0 for a missing value, and otherwise 1 more than the category's code.
    categories: list[str] | range

    def look_up(self, table: Array, missing: float) -> Values:
        """Each row's entry in a table that has one for each category."""
        return look_up(self.positions, np.insert(table.astype(np.float64), 0, missing, axis=0))

    def ranks(self, kept: Array) -> Values:
        """Each row's place among the `kept` codes, or a missing value."""
        table = np.full(len(self.categories), np.nan)
        table[kept] = np.arange(len(kept))
        return self.look_up(table, np.nan)


@dataclass
class DateColumn(NumberColumn):
    """Its values are days since 1970."""

    @cached_property
    def calendar_parts(self) -> list[CategoryColumn]:
        """Those of encoders/calendar.py, by Hinnant's algorithm for civil dates. Its years begin in March."""
        seconds = (self.values * SECONDS_IN_DAY + 0.5) // 1
        days = seconds // SECONDS_IN_DAY
        day_of_era = (days + 719_468) % 146_097
        year = (day_of_era - day_of_era // 1460 + day_of_era // 36_524 - day_of_era // 146_096) // 365
        day_of_year = day_of_era - (365 * year + year // 4 - year // 100)
        month = (5 * day_of_year + 2) // 153
        day = day_of_year - (153 * month + 2) // 5
        parts = ((month + 2) % 12, 12), (day, 31), ((days + 3) % 7, 7), (seconds // 3600 % 24, 24)
        return [CategoryColumn(fill(codes + 1, 0), range(count)) for codes, count in parts]


ExportedColumn: TypeAlias = NumberColumn | CategoryColumn
Columns: TypeAlias = list[ExportedColumn]


def any_values(columns: Columns) -> Values:
    """Some values that have a row for each of the table's."""
    return columns[0].positions if isinstance(columns[0], CategoryColumn) else columns[0].values


def input_column(spec: ColumnSpec) -> ExportedColumn:
    """Add the input for a column, and return it as the spec would read it."""
    if isinstance(spec, CategorySpec):
        others = _in_each_case(_BOOLEANS) if spec.is_boolean else []
        return CategoryColumn(_category_input(spec, [*spec.categories, *spec.spellings, *others]), spec.categories)
    if isinstance(spec, DateSpec):
        return DateColumn(result_of("date", [], 1, Input(spec.name)) / SECONDS_IN_DAY)
    if not isinstance(spec, NumberSpec):
        raise NotExportable(f"the words of the text column {quoted(spec.name)} cannot be exported")
    if spec.tick:
        return NumberColumn(_category_input(spec, _in_each_case([spec.tick, *_BOOLEANS])))
    values = result_of("number", [], 1, Input(spec.name))
    return NumberColumn(fill(values, 0) if spec.blank_is_zero else values)


def readings_of(spec: ColumnSpec, texts: list[str]) -> Floats:
    """What `predict` reads these texts as: the positions of categories, or the numbers of ticks."""
    column, _ = spec.read(Cells(spec.name, arrow.strings(texts), place=str, decimal=None, decimal_is_given=False))
    assert isinstance(column, Categories | Numbers)
    return column.codes.astype(np.float64) + 1 if isinstance(column, Categories) else column.values


def _category_input(spec: ColumnSpec, spellings: list[str]) -> Values:
    """An input of text, which knows these spellings and the usual ones of a missing value."""
    missing = [*_in_each_case(MISSING_NUMBER), *COMMON_MISSING_NUMBER, "NaN", " ?"]
    texts = list(dict.fromkeys(["", *spellings, *missing]))
    *readings, otherwise = readings_of(spec, [*texts, _UNSEEN]).tolist()
    needed = {text: reading for text, reading in zip(texts, readings, strict=True) if reading != otherwise or not text}
    return result_of("category", [], 1, Input(spec.name, needed, otherwise))


def _in_each_case(texts: Iterable[str]) -> list[str]:
    return [spelling for text in texts for spelling in (text, text.upper(), text.capitalize())]


def missing_indicator(values: Values) -> Values:
    """1 for a missing value, and otherwise 0."""
    return where(is_missing(values), 1, 0)
