"""Opening new baskets for saved rules, in the layout of the training file or in another."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from mltool.core.arrays import Codes
from mltool.core.errors import DataError
from mltool.core.option_names import option
from mltool.encoders.basket_layouts import AnyBasketLayout, LongLayout, WideLayout
from mltool.jobs.files import open_table
from mltool.jobs.rules.reading import LINES_LAYOUT, BasketInput, read_baskets, table_of_lines
from mltool.modelfile.rules import RulesModel
from mltool.options.declaration import MemoryTable, TableSource
from mltool.options.reading import ReadOptions
from mltool.options.rules import LayoutOptions
from mltool.runtime.run import Run
from mltool.tables.basket_lines import BasketLines
from mltool.tables.cells.categories import CategorySpec, category_key
from mltool.tables.files import InputFile, input_files
from mltool.tables.table import Table


def open_new_baskets(
    model: RulesModel, data: TableSource, reading: ReadOptions, run: Run
) -> tuple[Table, AnyBasketLayout]:
    """Return the new baskets' table and layout: that of the training file, or any other that is certain."""
    files = [] if isinstance(data, MemoryTable) else input_files(data, run)
    stored = model.layout
    # Items such as `column=value` come only from a table with the training file's columns.
    has_plain_items = not isinstance(stored, WideLayout) or stored.encoding.is_one_hot
    if has_plain_items and files and (table := _as_basket_lines(model, files, reading, run)):
        return table, LINES_LAYOUT

    reading = replace(reading, like=stored.file)
    table = Table.of_files(files, reading, run) if files else open_table(data, reading, run, like=stored.file)
    required = _required_columns(stored)
    absent = sum(table.find(name) is None for name in required)
    if has_plain_items and 2 * absent >= len(required):
        source = BasketInput.of(table, LayoutOptions(), run)
        layout = source.layout or read_baskets(source, LayoutOptions(), run).layout
        if not isinstance(layout, WideLayout) or layout.encoding.is_one_hot:
            return table, layout
        if not required:
            raise DataError(
                f"{table.label} reads as an ordinary table, but these rules need baskets of items. "
                f"If its first line is a basket, use {option('no_header', value=True)}."
            )
    return table, _stored_layout_for(model, table)


def _as_basket_lines(model: RulesModel, files: Sequence[InputFile], reading: ReadOptions, run: Run) -> Table | None:
    """Return the files as a table with a basket on each line, or None if they are not plainly that."""
    trained_on = model.layout.file
    if not files[0].has_free_layout or reading.columns or (trained_on and not trained_on.header):
        return None
    known_items = set(map(category_key, model.items))
    lines = BasketLines(files[0], reading, known_items).layout
    if lines.is_certain or (lines.is_short and not trained_on and not lines.names_item_column):
        return table_of_lines(files, reading, run, known_items)
    return None


def _stored_layout_for(model: RulesModel, table: Table) -> AnyBasketLayout:
    """Return the training file's layout, matched to this table's columns."""
    stored = model.layout
    if isinstance(stored, WideLayout) and stored.file.header:
        return stored.without(name for name in _unused_in_antecedents(model, stored) if table.find(name) is None)
    names = table.columns(_required_columns(stored))
    return replace(stored, transaction=names[:-1], item=names[-1]) if isinstance(stored, LongLayout) else stored


def _unused_in_antecedents(model: RulesModel, layout: WideLayout) -> list[str]:
    """Return the columns that are in no antecedent. New rows may lack them, as they would a target."""
    antecedent_items = {model.items[item] for item in np.flatnonzero(np.bincount(model.rules.antecedents.ids))}
    return [column.name for column in layout.encoding.columns if antecedent_items.isdisjoint(column.items)]


def _required_columns(layout: AnyBasketLayout) -> list[str]:
    if isinstance(layout, WideLayout):
        return layout.schema.features
    return [*layout.transaction, layout.item] if isinstance(layout, LongLayout) else [layout.item] * bool(layout.file)


def model_codes(items: list[str], model_items: CategorySpec) -> Codes:
    """Return the model's id for each of these items, or -1 for one that it does not know."""
    return np.array([model_items.code(item) for item in items], np.int32)
