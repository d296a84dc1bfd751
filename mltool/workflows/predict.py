"""`predict`: a row out for each row in, in bounded memory."""

from collections.abc import Callable, Iterator

from msgspec import Struct

from mltool.core.arrays import Floats
from mltool.core.dataset import Column
from mltool.core.errors import UsageError, quoted
from mltool.core.parallel import Result
from mltool.core.run import Run
from mltool.models.supervised import SupervisedModel
from mltool.tables import arrow
from mltool.tables.batch import Batch
from mltool.tables.output import Output, writing
from mltool.tables.table import Table
from mltool.tables.writing import format_for, prepare, table_writer
from mltool.workflows.scoring import score_batches


class PredictOptions(Struct, frozen=True):
    keep: list[str] | None = None  # Column names, ["all"] or ["none"]; by default the identifier.
    name: str = "prediction"
    probabilities: bool = False
    threshold: float | None = None


class PredictResult(Struct, frozen=True):
    rows: int
    columns: list[str]
    path: str


def kept_columns(table: Table, keep: list[str] | None, identifier: str | None) -> list[str]:
    if keep is None:
        return list(filter(None, [identifier and table.find(identifier)]))
    if keep in (["all"], ["none"]):
        return table.names if keep == ["all"] else []
    return list(dict.fromkeys(table.columns(keep)))


class Prediction:
    """The output columns of one model on one table."""

    def __init__(self, model: SupervisedModel, table: Table, options: PredictOptions) -> None:
        self._model, self._table, self._options = model, table, options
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
        """Each batch's number of rows, and what `finish` makes of its columns."""
        target, options = self._model.target, self._options

        def outputs(batch: Batch, features: list[Column], predictions: Floats) -> tuple[int, Result]:
            columns = [batch.columns[name] for name in self._kept]
            if target.labels:
                columns.append(target.spell(target.decide(predictions, options.threshold), typed))
            if options.probabilities or not target.labels:
                columns += map(arrow.from_numpy, predictions.T)
            return len(batch), finish(dict(zip(self.names, columns, strict=True)))

        return score_batches(self._model, self._table, outputs, run, as_typed=self._kept)


def predict(model: SupervisedModel, table: Table, options: PredictOptions, output: Output, run: Run) -> PredictResult:
    format, prediction, rows = format_for(output.path), Prediction(model, table, options), 0
    with (
        writing([output], hold_streams=run.listener.strict) as [file],
        table_writer(file, format, prediction.names) as write,
    ):
        for count, prepared in prediction.batches(lambda columns: prepare(columns, format), format.parquet, run):
            write(prepared)
            rows += count
    return PredictResult(rows, prediction.names, output.path)
