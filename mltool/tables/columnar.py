"""Tables that bring their own types: Parquet and Arrow IPC files, and Arrow tables from the Python API."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa

from mltool.core.errors import DataError
from mltool.runtime.parallel import split_evenly
from mltool.runtime.run import Run
from mltool.tables import arrow
from mltool.tables.arrow import Values
from mltool.tables.batch import Batch, FileKind, LazyBatch, TableFormat, column_names, consecutive_origin
from mltool.tables.cells.declared import PERIOD
from mltool.tables.files import InputFile

BATCH_CELLS = 1 << 20
PARTITION_CELLS = 1 << 22
UNNAMED_INDEX = "__index_level_"  # How the name begins under which pandas stores an index that has none.
INT96 = {b"stored_as": b"INT96"}  # The metadata of a field that was read from Parquet's old timestamps.
_DAY_MILLISECONDS = 86_400_000


def _batch_rows(columns: int) -> int:
    return min(max(BATCH_CELLS // max(columns, 1), 1024), 65_536)


class RowGroups(NamedTuple):
    """A partition of a Parquet file: some row groups, and the number of their first row."""

    numbers: list[int]
    first_row: int


class _Columns:
    """A typed table's columns as mltool reads them: in types that Arrow computes with, and with pandas' named index."""

    def __init__(self, stored: Any, label: str, count_rows: Callable[[], int], intervals: Collection[str] = ()) -> None:
        """`intervals` are the columns of Parquet's interval type, which Arrow gives as bytes."""
        self._label = label
        self._intervals = {
            position
            for position, field in enumerate(stored)
            if field.name in intervals or pa.types.is_interval(field.type)
        }
        fields = [
            field.with_type(pa.duration("ms") if position in self._intervals else _without_views(field.type))
            for position, field in enumerate(stored)
        ]
        self._ranges, metadata = _named_ranges(stored, count_rows)
        fields += [pa.field(name, pa.int64()) for name in self._ranges]
        self.names = column_names([field.name for field in fields], label)
        self.schema = pa.schema(map(pa.Field.with_name, fields, self.names), metadata)
        self._types = self.schema.types

    def format(self, kind: FileKind) -> TableFormat:
        """The format of a table of this kind with these columns."""
        return TableFormat(kind=kind, schema=self.schema, has_records=False)

    def lazy_batches(self, batches: Iterable[Any], first_row: int = 1) -> Iterator[LazyBatch]:
        """At least one batch, from Arrow's record batches."""
        first = first_row
        for batch in batches:
            yield partial(self._batch, batch, first)
            first += len(batch)
        if first == first_row:
            empty = {field.name: pa.nulls(0, field.type) for field in self.schema}
            yield partial(Batch, empty, consecutive_origin(self._label, 1, 0))

    def _batch(self, stored: Any, first: int) -> Batch:
        origin = consecutive_origin(f"{self._label}, row", first, len(stored))
        columns = [
            _as_durations(values) if position in self._intervals else arrow.cast(values, self._types[position])
            for position, values in enumerate(stored.columns)
        ]
        columns += [
            arrow.from_numpy(index.start + index.step * (origin.numbers - 1)) for index in self._ranges.values()
        ]
        return Batch(dict(zip(self.names, columns, strict=True)), origin)


def _without_views(kind: Any) -> Any:
    """The type with plain text and bytes for views of them, which Polars writes and few of Arrow's functions take."""
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, _without_views(kind.value_type), kind.ordered)
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_without_views(field.type)) for field in kind])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        items = _without_views(kind.value_type)
        return kind if items == kind.value_type else pa.large_list(items)
    if pa.types.is_binary_view(kind):
        return pa.large_binary()
    return pa.large_string() if pa.types.is_string_view(kind) else kind


def _as_durations(intervals: Values) -> Values:
    """Intervals of months, days and a time as durations. A month is 30 days, as it is to DuckDB and PostgreSQL."""
    is_parquet = pa.types.is_fixed_size_binary(intervals.type)
    layout = np.dtype([("months", "<i4"), ("days", "<i4"), ("time", "<u4" if is_parquet else "<i8")])
    parts = np.frombuffer(intervals.buffers()[1], layout, intervals.offset + len(intervals))[intervals.offset :]
    days = 30 * parts["months"].astype(np.int64) + parts["days"]
    milliseconds = days * _DAY_MILLISECONDS + parts["time"] // (1 if is_parquet else 1_000_000)
    is_null = arrow.to_mask(arrow.call("is_null", intervals))
    return arrow.without(arrow.from_numpy(milliseconds), is_null).view(pa.duration("ms"))


