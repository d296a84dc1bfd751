"""Reading JSON lines: an object on each line, whose keys are the columns."""

import json
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import json as arrow_json

from mltool.core.arrays import EXACT_INTEGERS
from mltool.core.errors import DataError
from mltool.core.option_names import option
from mltool.options.reading import ReadOptions
from mltool.runtime.run import Run
from mltool.tables import arrow
from mltool.tables.arrow import Values
from mltool.tables.batch import Batch, LazyBatch, RowOrigin, TableFormat, column_names
from mltool.tables.blocks import Block, TextStream, read_blocks
from mltool.tables.files import InputFile
from mltool.tables.widening import common_type, widened

BLOCK_BYTES = 4 << 20


class JsonLinesSource:
    """A table source for JSON lines. Any line may bring a new key or a wider type, so a first pass reads them all."""

    def __init__(self, file: InputFile, options: ReadOptions) -> None:
        self.label = file.label
        self._file = file
        self._options = options
        self._date_keys: set[str] = set()
        kinds: dict[str, list[Any]] = {}
        for block in self._blocks():
            for key, values in self._parse(block).columns.items():
                kinds.setdefault(key, []).append(values.type)
        if not kinds:
            raise DataError(f"{self.label} is empty")
        self._kinds = {key: common_type(found) for key, found in kinds.items()}
        self.names = column_names(list(kinds), self.label)
        self.format = TableFormat(
            kind="jsonl",
            compression=file.compression,
            encoding=options.encoding,
            schema=pa.schema(zip(self.names, self._kinds.values(), strict=True)),
        )

    def partitions(self, run: Run) -> list[None]:
        return [None]

    def lazy_batches(self, as_floats: Collection[str], partition: None = None) -> Iterator[LazyBatch]:
        return (partial(self._with_all_columns, block) for block in self._blocks())

    def _blocks(self) -> Iterator[Block]:
        stream = TextStream(self._file, self._options.encoding)
        return read_blocks(stream, first_line=1, delimiter=",", quotes=False, size=BLOCK_BYTES)

    def _with_all_columns(self, block: Block) -> Batch:
        batch = self._parse(block)
        widen = partial(widened, label=self.label, decimal=self._options.decimal)
        columns = {
            name: widen(batch.columns.get(key, pa.nulls(len(batch))), kind, name=name)
            for name, (key, kind) in zip(self.names, self._kinds.items(), strict=True)
        }
        return Batch(columns, batch.origin, records=batch.records)

    def _parse(self, block: Block) -> Batch:
        """A block's own keys, in its own types."""
        records = arrow.from_offsets(block.data, block.starts, pa.string())
        try:
            records.validate(full=True)
        except pa.ArrowInvalid:
            line = block.lines[np.argmin([_is_utf8(record) for record in records.view(pa.binary()).to_pylist()])]
            raise DataError(f"{self.label}, line {line}: not UTF-8 text. Name its {option('encoding')}.") from None
        filled = np.flatnonzero(arrow.matches(records, r"^\s*\S"))
        records = records if len(filled) == len(records) else arrow.take(records, filled)
        origin = RowOrigin(f"{self.label}, line", block.lines[filled])
        columns = self._read_with_arrow(records) or self._read_with_python(records, origin)
        return Batch(columns, origin, records=records)

    def _read_with_arrow(self, records: Values) -> dict[str, Values] | None:
        """The columns, or None where Arrow fails or may alter a value, as on mixed types and long integers."""
        data = arrow.concatenated_bytes(records)

        def read(text_keys: Collection[str]) -> Any:
            return arrow_json.read_json(
                pa.BufferReader(data),
                arrow_json.ReadOptions(use_threads=False, block_size=len(data) + 1),
                arrow_json.ParseOptions(explicit_schema=pa.schema(dict.fromkeys(text_keys, pa.string()))),
            )

        try:
            table = read(sorted(self._date_keys))
            keys = table.column_names
            # Arrow takes some strings for times, and drops their offsets from UTC.
            if dates := {field.name for field in table.schema if pa.types.is_timestamp(field.type)}:
                self._date_keys = self._date_keys | dates
                table = read(sorted(self._date_keys))
        except pa.ArrowException:
            return None
        columns = {key: table[key].combine_chunks() for key in keys}
        floats = (arrow.to_floats(values) for values in columns.values() if pa.types.is_floating(values.type))
        is_exact = not any((np.abs(numbers) >= EXACT_INTEGERS).any() for numbers in floats)
        has_nested_times = any("timestamp[" in str(kind) for kind in table.schema.types)
        return columns if is_exact and not has_nested_times and len(table) == len(records) else None

    def _read_with_python(self, records: Values, origin: RowOrigin) -> dict[str, Values]:
        rows = []
        for index, line in enumerate(records.to_pylist()):
            try:
                row = json.loads(line)
            except (ValueError, RecursionError):
                row = None
            if not isinstance(row, dict):
                raise DataError(
                    f"{origin.place(index)}: not a whole JSON object. A table in JSON has one object on each line."
                )
            rows.append(row)
        keys = dict.fromkeys(key for row in rows for key in row)
        return {key: self._column([row.get(key) for row in rows]) for key in keys}

    def _column(self, cells: list[Any]) -> Values:
        """Python's values in their one type, or else as text."""
        kinds = set(map(type, cells)) - {type(None)}
        is_null = np.array([cell is None for cell in cells])
        if not kinds:
            return pa.nulls(len(cells))
        with suppress(pa.ArrowException, OverflowError, UnicodeError):
            if kinds in ({bool}, {int}, {float}):
                return arrow.without(arrow.from_numpy(np.array([cell or 0 for cell in cells], *kinds)), is_null)
            if kinds == {int, float} and all(abs(cell) < EXACT_INTEGERS for cell in cells if isinstance(cell, int)):
                return arrow.without(arrow.from_numpy(np.array(cells, float)), is_null)
            if kinds in ({list}, {dict}):
                return pa.array(cells)
        return arrow.without(arrow.strings(list(map(self._text, cells))), is_null)

    def _text(self, cell: Any) -> str:
        if isinstance(cell, float):
            return repr(cell).replace(".", self._options.decimal or ".")
        return cell if isinstance(cell, str) else json.dumps(cell, ensure_ascii=False)


def _is_utf8(data: bytes) -> bool:
    return data.decode(errors="replace").encode() == data
