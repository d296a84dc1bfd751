"""A table as the inputs of an export: numbers and dates as `predict` reads them, and categories as they are written."""

from itertools import compress

import numpy as np

from mltool.columns.schema import read_column
from mltool.core.arrays import Array
from mltool.exporting.columns import SECONDS_IN_DAY, readings_of
from mltool.exporting.engines import InputColumn
from mltool.exporting.operations import Input
from mltool.exporting.pipeline import Pipeline
from mltool.interfaces.dataset import Numbers
from mltool.runtime.run import Run
from mltool.tables import arrow
from mltool.tables.batch import Batch
from mltool.tables.cells.inference import ColumnSpec
from mltool.tables.table import Table


def read_inputs(pipeline: Pipeline, table: Table, run: Run) -> tuple[dict[str, InputColumn], dict[str, list[str]]]:
    """The inputs by name, and each column's spellings that `predict` recognises and the export does not."""
    kinds = pipeline.input_kinds()
    specs = {spec.name: spec for spec in pipeline.specs}

    def read(batch: Batch) -> list[Array]:
        return [_values(specs[name], kind, table, batch) for name, kind in kinds.items()]

    columns = map(np.concatenate, zip(*table.map(read, run), strict=True))
    inputs = {name: InputColumn(kind, values) for (name, kind), values in zip(kinds.items(), columns, strict=True)}
    unknown = {
        spec.name: _unknown_spellings(spec, node.parameters, inputs[spec.name].values, table.na)
        for spec, node in zip(pipeline.specs, pipeline.inputs, strict=True)
        if node.operation == "category"
    }
    return inputs, {name: texts for name, texts in unknown.items() if texts}


def _values(spec: ColumnSpec, kind: str, table: Table, batch: Batch) -> Array:
    name = table.column(spec.name)
    if kind == "category":
        return np.array(arrow.as_text(batch.columns[name]).to_pylist(), object)
    column, _ = read_column(spec, table.cells(batch, name), table.types.get(name))
    assert isinstance(column, Numbers)
    return np.round(column.values * SECONDS_IN_DAY, 6) if kind == "date" else column.values


def _unknown_spellings(spec: ColumnSpec, column: Input, values: Array, na: list[str]) -> list[str]:
    others = sorted(set(values.tolist()) - {None, *(column.readings or {})})
    is_unseen = np.isclose(readings_of(spec, others, na), column.otherwise, rtol=0, equal_nan=True)
    return list(compress(others, ~is_unseen))
