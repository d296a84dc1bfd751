"""What `predict` makes of saved rules: a row for each basket, with the items that it is likely to lack."""

from collections.abc import Callable, Iterator

import numpy as np
from msgspec.structs import replace

from mltool.algorithms.rules.recommender import Recommender
from mltool.columns.cell_problems import CellProblemCounts
from mltool.columns.schema import SchemaReader
from mltool.core.arrays import Codes, starts_of
from mltool.core.errors import DataError, UsageError
from mltool.core.option_names import option
from mltool.encoders.basket_layouts import AnyBasketLayout, ListedLayout, LongLayout, WideLayout
from mltool.interfaces.baskets import Baskets, ItemSets
from mltool.jobs.files import open_table
from mltool.jobs.predict.job import Prediction, kept_columns, without_twins
from mltool.jobs.rules.reading import LINES, BasketInput, items_in, read_baskets, table_of_lines
from mltool.modelfile.rules import RulesModel
from mltool.options.declaration import MemoryTable, TableSource
from mltool.options.predict import PredictionColumns, PredictOptions
from mltool.options.reading import ReadOptions
from mltool.options.rules import LayoutOptions
from mltool.runtime.parallel import Result
from mltool.runtime.run import Run
from mltool.tables import arrow
from mltool.tables.arrow import Values
from mltool.tables.basket_lines import BasketLines
from mltool.tables.batch import Batch
from mltool.tables.cells.categories import CategorySpec, category_key
from mltool.tables.cells.cells import CellProblem
from mltool.tables.cells.items import ItemSetFormatter, is_list
from mltool.tables.files import input_files
from mltool.tables.loading import load
from mltool.tables.table import Table

Finish = Callable[[list[Values], ItemSets], Result]


class Recommendation:
    def __init__(self, model: RulesModel, table: Table, layout: AnyBasketLayout, options: PredictionColumns) -> None:
        self._model, self._table, self._layout = model, table, layout
        self._catalogue, self._speller = CategorySpec("item", model.items), ItemSetFormatter(model.items)
        self._recommender = Recommender(model.rules, model.groups())
        self._items, rules = arrow.strings(model.items), model.rules
        self._reasons = [
            *map(arrow.from_numpy, (rules.confidences, rules.lifts)),
            self._speller.cells(rules.antecedents),
        ]
        self._kept = _identifiers(table, layout) if options.keep is None else kept_columns(table, options.keep, None)
        self.names = without_twins([*self._kept, options.name, "confidence", "lift", "because", "alternatives"])

    def batches(
        self, finish: Callable[[dict[str, Values]], Result], typed: bool, run: Run
    ) -> Iterator[tuple[int, Result]]:
        def rows(kept: list[Values], baskets: ItemSets) -> tuple[int, Result]:
            return baskets.size, finish(dict(zip(self.names, [*kept, *self._suggestions(baskets)], strict=True)))

        tally = CellProblemCounts()
        for result, problems in self._read(rows, run):
            tally.add(problems)
            yield result
        tally.report(run.listener)

    def _suggestions(self, baskets: ItemSets) -> list[Values]:
        items, rules = self._recommender.suggest(baskets)
        others = items[:, 1:] >= 0
        alternatives = self._speller.cells(ItemSets(starts_of(others.sum(axis=1)), items[:, 1:][others]))
        reasons = [arrow.take_or_null(values, rules) for values in self._reasons]
        return [arrow.take_or_null(self._items, items[:, 0]), *reasons, arrow.without(alternatives, ~others[:, 0])]

    def _read(self, finish: Finish[Result], run: Run) -> Iterator[tuple[Result, list[CellProblem]]]:
        """What `finish` makes of each batch's kept columns and baskets. Long form is one batch."""
        table, layout = self._table, self._layout
        if isinstance(layout, LongLayout):
            names = list(dict.fromkeys([*layout.transaction, layout.item, *self._kept]))
            cells = load(table, names, run, as_typed=names)
            baskets, firsts = layout.group(cells, run)
            kept = [arrow.take(cells[name].values, firsts) for name in self._kept]
            return iter([(finish(kept, self._known(baskets)), self._catalogue.read(cells[layout.item])[1])])
        reader = SchemaReader(layout.schema, table) if isinstance(layout, WideLayout) else None

        def read(batch: Batch) -> tuple[Result, list[CellProblem]]:
            if isinstance(layout, ListedLayout):
                items, starts = items_in(table, batch, layout)
                column, problems = self._catalogue.read(items)
                baskets = ItemSets(starts, column.codes).recoded(np.arange(len(self._model.items), dtype=np.int32))
            else:
                assert reader
                columns, problems = reader.read(batch)
                baskets = self._known(layout.encoding.encode(columns, len(batch)))
            return finish([self._copied(batch, name) for name in self._kept], baskets), problems

        return table.map(read, run)

    def _known(self, baskets: Baskets) -> ItemSets:
        codes: Codes = np.array([self._catalogue.code(item) for item in baskets.items], np.int32)
        return baskets.contents.recoded(codes)

    def _copied(self, batch: Batch, name: str) -> Values:
        """A list of items becomes one cell, as in the rules."""
        if not is_list(self._table.cells(batch, name)):
            return batch.columns[name]
        items, starts = items_in(self._table, batch, ListedLayout(name, ",", None))
        texts, codes, _ = items.distinct
        filled = np.where(arrow.lengths(texts) > 0, np.arange(len(texts), dtype=np.int32), -1)
        return ItemSetFormatter(texts.to_pylist()).cells(ItemSets(starts, codes).recoded(filled))


