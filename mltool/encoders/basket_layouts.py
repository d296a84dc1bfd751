"""The three ways in which a table can hold baskets. A model remembers its training file's."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from mltool.columns.schema import Schema
from mltool.core.arrays import Codes, Ints, starts_of
from mltool.core.errors import counted, listed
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


class _Layout(Struct, frozen=True, forbid_unknown_fields=True, tag_field="name"):
    @property
    def name(self) -> str:
        return str(self.__struct_config__.tag)


class Listed(_Layout, frozen=True, tag="baskets"):
    """Each row lists its items in one column."""

    item: str
    separator: str
    file: FileShape | None  # None where each line of the file is just its items.


class Long(_Layout, frozen=True, tag="long"):
    """A row for each item bought, in any order."""

    transaction: list[str]
    item: str
    file: FileShape

    def group(self, cells: Mapping[str, Cells], run: Run) -> tuple[Baskets, Ints]:
        """The baskets in the order in which they first appear, and the first row of each."""
        keys = [cells[name] for name in self.transaction]
        list(run.map(lambda column: column.distinct, [*keys, cells[self.item]]))  # The costly part, side by side.
        owners = basket_numbers(keys)
        if gaps := int(np.count_nonzero(owners < 0)):
            place = keys[0].place(int(owners.argmin()))
            run.listener.warn(
                f"{counted(gaps, 'row')} with a gap in {listed(self.transaction)} left out (first at {place})"
            )
        rows = np.sort(owners.astype(np.int64) << 32 | np.arange(len(owners)))[gaps:] & 0xFFFFFFFF
        starts, (items, codes) = starts_of(np.bincount(owners[rows])), infer_items(cells[self.item])
        return Baskets(items, ItemSets(starts, codes[rows])), rows[starts[:-1]]


class Wide(_Layout, frozen=True, tag="table"):
    """An ordinary table, in which each cell can give an item."""

    schema: Schema
    encoding: ItemEncoding

    @property
    def file(self) -> FileShape:
        return self.schema.file

    def without(self, names: Iterable[str]) -> "Wide":
        gone = set(names)
        specs = [spec for spec in self.schema.columns if spec.name not in gone]
        schema = replace(self.schema, columns=specs, features=[spec.name for spec in specs])
        return Wide(schema, ItemEncoding([column for column in self.encoding.columns if column.name not in gone]))

    def check(self, items: list[str]) -> None:
        if self.encoding.items != items or self.schema.features != [spec.name for spec in self.schema.columns]:
            raise ValueError("its items do not match its columns")
        for spec, column in zip(self.schema.columns, self.encoding.columns, strict=True):
            slots = spec.categories if isinstance(spec, CategorySpec) else column.lows
            if not isinstance(spec, CategorySpec | NumberSpec) or len(slots) != len(column.items):
                raise ValueError("its items do not match its columns")


Layout: TypeAlias = Listed | Long | Wide


def basket_numbers(keys: list[Cells]) -> Codes:
    """The same for rows that agree in all of these columns, and -1 for a row with a gap in any."""
    hashes = [hashes_of(cells, seed) for seed, cells in enumerate(keys)]
    gaps = np.logical_or.reduce([key.distinct.spread(key.distinct.among(MISSING_NUMBER), True) for key in keys])
    return arrow.distinct(arrow.without(arrow.from_numpy(np.bitwise_xor.reduce(hashes)), gaps))[1]
