"""Tables that bring their own types: Parquet files, and Arrow tables from the Python API."""

from collections.abc import Collection, Iterator
from functools import partial
from typing import Any

import pyarrow as pa

from mltool.core.errors import DataError
from mltool.tables.batch import Batch, Format, Piece, column_names, numbered
from mltool.tables.cells.cells import PERIOD
from mltool.tables.files import InputFile

BATCH_CELLS = 1 << 20


def _batch_rows(columns: int) -> int:
    return min(max(BATCH_CELLS // max(columns, 1), 1024), 65_536)


def _pieces(names: list[str], schema: Any, batches: Iterator[Any], label: str) -> Iterator[Piece]:
    first = 1
    for batch in batches:
        yield partial(Batch, dict(zip(names, batch.columns, strict=True)), numbered(f"{label}, row", first, len(batch)))
        first += len(batch)
    if first == 1:
        empty = {name: pa.nulls(0, field.type) for name, field in zip(names, schema, strict=True)}
        yield partial(Batch, empty, numbered(label, 1, 0))


class ParquetSource:
    def __init__(self, file: InputFile) -> None:
        self.label, self._file = file.label, file
        schema = next(self._read())
        if any(PERIOD.encode() in (field.metadata or {}).values() for field in schema):
            import pandas as pd

            pa.array(pd.array([], "period[D]"))  # Arrow takes periods for integers until pandas has handed it one.
            schema = next(self._read())
        self.format = Format(parquet=True, schema=schema)
        self.names = column_names(self.format.schema.names, self.label)

    def _read(self) -> Iterator[Any]:
        """The schema, then the batches."""
        from pyarrow import parquet

        try:
            with self._file.open() as stream:
                # Left to itself, Arrow reads every row group before it gives the first batch.
                reader = parquet.ParquetFile(
                    stream, buffer_size=1 << 16, pre_buffer=False, page_checksum_verification=True
                )
                yield reader.schema_arrow
                for batch in reader.iter_batches(_batch_rows(len(reader.schema_arrow))):
                    batch.validate(full=True)
                    yield batch
        except (pa.ArrowException, OSError, ValueError) as error:
            raise DataError(f"{self.label} is not a readable Parquet file: {error}") from None

    def pieces(self, as_floats: Collection[str]) -> Iterator[Piece]:
        batches = self._read()
        return _pieces(self.names, next(batches), batches, self.label)


class MemorySource:
    def __init__(self, table: Any, label: str) -> None:
        self.label, self._table, self.format = label, table, Format(parquet=True)
        self.names = column_names(table.column_names, label)

    def pieces(self, as_floats: Collection[str]) -> Iterator[Piece]:
        batches = self._table.to_batches(_batch_rows(len(self.names)))
        return _pieces(self.names, self._table.schema, iter(batches), self.label)
