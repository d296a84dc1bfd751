"""A text stream cut into blocks of whole records, checked for what Arrow would let pass in silence."""

import codecs
from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from mltool.core.arrays import Ints
from mltool.core.errors import DataError
from mltool.core.option_names import option
from mltool.kernels.records import scan
from mltool.tables.files import InputFile
from mltool.tables.limits import MAX_ROW_BYTES

# The faults that the `scan` kernel reports.
_OPEN_QUOTE = 1
_TEXT_AFTER_QUOTE = 2


class Readable(Protocol):
    """A stream of bytes, with a label for messages."""

    label: str

    def read(self, size: int) -> bytes:
        """Some more bytes, or none at the end of the stream."""
        ...


class TextStream:
    """A file as UTF-8 bytes, with its failures put in the user's terms."""

    def __init__(self, file: InputFile, encoding: str) -> None:
        self.label = file.label
        self.encoding = encoding
        self._stream = file.open_text(encoding)
        start = self._read(4)
        self._ahead = start.removeprefix(codecs.BOM_UTF8)
        self.skipped = len(start) - len(self._ahead)  # The bytes of a byte order mark.

    def read(self, size: int) -> bytes:
        """The bytes that were put back, or else at most `size` new ones."""
        data = self._ahead
        self._ahead = b""
        return data or self._read(size)

    def unread(self, data: bytes) -> None:
        """Put bytes back, to be read next."""
        self._ahead = data + self._ahead

    def _read(self, size: int) -> bytes:
        try:
            return self._stream.read(size)
        except UnicodeError:
            raise DataError(f"{self.label} is not {self.encoding} text. Name the right {option('encoding')}.") from None
        except OSError as error:
            raise DataError(f"{self.label} is damaged or cut short: {error}") from None

    def head(self, lines: int) -> list[bytes]:
        """Take at least this many whole lines if the file has them, though fewer if they are very long."""
        data = b""
        size = 1 << 16
        while more := self.read(size):
            data = data + more
            size = min(2 * size, MAX_ROW_BYTES)
            found = data.count(b"\n") or data.count(b"\r")
            if found > lines or (found > 10 and len(data) > 1 << 18):
                *whole, partial = data.splitlines(keepends=True)
                self.unread(partial)
                return whole
            if len(data) > MAX_ROW_BYTES * (found + 1):
                raise _too_long(self.label, found + 1)
        return data.splitlines(keepends=True)


def check_text(data: bytes, label: str, first_line: int, end: int | None = None) -> None:
    """Raise an error that names the line if `data[:end]` is not UTF-8 or has a zero byte."""
    position = data.find(b"\0", 0, end)
    if position < 0 and not data.isascii():
        try:
            data[:end].decode()
        except UnicodeDecodeError as error:
            position = error.start
    if position >= 0:
        line = first_line + len((data[:position] + b".").splitlines()) - 1
        if data[position] == 0 or data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise DataError(
                f"{label}, line {line}: zero bytes. The file is damaged, or needs {option('encoding', 'utf-16')}."
            )
        raise DataError(
            f"{label}, line {line}: not UTF-8 text. Name its encoding, as in {option('encoding', 'cp1252')}."
        )


class Block(NamedTuple):
    """Whole records of a text file. `data` may go on past the last of them."""

    data: bytes
    starts: Ints  # Of each record, and the end of the last.
    lines: Ints  # The line on which each record starts.
    padded_quotes: bool  # Whether blanks stand round a quoted cell, which Arrow cannot read.
    is_last: bool


def read_blocks(stream: Readable, *, first_line: int, delimiter: str, quotes: bool, size: int) -> Iterator[Block]:
    """Cut a stream into blocks of about `size` bytes, never inside a record. There is at least one."""
    data = b""
    more = stream.read(size)
    ends, line_counts = np.empty((2, 0), np.int32)
    while True:
        read_size = max(size, len(data))
        data += more
        more = stream.read(read_size)
        if more and len(data) + len(more) <= size:  # In a wide table, a block costs much however few its rows.
            continue
        if not more and data and not data.endswith(b"\n"):
            data += b"\n"
        if len(ends) < len(data):
            ends, line_counts = np.empty((2, 2 * len(data)), np.int32)
        count, fault, padded = scan(np.frombuffer(data, np.uint8), ord(delimiter), quotes, ends, line_counts)
        starts = np.concatenate([[0], ends[:count]])
        lines = first_line + np.concatenate([[0], line_counts[:count]])
        if fault == _TEXT_AFTER_QUOTE or (fault == _OPEN_QUOTE and not more):
            raise _bad_quote(stream.label, int(lines[-1]))
        if count or not more:
            yield Block(data=data, starts=starts, lines=lines[:-1], padded_quotes=padded, is_last=not more)
        if not more:
            return
        data = data[starts[-1] :]
        first_line = int(lines[-1])
        if len(data) > MAX_ROW_BYTES:
            raise _too_long(stream.label, first_line)


def check_quotes(record: bytes, label: str, line: int, delimiter: str) -> None:
    """Raise an error if a record has a quote that is not closed properly."""
    ends, line_counts = np.empty((2, len(record)), np.int32)
    quotes = True
    _, fault, _ = scan(np.frombuffer(record, np.uint8), ord(delimiter), quotes, ends, line_counts)
    if fault:
        raise _bad_quote(label, line)


def _bad_quote(label: str, line: int) -> DataError:
    return DataError(
        f"{label}, line {line}: a quote opens a cell and does not close it. "
        f"If quote marks are plain text here, use {option('no_quotes', value=True)}."
    )


def _too_long(label: str, line: int) -> DataError:
    return DataError(f"{label}, line {line}: a row is past the limit of {MAX_ROW_BYTES >> 20} MB. Is a quote open?")
