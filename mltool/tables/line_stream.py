"""Reading CSV or JSON lines as they arrive. Each line is a whole record, so no answer waits for a later line."""

import csv
import json
from collections.abc import Iterator
from io import BufferedReader
from typing import NamedTuple

from mltool.core.errors import DataError, UsageError, counted
from mltool.core.option_names import option
from mltool.core.text import matching_name
from mltool.options.reading import ReadOptions
from mltool.tables.batch import TableFormat
from mltool.tables.head import TextRow, split_lines
from mltool.tables.limits import MAX_ROW_BYTES
from mltool.tables.names import find_columns
from mltool.tables.records import JSON_FORMAT, Record
from mltool.tables.separator import find_delimiter

READ_BYTES = 1 << 18


class Line(NamedTuple):
    """A line without its ending, and its number from 1."""

    number: int
    data: bytes


def waiting_lines(file: BufferedReader) -> Iterator[list[Line]]:
    """Yield the whole lines that have arrived, as soon as there is one. Only the start of an overlong line is kept."""
    count = 0
    unfinished = bytearray()
    while chunk := file.read1(READ_BYTES):
        *ended, rest = chunk.split(b"\n")
        if ended:
            ended[0] = bytes(unfinished) + ended[0]
            unfinished.clear()
            yield [Line(number, data) for number, data in enumerate(ended, count + 1)]
            count += len(ended)
        if len(unfinished) <= MAX_ROW_BYTES:
            unfinished += rest
    if unfinished:
        yield [Line(count + 1, bytes(unfinished))]


class LineParser:
    """Makes a record of each line. The first line that is not blank shows the format, and any header."""

    def __init__(self, first: Line, label: str, options: ReadOptions) -> None:
        if "\n".encode(options.encoding) != b"\n":
            raise UsageError(f"{option('stream')} cannot read {options.encoding}. Convert the lines to UTF-8.")
        self._label = label
        self._options = options
        self.format = JSON_FORMAT
        self.names: list[str] = []  # JSON has none.
        self.has_header = False
        text = self._text(first) if not first.data.lstrip().startswith((b"{", b"[")) else "{"
        if not text.lstrip().startswith(("{", "[")):
            self.format = TableFormat(delimiter=options.delimiter or find_delimiter([text], options.quotes))
            row = TextRow(first.number, first.number, [cell.strip() for cell in self._cells(first)])
            self.has_header = _is_header(row, options)
            header, body = ([row], []) if self.has_header else ([], [row])
            self.names = find_columns(header, body, label, options).names

    def is_row(self, line: Line) -> bool:
        """Whether a line needs an answer. A blank one does not, unless it is the missing value of a lone column."""
        return bool(line.data.strip()) or len(self.names) == 1

    def record(self, line: Line) -> Record:
        """The line's record. It is a `DataError` if it has none."""
        if self.format.is_typed:
            try:
                record = json.loads(self._text(line))
            except (ValueError, RecursionError):
                record = None
            if not isinstance(record, dict):
                raise self._error(line, "not a whole JSON object")
            return record
        cells = self._cells(line)
        width = len(self.names)
        if (len(cells) < width and width > 1 and not self._options.ragged) or "".join(cells[width:]).strip():
            raise self._error(line, f"{counted(len(cells), 'cell')}, but the table has {counted(width, 'column')}")
        return {name: cell or None for name, cell in zip(self.names, cells + [""] * width, strict=False)}

    def _text(self, line: Line) -> str:
        if len(line.data) > MAX_ROW_BYTES:
            raise self._error(line, f"past the limit of {MAX_ROW_BYTES >> 20} MB for a row")
        try:
            return line.data.decode(self._options.encoding).removeprefix("\ufeff")
        except UnicodeError:
            raise self._error(line, f"not {self._options.encoding} text. Name its {option('encoding')}.") from None

    def _cells(self, line: Line) -> list[str]:
        # Only a quote that is still open takes in the empty second line.
        rows = split_lines([self._text(line), ""], self.format.delimiter, self._options.quotes)
        try:
            row = next(rows)
        except csv.Error:
            raise self._error(line, "not a line of CSV") from None
        if row.last_line > 1:
            raise self._error(line, "a quote is not closed. In a stream, each row must be on one line.")
        return row.cells

    def _error(self, line: Line, cause: str) -> DataError:
        return DataError(f"{self._label}, line {line.number}: {cause}")


def _is_header(row: TextRow, options: ReadOptions) -> bool:
    """Unless the options say, a header is expected where training had one, or where the cells are training's names."""
    if options.header is not None:
        return options.header
    assert options.like
    return options.like.header or all(matching_name(cell, options.like.names) for cell in row.cells)
