"""`pca`: the registry's algorithm, with the scores and the model written in one go."""

from collections.abc import Callable, Iterator

from msgspec import Struct

from mltool.algorithms.fitting import PREDICTION_BLOCK
from mltool.algorithms.projection.pca import Pca
from mltool.core.arrays import blocks
from mltool.core.dataset import Dataset
from mltool.core.errors import UsageError
from mltool.core.parallel import Result
from mltool.core.run import Run
from mltool.models.unsupervised import UnsupervisedModel
from mltool.tables import arrow
from mltool.tables.output import Output
from mltool.tables.table import Table
from mltool.tables.writing import format_for
from mltool.workflows.columns import ColumnOptions
from mltool.workflows.predict import write_prediction
from mltool.workflows.preparation import DataOptions
from mltool.workflows.row_prediction import kept_columns, without_twins
from mltool.workflows.train import TrainOptions
from mltool.workflows.unsupervised.preparation import prepare
from mltool.workflows.unsupervised.train import Discovery, DiscoveryResult


class PcaOptions(Struct, frozen=True):
    components: float | None
    scale: bool
    whiten: bool
    columns: ColumnOptions
    keep: list[str] | None
    scores_path: str | None
    model_path: str | None


def pca(table: Table, options: PcaOptions, run: Run) -> DiscoveryResult:
    scores, saved = (path and Output(path, table.files) for path in (options.scores_path, options.model_path))
    if scores and saved and scores.target == saved.target and scores.path != "/dev/null":
        raise UsageError("-o and --model cannot be the same file")
    if scores:  # A slip is better found before the work than after.
        format_for(scores.path)
        kept_columns(table, options.keep, None)
    elif options.keep is not None:
        raise UsageError("--keep copies columns into the scores, so it needs -o FILE")
    settings = {"components": options.components, "scale": options.scale, "whiten": options.whiten}
    discovery = Discovery(TrainOptions(DataOptions(""), "pca", settings))
    prepared = prepare(table, options.columns, Pca.numbers_only, run)
    model, result = discovery.learn(prepared, run)
    if scores:  # The scores replace the old ones only once the model is safe too.
        prediction = _Scores(model, prepared.dataset, table, options.keep)
        write_prediction(prediction, scores, run, lambda: model.save(saved) if saved else None)
    elif saved:
        model.save(saved)
    return result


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
