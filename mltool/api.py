"""The command line's workflows for Python callers, with DataFrames in and out."""

import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal, TypeAlias

import pandas as pd
import pyarrow as pa
from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from mltool.core.dataset import Task
from mltool.core.errors import MltoolError, UsageError
from mltool.core.listener import Listener
from mltool.core.run import Run
from mltool.features.target import TargetOptions
from mltool.models.file import ModelFile
from mltool.models.supervised import SupervisedModel
from mltool.models.unsupervised import UnsupervisedModel
from mltool.render.dispatch import evaluation_report, training_report
from mltool.render.terminal import plain_report
from mltool.tables.columnar import MemorySource
from mltool.tables.options import FileShape, ReadOptions
from mltool.tables.output import Output
from mltool.tables.table import Table
from mltool.workflows.columns import ColumnOptions
from mltool.workflows.dispatch import EvaluateOptions, evaluation_of, training_for
from mltool.workflows.predict import PredictOptions
from mltool.workflows.preparation import DataOptions
from mltool.workflows.requirements import Requirements, enforce
from mltool.workflows.row_prediction import RowPrediction
from mltool.workflows.scoring import load_trained
from mltool.workflows.start import start_run
from mltool.workflows.train import TrainOptions

__all__ = ["MltoolError", "MltoolWarning", "Model", "load", "train"]

Data: TypeAlias = "pd.DataFrame | str | os.PathLike[str]"
Names: TypeAlias = str | Sequence[str]


class MltoolWarning(UserWarning):
    """What the command line would print as a warning."""


class Model:
    """A trained model. `report` is what `train --json` prints, and is empty in a loaded model."""

    def __init__(self, model: SupervisedModel | UnsupervisedModel, report: dict[str, Any]) -> None:
        self._model, self.report = model, report

    @property
    def metrics(self) -> dict[str, float | None]:
        """From held-out rows; empty if training held none out."""
        return dict(self._model.metrics)

    def predict(
        self,
        data: Data,
        *,
        probabilities: bool = False,
        keep: Names | None = None,
        threshold: float | None = None,
        threads: int | None = None,
    ) -> pd.DataFrame:
        """The columns of `mltool predict`, on the index of a DataFrame that was passed."""
        options = PredictOptions(None if keep is None else _names(keep), "prediction", probabilities, threshold)
        with _running(0, threads) as run:
            prediction = RowPrediction(self._model, _table(data, ReadOptions(), run, self._model.schema.file), options)
            frame = pa.concat_tables([table for _, table in prediction.batches(pa.table, True, run)]).to_pandas()
        return frame.set_axis(data.index) if isinstance(data, pd.DataFrame) else frame

    def evaluate(
        self,
        data: Data,
        target: str | None = None,
        *,
        positive: object = None,
        threshold: float | None = None,
        seed: int = 0,
        threads: int | None = None,
    ) -> dict[str, Any]:
        """What `mltool evaluate --json` prints. `target` names labels to compare clusters or anomalies with."""
        options = EvaluateOptions(Requirements([]), threshold, _text(target), _text(positive))
        with _running(seed, threads) as run:
            table = _table(data, ReadOptions(), run, self._model.schema.file)
            result = evaluation_of(self._model, table, options, run)
            return plain_report(evaluation_report(result).content(), run.listener)

    def save(self, path: str | os.PathLike[str]) -> None:
        self._model.save(Output(os.fspath(path)))


def load(path: str | os.PathLike[str]) -> Model:
    return Model(load_trained(ModelFile(os.fspath(path))), {})


def train(
    data: Data,
    target: str | None = None,
    algorithm: str = "auto",
    *,
    settings: Mapping[str, object] | None = None,
    features: Names = (),
    ignore: Names = (),
    id: str | None = None,
    weight: str | None = None,
    derive: Mapping[str, str] | None = None,
    types: Mapping[str, str] | None = None,
    task: Literal["classification", "regression"] | None = None,
    positive: object = None,
    log_target: bool = False,
    class_weight: Literal["balanced"] | None = None,
    validation: "Data | None" = None,
    cv: int | None = None,
    repeats: int = 1,
    group: str | None = None,
    time: str | None = None,
    require: Names = (),
    seed: int = 0,
    threads: int | None = None,
) -> Model:
    """`mltool train`, with its options as keywords. Failures raise MltoolError."""
    if task not in (None, Task.CLASSIFICATION, Task.REGRESSION) or class_weight not in (None, "balanced"):
        raise UsageError("task is 'classification' or 'regression', and class_weight can only be 'balanced'")
    target_options = TargetOptions(Task(task) if task else None, _text(positive), log_target)
    columns = ColumnOptions(_names(features), _names(ignore), id, dict(derive or {}))
    data_options = DataOptions(_text(target) or "", target_options, columns, weight, bool(class_weight), group, time)
    options = TrainOptions(data_options, algorithm, settings or {}, cv, repeats, _names(require))
    reading = ReadOptions(types=dict(types or {}))
    with _running(seed, threads) as run:
        training = training_for(
            options, None if validation is None else lambda schema: _table(validation, reading, run, schema.file)
        )
        model, result = training.run(_table(data, reading, run), run)
        enforce(result.requirements)
        return Model(model, plain_report(training_report(result, None).content(), run.listener))


def _text(value: object) -> str | None:
    return None if value is None else str(value)


def _names(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(map(str, names))


@contextmanager
def _running(seed: int, threads: int | None) -> Iterator[Run]:
    listener = Listener()
    try:
        with threadpool_limits(1, "blas"):  # Other thread counts would give other bits.
            yield start_run(seed, threads, listener)
    finally:
        listener.cancelled = True  # After an interruption, this stops the worker threads.
    for message in listener.warnings:
        warnings.warn(message, MltoolWarning, stacklevel=4)


def _table(data: Data, options: ReadOptions, run: Run, like: FileShape | None = None) -> Table:
    options = replace(options, like=like)
    if not isinstance(data, pd.DataFrame):
        return Table.open(os.fspath(data), options, run)
    arrays = [_array(series) for _, series in data.items()]
    return Table([MemorySource(pa.table(arrays, list(map(str, data.columns))), "the DataFrame")], options)


def _array(series: pd.Series) -> Any:
    """A column of mixed Python objects is read as its text would be."""
    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return pa.array(series.astype("string"), from_pandas=True)
