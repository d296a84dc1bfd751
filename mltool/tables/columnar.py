"""Tables that bring their own types: Parquet files, and Arrow tables from the Python API."""

from collections.abc import Collection, Iterable, Iterator
from functools import partial
from typing import IO, Any, NamedTuple

import pyarrow as pa

from mltool.core.errors import DataError
from mltool.runtime.parallel import split_evenly
from mltool.runtime.run import Run
from mltool.tables.batch import Batch, LazyBatch, TableFormat, column_names, consecutive_origin
from mltool.tables.cells.cells import PERIOD
from mltool.tables.files import InputFile

BATCH_CELLS = 1 << 20
PARTITION_CELLS = 1 << 22


def _batch_rows(columns: int) -> int:
    return min(max(BATCH_CELLS // max(columns, 1), 1024), 65_536)


class RowGroups(NamedTuple):
    """A partition of a Parquet file: some row groups, and the number of their first row."""

    numbers: list[int]
    first_row: int


def _lazy_batches(
    batches: Iterable[Any], *, names: list[str], schema: Any, label: str, start: int = 1
) -> Iterator[LazyBatch]:
    first = start
    for batch in batches:
        yield partial(
            Batch, dict(zip(names, batch.columns, strict=True)), consecutive_origin(f"{label}, row", first, len(batch))
        )
        first += len(batch)
    if first == start:
        empty = {name: pa.nulls(0, field.type) for name, field in zip(names, schema, strict=True)}
        yield partial(Batch, empty, consecutive_origin(label, 1, 0))


def _reader(stream: IO[bytes]) -> Any:
    from pyarrow import parquet

    # Left to itself, Arrow reads every row group before it gives the first batch.
    opened = partial(
        parquet.ParquetFile, stream, buffer_size=1 << 16, pre_buffer=False, page_checksum_verification=True
    )
    reader = opened()
    if not any(PERIOD.encode() in (field.metadata or {}).values() for field in reader.schema_arrow):
        return reader
    import pandas as pd

    pa.array(pd.array([], "period[D]"))  # Arrow takes periods for integers until pandas has handed it one.
    return opened()


class ParquetSource:
    """A table source for a Parquet file."""

    def __init__(self, file: InputFile) -> None:
        self.label = file.label
        self._file = file
        self.format = TableFormat(parquet=True, schema=next(self._read()).schema_arrow)
        self.names = column_names(self.format.schema.names, self.label)

    def _read(self, groups: list[int] | None = None) -> Iterator[Any]:
        """Yield the open file, and then its batches, so that one handler covers the errors of both."""
        try:
            with self._file.open() as stream:
                reader = _reader(stream)
                yield reader
                for batch in reader.iter_batches(_batch_rows(len(reader.schema_arrow)), groups):
                    batch.validate(full=True)
                    yield batch
        except (pa.ArrowException, OSError, ValueError) as error:
            raise DataError(f"{self.label} is not a readable Parquet file: {error}") from None

    def partitions(self, run: Run) -> Iterator[RowGroups | None]:
        """Whole row groups, several together where they are small."""
        metadata = next(self._read()).metadata
        first = 1
        rows = [metadata.row_group(number).num_rows for number in range(metadata.num_row_groups)]
        count = max(2 * run.total_threads, metadata.num_rows * len(self.names) // PARTITION_CELLS)
        for numbers in split_evenly(range(len(rows)), count):
            yield RowGroups(list(numbers), first)
            first += sum(rows[number] for number in numbers)
        if not rows:
            yield None

    def lazy_batches(self, as_floats: Collection[str], partition: RowGroups | None = None) -> Iterator[LazyBatch]:
        batches = self._read(partition.numbers if partition else None)
        schema = next(batches).schema_arrow
        return _lazy_batches(
            batches, names=self.names, schema=schema, label=self.label, start=partition.first_row if partition else 1
        )


class MemorySource:
    """A table source for an Arrow table."""

    def __init__(self, table: Any, label: str) -> None:
        self.label = label
        self._table = table
        self.format = TableFormat(parquet=True)
        self.names = column_names(table.column_names, label)

    def partitions(self, run: Run) -> list[None]:
        return [None]

    def lazy_batches(self, as_floats: Collection[str], partition: None = None) -> Iterator[LazyBatch]:
        batches = self._table.to_batches(_batch_rows(len(self.names)))
        return _lazy_batches(batches, names=self.names, schema=self._table.schema, label=self.label)
