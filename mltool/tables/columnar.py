"""Tables that bring their own types: Parquet files, and Arrow tables from the Python API."""

from collections.abc import Collection, Iterable, Iterator
from functools import partial
from typing import IO, Any, NamedTuple

import pyarrow as pa

from mltool.core.errors import DataError
from mltool.runtime.parallel import shares
from mltool.runtime.run import Run
from mltool.tables.batch import Batch, Format, Piece, column_names, numbered
from mltool.tables.cells.cells import PERIOD
from mltool.tables.files import InputFile

BATCH_CELLS = 1 << 20
PART_CELLS = 1 << 22


def _batch_rows(columns: int) -> int:
    return min(max(BATCH_CELLS // max(columns, 1), 1024), 65_536)


class RowGroups(NamedTuple):
    numbers: list[int]
    first_row: int


def _pieces(names: list[str], schema: Any, batches: Iterable[Any], label: str, start: int = 1) -> Iterator[Piece]:
    first = start
    for batch in batches:
        yield partial(Batch, dict(zip(names, batch.columns, strict=True)), numbered(f"{label}, row", first, len(batch)))
        first += len(batch)
    if first == start:
        empty = {name: pa.nulls(0, field.type) for name, field in zip(names, schema, strict=True)}
        yield partial(Batch, empty, numbered(label, 1, 0))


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
    def __init__(self, file: InputFile) -> None:
        self.label, self._file = file.label, file
        self.format = Format(parquet=True, schema=next(self._read()).schema_arrow)
        self.names = column_names(self.format.schema.names, self.label)

    def _read(self, groups: list[int] | None = None) -> Iterator[Any]:
        """The open file, then the batches."""
        try:
            with self._file.open() as stream:
                reader = _reader(stream)
                yield reader
                for batch in reader.iter_batches(_batch_rows(len(reader.schema_arrow)), groups):
                    batch.validate(full=True)
                    yield batch
        except (pa.ArrowException, OSError, ValueError) as error:
            raise DataError(f"{self.label} is not a readable Parquet file: {error}") from None

    def parts(self, run: Run) -> Iterator[RowGroups | None]:
        """Whole row groups, several together where they are small."""
        about, first = next(self._read()).metadata, 1
        rows = [about.row_group(number).num_rows for number in range(about.num_row_groups)]
        count = max(2 * run.lanes, about.num_rows * len(self.names) // PART_CELLS)
        for numbers in shares(range(len(rows)), count):
            yield RowGroups(list(numbers), first)
            first += sum(rows[number] for number in numbers)
        if not rows:
            yield None

    def pieces(self, as_floats: Collection[str], part: RowGroups | None = None) -> Iterator[Piece]:
        batches = self._read(part.numbers if part else None)
        return _pieces(self.names, next(batches).schema_arrow, batches, self.label, part.first_row if part else 1)


class MemorySource:
    def __init__(self, table: Any, label: str) -> None:
        self.label, self._table, self.format = label, table, Format(parquet=True)
        self.names = column_names(table.column_names, label)

    def parts(self, run: Run) -> list[None]:
        return [None]

    def pieces(self, as_floats: Collection[str], part: None = None) -> Iterator[Piece]:
        batches = self._table.to_batches(_batch_rows(len(self.names)))
        return _pieces(self.names, self._table.schema, batches, self.label)
