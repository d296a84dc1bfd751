"""`pca`: the registry's algorithm, with the scores and the model written in one go."""

from collections.abc import Callable, Iterator

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from mltool.algorithms.fitting import PREDICTION_BLOCK
from mltool.algorithms.projection.pca import Pca
from mltool.core.arrays import Floats, blocks, spread_sample
from mltool.core.errors import UsageError
from mltool.interfaces.dataset import Categories, Dataset
from mltool.jobs.predict.job import Prediction, PredictOptions, kept_columns, without_twins, write_prediction
from mltool.jobs.predict.rows import RowPrediction
from mltool.jobs.train.job import TrainOptions
from mltool.jobs.unsupervised.train import Discovery, DiscoveryResult
from mltool.modelfile.unsupervised import UnsupervisedModel
from mltool.preparation.columns import ColumnOptions
from mltool.preparation.supervised import DataOptions
from mltool.preparation.unsupervised import NOT_NUMERIC, Unlabelled, prepare
from mltool.runtime.listener import Listener
from mltool.runtime.parallel import Result
from mltool.runtime.run import Run
from mltool.tables import arrow
from mltool.tables.cells.categories import infer_categories
from mltool.tables.loading import load
from mltool.tables.output import distinct_outputs
from mltool.tables.table import Table
from mltool.tables.writing import format_for

PLOTTED_ROWS = 1500
MOST_COLOURS = 8


class PcaOptions(Struct, frozen=True):
    components: float | None
    scale: bool
    whiten: bool
    columns: ColumnOptions
    keep: list[str] | None
    scores_path: str | None
    model_path: str | None
    needs_plots: bool = False


class PcaResult(Struct, frozen=True):
    found: DiscoveryResult
    scatter: tuple[Floats, Categories | None] | None  # Some rows' scores, and a category to colour them by.


def pca(table: Table, options: PcaOptions, run: Run) -> PcaResult:
    scores, saved = distinct_outputs([options.scores_path, options.model_path], table.files)
    if scores:  # A slip is better found before the work than after.
        format_for(scores.path)
        kept_columns(table, options.keep, None)
    elif options.keep is not None:
        raise UsageError("--keep copies columns into the scores, so it needs -o FILE")
    settings = {"components": options.components, "scale": options.scale, "whiten": options.whiten}
    discovery = Discovery(TrainOptions(DataOptions(""), "pca", settings))

    def learn() -> tuple[UnsupervisedModel, PcaResult, Dataset | None]:
        prepared = prepare(table, options.columns, Pca.numbers_only, run)
        model, found = discovery.learn(prepared, run)
        result = PcaResult(found, _scatter(model, prepared, table, run) if options.needs_plots else None)
        return model, result, None if run.cluster else prepared.dataset

    model, result, dataset = run.lead(learn)
    if scores:
        prediction: Prediction
        if dataset is None:  # The workers read their rows again, and have nothing new to say of them.
            run = replace(run, listener=Listener())
            prediction = RowPrediction(model, table, PredictOptions(options.keep), run)
        else:
            prediction = _Scores(model, dataset, table, options.keep)
        write_prediction(prediction, scores, run)
    if saved:
        model.save(saved)
    return result


def _scatter(
    model: UnsupervisedModel, prepared: Unlabelled, table: Table, run: Run
) -> tuple[Floats, Categories | None]:
    rows = np.arange(len(prepared.dataset))[spread_sample(len(prepared.dataset), PLOTTED_ROWS)]
    names = [column.name for column in prepared.ignored if column.reason in (NOT_NUMERIC, "--ignore")][:10]
    cells = (
        [one.take(rows) for one in load(table, names, run, names, obstacle=None).values() if one.is_usable]
        if names
        else []
    )
    few = (column for one in cells if 1 < len((column := infer_categories(one)[1]).categories) <= MOST_COLOURS)
    return model.fitted.predict(prepared.dataset.take(rows))[:, :2], next(few, None)


class _Scores:
    """What `predict` would give, from the rows in memory. Only kept columns are read again, for their spelling."""

    def __init__(self, model: UnsupervisedModel, dataset: Dataset, table: Table, keep: list[str] | None) -> None:
        self._model, self._dataset, self._table = model, dataset, table
        self._kept = kept_columns(table, keep, model.schema.identifier)
        self.names, self.files = without_twins([*self._kept, *model.structure.outputs()]), table.files

    def batches(
        self, finish: Callable[[dict[str, arrow.Values]], Result], typed: bool, run: Run
    ) -> Iterator[tuple[int, Result]]:
        def outputs(part: tuple[slice, list[arrow.Values]]) -> tuple[int, Result]:
            scores = self._model.fitted.predict(self._dataset.take(part[0]))
            columns = [*part[1], *map(arrow.from_numpy, scores.T)]
            return len(scores), finish(dict(zip(self.names, columns, strict=True)))

        return run.map(outputs, self._parts(run))

    def _parts(self, run: Run) -> Iterator[tuple[slice, list[arrow.Values]]]:
        if not self._kept:
            yield from ((rows, []) for rows in blocks(len(self._dataset), PREDICTION_BLOCK))
            return
        done = 0
        for kept in self._table.map(lambda batch: [batch.columns[name] for name in self._kept], run):
            yield slice(done, done + len(kept[0])), kept
            done += len(kept[0])
