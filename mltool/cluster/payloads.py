"""Work and results as they go between processes: pickles, whose large arrays go by way of the shared folder.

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
from mltool.runtime import spill
from mltool.runtime.listener import Listener
from mltool.runtime.run import Run

LEAST_BUFFER = 4096  # A smaller one stays in the pickle.
LEAST_FILE = 1 << 18


class Place(NamedTuple):
    path: str
    start: int
    size: int
    is_lasting: bool  # The file stays until the job ends, so its arrays can be passed on by name.


class Parcel(NamedTuple):
    skeleton: bytes
    buffers: list[Place | Bytes]  # Dask sends arrays without copying them.
    file: str | None  # The one that was written for it.


class Packing(NamedTuple):
    folder: str | None = None  # Without one, new arrays go over the network.
    is_lasting: bool = False
    keeps_cluster: bool = True


def pack(value: object, packing: Packing, ticket_of: Callable[[Listener], object]) -> Parcel:
    """A listener stays behind, and the ticket that it gets goes in its place."""
    packer = _Packer(stream := io.BytesIO(), packing, ticket_of)
    packer.dump(value)
    fresh, path = [one for one in packer.buffers if isinstance(one, memoryview)], None
    if packing.folder and sum(map(len, fresh)) >= LEAST_FILE:
        path = os.path.join(packing.folder, uuid.uuid4().hex)
    ready = iter(_written(fresh, path, packing.is_lasting) if path else map(np.array, fresh))
    return Parcel(stream.getvalue(), [one if isinstance(one, Place) else next(ready) for one in packer.buffers], path)


def unpack(parcel: Parcel, listener_of: Callable[[Any], Listener]) -> Any:
    @cache
    def mapped(path: str, is_lasting: bool) -> memoryview:
        if is_lasting:
            return memoryview(spill.adopted(path))
        with open(path, "rb") as file:
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))

    class Unpacker(pickle.Unpickler):
        def persistent_load(self, ticket: Any) -> Listener:
            return listener_of(ticket)

    buffers = [
        mapped(one.path, one.is_lasting)[one.start : one.start + one.size] if isinstance(one, Place) else _usable(one)
        for one in parcel.buffers
    ]
    return Unpacker(io.BytesIO(parcel.skeleton), buffers=buffers).load()


def _usable(buffer: Bytes) -> Bytes:
    """Kernels need aligned arrays, and a message's frames may start anywhere."""
    return buffer if buffer.flags.writeable and not buffer.ctypes.data % 16 else buffer.copy()


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, stream: io.BytesIO, packing: Packing, ticket_of: Callable[[Listener], object]) -> None:
        self.buffers: list[Place | memoryview] = []
        self._packing, self._ticket_of = packing, ticket_of
        super().__init__(stream, protocol=5, buffer_callback=_sorter(self.buffers))

    def persistent_id(self, value: object) -> object:
        return self._ticket_of(value) if isinstance(value, Listener) else None

    def reducer_override(self, value: object) -> Any:
        if not isinstance(value, Run):
            return super().reducer_override(value)
        fields = asdict(value) | {"cluster": value.cluster if self._packing.keeps_cluster else None}
        return _arrived_run, (fields, time.time() + value.seconds_left)


def _arrived_run(fields: dict[str, Any], ending: float) -> Run:
    """Machines share the time of day, but not a monotonic clock."""
    return replace(Run(**fields), deadline=time.monotonic() + ending - time.time())


class _Shelf:
    """The lasting files that this process has mapped."""

    @cached_property
    def _files(self) -> list[tuple[int, int, str]]:
        return sorted(spill.adoptions())

    def place_of(self, data: memoryview) -> Place | None:
        address = np.frombuffer(data, np.uint8).__array_interface__["data"][0]
        if index := bisect_right(self._files, address, key=lambda file: file[0]):
            start, size, path = self._files[index - 1]
            if address < start + size:
                return Place(path, address - start, len(data), True)
        return None


def _sorter(buffers: list[Place | memoryview]) -> Callable[[pickle.PickleBuffer], bool]:
    shelf = _Shelf()

    def stays_in_pickle(buffer: pickle.PickleBuffer) -> bool:
        if len(data := buffer.raw()) >= LEAST_BUFFER:
            buffers.append(shelf.place_of(data) or data)
        return len(data) < LEAST_BUFFER

    return stays_in_pickle


def _written(buffers: list[memoryview], path: str, is_lasting: bool) -> list[Place | Bytes]:
    places: list[Place | Bytes] = []
    try:
        with open(path, "xb") as file:
            for data in buffers:
                places.append(Place(path, file.tell(), len(data), is_lasting))
                file.writelines([data, bytes(-len(data) % 64)])
    except OSError as error:
        raise MltoolError(f"cannot write in {os.path.dirname(path)}: {error.strerror}. Try --scratch DIR.") from None
    return places
