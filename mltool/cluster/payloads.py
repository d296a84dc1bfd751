"""Serialising work and results between processes: pickles, whose large arrays go by way of the shared folder.

A file there is written once, and closed before anyone hears of it, which is all that NFS needs.
"""

import io
import mmap
import os
import pickle
import time
import uuid
from bisect import bisect_right
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
from msgspec.structs import asdict, replace

from mltool.core.arrays import Bytes
from mltool.core.errors import MltoolError
from mltool.core.option_names import option
from mltool.runtime import spill
from mltool.runtime.listener import Listener
from mltool.runtime.run import Run

MIN_BUFFER_BYTES = 4096  # A smaller one stays in the pickle.
MIN_FILE_BYTES = 1 << 18


class SharedByteRange(NamedTuple):
    """Where an array's bytes are in a file of the shared folder."""

    path: str
    start: int
    size: int
    is_persistent: bool  # The file stays until the job ends, so its arrays can be passed on by name.


class Payload(NamedTuple):
    """A pickled value, with its large arrays out of band (pickle protocol 5)."""

    pickled: bytes
    buffers: list[SharedByteRange | Bytes]  # Dask sends arrays without copying them.
    file: str | None  # The one that was written for it.


class PackOptions(NamedTuple):
    """How a value is made into a payload."""

    folder: str | None = None  # Without one, new arrays go over the network.
    is_persistent: bool = False  # Whether the payload's file stays until the job ends.
    keeps_cluster: bool = True  # Whether a run in the payload can still submit tasks.


def pack(value: object, options: PackOptions, reference_of: Callable[[Listener], object]) -> Payload:
    """The value as a payload. A listener cannot be pickled, so `reference_of` gives what goes in its place."""
    packer = _Packer(stream := io.BytesIO(), options, reference_of)
    packer.dump(value)
    new_buffers = [one for one in packer.buffers if isinstance(one, memoryview)]
    path = None
    if options.folder and sum(map(len, new_buffers)) >= MIN_FILE_BYTES:
        path = os.path.join(options.folder, uuid.uuid4().hex)
    ready = iter(_write_buffers(new_buffers, path, options.is_persistent) if path else map(np.array, new_buffers))
    return Payload(
        stream.getvalue(), [one if isinstance(one, SharedByteRange) else next(ready) for one in packer.buffers], path
    )


def unpack(payload: Payload, listener_of: Callable[[Any], Listener]) -> Any:
    """The value in a payload. `listener_of` gives the listener for each reference to one."""

    @cache
    def mapped(path: str, is_persistent: bool) -> memoryview:
        if is_persistent:
            return memoryview(spill.current_store().map_shared(path))
        with open(path, "rb") as file:
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))

    class Unpacker(pickle.Unpickler):
        def persistent_load(self, reference: Any) -> Listener:
            return listener_of(reference)

    buffers = [
        mapped(one.path, one.is_persistent)[one.start : one.start + one.size]
        if isinstance(one, SharedByteRange)
        else _aligned(one)
        for one in payload.buffers
    ]
    return Unpacker(io.BytesIO(payload.pickled), buffers=buffers).load()


def _aligned(buffer: Bytes) -> Bytes:
    """The buffer, or a copy that kernels can use: they need aligned arrays, and a message's frames start anywhere."""
    return buffer if buffer.flags.writeable and not buffer.ctypes.data % 16 else buffer.copy()


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, stream: io.BytesIO, options: PackOptions, reference_of: Callable[[Listener], object]) -> None:
        self.buffers: list[SharedByteRange | memoryview] = []
        self._options = options
        self._reference_of = reference_of
        super().__init__(stream, protocol=5, buffer_callback=_buffer_collector(self.buffers))

    def persistent_id(self, value: object) -> object:
        return self._reference_of(value) if isinstance(value, Listener) else None

    def reducer_override(self, value: object) -> Any:
        if not isinstance(value, Run):
            return super().reducer_override(value)
        fields = asdict(value) | {"cluster": value.cluster if self._options.keeps_cluster else None}
        del fields["spill_store"]  # The job has one in each process.
        return _unpickle_run, (fields, time.time() + value.seconds_left)


def _unpickle_run(fields: dict[str, Any], wall_clock_deadline: float) -> Run:
    """Rebuild a run in this process. Machines share the time of day, but not a monotonic clock."""
    return replace(
        Run(**fields, spill_store=spill.current_store()), deadline=time.monotonic() + wall_clock_deadline - time.time()
    )


class _MappedFiles:
    """The persistent files that the job has mapped in this process, whose arrays need not be written again."""

    @cached_property
    def _files(self) -> list[spill.SharedMapping]:
        return sorted(spill.current_store().shared_mappings())

    def byte_range_of(self, data: memoryview) -> SharedByteRange | None:
        address = np.frombuffer(data, np.uint8).__array_interface__["data"][0]
        if index := bisect_right(self._files, address, key=lambda file: file.address):
            file = self._files[index - 1]
            if address < file.address + file.size:
                return SharedByteRange(file.path, start=address - file.address, size=len(data), is_persistent=True)
        return None


def _buffer_collector(buffers: list[SharedByteRange | memoryview]) -> Callable[[pickle.PickleBuffer], bool]:
    """A `buffer_callback` for pickle that appends the large buffers to the list."""
    mapped_files = _MappedFiles()

    def stays_in_pickle(buffer: pickle.PickleBuffer) -> bool:
        if len(data := buffer.raw()) >= MIN_BUFFER_BYTES:
            buffers.append(mapped_files.byte_range_of(data) or data)
        return len(data) < MIN_BUFFER_BYTES

    return stays_in_pickle


def _write_buffers(buffers: list[memoryview], path: str, is_persistent: bool) -> list[SharedByteRange | Bytes]:
    byte_ranges: list[SharedByteRange | Bytes] = []
    try:
        with open(path, "xb") as file:
            for data in buffers:
                byte_ranges.append(SharedByteRange(path, file.tell(), len(data), is_persistent))
                file.writelines([data, bytes(-len(data) % 64)])
    except OSError as error:
        raise MltoolError(
            f"cannot write in {os.path.dirname(path)}: {error.strerror}. Try {option('scratch', 'DIR')}."
        ) from None
    return byte_ranges
