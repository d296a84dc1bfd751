"""Delta Lake tables: the log says which Parquet files hold the current rows."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from mltool.core.errors import DataError, listed
from mltool.tables.arrow import Values
from mltool.tables.data_file import DataFile

# Reader features that leave the files readable as plain Parquet. The last two do so only until they are used.
_HARMLESS_FEATURES = {"timestampNtz", "v2Checkpoint", "vacuumProtocolCheck", "columnMapping", "deletionVectors"}
_HARMLESS_FEATURES |= {"variantType", "variantType-preview"}  # Such a column is nested, and so is set aside.


def delta_files(folder: Path, outer_partition: dict[str, Values]) -> list[DataFile]:
    """The files of a table's latest version, oldest first."""
    if not find_spec("deltalake"):
        raise DataError(
            f"{folder} is a Delta table, which needs deltalake. In mltool's folder, run: pip install '.[delta]'"
        )
    from deltalake import DeltaTable
    from deltalake.exceptions import DeltaError

    try:
        table = DeltaTable(folder.resolve().as_uri())
        if features := _unsupported_features(table):
            raise DataError(
                f"{folder} is a Delta table that uses {listed(features)}, which mltool does not read. "
                "Export the table as Parquet."
            )
        schema = pa.schema(table.schema().to_arrow())
        actions = pa.table(table.get_add_actions(flatten=True))
        keys = table.metadata().partition_columns
    except (DeltaError, OSError, pa.ArrowException) as error:
        raise DataError(f"{folder} is not a readable Delta table: {str(error).splitlines()[0]}") from None
    if not len(actions):
        raise DataError(f"{folder} has no rows")
    actions = actions.sort_by([("modification_time", "ascending"), ("path", "ascending")])
    values = {key: actions[f"partition.{key}"].combine_chunks() for key in keys}
    return [
        DataFile(
            str(folder / unquote(path).removeprefix("file:")),
            partition=outer_partition | {key: column.slice(row, 1) for key, column in values.items()},
            schema=schema,
        )
        for row, path in enumerate(actions["path"].to_pylist())
    ]


def _unsupported_features(table: Any) -> list[str]:
    declared = set(table.protocol().reader_features or ())
    features = sorted(declared - _HARMLESS_FEATURES)
    if table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
        features.append("columnMapping")
    if "deletionVectors" in declared and len(pa.table(table.deletion_vectors())):
        features.append("deletionVectors")
    return features
