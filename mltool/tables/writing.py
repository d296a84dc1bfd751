"""Writing batches as delimited text or Parquet."""

import codecs
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import PurePath
from typing import IO, Any

import pyarrow as pa

from mltool.core.errors import DataError, UsageError, quoted
from mltool.runtime.run import Run
from mltool.tables import arrow
from mltool.tables.arrow import Values
from mltool.tables.batch import TableFormat
from mltool.tables.cells.cells import PERIOD

_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_NOT_TABLES = {".json", ".xlsx", ".xls", ".zip", ".xz", ".html", ".feather", ".arrow"}


def format_for(path: str) -> TableFormat:
    """The format that a file's extension asks for: CSV, unless it says otherwise."""
    name = PurePath(path.lower())
    compression = _COMPRESSIONS.get(name.suffix)
    suffix = PurePath(name.stem).suffix if compression else name.suffix
    is_parquet = suffix in (".parquet", ".pq")
    if suffix in _NOT_TABLES or (is_parquet and compression):
        raise UsageError(f"cannot write a table as {path}. End the name with .csv, .tsv or .parquet.")
    return TableFormat(
        parquet=is_parquet, delimiter="\t" if suffix in (".tsv", ".tab") else ",", compression=compression
    )


def extension_for(format: TableFormat) -> str:
    """The file extension for a format, such as `.csv.gz`."""
    compressed = "".join(suffix for suffix, name in _COMPRESSIONS.items() if name == format.compression)
    return ".parquet" if format.parquet else (".tsv" if format.delimiter == "\t" else ".csv") + compressed


def prepare(columns: Mapping[str, Values], format: TableFormat) -> Any:
    """Serialise a batch for `table_writer`: an Arrow table for Parquet, or else the bytes of its lines.

    This is the costly part of writing, which any thread may do.
    """
    if format.parquet:
        table = pa.Table.from_arrays(list(columns.values()), list(columns))
        is_same = format.schema is not None and table.schema.types == format.schema.types
        return pa.Table.from_arrays(table.columns, schema=format.schema) if is_same else table
    cells = [_as_csv_cells(name, values, format.delimiter) for name, values in columns.items()]
    if len(cells) == 1:  # A missing value would otherwise be a blank line, which readers drop.
        cells = [arrow.call("coalesce", cells[0], arrow.scalar('""', cells[0]))]
    cells[-1] = arrow.joined([cells[-1], arrow.scalar("\n", cells[-1])], "")
    return arrow.concatenated_bytes(arrow.joined(cells, format.delimiter))


def _as_csv_cells(name: str, values: Values, delimiter: str) -> Values:
    """The values as text, quoted only where needed. Arrow's own writer quotes every string or none."""
    if getattr(values.type, "extension_name", None) == PERIOD:
        values = pa.array(values.to_pandas().astype("string"))
    try:
        texts = arrow.cast(values, pa.string())
    except pa.ArrowException:
        raise DataError(f"column {quoted(name)} holds {values.type}, which text cannot. Write Parquet.") from None
    special = f'"\r\n{delimiter}'
    data = bytes(arrow.concatenated_bytes(texts))
    if not any(character.encode() in data for character in special):
        return texts
    quote = arrow.scalar('"', texts)
    in_quotes = arrow.joined([quote, arrow.replaced(texts, '"', '""', regex=False), quote], "")
    return arrow.call("if_else", arrow.from_numpy(arrow.matches(texts, f"[{re.escape(special)}]")), in_quotes, texts)


class _LeftOpen:
    """A file wrapper that only flushes on `close`. Arrow closes its streams' files, which is for their owner to do."""

    closed = False

    def __init__(self, file: IO[bytes]) -> None:
        self.write = file.write
        self.flush = file.flush

    def close(self) -> None:
        self.flush()


def table_writer(file: IO[bytes], format: TableFormat, names: Sequence[str]) -> AbstractContextManager[Any]:
    """A context manager that yields a function to write prepared batches, of which there must be at least one."""
    return _parquet_writer(file) if format.parquet else _text_writer(file, format, names)


def write_blocks(
    file: IO[bytes],
    format: TableFormat,
    columns: Callable[[slice], Mapping[str, Values]],
    blocks: list[slice],
    run: Run,
) -> None:
    """Write a table that is already in memory. Threads call `columns` for a block of rows at a time."""
    with table_writer(file, format, list(columns(slice(0)))) as write:
        for prepared in run.map(lambda block: prepare(columns(block), format), blocks):
            write(prepared)


@contextmanager
def _text_writer(file: IO[bytes], format: TableFormat, names: Sequence[str]) -> Iterator[Any]:
    stream = pa.CompressedOutputStream(_LeftOpen(file), format.compression) if format.compression else file
    encode = codecs.getincrementalencoder(format.encoding)().encode
    header = format.header
    if header is None:
        header = bytes(prepare({name: arrow.strings([name]) for name in names}, format))
    pending = [header]  # Held until the first batch, so that an early failure prints nothing.

    def write(data: bytes | memoryview) -> None:
        for part in (*pending, data):
            stream.write(part if format.encoding == "utf-8" else encode(str(part, "utf-8")))
        pending.clear()

    yield write
    if format.compression:
        stream.close()


@contextmanager
def _parquet_writer(file: IO[bytes]) -> Iterator[Any]:
    from pyarrow import parquet

    writers: list[Any] = []

    def write(table: Any) -> None:
        if not writers:
            writers.append(parquet.ParquetWriter(pa.PythonFile(_LeftOpen(file), "w"), table.schema))
        try:
            writers[0].write_table(table if table.schema == writers[0].schema else table.cast(writers[0].schema))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise DataError(f"the input files give a column different types: {error}") from None

    try:
        yield write
    finally:
        for writer in writers:
            writer.close()
