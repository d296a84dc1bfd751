"""Where arrays with an entry for each row go when a table outgrows its memory: unnamed files, mapped.

They stay ordinary arrays, so code that works on a block of rows or on one column at a time needs no second
path. The system reads their pages on demand, and `trim` gives them back before the process reaches its cap.
While the spool is closed, every function here is the plain NumPy call. Like a cap, it is the whole process's.
"""

import math
import mmap
import os
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from typing import IO, Any, TypeVar

import numpy as np

from mltool.core.arrays import Array, Rows
from mltool.core.errors import MltoolError
from mltool.runtime.memory import resident, return_freed_memory
from mltool.runtime.parallel import Item, Result

FEWEST_ROWS = 20_000  # Shorter arrays belong to one block's work, and soon go.
SEGMENT_BYTES = 128 << 20  # Small arrays share a file, since a process can keep only so many open.
MARGIN, LEAST_MARGIN = 0.18, 70_000_000  # Below the cap, for the pages that get touched between two looks.
LIBRARY_BYTES = 70_000_000  # Resident files up to this size are code, and not worth trimming for.
WATCH_SECONDS = 0.002

Some = TypeVar("Some", bound=Array)


class _Segment(mmap.mmap):
    """A file that has no name, so that not even a killed process leaves it behind. It goes with its last array."""

    file: IO[bytes]
    address: int
    used = 0
    path: str | None = None  # Only of a file that came from a cluster.


_segments: list[weakref.ref[_Segment]] = []
_lock = threading.Lock()
_cap = 0


def begin(cap: int) -> None:
    global _cap
    was_open, _cap = _cap, cap
    if not was_open:
        return_freed_memory()
        threading.Thread(target=_watch, daemon=True).start()


def end() -> None:
    """Arrays that are in the spool stay valid."""
    global _cap
    _cap = 0


def is_open() -> bool:
    return _cap > 0


def cap() -> int:
    return _cap


def empty(shape: tuple[int, ...], dtype: Any = np.float64, shuffled: bool = False) -> Array:
    return zeros(shape, dtype, shuffled) if _cap else np.empty(shape, dtype)


def zeros(shape: tuple[int, ...], dtype: Any = np.float64, shuffled: bool = False) -> Array:
    """Rows that will be `shuffled` get small pages. Otherwise touching one can make megabytes resident."""
    if not _cap or max(shape) < FEWEST_ROWS or not min(shape):
        return np.zeros(shape, dtype)
    segment, start = _claim(size := math.prod(shape) * np.dtype(dtype).itemsize)
    if shuffled:
        segment.madvise(mmap.MADV_RANDOM, start - start % mmap.PAGESIZE, size)
    return np.ndarray(shape, dtype, segment, start)


def keep(values: Some) -> Some:
    """For an array that will outlive the step that made it."""
    return values if not _cap or len(values) < FEWEST_ROWS or holds(values) else store([values])


def take(values: Some, rows: Rows) -> Some:
    part: Any = values[rows]
    if _cap and not isinstance(rows, slice):
        trim()
        return keep(part)
    return part


def concatenate(parts: Sequence[Some]) -> Some:
    """One below another."""
    whole: Any = store(parts) if _cap and sum(map(len, parts)) >= FEWEST_ROWS else np.concatenate(parts)
    return whole


def store(parts: Sequence[Some]) -> Some:
    """Joined in the spool, however short."""
    if not (size := sum(part.nbytes for part in parts)):
        return parts[0]
    segment, start = _claim(size)
    whole: Any = np.ndarray((sum(map(len, parts)), *parts[0].shape[1:]), parts[0].dtype, segment, start)
    for part in parts:  # Writing to the file is faster than to its pages, and makes none of them resident.
        data = np.ascontiguousarray(part).reshape(-1).view(np.uint8)
        while len(data):
            written = os.pwrite(segment.file.fileno(), data.data, start)
            data, start = data[written:], start + written
    return whole


class GrowingArray:
    """An array that arrives in pieces. They go straight into one buffer, so that none is held twice."""

    def __init__(self) -> None:
        self._buffer, self._spooled = bytearray(), list[Array]()
        self._like: Array = np.empty(0)

    def add(self, piece: Array) -> None:
        self._like = np.empty((0, *piece.shape[1:]), piece.dtype)
        self._buffer += np.ascontiguousarray(piece).reshape(-1).data
        if _cap:
            self._spooled.append(store([self._held()]))
            self._buffer = bytearray()

    def whole(self) -> Array:
        """Once: the pieces are let go."""
        pieces, self._spooled = self._spooled, []
        whole = store([*pieces, self._held()]) if pieces else keep(self._held())
        self._buffer = bytearray()
        return whole

    def _held(self) -> Array:
        return np.frombuffer(self._buffer, self._like.dtype).reshape(-1, *self._like.shape[1:])


def holds(values: Array) -> bool:
    address = values.__array_interface__["data"][0]
    return any(0 <= address - segment.address < len(segment) for segment in _alive())


def adopted(path: str) -> mmap.mmap:
    """A finished file of a cluster's, read-only. Its arrays count as being in the spool."""
    global _segments
    with _lock:
        if segment := next((one for one in _alive() if one.path == path), None):
            return segment
        with open(path, "rb") as file:
            segment = _Segment(file.fileno(), 0, access=mmap.ACCESS_READ)
        segment.path, segment.used, segment.address = path, len(segment), _address(segment)
        _segments = list(map(weakref.ref, [segment, *_alive()]))
    return segment


def adoptions() -> list[tuple[int, int, str]]:
    """The address, size and path of each."""
    return [(segment.address, len(segment), segment.path) for segment in _alive() if segment.path]


def trim() -> None:
    """Near the cap, give back every resident page of the spool. What was written stays in the files."""
    if _cap:
        total, of_files = resident()
        if total > _cap - max(MARGIN * _cap, LEAST_MARGIN) and of_files > LIBRARY_BYTES:
            for segment in _alive():
                segment.madvise(mmap.MADV_DONTNEED)


def trimming(work: Callable[[Item], Result]) -> Callable[[Item], Result]:
    """On a busy machine the watcher may be kept waiting, so each piece of work looks for itself too."""

    def step(item: Item) -> Result:
        trim()
        return work(item)

    return step if _cap else work


def _watch() -> None:
    while _cap:
        trim()
        time.sleep(WATCH_SECONDS)


def _alive() -> list[_Segment]:
    return [segment for reference in _segments if (segment := reference()) is not None]


def _address(segment: _Segment) -> int:
    return np.frombuffer(segment, np.uint8).__array_interface__["data"][0]


def _claim(size: int) -> tuple[_Segment, int]:
    """The disk is reserved now, since a page that found it full would kill the process."""
    import tempfile

    with _lock:
        try:
            segment = _segments[-1]() if _segments else None
            if segment is None or segment.used + size > len(segment):
                segment = _new_segment(tempfile.TemporaryFile(), max(size, SEGMENT_BYTES))  # noqa: SIM115
            start, segment.used = segment.used, segment.used + size + -size % 64
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(segment.file.fileno(), start, size)
        except OSError as error:
            raise MltoolError(
                f"cannot keep the table in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder with more room, or raise --memory."
            ) from None
    return segment, start


def _new_segment(file: IO[bytes], size: int) -> _Segment:
    global _segments
    file.truncate(size)
    segment = _Segment(file.fileno(), size)
    weakref.finalize(segment, file.close)
    segment.file, segment.address = file, _address(segment)
    _segments = [*map(weakref.ref, _alive()), weakref.ref(segment)]
    return segment
