"""`predict`: any kind of model applied to new data, in bounded memory."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Protocol

from msgspec import Struct

from mltool.core.errors import DataError, UsageError, quoted
from mltool.inspection.effect_units import EffectUnits
from mltool.modelfile.file import ModelFile
from mltool.runtime.parallel import Result
from mltool.runtime.run import Run
from mltool.tables import arrow
from mltool.tables.options import ReadOptions
from mltool.tables.output import Output, writing
from mltool.tables.table import Table
from mltool.tables.writing import format_for, prepare, table_writer

# For each kind of model, the module of jobs/ whose `open_prediction` applies it.
PREDICTORS = {
    "supervised": "predict.rows",
    "policy": "policy.prediction",
    "rules": "rules.prediction",
    "several-targets": "predict.several",
    "unsupervised": "predict.rows",
}


class PredictOptions(Struct, frozen=True):
    keep: list[str] | None = None  # Column names, ["all"] or ["none"]; by default the identifier.
    name: str = "prediction"
    probabilities: bool = False
    threshold: float | None = None
    extras: bool = False
    interval: float | None = None
    explain: int | None = None
    allow_drift: list[str] = []  # Columns that never stop the run, however they have changed.

    def refuse_explanations(self) -> None:
        if self.interval is not None or self.explain is not None:
            raise UsageError("--interval and --explain need a model that was trained with a target")


class PredictResult(Struct, frozen=True, omit_defaults=True):
    rows: int
    columns: list[str]
    path: str
    effects: EffectUnits | None = None


class Prediction(Protocol):
    """The output columns of one model on one input."""

    names: list[str]
    files: list[os.stat_result]  # The inputs, which the output must not replace.

    def batches(
        self, finish: Callable[[dict[str, arrow.Values]], Result], typed: bool, run: Run
    ) -> Iterator[tuple[int, Result]]:
        """At least one batch: its number of rows, and what `finish` makes of its columns.

        With `typed`, the output keeps types, so labels need not be text.
        """
        ...


def open_prediction(file: ModelFile, data: str, reading: ReadOptions, options: PredictOptions, run: Run) -> Prediction:
    """Each kind of model opens the data in its own way."""
    file.refuse_forecast()
    if file.kind not in PREDICTORS:
        raise DataError(f"{file.path} is a model of the kind {quoted(file.kind)}, which predict cannot use")
    predictor = import_module(f"mltool.jobs.{PREDICTORS[file.kind]}")
    return predictor.open_prediction(file, data, reading, options, run)


def write_prediction(prediction: Prediction, output: Output, run: Run) -> PredictResult:
    format, rows = format_for(output.path), 0
    with (
        writing([output], hold_streams=run.listener.strict) as [file],
        table_writer(file, format, prediction.names) as write,
    ):
        for count, prepared in prediction.batches(lambda columns: prepare(columns, format), format.parquet, run):
            write(prepared)
            rows += count
    return PredictResult(rows, prediction.names, output.path, getattr(prediction, "meaning", None))


def kept_columns(table: Table, keep: list[str] | None, identifier: str | None) -> list[str]:
    if keep is None:
        return list(filter(None, [identifier and table.find(identifier)]))
    if keep in (["all"], ["none"]):
        return table.names if keep == ["all"] else []
    return list(dict.fromkeys(table.columns(keep)))


def without_twins(names: list[str]) -> list[str]:
    [(name, count)] = Counter(names).most_common(1)
    if count > 1:
        raise UsageError(f"the output would have two columns {quoted(name)}. Change --keep or --as.")
    return names
