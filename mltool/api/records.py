"""`predict` for a record or a DataFrame of one row, for which opening a table would cost far more than predicting."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

import pyarrow as pa

from mltool.api.calls import checked_options, in_python_terms, warn
from mltool.api.frames import column_array, frame_of, record_of
from mltool.jobs.predict.job import PredictResult
from mltool.jobs.predict.records import RECORD_OPTIONS, RecordPrediction, refuse_table_options
from mltool.jobs.running import local_run
from mltool.modelfile.stored import TRAINED_KINDS, StoredModel
from mltool.render.terminal import plain_report
from mltool.runtime.listener import Listener
from mltool.tables import arrow
from mltool.tables.batch import RowOrigin, consecutive_origin
from mltool.tables.records import Record

if TYPE_CHECKING:
    import pandas as pd

MAX_PREPARED = 16  # Sets of options, for each model.
_RECORD = consecutive_origin("record", 1, 1)
_FRAME_ROW = consecutive_origin("the DataFrame, row", 1, 1)


class _Prepared(NamedTuple):
    """A model that is ready for records, under one set of options."""

    prediction: RecordPrediction
    strict: bool

    def columns(self, record: Record, origin: RowOrigin) -> tuple[dict[str, arrow.Values], Listener]:
        """Predict one record, and issue its warnings."""
        listener = Listener(self.strict)
        predicted = self.prediction.predict([record], origin)
        self.prediction.report(predicted.problems, listener)
        warn(listener.warnings)
        return predicted.columns, listener


# Not in the models themselves, which can then still be pickled.
_prepared: WeakKeyDictionary[Any, dict[str, _Prepared]] = WeakKeyDictionary()


def _prepare(keywords: Mapping[str, Any], label: str) -> _Prepared:
    """Check the options and prepare the model. For a loaded model, that is done only the first time."""
    model = keywords.get("model")
    is_cached = hasattr(model, "stored") and "config" not in keywords
    cache = _prepared.setdefault(model, {}) if is_cached else {}
    key = label + repr([item for item in keywords.items() if item[0] not in ("model", "data")])
    if (prepared := cache.get(key)) is None:
        options = checked_options("predict", {**keywords, "data": "-"})
        refuse_table_options(options, RECORD_OPTIONS, "a record")
        run = local_run(options.running, Listener())
        prediction = RecordPrediction(StoredModel.read(options.model), options, label, run)
        warn(run.listener.warnings)
        if len(cache) >= MAX_PREPARED:
            cache.clear()
        prepared = cache[key] = _Prepared(prediction, options.running.strict)
    return prepared


def predict_record(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The columns of `predict` for the record in `data`."""
    record = keywords["data"]
    with in_python_terms():
        prepared = _prepare(keywords, "the record")
        columns, _ = prepared.columns(record, _RECORD)
        return prepared.prediction.kept(record) | {name: values[0].as_py() for name, values in columns.items()}


def predict_frame_row(keywords: Mapping[str, Any]) -> "pd.DataFrame | None":
    """The result for a DataFrame of one row, or None if this call needs all that a table has."""
    stored = getattr(keywords.get("model"), "stored", None)
    if not (stored and stored.kind in TRAINED_KINDS and keywords.keys() <= RECORD_OPTIONS - {"config", "types"}):
        return None
    data = keywords.get("data")
    if (record := record_of(data)) is None:
        return None
    with in_python_terms():
        prepared = _prepare(keywords, "the DataFrame")
        kept = prepared.prediction.layout(tuple(record), may_omit=False).kept
        columns, listener = prepared.columns(record, _FRAME_ROW)
    table = pa.table({name: column_array(keywords["data"][key]) for name, key in kept.items()} | columns)
    result = PredictResult(rows=1, columns=table.column_names, path=None, effects=prepared.prediction.shap_scale)
    return frame_of(table, plain_report(result, listener), like=data)
