"""A plain text file cut into stretches of whole records, which machines can read apart."""

from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np

from mltool.core.errors import DataError
from mltool.runtime.run import Run
from mltool.tables.blocks import read_blocks
from mltool.tables.files import InputFile
from mltool.tables.limits import MAX_ROW_BYTES

LEAST_BYTES, MOST_BYTES = 1 << 20, 32 << 20
SCAN_BYTES = 1 << 18


class ByteRange(NamedTuple):
    start: int
    stop: int
    first_line: int


class ByteRangeStream:
    def __init__(self, file: IO[bytes], label: str, start: int, stop: int) -> None:
        self.label, self._file, self._left = label, file, stop - start
        file.seek(start)

    def read(self, size: int) -> bytes:
        data = self._file.read(min(size, self._left))
        self._left -= len(data)
        return data


class _Found(NamedTuple):
    start: int
    stop: int
    lines: int


def byte_ranges(file: InputFile, body: ByteRange, delimiter: str, quotes: bool, run: Run) -> Iterator[ByteRange]:
    """Workers guess that a record starts after a line's end, and count lines from there.

    A guess holds if the stretch before ends at it. Otherwise it fell in a quoted cell, and is scanned again.
    """

    def scan(job: tuple[int, int, bool]) -> _Found:
        start, aim, is_guess = job
        with file.open() as stream:
            if is_guess:
                stream.seek(start - 1)
                start += len(stream.readline(MAX_ROW_BYTES)) - 1
            return _records_to(
                aim, ByteRangeStream(stream, file.label, start, body.stop), start, body, delimiter, quotes
            )

    size = min(max((body.stop - body.start) // (2 * run.lanes) + 1, LEAST_BYTES), MOST_BYTES)
    jobs = [(start, start + size, start > body.start) for start in range(body.start, body.stop - size, size)]
    start, line = body.start, body.first_line
    for (_, aim, _), found in zip(jobs, run.spread(scan, jobs), strict=True):
        if aim <= start:
            continue
        found = found if found.start == start else run.remote(scan)((start, aim, False))
        if found.stop >= body.stop:
            break
        yield ByteRange(start, found.stop, line)
        start, line = found.stop, line + found.lines
    yield ByteRange(start, body.stop, line)


def _records_to(aim: int, stream: ByteRangeStream, start: int, body: ByteRange, delimiter: str, quotes: bool) -> _Found:
    """Up to the first record that starts at `aim` or later. After a fault, the rest, whose reader will report it."""
    position = start
    try:
        for block in read_blocks(stream, 0, delimiter, quotes, SCAN_BYTES):
            if (index := int(np.searchsorted(block.starts, aim - position))) < len(block.lines):
                return _Found(start, position + int(block.starts[index]), int(block.lines[index]))
            position += int(block.starts[-1])
    except DataError:
        pass
    return _Found(start, body.stop, 0)
