"""Prediction with a saved policy: the action for each row's state."""

import re
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from mltool.core.arrays import Codes
from mltool.core.errors import UsageError, counted
from mltool.core.option_names import option
from mltool.jobs.files import open_table
from mltool.jobs.predict.prediction import Prediction, kept_columns, require_distinct_names
from mltool.modelfile.policy import PolicyModel
from mltool.options.predict import PredictionColumns, PredictOptions
from mltool.runtime.parallel import Result
from mltool.runtime.run import Run
from mltool.tables import arrow
from mltool.tables.batch import Batch
from mltool.tables.table import Table


class PolicyPrediction:
    """The output of `predict` for a policy: each row's action, its state's value, and whether the state is known."""

    def __init__(self, model: PolicyModel, table: Table, options: PredictionColumns) -> None:
        if options != PredictionColumns(keep=options.keep, name=options.name):
            raise UsageError(
                "a policy gives actions and values. Of predict's options, "
                f"it takes {option('keep')} and {option('name')}."
            )
        self._model = model
        self._table = table
        self._columns = table.columns(column.name for column in model.states.columns)
        self._kept = self._columns if options.keep is None else kept_columns(table, options.keep, None)
        self._numeric_outputs = {"value": model.values} | (
            {} if model.evidence is None else {"evidence": model.evidence}
        )
        self.names = require_distinct_names([*self._kept, options.name, *self._numeric_outputs, "known"])

    def batches(
        self, finish: Callable[[dict[str, arrow.Values]], Result], typed: bool, run: Run
    ) -> Iterator[tuple[int, Result]]:
        """Yield each batch's number of rows and what `finish` makes of its columns, and warn of unknown states."""
        actions = arrow.strings(self._model.actions)
        choices = np.append(self._model.choices, np.int32(-1))
        if typed and all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", action) for action in self._model.actions):
            actions = arrow.cast(actions, pa.int64())

        def predict_batch(batch: Batch) -> tuple[int, Result, int, str]:
            states = self._states(batch)
            columns = [
                *(batch.columns[name] for name in self._kept),
                arrow.take_or_null(actions, choices[states]),
                *(arrow.take_or_null(arrow.from_numpy(values), states) for values in self._numeric_outputs.values()),
                arrow.from_numpy(states >= 0),
            ]
            unknown = np.flatnonzero(states < 0)
            place = batch.origin.place(unknown[0]) if len(unknown) else ""
            return len(batch), finish(dict(zip(self.names, columns, strict=True))), len(unknown), place

        unknown_rows = 0
        first_place = ""
        for rows, result, unknown, place in self._table.map(predict_batch, run):
            unknown_rows = unknown_rows + unknown
            first_place = first_place or place
            yield rows, result
        if unknown_rows:
            run.listener.warn(
                f"no action for {counted(unknown_rows, 'row')} whose state is unknown, first at {first_place}"
            )

    def _states(self, batch: Batch) -> Codes:
        """Return each row's state number, or -1 for a state that the policy does not know."""
        specs = zip(self._model.states.columns, self._columns, strict=True)
        codes = np.array([spec.read(self._table.cells(batch, name))[0].codes for spec, name in specs], np.int32)
        return self._model.states.find(codes).astype(np.int32)


def open_prediction(model: PolicyModel, options: PredictOptions, run: Run) -> Prediction:
    """Open the data for prediction with a policy."""
    table = open_table(options.data, options.reading, run, once=True, like=model.file)
    return PolicyPrediction(model, table, options.columns)
