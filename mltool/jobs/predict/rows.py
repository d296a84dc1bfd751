"""`predict` for a model with one target or none: a row out for each row in."""

from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from mltool.inspection.drift.guard import DriftGuard, DriftSample, guarded
from mltool.inspection.drift.monitor import DriftMonitor, MonitorCounts
from mltool.interfaces.dataset import Column
from mltool.jobs.files import table_opener
from mltool.jobs.predict.output_columns import extra_column_names, supervised_columns, unsupervised_columns
from mltool.jobs.predict.prediction import Prediction, kept_columns, require_distinct_names
from mltool.modelfile.supervised import SupervisedModel
from mltool.modelfile.unsupervised import UnsupervisedModel
from mltool.options.predict import PredictionColumns, PredictOptions
from mltool.runtime.parallel import Result
from mltool.runtime.run import Run
from mltool.scoring.batches import exposure_reader, read_batches
from mltool.tables import arrow
from mltool.tables.batch import Batch
from mltool.tables.table import Table


class RowPrediction:
    """The output columns of one model on one table: the kept ones, the predictions, any extras and SHAP values."""

    def __init__(
        self, model: SupervisedModel | UnsupervisedModel, table: Table, options: PredictionColumns, run: Run
    ) -> None:
        if isinstance(model, SupervisedModel):
            self._outputs = supervised_columns(model, options)
        else:
            self._outputs = unsupervised_columns(model, options)
        self._model = model if isinstance(model, SupervisedModel) else model.with_threshold(options.threshold)
        self._table = table
        self._exposures_of = exposure_reader(model, table)
        self._kept = kept_columns(table, options.keep, model.schema.identifier)
        self._extras = extra_column_names(model) if options.extras else []
        self._guard = DriftGuard(model, table, options.allow_drift)
        self._explainer = None
        if options.explain is not None:
            from mltool.inspection.shap_values import explanation_columns

            self._explainer = explanation_columns(self._model, table, options.explain, run)
        explanation_names = self._explainer.names if self._explainer else []
        self.names = require_distinct_names([*self._kept, *self._outputs.names, *self._extras, *explanation_names])
        self.shap_scale = self._explainer.meaning if self._explainer else None

    def columns(self, batch: Batch, features_by_model: Sequence[list[Column]], typed: bool) -> dict[str, arrow.Values]:
        """Predict one batch from its features, and return the output's columns."""
        [features] = features_by_model
        predictions = self._model.predict(features, len(batch))
        totals = predictions * self._exposures_of(batch)[:, None] if self._exposures_of else predictions
        columns = [*(batch.columns[name] for name in self._kept), *self._outputs.values(totals, typed)]
        if self._extras:
            columns += map(arrow.from_numpy, self._model.extras(features, len(batch)).values())
        if self._explainer:
            columns += self._explainer.columns(batch, features, predictions)
        return dict(zip(self.names, columns, strict=True))

    def batches(
        self, finish: Callable[[dict[str, arrow.Values]], Result], typed: bool, run: Run
    ) -> Iterator[tuple[int, Result]]:
        """Yield each batch once the drift guard has passed it. Milder drift is reported at the end."""
        monitor = DriftMonitor(self._model)

        def finish_batch(
            batch: Batch, features: list[Column]
        ) -> tuple[int, list[DriftSample], tuple[MonitorCounts, Result]]:
            finished = finish(self.columns(batch, [features], typed))
            drift_samples = [self._guard.sample(batch, features)]
            return len(batch), drift_samples, (monitor.count(features, len(batch)), finished)

        as_typed = self._kept  # These keep the text of their cells, even if they hold numbers.
        reading_run = run
        if self._explainer:  # It costs far more than reading, so the threads share each batch's rows instead.
            as_typed = [*self._kept, *self._explainer.as_typed]
            reading_run = replace(run, threads=1)
        scored = read_batches(self._model, self._table, finish_batch, reading_run, as_typed=as_typed)
        for counts, finished in guarded([self._guard], scored):
            rows = monitor.add(counts)
            yield rows, finished
        monitor.report(run.listener)


def open_prediction(model: SupervisedModel | UnsupervisedModel, options: PredictOptions, run: Run) -> Prediction:
    """Open the input as the training file was read, and check the options against the model."""
    table = table_opener(options.data, options.reading, options.joins, run, once=True)(model.schema)
    return RowPrediction(model, table, options.columns, run)