def _identifiers(table: Table, layout: AnyBasketLayout) -> list[str]:
    if isinstance(layout, ListedLayout):
        return [name for name in table.names[:1] if name != table.column(layout.item)]
    return layout.transaction if isinstance(layout, LongLayout) else kept_columns(table, None, layout.schema.identifier)


def _open(model: RulesModel, data: TableSource, reading: ReadOptions, run: Run) -> tuple[Table, AnyBasketLayout]:
    """New baskets may be laid out as the training file was, or in any other way that is certain."""
    files, stored = [] if isinstance(data, MemoryTable) else input_files(data, run), model.layout
    has_plain_items = not isinstance(stored, WideLayout) or stored.encoding.is_one_hot
    is_text = files and not (files[0].is_parquet or reading.columns)
    if has_plain_items and is_text and (not stored.file or stored.file.header):
        known = set(map(category_key, model.items))
        lines = BasketLines(files[0], reading, known).layout
        if lines.is_certain or (lines.is_short and not stored.file and not lines.names_item_column):
            return table_of_lines(files, reading, run, known), LINES
    reading, needed = replace(reading, like=stored.file), _columns(stored)
    table = Table.of_files(files, reading, run) if files else open_table(data, reading, run, like=stored.file)
    if has_plain_items and 2 * sum(table.find(name) is None for name in needed) >= len(needed):
        source = BasketInput.of(table, LayoutOptions(), run)
        layout = source.layout or read_baskets(source, LayoutOptions(), run).layout
        if not isinstance(layout, WideLayout) or layout.encoding.is_one_hot:
            return table, layout
        if not needed:
            raise DataError(
                f"{table.label} reads as an ordinary table, but these rules need baskets of items. "
                f"If its first line is a basket, use {option('no_header')}."
            )
    if isinstance(stored, WideLayout) and stored.file.header:
        return table, stored.without(name for name in _never_asked(model, stored) if table.find(name) is None)
    found = table.columns(needed)
    return table, replace(stored, transaction=found[:-1], item=found[-1]) if isinstance(stored, LongLayout) else stored


def _never_asked(model: RulesModel, layout: WideLayout) -> list[str]:
    """The columns that are in no antecedent. New rows may lack them, as they would the one to be predicted."""
    asked = {model.items[item] for item in np.flatnonzero(np.bincount(model.rules.antecedents.ids))}
    return [column.name for column in layout.encoding.columns if asked.isdisjoint(column.items)]


def _columns(layout: AnyBasketLayout) -> list[str]:
    if isinstance(layout, WideLayout):
        return layout.schema.features
    return [*layout.transaction, layout.item] if isinstance(layout, LongLayout) else [layout.item] * bool(layout.file)


def open_prediction(model: RulesModel, options: PredictOptions, run: Run) -> Prediction:
    columns = options.columns
    columns.refuse_explanations()
    if columns.probabilities or columns.threshold is not None:
        raise UsageError(
            f"{option('probabilities')} and {option('threshold')} need a classification model, and this one has rules"
        )
    return Recommendation(model, *_open(model, options.data, options.reading, run), columns)
