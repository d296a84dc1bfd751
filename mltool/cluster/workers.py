"""A cluster as a run sees it. Dask runs a task again if its worker dies, and tasks keep no state."""

import itertools
import os
import time
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, suppress
from threading import Event
from typing import Any

from distributed import KilledWorker, get_client
from msgspec import Struct
from msgspec.structs import replace

import mltool
from mltool.cluster.payloads import Packing, Parcel
from mltool.cluster.tasks import Sealed, Sender, Terms, perform
from mltool.core.errors import MltoolError
from mltool.runtime import spill
from mltool.runtime.listener import Listener
from mltool.runtime.parallel import Item, Result
from mltool.runtime.shard_workers import Member, ShardWorkers

POLL_SECONDS = 0.25
POLLS_PER_ROLL_CALL = 8
PATIENCE_SECONDS = 30  # With no worker at all.


class Workers(Struct, frozen=True):
    size: int
    folder: str

    def part(self, size: int) -> "Workers":
        return replace(self, size=size)

    def remote(
        self, work: Callable[[Item], Result], listener: Listener, keep: bool, leads: bool
    ) -> Callable[[Item], Result]:
        sender, packing = Sender(), Packing(self.folder, keeps_cluster=leads)
        terms, packed = self.terms(keep, leads), sender.pack(work, packing)

        def call(item: Item) -> Result:
            order = Sealed(terms, packed, own := sender.pack(item, packing))
            future = get_client().submit(perform, order, pure=False)
            try:
                return sender.result_of(awaited(future, listener))
            finally:
                future.release()
                discard(own)

        weakref.finalize(call, discard, packed)
        return call

    def shard_workers(
        self, make: Callable[[Item], Member], items: Sequence[Item], threads: int, listener: Listener
    ) -> AbstractContextManager[ShardWorkers[Member]]:
        from mltool.cluster.shard_workers import crew_on_workers

        return crew_on_workers(self, make, items, threads, listener)

    def terms(self, keep: bool = False, leads: bool = False) -> Terms:
        reply = Packing(self.folder, is_lasting=True) if keep else Packing()
        return Terms(mltool.__version__, self.folder, spill.cap(), reply, leads)


def discard(parcel: Parcel) -> None:
    if parcel.file:
        with suppress(OSError):
            os.unlink(parcel.file)


def awaited(future: Any, listener: Listener) -> Any:
    """Dask would wait for ever for a worker to come."""
    last_seen, is_done = time.monotonic(), Event()
    future.add_done_callback(lambda _: is_done.set())  # A time-out on `result` would break off its download.
    try:
        for polls in itertools.count(1):
            if is_done.wait(POLL_SECONDS):
                return future.result()
            if listener.is_cancelled():
                raise KeyboardInterrupt
            if polls % POLLS_PER_ROLL_CALL == 0 and future.client.nthreads():
                last_seen = time.monotonic()
            if time.monotonic() - last_seen > PATIENCE_SECONDS:
                raise MltoolError(f"the cluster has had no worker for {PATIENCE_SECONDS} s")
    except KilledWorker:
        raise MltoolError("the same work killed several workers. Give them more memory, or lower --memory.") from None
    except (CancelledError, OSError):
        raise MltoolError("lost the connection to the scheduler") from None
