"""Prediction with saved rules: a row for each basket, with the items that the rules recommend adding."""

from collections.abc import Callable, Iterator

import numpy as np

from mltool.columns.cell_problems import CellProblemCounts
from mltool.columns.schema import SchemaReader
from mltool.core.arrays import starts_of
from mltool.core.errors import UsageError
from mltool.core.option_names import option
from mltool.encoders.basket_layouts import AnyBasketLayout, ListedLayout, LongLayout, WideLayout
from mltool.interfaces.baskets import Baskets, ItemSets
from mltool.jobs.predict.prediction import Prediction, kept_columns, require_distinct_names
from mltool.jobs.rules.new_baskets import model_codes, open_new_baskets
from mltool.jobs.rules.reading import items_in
from mltool.modelfile.rules import RulesModel
from mltool.options.predict import PredictionColumns, PredictOptions
from mltool.runtime.parallel import Result
from mltool.runtime.run import Run
from mltool.tables import arrow
from mltool.tables.arrow import Values
from mltool.tables.batch import Batch
from mltool.tables.cells.categories import CategorySpec
from mltool.tables.cells.cells import CellProblem
from mltool.tables.cells.items import ItemSetFormatter, is_list
from mltool.tables.loading import load
from mltool.tables.table import Table

POPULAR = "popular item"  # The reason for an offer that no rule is behind.
_Finish = Callable[[list[Values], ItemSets], Result]


class RulesPrediction:
    """The output of `predict` for rules: each basket's best recommendation, the rule behind it, and alternatives."""

    def __init__(self, model: RulesModel, table: Table, layout: AnyBasketLayout, options: PredictionColumns) -> None:
        self._model = model
        self._table = table
        self._layout = layout
        self._item_spec = CategorySpec("item", model.items)
        self._formatter = ItemSetFormatter(model.items)
        self._recommender = model.recommender()
        self._items = arrow.strings(model.items)
        rules = self._recommender.rules
        self._rule_columns = [
            *map(arrow.from_numpy, (rules.confidences, rules.lifts)),
            ItemSetFormatter([*model.items, POPULAR]).cells(rules.antecedents),
        ]
        self._kept = _identifiers(table, layout) if options.keep is None else kept_columns(table, options.keep, None)
        self.names = require_distinct_names(
            [*self._kept, options.name, "confidence", "lift", "because", "alternatives"]
        )

    def batches(
        self, finish: Callable[[dict[str, Values]], Result], typed: bool, run: Run
    ) -> Iterator[tuple[int, Result]]:
        """Yield each batch's number of baskets and what `finish` makes of its columns."""

        def rows(kept: list[Values], baskets: ItemSets) -> tuple[int, Result]:
            return baskets.size, finish(dict(zip(self.names, [*kept, *self._recommendations(baskets)], strict=True)))

        problem_counts = CellProblemCounts()
        for result, problems in self._read(rows, run):
            problem_counts.add(problems)
            yield result
        problem_counts.report(run.listener)

    def _recommendations(self, baskets: ItemSets) -> list[Values]:
        """Return the output columns that follow the kept ones."""
        items, rules = self._recommender.suggest(baskets)
        others = items[:, 1:] >= 0
        alternatives = self._formatter.cells(ItemSets(starts_of(others.sum(axis=1)), items[:, 1:][others]))
        rule_columns = [arrow.take_or_null(values, rules) for values in self._rule_columns]
        return [arrow.take_or_null(self._items, items[:, 0]), *rule_columns, arrow.without(alternatives, ~others[:, 0])]

    def _read(self, finish: _Finish[Result], run: Run) -> Iterator[tuple[Result, list[CellProblem]]]:
        """Yield what `finish` makes of each batch's kept columns and baskets. Long format is read as one batch."""
        table = self._table
        layout = self._layout
        if isinstance(layout, LongLayout):
            names = list(dict.fromkeys([*layout.transaction, layout.item, *self._kept]))
            cells = layout.filled_down(load(table, names, run, as_typed=names), table, run)
            baskets, firsts = layout.group(cells, run)
            kept = [arrow.take(cells[name].values, firsts) for name in self._kept]
            result = finish(kept, self._in_model_items(baskets))
            return iter([(result, self._item_spec.read(cells[layout.item])[1])])
        reader = SchemaReader(layout.schema, table) if isinstance(layout, WideLayout) else None

        def read(batch: Batch) -> tuple[Result, list[CellProblem]]:
            if isinstance(layout, ListedLayout):
                items, starts = items_in(table, batch, layout)
                column, problems = self._item_spec.read(items)
                baskets = ItemSets(starts, column.codes).recoded(np.arange(len(self._model.items), dtype=np.int32))
            else:
                assert reader
                columns, problems = reader.read(batch)
                baskets = self._in_model_items(layout.encoding.encode(columns, len(batch)))
            return finish([self._kept_cells(batch, name) for name in self._kept], baskets), problems

        return table.map(read, run)

    def _in_model_items(self, baskets: Baskets) -> ItemSets:
        """Return the baskets with the model's item ids, and without the items that it does not know."""
        return baskets.contents.recoded(model_codes(baskets.items, self._item_spec))

    def _kept_cells(self, batch: Batch, name: str) -> Values:
        """Return a column to copy to the output. A list of items becomes one cell, as in a table of rules."""
        if not is_list(self._table.cells(batch, name)):
            return batch.columns[name]
        items, starts = items_in(self._table, batch, ListedLayout(name, ",", None))
        texts, codes, _ = items.distinct
        filled = np.where(arrow.lengths(texts) > 0, np.arange(len(texts), dtype=np.int32), -1)
        return ItemSetFormatter(texts.to_pylist()).cells(ItemSets(starts, codes).recoded(filled))


def _identifiers(table: Table, layout: AnyBasketLayout) -> list[str]:
    """Return the columns that identify a basket, which the output keeps by default."""
    if isinstance(layout, ListedLayout):
        return [name for name in table.names[:1] if name != table.column(layout.item)]
    return layout.transaction if isinstance(layout, LongLayout) else kept_columns(table, None, layout.schema.identifier)


def open_prediction(model: RulesModel, options: PredictOptions, run: Run) -> Prediction:
    """Open the data for prediction with saved rules."""
    columns = options.columns
    columns.refuse_explanations()
    if columns.probabilities or columns.threshold is not None:
        raise UsageError(
            f"{option('probabilities')} and {option('threshold')} need a classification model, and this one has rules"
        )
    table, layout = open_new_baskets(model, options.data, options.reading, run)
    return RulesPrediction(model, table, layout, columns)
