"""What a job needs besides its data: a seed, threads, a cluster, a memory cap, a deadline, a goal and a listener."""

import itertools
import math
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import reduce
from typing import Literal, Protocol

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from mltool.core.arrays import Array
from mltool.core.loss import RegressionLoss
from mltool.runtime import spill
from mltool.runtime.listener import Listener, Muted
from mltool.runtime.memory import usable_bytes
from mltool.runtime.parallel import Item, Result, ordered_map, split_evenly
from mltool.runtime.shard_workers import ShardState, ShardWorkers, workers_on_threads

CHUNKS_PER_THREAD = 4  # A task for each small item would cost more than the item.
ROW_BYTES = 72  # Of the temporaries of a step that works on one whole column, such as assigning folds.


class Goal(Struct, frozen=True):
    """The validation metric that early stopping, hyperparameter selection and ensemble selection optimise.

    With no `metric`, it is the log loss or the squared error.
    """

    metric: str | None = None
    positive: int | None = None  # The index of the positive class.
    transform: Literal["log", "log1p"] | None = None  # How the dataset's target was made from the user's.
    loss: RegressionLoss | None = None  # What the model is fitted to.


class ComputeCluster(Protocol):
    """Other machines, as `mltool.cluster` provides them. The methods of `Run` say what these mean."""

    @property
    def size(self) -> int: ...

    def part(self, size: int) -> "ComputeCluster": ...

    def remote(
        self, work: Callable[[Item], Result], listener: Listener, *, keep: bool, submits_tasks: bool
    ) -> Callable[[Item], Result]: ...

    def shard_workers(
        self, make: Callable[[Item], ShardState], items: Sequence[Item], threads: int, listener: Listener
    ) -> AbstractContextManager[ShardWorkers[ShardState]]: ...


