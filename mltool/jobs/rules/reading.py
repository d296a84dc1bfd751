"""Reading baskets from data in any layout: one on each line or in each cell, long format, or an ordinary table."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from mltool.columns.schema import IgnoredColumn
from mltool.core.arrays import Ints, starts_of
from mltool.core.errors import DataError, listed
from mltool.core.option_names import option
from mltool.encoders.basket_layouts import AnyBasketLayout, ListedLayout, LongLayout, WideLayout
from mltool.encoders.items import ItemEncoding, is_flag, one_hot_columns
from mltool.interfaces.baskets import Baskets, ItemSets
from mltool.interfaces.dataset import MISSING, Categories, Column, Dates, Numbers, Words
from mltool.jobs.files import open_table
from mltool.jobs.rules.layout import infer_layout, refuse_long_form
from mltool.modelfile.provenance import checksum_of_data
from mltool.options.declaration import MemoryTable, TableSource
from mltool.options.reading import ReadOptions
from mltool.options.rules import LayoutOptions
from mltool.runtime.run import Run
from mltool.tables.basket_lines import BASKET, BasketLines
from mltool.tables.batch import Batch
from mltool.tables.cells.categories import CategorySpec, has_rare_category
from mltool.tables.cells.cells import Cells, DistinctValues
from mltool.tables.cells.inference import infer
from mltool.tables.cells.items import concatenated_items, listed_items
from mltool.tables.files import InputFile
from mltool.tables.folders import expand
from mltool.tables.loading import load
from mltool.tables.table import Table

LINES_LAYOUT = ListedLayout(BASKET, ",", None)  # A text file with a basket on each line.
DEFAULT_BINS = 4
_NOT_ITEMS = {Dates: "a date", Words: "free text"}  # Why a column of each of these types is ignored.


class BasketInput(NamedTuple):
    """An opened table with its inferred layout, before the baskets are read."""

    table: Table
    layout: ListedLayout | LongLayout | None  # None for an ordinary table, whose items depend on all of its rows.
    cells: dict[str, Cells]  # The columns that have been read so far, which finding the layout may take.

    @classmethod
    def of(cls, table: Table, options: LayoutOptions, run: Run) -> "BasketInput":
        """Infer the table's layout, and keep the columns that this had to read."""
        source = cls(table, None, {})
        return source._replace(layout=infer_layout(table, options, lambda names: source.columns(names, run)))

    def columns(self, names: list[str], run: Run) -> dict[str, Cells]:
        """Return these columns, and read only those that have not been read."""
        if missing := [name for name in names if name not in self.cells]:
            self.cells.update(load(self.table, missing, run, as_typed=missing))
        return {name: self.cells[name] for name in names}


class BasketData(NamedTuple):
    """The baskets, the layout that they came in, and the columns that gave no items."""

    layout: AnyBasketLayout
    baskets: Baskets
    ignored: list[IgnoredColumn]

    def checksum(self) -> str:
        """The checksum of the baskets, as a model's provenance records it."""
        return checksum_of_data(self.baskets.items, *self.baskets.contents)


def open_baskets(data: TableSource, reading: ReadOptions, options: LayoutOptions, run: Run) -> BasketInput:
    """Open the data and infer its layout. Stop if the first line of a text file could be a header or a basket."""
    if isinstance(data, MemoryTable):
        return BasketInput.of(open_table(data, reading, run), options, run)
    files = [InputFile(file) for file in expand(data)]
    could_be_lines = not (options.is_table or options.is_long or options.item)
    is_free = files[0].has_free_layout and not (options.is_table or reading.columns or reading.header_rows > 1)
    layout = BasketLines(files[0], reading).layout if is_free else None
    if layout and reading.header is None and (line := layout.units_line):
        raise DataError(
            f"{files[0].label}, line {line}: this looks like units, not a basket. If so, delete it or use "
            f"{option('skip_rows', line)} {option('no_header', value=True)}; "
            f"if it is a basket, use {option('header', value=True)}."
        )
    if layout and could_be_lines:
        if layout.is_certain or (options.layout and not layout.names_item_column):
            return BasketInput(table_of_lines(files, reading, run), LINES_LAYOUT, {})
        if layout.lacks_header and reading.header is None:
            raise DataError(
                f"{files[0].label} seems to have no header, and its lines are all as long. If each is a basket, use "
                f"{option('layout', 'baskets')}. For a table or long format, use {option('no_header', value=True)}, "
                f"or {option('header', value=True)} if the first line has the names."
            )
        if layout.could_be_either and reading.header is None:
            raise DataError(
                f"{files[0].label} is too short to show whether its first line is a basket or has column names. "
                f"Use {option('layout', 'baskets')}, or {option('header', value=True)}."
            )
    return BasketInput.of(Table.of_files(files, reading, run), options, run)


def table_of_lines(files: Sequence[InputFile], reading: ReadOptions, run: Run, known: Collection[str] = ()) -> Table:
    """Return text files with a basket on each line as a table of one column. `known` are a model's items."""
    sources = [BasketLines(file, reading, known) for file in files]
    for source in sources:
        if source.layout.titles:
            lines = ", ".join(str(row.first_line) for row in source.layout.titles)
            run.listener.note(f"{source.label}: skipped text above the baskets, on line {lines}")
    fillers = [filler for source in sources for filler in source.layout.fillers]
    return Table(sources, replace(reading, na=[*reading.na, *fillers]), (file.identity for file in files))


