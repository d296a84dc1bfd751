"""Cutting an uncompressed text file into byte ranges of whole records, which workers can read independently."""

from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np

from mltool.core.errors import DataError
from mltool.runtime.run import Run
from mltool.tables.blocks import read_blocks
from mltool.tables.files import InputFile
from mltool.tables.limits import MAX_ROW_BYTES

MIN_BYTES = 1 << 20
MAX_BYTES = 32 << 20
SCAN_BYTES = 1 << 18


class ByteRange(NamedTuple):
    """The bytes from `start` up to `stop`, and the number of the line on which they begin."""

    start: int
    stop: int
    first_line: int


class ByteRangeStream:
    """A stream of one byte range of a file."""

    def __init__(self, file: IO[bytes], label: str, start: int, stop: int) -> None:
        self.label = label
        self._file = file
        self._remaining = stop - start
        file.seek(start)

    def read(self, size: int) -> bytes:
        """At most `size` more bytes."""
        data = self._file.read(min(size, self._remaining))
        self._remaining -= len(data)
        return data


class _ScanTask(NamedTuple):
    start: int
    min_stop: int
    is_guess: bool  # Whether `start` may be in the middle of a record.


class _ScannedRange(NamedTuple):
    start: int
    stop: int
    lines: int


def byte_ranges(file: InputFile, body: ByteRange, run: Run, *, delimiter: str, quotes: bool) -> Iterator[ByteRange]:
    """Cut a file's `body` into ranges that each begin at a record.

    Workers guess that a record starts after a line break, and count lines from there. A guess holds if the range before
    ends at it. Otherwise it fell in a quoted cell, and the range is scanned again.
    """

    def scan(task: _ScanTask) -> _ScannedRange:
        start = task.start
        with file.open() as stream:
            if task.is_guess:
                stream.seek(start - 1)
                start += len(stream.readline(MAX_ROW_BYTES)) - 1
            rest = ByteRangeStream(stream, file.label, start, body.stop)
            return _scan_records(
                rest, start=start, min_stop=task.min_stop, end=body.stop, delimiter=delimiter, quotes=quotes
            )

    size = min(max((body.stop - body.start) // (2 * run.total_threads) + 1, MIN_BYTES), MAX_BYTES)
    tasks = [
        _ScanTask(start, start + size, is_guess=start > body.start)
        for start in range(body.start, body.stop - size, size)
    ]
    start = body.start
    line = body.first_line
    for task, found in zip(tasks, run.distributed_map(scan, tasks), strict=True):
        if task.min_stop <= start:
            continue
        found = found if found.start == start else run.remote(scan)(_ScanTask(start, task.min_stop, is_guess=False))
        if found.stop >= body.stop - size // 2:  # The last range must have all of a footer.
            break
        yield ByteRange(start, found.stop, line)
        start = found.stop
        line = line + found.lines
    yield ByteRange(start, body.stop, line)


def _scan_records(
    stream: ByteRangeStream, *, start: int, min_stop: int, end: int, delimiter: str, quotes: bool
) -> _ScannedRange:
    """The range up to the first record that starts at `min_stop` or later.

    After a malformed record it is the rest of the file, whose reader will report the error.
    """
    position = start
    try:
        for block in read_blocks(stream, first_line=0, delimiter=delimiter, quotes=quotes, size=SCAN_BYTES):
            if (index := int(np.searchsorted(block.starts, min_stop - position))) < len(block.lines):
                return _ScannedRange(start, position + int(block.starts[index]), int(block.lines[index]))
            position += int(block.starts[-1])
    except DataError:
        pass
    return _ScannedRange(start, end, 0)
