"""What `predict` makes of a policy: the action for each row's state."""

import re
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from mltool.core.arrays import Codes
from mltool.core.errors import UsageError, counted
from mltool.core.option_names import option
from mltool.jobs.files import open_table
from mltool.jobs.predict.job import Prediction, kept_columns, without_twins
from mltool.modelfile.policy import PolicyModel
from mltool.options.predict import PredictionColumns, PredictOptions
from mltool.runtime.parallel import Result
from mltool.runtime.run import Run
from mltool.tables import arrow
from mltool.tables.batch import Batch
from mltool.tables.table import Table


class PolicyPrediction:
    def __init__(self, model: PolicyModel, table: Table, options: PredictionColumns) -> None:
        if options != PredictionColumns(keep=options.keep, name=options.name):
            raise UsageError(
                "a policy gives actions and values. Of predict's options, "
                f"it takes {option('keep')} and {option('name')}."
            )
        self._model, self._table = model, table
        self._columns = table.columns(column.name for column in model.states.columns)
        self._kept = self._columns if options.keep is None else kept_columns(table, options.keep, None)
        self._figures = {"value": model.values} | ({} if model.evidence is None else {"evidence": model.evidence})
        self.names = without_twins([*self._kept, options.name, *self._figures, "known"])

    def batches(
        self, finish: Callable[[dict[str, arrow.Values]], Result], typed: bool, run: Run
    ) -> Iterator[tuple[int, Result]]:
        actions, choices = arrow.strings(self._model.actions), np.append(self._model.choices, np.int32(-1))
        if typed and all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", action) for action in self._model.actions):
            actions = arrow.cast(actions, pa.int64())

        def work(batch: Batch) -> tuple[int, Result, int, str]:
            states = self._states(batch)
            columns = [
                *(batch.columns[name] for name in self._kept),
                arrow.take_or_null(actions, choices[states]),
                *(arrow.take_or_null(arrow.from_numpy(figures), states) for figures in self._figures.values()),
                arrow.from_numpy(states >= 0),
            ]
            unknown = np.flatnonzero(states < 0)
            place = batch.origin.place(unknown[0]) if len(unknown) else ""
            return len(batch), finish(dict(zip(self.names, columns, strict=True))), len(unknown), place

        total, first = 0, ""
        for rows, result, unknown, place in self._table.map(work, run):
            total, first = total + unknown, first or place
            yield rows, result
        if total:
            run.listener.warn(f"no action for {counted(total, 'row')} whose state is unknown, first at {first}")

    def _states(self, batch: Batch) -> Codes:
        specs = zip(self._model.states.columns, self._columns, strict=True)
        codes = np.array([spec.read(self._table.cells(batch, name))[0].codes for spec, name in specs], np.int32)
        return self._model.states.find(codes).astype(np.int32)


def open_prediction(model: PolicyModel, options: PredictOptions, run: Run) -> Prediction:
    table = open_table(options.data, options.reading, run, once=True, like=model.file)
    return PolicyPrediction(model, table, options.columns)