def read_baskets(source: BasketInput, options: LayoutOptions, run: Run) -> BasketData:
    """Read all the baskets, and stop if there are none."""
    table, layout, loaded = source
    if isinstance(layout, ListedLayout):
        data = BasketData(layout, _read_listed(table, layout, run), [])
    elif isinstance(layout, LongLayout):
        cells = layout.filled_down(source.columns([*layout.transaction, layout.item], run), table, run)
        data = BasketData(layout, layout.group(cells, run)[0], [])
    else:
        data = _read_wide(table, options, run)
    loaded.clear()  # Their text can take more memory than all that follows.
    if not data.baskets.contents.size or not data.baskets.items:
        raise DataError(f"{table.label} has no baskets" + f" that meet {option('where')}" * bool(table.options.where))
    return data


def items_in(table: Table, batch: Batch, layout: ListedLayout) -> tuple[Cells, Ints]:
    """Return the items of a batch's baskets end to end, and where each basket starts among them."""
    cells, starts = listed_items(table.cells(batch, table.column(layout.item)), layout.separator)
    return cells.without(table.na), starts


def _read_listed(table: Table, layout: ListedLayout, run: Run) -> Baskets:
    def read(batch: Batch) -> tuple[DistinctValues, Ints, str]:
        cells, starts = items_in(table, batch, layout)
        return cells.distinct, np.diff(starts), batch.origin.place(0) if len(batch) else ""

    pieces, sizes, places = zip(*table.map(read, run), strict=True)
    items, codes = concatenated_items(layout.item, pieces)
    contents = ItemSets(starts_of(np.concatenate(sizes)), codes)
    if layout.file is None and table.options.header is None and _first_basket_is_outlier(contents):
        run.listener.warn(
            f"{next(filter(None, places))}: no other basket has {listed(items[code] for code in contents.first())}. "
            f"If this line is a title or a header, use {option('skip_rows')}; "
            f"if it is a basket, {option('no_header', value=True)}."
        )
    return Baskets(items, contents)


def _first_basket_is_outlier(contents: ItemSets) -> bool:
    """Return whether the first basket has only items that no other has, in a file where that is rare."""
    if contents.size < 50 or not len(first := contents.first()):
        return False
    later = contents.ids[contents.starts[1] :]
    if any(np.isin(ids, first).any() for ids in (later[:10_000], later)):
        return False
    is_shared = np.append(np.bincount(contents.ids + 1)[1:] > 1, False)
    shares_no_item = np.diff(starts_of(is_shared[contents.ids])[contents.starts]) == 0
    return bool(np.count_nonzero(shares_no_item) <= 3 + contents.size / 1000)


def _read_wide(table: Table, options: LayoutOptions, run: Run) -> BasketData:
    """Read an ordinary table, in which each row is a basket of one-hot columns, categories and binned numbers."""
    from mltool.preparation.columns import ColumnPlan  # Lists of items need no type inference.

    plan = ColumnPlan(table, options.columns, {}, None, keep_blanks=True)
    cells = load(table, plan.needed, run)
    rows = max(map(len, cells.values()), default=0)
    if not rows:
        hint = (
            f" that meet {option('where')}"
            if table.options.where
            else f". If its one line is no header, use {option('layout', 'baskets')}."
        )
        raise DataError(f"{table.label} has no baskets{hint}")
    if not options.is_table:
        refuse_long_form(table, cells)
    schema, columns, ignored = plan.build(cells, rows, run)
    specs = {spec.name: spec for spec in schema.columns}
    for index, column in enumerate(columns):
        if isinstance(column, Categories) and has_rare_category(column.categories):
            columns[index] = frequent = _without_rare_category(column)
            specs[column.name] = CategorySpec(column.name, frequent.categories)
    kept: list[Column] = [column for column in columns if isinstance(column, Categories) or type(column) is Numbers]
    ignored += [
        IgnoredColumn(column.name, _NOT_ITEMS[type(column)]) for column in columns if type(column) in _NOT_ITEMS
    ]
    if one_hot := one_hot_columns(kept):
        # An item that is in every basket, or in none, is still an item.
        for typed in [infer(cells[column.name]) for column in ignored if column.reason == "constant"]:
            if is_flag(typed.column):
                specs[typed.spec.name] = typed.spec
                kept.append(typed.column)
                one_hot.add(typed.spec.name)
    names = [column.name for column in kept]
    schema = replace(schema, columns=[specs[name] for name in names], features=names)
    encoding = ItemEncoding.fit(kept, one_hot - set(table.types), options.bins or DEFAULT_BINS)
    return BasketData(
        layout=WideLayout(schema, encoding),
        baskets=encoding.encode(kept, rows),
        ignored=[column for column in ignored if column.name not in names],
    )


def _without_rare_category(column: Categories) -> Categories:
    """Return the column with its last category, which groups the rare ones, as missing: being rare is not an item."""
    categories = column.categories[:-1]
    return Categories(column.name, np.where(column.codes < len(categories), column.codes, MISSING), categories)
