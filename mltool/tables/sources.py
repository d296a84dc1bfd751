"""From files to the sources of one table, which have the same columns in the same types."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
from msgspec.structs import replace

from mltool.core.text import matching_name
from mltool.options.reading import ReadOptions
from mltool.runtime.listener import Listener
from mltool.runtime.run import Run
from mltool.tables.arrow import Values
from mltool.tables.batch import Batch, LazyBatch, TableSource
from mltool.tables.columnar import UNNAMED_INDEX, IpcSource, ParquetSource
from mltool.tables.delimited import DelimitedSource
from mltool.tables.files import InputFile
from mltool.tables.folders import partition_values
from mltool.tables.widening import common_type, widened


class _AdaptedSource:
    """A source whose batches are changed to have the columns of `schema`."""

    def __init__(self, source: TableSource, schema: Any, adapt: Callable[[Batch], Batch], has_records: bool) -> None:
        self.label = source.label
        self.names = schema.names
        self.format = replace(source.format, schema=schema, has_records=has_records)
        self._source = source
        self._adapt = adapt

    def partitions(self, run: Run) -> Iterable[Any]:
        return self._source.partitions(run)

    def lazy_batches(self, as_floats: Collection[str], partition: Any = None) -> Iterator[LazyBatch]:
        for read_batch in self._source.lazy_batches(as_floats, partition):
            yield partial(self._read, read_batch)

    def _read(self, read_batch: LazyBatch) -> Batch:
        return self._adapt(read_batch())


def open_sources(files: Sequence[InputFile], options: ReadOptions, listener: Listener) -> list[TableSource]:
    """A source for each file, with its partition's columns, and with types widened to agree."""
    sources = [_open_source(file, options, listener) for file in files]
    if len(sources) == 1:
        return sources
    # A column that a file can leave out without notice is missing there: a JSON key, or pandas' index.
    is_json = all(file.kind == "jsonl" for file in files)
    optional = {
        name: pa.nulls(1) for source in sources for name in source.names if is_json or name.startswith(UNNAMED_INDEX)
    }
    sources = [_with_constants(source, optional) for source in sources]
    if not options.keeps_declared_types or all(file.is_text for file in files):
        return sources
    return _with_common_types(sources, options.decimal or _decimal_of_text(sources))


def _open_source(file: InputFile, options: ReadOptions, listener: Listener) -> TableSource:
    constants = dict(file.partition)
    if options.like:
        # A model of a whole folder can be given one partition of it.
        outer = partition_values(Path(file.label).absolute().parent)
        constants = {name: value for name, value in outer.items() if name in options.like.names} | constants
        if not options.like.header:
            stored = [name for name in options.like.names if name not in constants]
            options = replace(options, like=replace(options.like, names=stored))
    if file.table_schema is not None:
        constants = {field.name: pa.nulls(1, field.type) for field in file.table_schema} | constants
    return _with_constants(_reader_of(file, options, listener), constants)


def _reader_of(file: InputFile, options: ReadOptions, listener: Listener) -> TableSource:
    if file.kind == "parquet":
        return ParquetSource(file, keeps_declared_types=options.keeps_declared_types)
    if file.kind == "arrow":
        return IpcSource(file)
    if file.kind == "jsonl":
        from mltool.tables.json_lines import JsonLinesSource

        return JsonLinesSource(file, options)
    if file.kind == "workbook":
        from mltool.tables.workbook import WorkbookSource

        return WorkbookSource(file, options, listener)
    return DelimitedSource(file, options, listener)


def _decimal_of_text(sources: Iterable[TableSource]) -> str | None:
    """The decimal separator that all the text files use, if they agree. Numbers that join their text must have it."""
    separators = {source.format.decimal for source in sources if not source.format.is_typed}
    return separators.pop() if len(separators) == 1 else None


def _schema_of(source: TableSource) -> Any:
    return source.format.schema or pa.schema(dict.fromkeys(source.names, pa.string()))


def _with_constants(source: TableSource, constants: dict[str, Values]) -> TableSource:
    """The source with those of these one-cell columns that it lacks, repeated in every row."""
    known = dict.fromkeys(source.names)
    added = {name: value for name, value in constants.items() if not matching_name(name, known)}
    if not added:
        return source

    def adapt(batch: Batch) -> Batch:
        repeated = {name: pa.repeat(value[0], len(batch)) for name, value in added.items()}
        return replace(batch, columns=batch.columns | repeated)

    stored = _schema_of(source)
    schema = pa.schema([*stored, *((name, value.type) for name, value in added.items())], stored.metadata)
    are_absent_keys = source.format.kind == "jsonl" and all(value.null_count for value in added.values())
    return _AdaptedSource(source, schema, adapt, has_records=source.format.has_records and are_absent_keys)


def _with_common_types(sources: list[TableSource], decimal: str | None) -> list[TableSource]:
    """The sources with each column in one type. Files may spell a name differently, and order columns as they like."""
    first = dict.fromkeys(sources[0].names)
    names = {name for source in sources for name in source.names}
    table_name = {name: matching_name(name, first) or name for name in names}
    kinds: dict[str, list[Any]] = {}
    for source in sources:
        for field in _schema_of(source):
            kinds.setdefault(table_name[field.name], []).append(field.type)
    common = {name: common_type(found) for name, found in kinds.items()}
    return [
        _with_types(source, {name: common[table_name[name]] for name in source.names}, decimal) for source in sources
    ]


def _with_types(source: TableSource, kinds: dict[str, Any], decimal: str | None) -> TableSource:
    stored = _schema_of(source)
    changed = [field.name for field in stored if field.type != kinds[field.name]]
    if not changed:
        return source

    def adapt(batch: Batch) -> Batch:
        as_stored = {name: batch.columns[name] for name in changed}
        columns = {
            name: widened(values, kinds[name], name=name, label=source.label, decimal=decimal)
            for name, values in as_stored.items()
        }
        return replace(batch, columns=batch.columns | columns, as_stored=as_stored, decimal=decimal or batch.decimal)

    # pandas' metadata is left out, since it would restore the narrower types.
    return _AdaptedSource(source, pa.schema(kinds), adapt, has_records=source.format.has_records)
