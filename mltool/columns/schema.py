"""What a model needs of a table, and how to read it without guessing again."""

from collections.abc import Mapping

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from mltool.columns.recipe import Recipe
from mltool.columns.ticks import with_blanks_filled
from mltool.core.expressions import Expression
from mltool.interfaces.dataset import Column, Numbers, as_feature, spilled_column
from mltool.options.reading import FileShape
from mltool.tables.batch import Batch
from mltool.tables.cells.cells import CellProblem, Cells
from mltool.tables.cells.dates import DateSpec
from mltool.tables.cells.durations import infer_clock
from mltool.tables.cells.inference import ColumnSpec, column_for_expression, kind_of, refuse_mostly_unreadable
from mltool.tables.cells.numbers import NumberSpec
from mltool.tables.limits import MAX_MAGNITUDE
from mltool.tables.table import Table


class DerivedColumn(Struct, frozen=True):
    """A feature that an expression computes from other columns."""

    name: str
    expression: str
    inputs: dict[str, str]  # From each name in the expression to its column.

    def compute(self, columns: Mapping[str, Column], rows: int) -> Numbers:
        """The expression's value in each row. An undefined result, as from a division by zero, is missing."""
        values = Expression(self.expression).evaluate(
            lambda name, form: column_for_expression(columns[self.inputs[name]], form)
        )
        return Numbers(self.name, np.where(np.abs(values) <= MAX_MAGNITUDE, values, np.full(rows, np.nan)))


class Schema(Struct, frozen=True, forbid_unknown_fields=True):
    """The columns that a model reads, how to parse each, and which features they make."""

    columns: list[ColumnSpec]  # Everything that is read: the features, and the inputs of derived ones.
    derived: list[DerivedColumn]
    features: list[str]
    identifier: str | None
    file: FileShape
    ticks: list[str] = []  # Features of one value and blanks, whose blanks are filled once the formulas have read them.
    recipe: Recipe | None = None  # For the columns that come from related tables.

    def kinds(self) -> dict[str, str]:
        """Each feature's type: number, category, date or text."""
        known = {spec.name: kind_of(spec) for spec in self.columns}
        return {name: known.get(name, "number") for name in self.features}

    def assemble(self, columns: Mapping[str, Column], rows: int) -> list[Column]:
        """The features in order, from the columns that were read, with the derived ones computed."""
        known = dict(columns)
        for derived in self.derived:
            known[derived.name] = spilled_column(derived.compute(known, rows))
        known |= {name: with_blanks_filled(known[name]) for name in self.ticks if name in self.features}
        return [as_feature(known[name]) for name in self.features]


class SchemaReader:
    """Reads batches of one table by a model's schema, whose columns it matches by name."""

    def __init__(self, schema: Schema, table: Table) -> None:
        self._schema = schema
        self._table = table
        self._names = table.columns(spec.name for spec in schema.columns)
        self.number_columns = {
            name
            for name, spec in zip(self._names, schema.columns, strict=True)
            if isinstance(spec, NumberSpec) and spec.is_plain
        }

    def read(self, batch: Batch) -> tuple[list[Column], list[CellProblem]]:
        """A batch's features, and the problems in its cells."""
        columns = {}
        problems = []
        for spec, name in zip(self._schema.columns, self._names, strict=True):
            columns[spec.name], found = read_column(spec, self._table.cells(batch, name), self._table.types.get(name))
            problems += found
        return self._schema.assemble(columns, len(batch)), problems


def read_column(spec: ColumnSpec, cells: Cells, given: str | None) -> tuple[Column, list[CellProblem]]:
    """Read cells as training did. `given` is their entry in the `types` option, which may name another format."""
    given_format = (given or "").partition(":")[2]
    column: Column
    if isinstance(spec, DateSpec) and given_format:
        column, problems = replace(spec, format=given_format).read(cells, given=True)
    elif isinstance(spec, NumberSpec) and spec.clock and given_format:
        column, problems = replace(spec, clock=infer_clock(cells, given_format)).read(cells)
    elif isinstance(spec, NumberSpec) and given == "number":
        column, problems = spec.in_any_unit().read(cells)
    else:
        column, problems = spec.read(cells)
    refuse_mostly_unreadable(cells, problems, f"a {kind_of(spec)} as in training")
    return column, problems


class IgnoredColumn(Struct, frozen=True):
    """A column that is no feature, and why."""

    name: str
    reason: str
