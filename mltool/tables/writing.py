"""Writing batches as delimited text, JSON lines, Parquet or Arrow IPC."""

import codecs
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import PurePath
from typing import IO, Any

import numpy as np
import pyarrow as pa

from mltool.core.errors import DataError, UsageError, quoted
from mltool.runtime.run import Run
from mltool.tables import arrow
from mltool.tables.arrow import Values
from mltool.tables.batch import FileKind, TableFormat
from mltool.tables.cells.declared import PERIOD, decoded, is_numeric, json_texts, simplified

_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_KINDS: dict[str, FileKind] = {
    ".parquet": "parquet",  # The first suffix of each kind is the one that mltool chooses.
    ".pq": "parquet",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".arrow": "arrow",
    ".feather": "arrow",
    ".ipc": "arrow",
}
_BINARY_KINDS = ("parquet", "arrow")
_NOT_TABLES = {".json", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".zip", ".xz", ".html"}


def format_for(path: str) -> TableFormat:
    """The format that a file's extension asks for: CSV, unless it says otherwise."""
    name = PurePath(path.lower())
    compression = _COMPRESSIONS.get(name.suffix)
    suffix = PurePath(name.stem).suffix if compression else name.suffix
    kind = _KINDS.get(suffix, "text")
    if suffix in _NOT_TABLES or (kind in _BINARY_KINDS and compression):
        raise UsageError(f"cannot write a table as {path}. End the name with .csv, .tsv, .parquet, .jsonl or .arrow.")
    return TableFormat(kind=kind, delimiter="\t" if suffix in (".tsv", ".tab") else ",", compression=compression)


def extension_for(format: TableFormat) -> str:
    """The file extension for a format, such as `.csv.gz`."""
    compressed = "".join(suffix for suffix, name in _COMPRESSIONS.items() if name == format.compression)
    text_suffix = ".tsv" if format.delimiter == "\t" else ".csv"
    return next((suffix for suffix, kind in _KINDS.items() if kind == format.kind), text_suffix) + compressed


def prepare(columns: Mapping[str, Values], format: TableFormat) -> Any:
    """Serialise a batch for `table_writer`: an Arrow table for a binary format, or else the bytes of its lines.

    This is the costly part of writing, which any thread may do.
    """
    if format.kind in _BINARY_KINDS:
        return _as_table(columns, format)
    if format.kind == "jsonl":
        return _as_json_lines(columns)
    cells = [_as_csv_cells(name, values, format.delimiter) for name, values in columns.items()]
    if len(cells) == 1:  # A missing value would otherwise be a blank line, which readers drop.
        cells = [arrow.call("coalesce", cells[0], arrow.scalar('""', cells[0]))]
    cells[-1] = arrow.joined([cells[-1], arrow.scalar("\n", cells[-1])], "")
    return arrow.concatenated_bytes(arrow.joined(cells, format.delimiter))


def _as_table(columns: Mapping[str, Values], format: TableFormat) -> Any:
    table = pa.Table.from_arrays(list(columns.values()), list(columns))
    if format.schema is not None and table.schema.types == format.schema.types:
        # Another of the input's files may have nulls where the first allows none.
        schema = pa.schema([field.with_nullable(True) for field in format.schema], format.schema.metadata)
        table = pa.Table.from_arrays(table.columns, schema=schema)
    if format.kind == "arrow":  # An IPC file allows a column one dictionary, and each batch has its own.
        arrays = list(map(decoded, columns.values()))
        table = pa.Table.from_arrays(arrays, list(columns), metadata=table.schema.metadata)
    return table


def _as_text(name: str, values: Values) -> Values:
    """The values as text that reads back as they do."""
    values = decoded(values)
    if getattr(values.type, "extension_name", None) == PERIOD:
        values = pa.array(values.to_pandas().astype("string"))
    elif not pa.types.is_decimal(values.type):  # Which keeps its zeros, as in 12.50.
        values = simplified(values)
    try:
        return arrow.cast(values, pa.string())
    except pa.ArrowException:
        raise DataError(f"column {quoted(name)} holds {values.type}, which text cannot. Write Parquet.") from None


def _as_json_lines(columns: Mapping[str, Values]) -> memoryview:
    parts: list[Any] = []
    for key, (name, values) in zip(json_texts(arrow.strings(list(columns))).to_pylist(), columns.items(), strict=True):
        cells = _as_json_values(name, decoded(values))
        parts.append(arrow.scalar(f"{',' if parts else '{'}{key}:", cells))
        parts.append(arrow.call("coalesce", cells, arrow.scalar("null", cells)))
    return arrow.concatenated_bytes(arrow.joined([*parts, arrow.strings(["}\n"])[0]], ""))


def _as_json_values(name: str, values: Values) -> Values:
    """The values as JSON. Text is always a string, however like a number it looks."""
    kind = values.type
    if pa.types.is_nested(kind):
        return json_texts(values)
    texts = _as_text(name, values)
    if pa.types.is_floating(kind):
        return arrow.without(texts, ~np.isfinite(arrow.to_floats(values)))
    if is_numeric(kind) or pa.types.is_boolean(kind) or pa.types.is_duration(kind):
        return texts
    if arrow.matches(texts, r'["\\\x00-\x1f]').any():
        return json_texts(texts)
    quote = arrow.scalar('"', texts)
    return arrow.call("binary_join_element_wise", quote, texts, quote, arrow.scalar("", texts))


def _as_csv_cells(name: str, values: Values, delimiter: str) -> Values:
    """The values as text, quoted only where needed. Arrow's own writer quotes every string or none."""
    texts = _as_text(name, values)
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
    return _binary_writer(file, format.kind) if format.kind in _BINARY_KINDS else _text_writer(file, format, names)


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
    header = b"" if format.kind == "jsonl" else format.header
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
def _binary_writer(file: IO[bytes], kind: FileKind) -> Iterator[Any]:
    from pyarrow import parquet

    new_writer = parquet.ParquetWriter if kind == "parquet" else pa.ipc.new_file
    schemas: list[Any] = []
    writers: list[Any] = []

    def write(table: Any) -> None:
        if not writers:
            writers.append(new_writer(pa.PythonFile(_LeftOpen(file), "w"), table.schema))
            schemas.append(table.schema)
        try:
            writers[0].write_table(table if table.schema == schemas[0] else table.cast(schemas[0]))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise DataError(f"the input files give a column different types: {error}") from None

    try:
        yield write
    finally:
        for writer in writers:
            writer.close()
