"""What `predict` makes of a model that `train` saved: a row out for each row in."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from mltool.algorithms.registry import name_of
from mltool.core.arrays import Floats
from mltool.core.errors import DataError, UsageError, counted
from mltool.core.option_names import option
from mltool.inspection.drift.guard import DriftGuard, DriftSample, guarded
from mltool.inspection.drift.monitor import DriftMonitor, MonitorCounts
from mltool.interfaces.dataset import Column, Task
from mltool.jobs.files import open_table
from mltool.jobs.predict.job import Prediction, kept_columns, without_twins
from mltool.modelfile.supervised import SupervisedModel
from mltool.modelfile.trained import TrainedModel
from mltool.modelfile.unsupervised import UnsupervisedModel
from mltool.options.predict import PredictionColumns, PredictOptions
from mltool.runtime.parallel import Result
from mltool.runtime.run import Run
from mltool.scoring.batches import score_batches
from mltool.tables import arrow
from mltool.tables.batch import Batch
from mltool.tables.table import Table
from mltool.validation.prediction_intervals import Residuals


class _Outputs(NamedTuple):
    """How a model's array becomes columns. `spell` is told whether the file keeps types."""

    model: TrainedModel
    names: list[str]
    spell: Callable[[Floats, bool], Iterable[arrow.Values]]


def answer_columns(model: SupervisedModel, options: PredictionColumns) -> _Outputs:
    target = model.target
    target.check_threshold(options.threshold)
    if options.probabilities and not target.labels:
        raise UsageError(f"{option('probabilities')} needs a classification model, and this one predicts a number")
    residuals = None if options.interval is None else _residuals(model, options.interval)

    def spell(predictions: Floats, typed: bool) -> Iterator[arrow.Values]:
        if target.labels:
            yield target.spell(target.decide(predictions, options.threshold), typed)
        if options.probabilities or not target.labels:
            yield from map(arrow.from_numpy, predictions.T)
        if residuals and options.interval:
            with np.errstate(divide="ignore"):
                bounds = residuals.bounds(target.transform_y(predictions[:, 0]), options.interval)
            yield from (arrow.from_numpy(target.inverse_transform_y(bound)) for bound in bounds)

    chances = [f"probability_{label}" for label in target.labels if options.probabilities]
    return _Outputs(model, [options.name, *chances, *(["lower", "upper"] if residuals else [])], spell)


def _residuals(model: SupervisedModel, coverage: float) -> Residuals:
    if not 0 < coverage < 1:
        raise UsageError(f"{option('interval')} takes the share of rows to cover, between 0 and 1, as in 0.9")
    if model.target.labels:
        raise UsageError(f"{option('interval')} needs a regression model. For classes, use {option('probabilities')}.")
    if model.residuals is None:
        raise DataError(
            f"{option('interval')} needs held-out errors, which this model lacks. "
            f"Train it again with {option('cv', 5)} or {option('validation', 'FILE')}."
        )
    if coverage > (most := model.residuals.highest_coverage):
        raise DataError(
            f"{option('interval')} can be at most {math.floor(most * 1000) / 1000:g} for this model, "
            f"which has errors from {counted(model.residuals.rows, 'held-out row')}"
        )
    return model.residuals


def _findings(model: UnsupervisedModel, options: PredictionColumns) -> _Outputs:
    options.refuse_explanations()
    types = model.structure.outputs()
    chances = [name for name in types if name.startswith("probability_")]
    if options.probabilities and not chances:
        raise UsageError(f"{option('probabilities')} needs a classification model or a gaussian-mixture")
    shown = [(index, name) for index, name in enumerate(types) if options.probabilities or name not in chances]

    def spell(outputs: Floats, typed: bool) -> Iterator[arrow.Values]:
        return (arrow.from_numpy(outputs[:, index].astype(types[name])) for index, name in shown)

    names = [options.name if name == "prediction" else name for _, name in shown]
    if options.name != "prediction" and model.task == Task.PROJECTION:  # There, --as gives the stem.
        names = [f"{options.name}{index + 1}" for index, _ in shown]
    return _Outputs(model.with_threshold(options.threshold), names, spell)


def _extra_names(model: TrainedModel) -> list[str]:
    if not (names := list(model.extras(model.blank_row(), 1))):
        raise UsageError(f"{name_of(model.fitted.learner)} has no extra columns. Leave out {option('extras')}.")
    is_logged = isinstance(model, SupervisedModel) and model.target.transform
    return ["std_of_log" if name == "std" and is_logged else name for name in names]


class RowPrediction:
    """The output columns of one model on one table."""

    def __init__(
        self, model: SupervisedModel | UnsupervisedModel, table: Table, options: PredictionColumns, run: Run
    ) -> None:
        self._outputs = (
            answer_columns(model, options) if isinstance(model, SupervisedModel) else _findings(model, options)
        )
        self._table, self._kept = table, kept_columns(table, options.keep, model.schema.identifier)
        self._extras = _extra_names(model) if options.extras else []
        self._guard = DriftGuard(model, table, options.allow_drift)
        self._reasons = None
        if options.explain is not None and isinstance(model, SupervisedModel):
            from mltool.inspection.shap_values import explanation_columns

            self._reasons = explanation_columns(model, table, options.explain, run)
        explained = self._reasons.names if self._reasons else []
        self.names = without_twins([*self._kept, *self._outputs.names, *self._extras, *explained])
        self.meaning = self._reasons.meaning if self._reasons else None

    def batches(
        self, finish: Callable[[dict[str, arrow.Values]], Result], typed: bool, run: Run
    ) -> Iterator[tuple[int, Result]]:
        watch = DriftMonitor(self._outputs.model)

        def outputs(
            batch: Batch, features: list[Column], predictions: Floats
        ) -> tuple[int, list[DriftSample], tuple[MonitorCounts, Result]]:
            columns = [*(batch.columns[name] for name in self._kept), *self._outputs.spell(predictions, typed)]
            if self._extras:
                columns += map(arrow.from_numpy, self._outputs.model.extras(features, len(batch)).values())
            if self._reasons:
                columns += self._reasons.columns(batch, features, predictions)
            result = finish(dict(zip(self.names, columns, strict=True)))
            return len(batch), [self._guard.sample(batch, features)], (watch.count(features, len(batch)), result)

        # Reasons cost far more than reading does, so the threads share each batch's rows instead of the batches.
        as_typed, reading = (
            ([*self._kept, *self._reasons.as_typed], replace(run, threads=1)) if self._reasons else (self._kept, run)
        )
        scored = score_batches(self._outputs.model, self._table, outputs, reading, as_typed)
        for sighting, result in guarded([self._guard], scored):
            yield watch.add(sighting), result
        watch.report(run.listener)


def open_prediction(model: SupervisedModel | UnsupervisedModel, options: PredictOptions, run: Run) -> Prediction:
    table = open_table(options.data, options.reading, run, once=True, like=model.schema.file)
    return RowPrediction(model, table, options.columns, run)
