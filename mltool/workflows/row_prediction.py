"""What `predict` makes of a model that `train` saved: a row out for each row in."""

from collections.abc import Callable, Iterator

from mltool.core.arrays import Floats
from mltool.core.dataset import Column
from mltool.core.errors import UsageError, quoted
from mltool.core.parallel import Result
from mltool.core.run import Run
from mltool.models.file import ModelFile
from mltool.models.supervised import SupervisedModel
from mltool.tables import arrow
from mltool.tables.batch import Batch
from mltool.tables.options import ReadOptions
from mltool.tables.table import Table
from mltool.workflows.predict import Prediction, PredictOptions
from mltool.workflows.scoring import open_for, score_batches


def kept_columns(table: Table, keep: list[str] | None, identifier: str | None) -> list[str]:
    if keep is None:
        return list(filter(None, [identifier and table.find(identifier)]))
    if keep in (["all"], ["none"]):
        return table.names if keep == ["all"] else []
    return list(dict.fromkeys(table.columns(keep)))


class RowPrediction:
    """The output columns of one model on one table."""

    def __init__(self, model: SupervisedModel, table: Table, options: PredictOptions) -> None:
        self._model, self._table, self._options, self.files = model, table, options, table.files
        model.target.check_threshold(options.threshold)
        if options.probabilities and not model.target.labels:
            raise UsageError("--probabilities needs a classification model, and this one predicts a number")
        self._kept = kept_columns(table, options.keep, model.schema.identifier)
        chances = [f"probability_{label}" for label in model.target.labels if options.probabilities]
        self.names = [*self._kept, options.name, *chances]
        for name in self.names[len(self._kept) :]:
            if self.names.count(name) > 1:
                raise UsageError(f"the output would have two columns {quoted(name)}. Change --keep or --as.")

    def batches(
        self, finish: Callable[[dict[str, arrow.Values]], Result], typed: bool, run: Run
    ) -> Iterator[tuple[int, Result]]:
        target, options = self._model.target, self._options

        def outputs(batch: Batch, features: list[Column], predictions: Floats) -> tuple[int, Result]:
            columns = [batch.columns[name] for name in self._kept]
            if target.labels:
                columns.append(target.spell(target.decide(predictions, options.threshold), typed))
            if options.probabilities or not target.labels:
                columns += map(arrow.from_numpy, predictions.T)
            return len(batch), finish(dict(zip(self.names, columns, strict=True)))

        return score_batches(self._model, self._table, outputs, run, as_typed=self._kept)


def open_prediction(file: ModelFile, data: str, reading: ReadOptions, options: PredictOptions, run: Run) -> Prediction:
    model = SupervisedModel.load(file)
    return RowPrediction(model, open_for(model.schema, data, reading, run), options)
