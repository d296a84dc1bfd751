"""`predict`: any kind of model applied to new data, in bounded memory."""

from collections import Counter
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any, Protocol

import pyarrow as pa
from msgspec import Struct

from mltool.core.errors import UsageError, quoted
from mltool.core.option_names import option
from mltool.inspection.shap_scale import ShapScale
from mltool.jobs.files import checked_outputs
from mltool.jobs.outcome import JobOutcome
from mltool.modelfile.stored import StoredModel
from mltool.options.predict import PredictOptions
from mltool.runtime.parallel import Result
from mltool.runtime.run import Run
from mltool.tables import arrow
from mltool.tables.output import Output, is_standard_output, writing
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


class PredictResult(Struct, frozen=True, omit_defaults=True):
    rows: int
    columns: list[str]
    path: str | None
    effects: ShapScale | None = None


class Prediction(Protocol):
    """The output columns of one model on one input."""

    names: list[str]

    def batches(
        self, finish: Callable[[dict[str, arrow.Values]], Result], typed: bool, run: Run
    ) -> Iterator[tuple[int, Result]]:
        """At least one batch: its number of rows, and what `finish` makes of its columns.

        With `typed`, the output keeps types, so labels need not be text.
        """
        ...


def predict(options: PredictOptions, run: Run) -> JobOutcome[PredictResult]:
    """Apply a model of any kind to new rows. They go to the output, or with none are returned as a table."""
    stored = StoredModel.read(options.model)
    output = checked_outputs(options).get("output")
    predictor = import_module(f"mltool.jobs.{PREDICTORS[stored.kind]}")
    prediction: Prediction = predictor.open_prediction(stored.model, options, run)
    if output:
        rows, table = write_prediction(prediction, output, run), None
    else:
        table = prediction_table(prediction, run)
        rows = len(table)
    result = PredictResult(rows, prediction.names, options.output, getattr(prediction, "meaning", None))
    if result.effects and output and not is_standard_output(output.path):
        run.listener.note(result.effects.in_words())
    return JobOutcome(
        result, table=lambda: pa.table({name: pa.nulls(0) for name in result.columns}) if table is None else table
    )


def prediction_table(prediction: Prediction, run: Run) -> Any:
    """All the rows as one Arrow table."""
    return pa.concat_tables([table for _, table in prediction.batches(pa.table, typed=True, run=run)])


def write_prediction(prediction: Prediction, output: Output, run: Run) -> int:
    """Write the rows batch by batch, and return their number."""
    format, rows = format_for(output.path), 0
    with (
        writing([output], hold_streams=run.listener.strict) as [file],
        table_writer(file, format, prediction.names) as write,
    ):
        for count, prepared in prediction.batches(lambda columns: prepare(columns, format), format.parquet, run):
            write(prepared)
            rows += count
    return rows


def kept_columns(table: Table, keep: list[str] | None, identifier: str | None) -> list[str]:
    if keep is None:
        return list(filter(None, [identifier and table.find(identifier)]))
    if keep in (["all"], ["none"]):
        return table.names if keep == ["all"] else []
    return list(dict.fromkeys(table.columns(keep)))


def without_twins(names: list[str]) -> list[str]:
    [(name, count)] = Counter(names).most_common(1)
    if count > 1:
        raise UsageError(
            f"the output would have two columns {quoted(name)}. Change {option('keep')} or {option('name')}."
        )
    return names
