"""From a raw table to a dataset with no target."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from mltool.columns.schema import Schema
from mltool.core.errors import DataError, listed
from mltool.core.option_names import option
from mltool.interfaces.dataset import Dataset
from mltool.modelfile.provenance import checksum_of_data
from mltool.options.learning import ColumnOptions
from mltool.preparation.columns import ColumnPlan, Ignored, SelectedFeatures
from mltool.preparation.hashing import table_hashes
from mltool.runtime.run import Run
from mltool.tables import arrow
from mltool.tables.loading import load
from mltool.tables.table import Table

NOT_NUMERIC = "not numeric"


class Unlabelled(NamedTuple):
    dataset: Dataset
    schema: Schema
    ignored: list[Ignored]
    name_row: Callable[[int], tuple[str, str | None]]  # A row's place in the file, and its identifier.

    def checksum(self, run: Run) -> str:
        """Of all that the model learns from."""
        return checksum_of_data(self.schema.columns, table_hashes(self.dataset, self.dataset.y, run))


def prepare(
    table: Table,
    options: ColumnOptions,
    run: Run,
    *,
    numbers_only: bool,
    keep_constant_columns: bool = False,
    obstacle: str | None = None,
) -> Unlabelled:
    plan, given = (
        ColumnPlan(table, options, {}, None, keep_constant_columns=keep_constant_columns),
        [table.column(options.id)] if options.id else [],
    )
    cells = load(table, list(dict.fromkeys([*plan.needed, *given])) or table.names[:1], run, given, obstacle)
    first = next(iter(cells.values()))
    if (rows := len(first)) < 2:
        raise DataError(
            f"{table.label} has {'one row' if rows else 'no rows'}"
            + f" within {option('where')}" * bool(table.options.where)
        )
    features = plan.build(cells, rows, run)
    schema, columns, ignored = _numbers_of(features, table, options) if numbers_only else features
    identifiers, place = cells.get(schema.identifier or ""), first.place

    def name_row(row: int) -> tuple[str, str | None]:
        return place(row), arrow.as_text(identifiers.values.slice(row, 1))[0].as_py() if identifiers else None

    return Unlabelled(Dataset.unlabelled(columns, rows), schema, ignored, name_row)


def _numbers_of(features: SelectedFeatures, table: Table, options: ColumnOptions) -> SelectedFeatures:
    schema = features.schema
    others = {name: kind for name, kind in schema.kinds().items() if kind != "number"}
    if options.features and others:
        raise DataError(f"{option('features')} can have only numeric columns here, not {listed(others)}")
    if len(others) == len(schema.features):
        raise DataError(f"{table.label} has no numeric column that varies; {listed(others)} are not numbers")
    inputs = {name for derived in schema.derived for name in derived.inputs.values()}
    specs = [spec for spec in schema.columns if spec.name not in others or spec.name in inputs]
    return SelectedFeatures(
        replace(schema, columns=specs, features=[name for name in schema.features if name not in others]),
        [column for column in features.columns if column.name not in others],
        [*features.ignored, *(Ignored(name, NOT_NUMERIC) for name in others)],
    )
