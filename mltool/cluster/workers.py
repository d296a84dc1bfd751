"""Submitting tasks to a Dask cluster. Tasks keep no state, so Dask can run one again if its worker dies."""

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
from mltool.cluster.payloads import PackOptions, Payload
from mltool.cluster.tasks import RemoteCall, TaskSender, TaskSettings, run_task
from mltool.core.errors import MltoolError
from mltool.core.option_names import option
from mltool.runtime import spill
from mltool.runtime.listener import Listener
from mltool.runtime.parallel import Item, Result
from mltool.runtime.shard_workers import ShardState, ShardWorkers

POLL_SECONDS = 0.25
POLLS_PER_WORKER_CHECK = 8
NO_WORKER_SECONDS = 30  # With no worker at all.


class DaskCluster(Struct, frozen=True):
    """The `ComputeCluster` of a run that has the `scheduler` option."""

    size: int  # The number of workers.
    folder: str  # The job's own, which every machine has at this path.

    def part(self, size: int) -> "DaskCluster":
        return replace(self, size=size)

    def remote(
        self, work: Callable[[Item], Result], listener: Listener, *, keep: bool, submits_tasks: bool
    ) -> Callable[[Item], Result]:
        sender = TaskSender()
        options = PackOptions(self.folder, keeps_cluster=submits_tasks)
        settings = self.task_settings(keep=keep, submits_tasks=submits_tasks)
        work_payload = sender.pack(work, options)

        def call(item: Item) -> Result:
            item_payload = sender.pack(item, options)
            future = get_client().submit(run_task, RemoteCall(settings, work_payload, item_payload), pure=False)
            try:
                return sender.result_of(wait_for(future, listener))
            finally:
                future.release()
                delete_file_of(item_payload)

        weakref.finalize(call, delete_file_of, work_payload)
        return call

    def shard_workers(
        self, make: Callable[[Item], ShardState], items: Sequence[Item], threads: int, listener: Listener
    ) -> AbstractContextManager[ShardWorkers[ShardState]]:
        from mltool.cluster.shard_workers import workers_on_cluster

        return workers_on_cluster(self, make, items, threads=threads, listener=listener)

    def task_settings(self, *, keep: bool = False, submits_tasks: bool = False) -> TaskSettings:
        """The settings for a task of the calling job. `Run.remote` says what the arguments mean."""
        reply = PackOptions(self.folder, is_persistent=True) if keep else PackOptions()
        return TaskSettings(
            version=mltool.__version__,
            job=self.folder,
            spill_cap=spill.current_store().cap,
            reply_options=reply,
            submits_tasks=submits_tasks,
        )


def delete_file_of(payload: Payload) -> None:
    """Delete the payload's file in the shared folder, if it has one."""
    if payload.file:
        with suppress(OSError):
            os.unlink(payload.file)


def wait_for(future: Any, listener: Listener) -> Any:
    """The result of a future. It gives up on a cluster with no workers, for which Dask would wait for ever."""
    last_seen = time.monotonic()
    is_done = Event()
    future.add_done_callback(lambda _: is_done.set())  # A time-out on `result` would break off its download.
    try:
        for polls in itertools.count(1):
            if is_done.wait(POLL_SECONDS):
                return future.result()
            if listener.is_cancelled():
                raise KeyboardInterrupt
            if polls % POLLS_PER_WORKER_CHECK == 0 and future.client.nthreads():
                last_seen = time.monotonic()
            if time.monotonic() - last_seen > NO_WORKER_SECONDS:
                raise MltoolError(f"the cluster has had no worker for {NO_WORKER_SECONDS} s")
    except KilledWorker:
        raise MltoolError(
            f"the same work killed several workers. Give them more memory, or lower {option('memory')}."
        ) from None
    except (CancelledError, OSError):
        raise MltoolError("lost the connection to the scheduler") from None