def _named_ranges(stored: Any, count_rows: Callable[[], int]) -> tuple[dict[str, range], Any]:
    """A named index that pandas stored as a range, if there is one, and metadata in which it is a column."""
    try:
        described = stored.pandas_metadata
        [index] = described["index_columns"]
        name = index["name"]
        values = range(index["start"], index["stop"], index["step"])
    except (KeyError, TypeError, ValueError):
        return {}, stored.metadata
    # Each file of a partitioned folder has the range of the whole table, which says nothing of its own rows.
    if name is None or str(name) in stored.names or len(values) != count_rows():
        return {}, stored.metadata
    column = {"name": name, "field_name": str(name), "pandas_type": "int64", "numpy_type": "int64", "metadata": None}
    described |= {"index_columns": [str(name)], "columns": [*described.get("columns", []), column]}
    return {str(name): values}, stored.metadata | {b"pandas": json.dumps(described)}


def _with_periods(open_reader: Callable[[], Any], schema_of: Callable[[Any], Any]) -> Any:
    """A reader that knows pandas' periods, which Arrow takes for integers until pandas has handed it one."""
    reader = open_reader()
    if not any(PERIOD.encode() in (field.metadata or {}).values() for field in schema_of(reader)):
        return reader
    import pandas as pd

    pa.array(pd.array([], "period[D]"))
    return open_reader()


class ParquetSource:
    """A table source for a Parquet file."""

    def __init__(self, file: InputFile, keeps_declared_types: bool = True) -> None:
        self.label = file.label
        self._file = file
        self._int96_unit = "us" if keeps_declared_types else "ns"  # Nanoseconds end in 2262.
        reader = next(self._read())
        leaves = list(reader.schema)
        int96 = {leaf.path for leaf in leaves if leaf.physical_type == "INT96"}
        intervals = {leaf.path for leaf in leaves if leaf.converted_type == "INTERVAL" and keeps_declared_types}
        stored = reader.schema_arrow
        fields = [field.with_metadata(INT96) if field.name in int96 else field for field in stored]
        rows = reader.metadata.num_rows
        self._columns = _Columns(pa.schema(fields, stored.metadata), self.label, lambda: rows, intervals)
        self.names = self._columns.names
        self.format = self._columns.format("parquet")

    def _read(self, groups: list[int] | None = None) -> Iterator[Any]:
        """Yield the open file, and then its batches, so that one handler covers the errors of both."""
        from pyarrow import parquet

        try:
            with self._file.open() as stream:
                open_reader = partial(
                    parquet.ParquetFile,
                    stream,
                    buffer_size=1 << 16,
                    pre_buffer=False,  # Left to itself, Arrow reads every row group before it gives the first batch.
                    page_checksum_verification=True,
                    coerce_int96_timestamp_unit=self._int96_unit,
                )
                reader = _with_periods(open_reader, lambda reader: reader.schema_arrow)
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
        next(batches)
        return self._columns.lazy_batches(batches, partition.first_row if partition else 1)


class IpcSource:
    """A table source for Arrow IPC: a file, which is also Feather, or a stream."""

    def __init__(self, file: InputFile) -> None:
        self.label = file.label
        self._file = file
        self._columns = _Columns(next(self._read()), self.label, lambda: sum(map(len, self._batches())))
        self.names = self._columns.names
        self.format = self._columns.format("arrow")

    def _read(self) -> Iterator[Any]:
        """Yield the schema, and then the batches, so that one handler covers the errors of both."""
        try:
            with self._file.open() as stream:
                reader = _with_periods(partial(_ipc_reader, stream), lambda reader: reader.schema)
                yield reader.schema
                is_file = isinstance(reader, pa.ipc.RecordBatchFileReader)
                for batch in map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader:
                    batch.validate(full=True)
                    yield batch
        except (pa.ArrowException, OSError, ValueError) as error:
            raise DataError(f"{self.label} is not a readable Arrow file: {error}") from None

    def _batches(self) -> Iterator[Any]:
        batches = self._read()
        rows = _batch_rows(len(next(batches)))
        return (batch.slice(start, rows) for batch in batches for start in range(0, len(batch), rows))

    def partitions(self, run: Run) -> list[None]:
        return [None]

    def lazy_batches(self, as_floats: Collection[str], partition: None = None) -> Iterator[LazyBatch]:
        return self._columns.lazy_batches(self._batches())


def _ipc_reader(stream: IO[bytes]) -> Any:
    stream.seek(0)
    is_file = stream.read(6) == b"ARROW1"
    stream.seek(0)
    return pa.ipc.open_file(stream) if is_file else pa.ipc.open_stream(stream)


class MemorySource:
    """A table source for an Arrow table."""

    def __init__(self, table: Any, label: str) -> None:
        self.label = label
        self._table = table
        self._columns = _Columns(table.schema, label, lambda: len(table))
        self.names = self._columns.names
        self.format = self._columns.format("parquet")

    def partitions(self, run: Run) -> list[None]:
        return [None]

    def lazy_batches(self, as_floats: Collection[str], partition: None = None) -> Iterator[LazyBatch]:
        return self._columns.lazy_batches(self._table.to_batches(_batch_rows(len(self.names))))
