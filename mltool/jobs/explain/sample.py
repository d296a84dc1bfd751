"""The sample of a table's rows on which feature importance is measured, drawn in one pass and bounded memory."""

from typing import NamedTuple

import numpy as np

from mltool.columns.exposure import rates_of
from mltool.core.arrays import Mask, low_discrepancy
from mltool.core.errors import DataError, counted, quoted
from mltool.core.option_names import option
from mltool.inspection.permutation_importance import MAX_IMPORTANCE_ROWS
from mltool.interfaces.dataset import Column, Dataset, concatenated_datasets
from mltool.modelfile.supervised import SupervisedModel
from mltool.runtime.run import Run
from mltool.scoring.batches import exposure_reader, read_batches
from mltool.tables.batch import Batch
from mltool.tables.table import Table


class ImportanceSample(NamedTuple):
    """Rows spread over a table, and how many the table has."""

    dataset: Dataset
    table_rows: int


def has_known_target(dataset: Dataset) -> Mask:
    """Return which rows have a target that is neither missing nor a class that the model never saw."""
    return dataset.y < (dataset.classes or np.inf)


def read_sample(model: SupervisedModel, table: Table, run: Run) -> ImportanceSample:
    """Draw a reservoir sample: each row gets a key, and those with the lowest keys stay."""
    target = model.target
    target_column = table.find(target.name)
    exposures_of = exposure_reader(model, table) if target_column else None

    def read(batch: Batch, columns: list[Column]) -> Dataset:
        if not target_column:
            return Dataset(columns, np.full(len(batch), np.nan), len(target.labels))
        cells = table.cells(batch, target_column)
        truth = target.read(cells, table.options.relabel, run.listener, table.types.get(target_column))
        if exposures_of:
            exposures = exposures_of(batch)
            return Dataset(columns, rates_of(truth.y, exposures, cells), weights=exposures)
        return Dataset(columns, truth.y, len(target.labels))

    reservoir = None
    keys = np.empty(0)
    rows = 0
    unseen_class_rows = 0
    for part in read_batches(model, table, read, run):
        unseen_class_rows += int((part.y >= (part.classes or np.inf)).sum())
        # Keys are below 1, or above it for a row with no known target, which therefore stays only if there is room.
        keys = np.append(keys, low_discrepancy(rows + np.arange(len(part))) + ~has_known_target(part))
        lowest = np.sort(np.argsort(keys, kind="stable")[:MAX_IMPORTANCE_ROWS])
        reservoir = concatenated_datasets([part] if reservoir is None else [reservoir, part]).take(lowest)
        keys = keys[lowest]
        rows += len(part)
    if reservoir is None or not rows:
        raise DataError(f"{table.label} has no rows")
    if unseen_class_rows and (reservoir.y < reservoir.classes).any():
        run.listener.warn(
            f"importance leaves out {counted(unseen_class_rows, 'row')} whose {quoted(target.name)} the model never "
            f"saw. If that is another spelling, use {option('relabel')}."
        )
    return ImportanceSample(reservoir, rows)
