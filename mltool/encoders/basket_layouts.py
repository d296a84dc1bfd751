"""The three ways in which a table can hold baskets. A model remembers its training file's."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from mltool.columns.schema import Schema
from mltool.core.arrays import Codes, Ints, Mask, starts_of
from mltool.core.errors import DataError, counted, listed
from mltool.core.option_names import option
from mltool.encoders.items import ItemEncoding
from mltool.interfaces.baskets import Baskets, ItemSets
from mltool.options.reading import FileShape
from mltool.runtime.run import Run
from mltool.tables import arrow
from mltool.tables.cells.categories import CategorySpec
from mltool.tables.cells.cells import Cells
from mltool.tables.cells.items import infer_items
from mltool.tables.cells.missing import MISSING_NUMBER
from mltool.tables.cells.numbers import NumberSpec
from mltool.tables.keys import hashes_of
from mltool.tables.table import Table

FEW_BLANKS = 0.05  # Up to this share of rows, blank keys are taken for stray missing values.


class _Layout(Struct, frozen=True, forbid_unknown_fields=True, tag_field="name"):
    @property
    def name(self) -> str:
        """The layout's name, as the `layout` option spells it."""
        return str(self.__struct_config__.tag)


class ListedLayout(_Layout, frozen=True, tag="baskets"):
    """The layout in which each row lists its items in one column."""

    item: str
    separator: str
    file: FileShape | None  # None where each line of the file is just its items.


class LongLayout(_Layout, frozen=True, tag="long"):
    """The long layout: a row for each item bought, in any order."""

    transaction: list[str]
    item: str
    file: FileShape
    fill_down: bool = False  # Whether the user said that a blank key is the one above it.

    def filled_down(self, cells: Mapping[str, Cells], table: Table, run: Run) -> Mapping[str, Cells]:
        """The cells with each blank key taken from the row above, if only a basket's first row has its key."""
        blanks = {name: are_blank(cells[name]) for name in self.transaction}
        count = int(np.count_nonzero(np.logical_or.reduce(list(blanks.values()))))
        if not count or not (self.fill_down or self._has_keys_on_first_rows(cells, count, table.label)):
            return cells
        if table.options.where:
            raise DataError(
                f"{table.label} gives {listed(self.transaction)} only on a basket's first row, which {option('where')} "
                "may leave out. Fill in the column first, or filter the file before it is read."
            )
        run.listener.note(f"{counted(count, 'row')} with a blank in {listed(self.transaction)} took the value above")
        filled = dict(cells)
        for name, is_blank in blanks.items():
            sources = np.maximum.accumulate(np.where(is_blank, 0, np.arange(len(is_blank))))
            filled[name] = cells[name].with_values(arrow.take(cells[name].values, sources))
        return filled

    def _has_keys_on_first_rows(self, cells: Mapping[str, Cells], blanks: int, label: str) -> bool:
        """Whether no key occurs twice. Stop if some do, but many blanks stand where a basket's key would repeat."""
        numbers = basket_numbers([cells[name] for name in self.transaction])
        keyed = np.count_nonzero(numbers >= 0)
        if keyed == numbers.max() + 1:
            return bool(keyed)
        repeats = np.count_nonzero((numbers[1:] == numbers[:-1]) & (numbers[1:] >= 0))
        if blanks > repeats and blanks > FEW_BLANKS * len(numbers):
            raise DataError(
                f"{label} has {counted(blanks, 'row')} with a blank in {listed(self.transaction)}. If each belongs to "
                f"the basket above it, mine the rules with {option('fill_down', value=True)}. "
                f"Otherwise leave them out with {option('where')}."
            )
        return False

    def group(self, cells: Mapping[str, Cells], run: Run) -> tuple[Baskets, Ints]:
        """The baskets in the order in which they first appear, and the first row of each."""
        keys = [cells[name] for name in self.transaction]
        list(run.map(lambda column: column.distinct, [*keys, cells[self.item]]))  # The costly part, side by side.
        basket_of_row = basket_numbers(keys)
        if missing := int(np.count_nonzero(basket_of_row < 0)):
            place = keys[0].place(int(basket_of_row.argmin()))
            run.listener.warn(
                f"{counted(missing, 'row')} with a missing value in {listed(self.transaction)} "
                f"left out (first at {place})"
            )
        rows = np.sort(basket_of_row.astype(np.int64) << 32 | np.arange(len(basket_of_row)))[missing:] & 0xFFFFFFFF
        starts = starts_of(np.bincount(basket_of_row[rows]))
        items, codes = infer_items(cells[self.item])
        return Baskets(items, ItemSets(starts, codes[rows])), rows[starts[:-1]]


class WideLayout(_Layout, frozen=True, tag="table"):
    """The wide layout: an ordinary table, in which each cell can give an item."""

    schema: Schema
    encoding: ItemEncoding

    @property
    def file(self) -> FileShape:
        """The format of the training file."""
        return self.schema.file

    def without(self, names: Iterable[str]) -> "WideLayout":
        """The same layout without the named columns."""
        dropped = set(names)
        specs = [spec for spec in self.schema.columns if spec.name not in dropped]
        schema = replace(self.schema, columns=specs, features=[spec.name for spec in specs])
        return WideLayout(
            schema, ItemEncoding([column for column in self.encoding.columns if column.name not in dropped])
        )

    def check(self, items: list[str]) -> None:
        """Raise ValueError unless a stored model's items match its columns."""
        if self.encoding.items != items or self.schema.features != [spec.name for spec in self.schema.columns]:
            raise ValueError("its items do not match its columns")
        for spec, column in zip(self.schema.columns, self.encoding.columns, strict=True):
            values = spec.categories if isinstance(spec, CategorySpec) else column.lows
            if not isinstance(spec, CategorySpec | NumberSpec) or len(values) != len(column.items):
                raise ValueError("its items do not match its columns")


AnyBasketLayout: TypeAlias = ListedLayout | LongLayout | WideLayout


def are_blank(cells: Cells) -> Mask:
    """Which cells are empty, unlike those that spell out a missing value."""
    return cells.distinct.per_row(cells.distinct.among([""]), missing=True)


def basket_numbers(keys: list[Cells]) -> Codes:
    """Each row's basket number: equal where rows agree in all the keys, and -1 where any key is missing."""
    hashes = [hashes_of(cells, seed) for seed, cells in enumerate(keys)]
    missing = np.logical_or.reduce(
        [key.distinct.per_row(key.distinct.among(MISSING_NUMBER), missing=True) for key in keys]
    )
    return arrow.distinct(arrow.without(arrow.from_numpy(np.bitwise_xor.reduce(hashes)), missing))[1]
