"""Submitting tasks to a Dask cluster. Tasks keep no state, so Dask can run one again if its worker dies."""

import weakref
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from distributed import get_client
from msgspec import Struct
from msgspec.structs import replace

import mltool
from mltool.cluster.futures import delete_file_of, wait_for
from mltool.cluster.payloads import PackOptions
from mltool.cluster.shard_workers import workers_on_cluster
from mltool.cluster.tasks import RemoteCall, TaskSender, TaskSettings, run_task
from mltool.runtime import spill
from mltool.runtime.listener import Listener
from mltool.runtime.parallel import Item, Result
from mltool.runtime.shard_workers import ShardState, ShardWorkers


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
        return workers_on_cluster(
            make, items, size=self.size, settings=self.task_settings(), threads=threads, listener=listener
        )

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
