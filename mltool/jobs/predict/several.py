"""What `predict` makes of a model with several targets: the usual columns for each, from one reading."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from mltool.columns.schema import SchemaReader
from mltool.core.errors import UsageError
from mltool.core.option_names import option
from mltool.inspection.drift.guard import DriftGuard, DriftSample, guarded
from mltool.inspection.drift.monitor import DriftMonitor, MonitorCounts
from mltool.inspection.shap_values import explanation_columns
from mltool.interfaces.dataset import Column
from mltool.jobs.files import open_table
from mltool.jobs.predict.job import Prediction, kept_columns, without_twins
from mltool.jobs.predict.rows import answer_columns
from mltool.modelfile.multi_target import MultiTargetModel
from mltool.modelfile.supervised import SupervisedModel
from mltool.options.predict import PredictionColumns, PredictOptions
from mltool.runtime.parallel import Result
from mltool.runtime.run import Run
from mltool.scoring.batches import read_batches
from mltool.tables import arrow
from mltool.tables.batch import Batch
from mltool.tables.table import Table


class SeveralPredictions:
    def __init__(self, several: MultiTargetModel, table: Table, options: PredictionColumns, run: Run) -> None:
        if options.extras:
            raise UsageError(f"{option('extras')} needs a model with one target")
        self._models, self._table = several.models, table
        self._answers = [answer_columns(model, options) for model in self._models]
        self._kept = kept_columns(table, options.keep, several.schema.identifier)
        own = [(model, answers.names) for model, answers in zip(self._models, self._answers, strict=True)]
        self._guards = [DriftGuard(model, table, options.allow_drift) for model in self._models]
        self._reasons, self.meaning = [], None
        if options.explain is not None:
            self._reasons = [
                explanation_columns(one, table, options.explain, replace(run, threads=1)) for one in self._models
            ]
            own += [(model, reasons.names) for model, reasons in zip(self._models, self._reasons, strict=True)]
            bases = {name: base for reasons in self._reasons for name, base in reasons.meaning.base.items()}
            self.meaning = replace(self._reasons[0].meaning, base=bases)
        names = [f"{name}_{model.target.name}" for model, stems in own for name in stems]
        self.names = without_twins([*self._kept, *names])

    def batches(
        self, finish: Callable[[dict[str, arrow.Values]], Result], typed: bool, run: Run
    ) -> Iterator[tuple[int, Result]]:
        first, watch = self._models[0], DriftMonitor(self._models[0])
        readers = [
            None if _reading(one) == _reading(first) else SchemaReader(one.schema, self._table) for one in self._models
        ]

        def outputs(
            batch: Batch, features: list[Column]
        ) -> tuple[int, list[DriftSample], tuple[MonitorCounts, Result]]:
            columns = [batch.columns[name] for name in self._kept]
            inputs = [reader.read(batch)[0] if reader else features for reader in readers]
            said = [model.predict(own, len(batch)) for model, own in zip(self._models, inputs, strict=True)]
            for answers, predictions in zip(self._answers, said, strict=True):
                columns += answers.spell(predictions, typed)
            for reasons, own, predictions in zip(self._reasons, inputs, said, strict=False):
                columns += reasons.columns(batch, own, predictions)
            samples = [guard.sample(batch, own) for guard, own in zip(self._guards, inputs, strict=True)]
            result = finish(dict(zip(self.names, columns, strict=True)))
            return len(batch), samples, (watch.count(features, len(batch)), result)

        # A column that is a number to the first model may be a category to another.
        as_typed = self._table.names if any(readers) or self._reasons else self._kept
        for sighting, result in guarded(self._guards, read_batches(first, self._table, outputs, run, as_typed)):
            yield watch.add(sighting), result
        watch.report(run.listener)


def _reading(model: SupervisedModel) -> object:
    return model.schema.columns, model.schema.features


def open_prediction(model: MultiTargetModel, options: PredictOptions, run: Run) -> Prediction:
    table = open_table(options.data, options.reading, run, once=True, like=model.schema.file)
    return SeveralPredictions(model, table, options.columns, run)