class Run(Struct, frozen=True):
    """The resources of a job, or of a part of one. It is immutable: a part gets a changed copy."""

    seed: int = 0
    threads: int = 1
    listener: Listener = field(default_factory=Listener)
    share: float = 1.0  # How much of the progress bar this part of the job fills.
    deadline: float = math.inf  # By `time.monotonic`.
    goal: Goal = Goal()
    exportable: Literal["onnx", "sql"] | None = None  # A format that whatever is selected must export to.
    max_fit_seconds: float = 1800  # A fit that is expected to take longer is refused.
    memory: int = 1 << 62  # The cap, in bytes.
    fits: int = 1  # How many fits like this one the job makes, which all count towards that time.
    cluster: ComputeCluster | None = None  # With one, `threads` and `memory` are each machine's.
    # Bound for the job's duration, so that the functions of `spill` find it where no run is at hand.
    spill_store: spill.SpillStore = field(default_factory=spill.SpillStore)

    def child(self, key: object, share: float = 1.0) -> "Run":
        """A run for a part of the job, which fills `share` of this one's progress.

        Its seed depends only on this seed and the key, so the order of work never matters.
        """
        seed = zlib.crc32(f"{self.seed}/{key}".encode())
        return replace(self, seed=seed, share=self.share * share)

    @property
    def seconds_left(self) -> float:
        """The time until the deadline."""
        return self.deadline - time.monotonic()

    @property
    def is_past_deadline(self) -> bool:
        """Whether the deadline has passed. A loop that improves a model then stops, and keeps what it has."""
        return self.seconds_left <= 0

    def within(self, fraction: float) -> "Run":
        """This run, with only a fraction of the time that is left."""
        return replace(self, deadline=time.monotonic() + fraction * self.seconds_left)

    def muted(self) -> "Run":
        """This run, with its warnings and notes dropped."""
        return replace(self, listener=Muted(self.listener))

    def random(self) -> "np.random.Generator":
        """A new generator from the seed, so every call gives the same sequence."""
        return np.random.default_rng(self.seed)

    def advance(self, fraction: float) -> None:
        """Report progress. Long loops call this, which is also where an interrupted job's threads stop."""
        if self.listener.is_cancelled():
            raise KeyboardInterrupt
        self.listener.advance(fraction * self.share)

    @property
    def machines(self) -> int:
        """The number of the cluster's workers, or 1 with no cluster."""
        return self.cluster.size if self.cluster else 1

    @property
    def total_threads(self) -> int:
        """The number of threads on all the machines together."""
        return self.machines * self.threads

    def single_threaded(self) -> "Run":
        """This run, on one thread of this machine."""
        return replace(self, threads=1, cluster=None)

    def split_among(self, jobs: int) -> "Run":
        """This run, with the threads and the machines of one of so many jobs that run side by side."""
        cluster = self.cluster.part(self.machines // jobs) if self.cluster and self.machines >= 2 * jobs else None
        return replace(self, threads=max(1, min(self.threads, self.total_threads // jobs)), cluster=cluster)

    def for_cells(self, cells_per_item: int) -> "Run":
        """This run, on one thread if its items are too small to repay threads, or else on as many as fit in memory."""
        return self.for_bytes(ROW_BYTES * cells_per_item) if cells_per_item >= 50_000 else self.single_threaded()

    def for_bytes(self, bytes_per_thread: int) -> "Run":
        """This run, on no more threads than fit in half of its memory."""
        return replace(self, threads=max(1, min(self.threads, usable_bytes(self.memory) // (2 * bytes_per_thread))))

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """As `map`, on this machine's threads.

        Only here may the work write to what it captures. The methods below may run a copy of it on a cluster.
        """
        return ordered_map(spill.trimming(work), items, self.threads)

    def remote(
        self, work: Callable[[Item], Result], keep: bool = False, submits_tasks: bool = False
    ) -> Callable[[Item], Result]:
        """The same function, which with a cluster runs on some worker.

        With `keep`, the arrays of a result stay on the shared storage, and come back mapped and read-only. Only work
        that `submits_tasks` of its own finds the cluster in the runs that it has captured.
        """
        return (
            self.cluster.remote(work, self.listener, keep=keep, submits_tasks=submits_tasks) if self.cluster else work
        )

    def delegate(self, job: Callable[[], Result], keep: bool = False) -> Result:
        """Run a whole job and return its result. With a cluster it runs on a worker, so its table never comes here."""
        return self.remote(lambda _: job(), keep, submits_tasks=True)(None)

    def distributed_map(
        self, work: Callable[[Item], Result], items: Sequence[Item], keep: bool = False
    ) -> Iterator[Result]:
        """As `map`, on all the machines."""
        if not self.cluster or len(items) < 2:
            return self.map(work, items)
        chunks = self._map_chunks(
            lambda chunk: list(map(spill.trimming(work), chunk)), items, chunks_per_thread=CHUNKS_PER_THREAD, keep=keep
        )
        return itertools.chain.from_iterable(chunks)

    def total(self, work: Callable[[Item], Array], items: Sequence[Item]) -> Array:
        """The sum of the results. On one machine they are added in order, whatever the threads."""
        if not self.cluster or len(items) < 2:
            return reduce(np.add, self.map(work, items))
        return reduce(
            np.add, self._map_chunks(lambda chunk: Run().total(work, chunk), items, chunks_per_thread=1, keep=False)
        )

    def _map_chunks(
        self, work: Callable[[Sequence[Item]], Result], items: Sequence[Item], chunks_per_thread: int, keep: bool
    ) -> Iterator[Result]:
        return ordered_map(
            self.remote(work, keep), split_evenly(items, chunks_per_thread * self.total_threads), self.total_threads
        )

    def shard_workers(
        self, make: Callable[[Item], ShardState], items: Sequence[Item]
    ) -> AbstractContextManager[ShardWorkers[ShardState]]:
        """Make a shard's state from each item, and yield workers that run steps on all the machines."""
        if not self.cluster or len(items) < 2:
            return workers_on_threads(make, items, self.threads)
        return self.cluster.shard_workers(make, items, self.threads, self.listener)

    def jobs(self, work: Callable[[Item, "Run"], Result], items: Sequence[Item], max_parallel: int) -> Iterator[Result]:
        """Run a sub-job for each item, `max_parallel` at a time, each with its part of the threads and the machines."""
        if (count := min(max_parallel, len(items))) < 2:
            return (work(item, self) for item in items)
        shared = self.split_among(count)
        return ordered_map(
            self.remote(lambda item: work(item, shared), submits_tasks=bool(shared.cluster)), items, count
        )

    def each(self, work: Callable[[Item, "Run"], Result], items: Sequence[Item]) -> list[Result]:
        """Run a sub-job for each item side by side, each with its own seed and its part of the threads and the time."""
        # Out of core, a machine has memory for one at a time.
        max_parallel = self.machines if spill.is_open() else self.total_threads

        def start(index: int, shared: Run) -> Result:
            rounds_left = -(-len(items) // max_parallel) - index // max_parallel
            return work(items[index], shared.child(index, 1 / len(items)).within(1 / rounds_left))

        return list(self.jobs(start, range(len(items)), max_parallel))
