"""What a job needs besides its data: a seed, threads, machines, memory, a deadline, a goal and a listener."""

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
from mltool.runtime.memory import room_within
from mltool.runtime.parallel import Item, Result, ordered_map, shares
from mltool.runtime.shard_workers import Member, ShardWorkers, workers_on_threads

LOTS_PER_LANE = 4  # A task for each small item would cost more than the item.
ROW_BYTES = 72  # Of the temporaries of a step that works on one whole column, such as dealing folds.


class Goal(Struct, frozen=True):
    """What choices made on held-out rows optimise. With no metric, that is the log loss or the squared error."""

    metric: str | None = None
    positive: int | None = None
    transform: Literal["log", "log1p"] | None = None  # How the dataset's target was made from the user's.
    loss: RegressionLoss | None = None  # What the model is fitted to.


class Cluster(Protocol):
    """Other machines, as `mltool.cluster` provides them. `Run` says what the methods mean."""

    @property
    def size(self) -> int: ...

    def part(self, size: int) -> "Cluster": ...

    def remote(
        self, work: Callable[[Item], Result], listener: Listener, keep: bool, leads: bool
    ) -> Callable[[Item], Result]: ...

    def shard_workers(
        self, make: Callable[[Item], Member], items: Sequence[Item], threads: int, listener: Listener
    ) -> AbstractContextManager[ShardWorkers[Member]]: ...


class Run(Struct, frozen=True):
    seed: int = 0
    threads: int = 1
    listener: Listener = field(default_factory=Listener)
    share: float = 1.0  # How much of the progress bar this part of the job fills.
    deadline: float = math.inf  # By `time.monotonic`.
    goal: Goal = Goal()
    hopeless_seconds: float = 1800  # A fit that is expected to take longer is refused.
    memory: int = 1 << 62  # The cap, in bytes.
    fits: int = 1  # How many fits like this one the job makes, which all count towards that.
    cluster: Cluster | None = None  # With one, `threads` and `memory` are each machine's.

    def child(self, key: object, share: float = 1.0) -> "Run":
        """A run whose seed depends only on this seed and the key, so the order of work never matters."""
        seed = zlib.crc32(f"{self.seed}/{key}".encode())
        return replace(self, seed=seed, share=self.share * share)

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    @property
    def is_late(self) -> bool:
        """A loop that improves a model stops here, and keeps what it has."""
        return self.seconds_left <= 0

    def within(self, part: float) -> "Run":
        """This run, with only a part of the time that is left."""
        return replace(self, deadline=time.monotonic() + part * self.seconds_left)

    def muted(self) -> "Run":
        return replace(self, listener=Muted(self.listener))

    def random(self) -> "np.random.Generator":
        return np.random.default_rng(self.seed)

    def advance(self, fraction: float) -> None:
        """Report progress. Long loops call this, which is also where an interrupted job's threads stop."""
        if self.listener.is_cancelled():
            raise KeyboardInterrupt
        self.listener.advance(fraction * self.share)

    @property
    def machines(self) -> int:
        return self.cluster.size if self.cluster else 1

    @property
    def lanes(self) -> int:
        """The threads of all the machines."""
        return self.machines * self.threads

    def alone(self) -> "Run":
        return replace(self, threads=1, cluster=None)

    def among(self, jobs: int) -> "Run":
        """This run, with the threads and the machines of one of so many jobs that run side by side."""
        cluster = self.cluster.part(self.machines // jobs) if self.cluster and self.machines >= 2 * jobs else None
        return replace(self, threads=max(1, min(self.threads, self.lanes // jobs)), cluster=cluster)

    def for_cells(self, cells_per_item: int) -> "Run":
        """This run, on one thread if its items are too small to be worth handing over, or on as many as have room."""
        return self.for_bytes(ROW_BYTES * cells_per_item) if cells_per_item >= 50_000 else self.alone()

    def for_bytes(self, bytes_per_thread: int) -> "Run":
        """This run, on no more threads than fit in half of its memory."""
        return replace(self, threads=max(1, min(self.threads, room_within(self.memory) // (2 * bytes_per_thread))))

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """On this machine's threads. Only here may work write to what it captures; the methods below may copy it."""
        return ordered_map(spill.trimming(work), items, self.threads)

    def remote(
        self, work: Callable[[Item], Result], keep: bool = False, leads: bool = False
    ) -> Callable[[Item], Result]:
        """The same function, which with a cluster runs on some worker.

        With `keep`, the arrays of a result stay on the shared storage, and come back mapped and read-only.
        Only work that `leads` finds the cluster in the runs that it has captured.
        """
        return self.cluster.remote(work, self.listener, keep, leads) if self.cluster else work

    def lead(self, job: Callable[[], Result], keep: bool = False) -> Result:
        """A whole job, which with a cluster is run from a worker, so that its table never comes here."""
        return self.remote(lambda _: job(), keep, leads=True)(None)

    def spread(self, work: Callable[[Item], Result], items: Sequence[Item], keep: bool = False) -> Iterator[Result]:
        """`map`, over all the machines."""
        if not self.cluster or len(items) < 2:
            return self.map(work, items)
        lots = self._in_lots(lambda lot: list(map(spill.trimming(work), lot)), items, LOTS_PER_LANE, keep)
        return itertools.chain.from_iterable(lots)

    def total(self, work: Callable[[Item], Array], items: Sequence[Item]) -> Array:
        """The sum of the results. On one machine they are added in order, whatever the threads."""
        if not self.cluster or len(items) < 2:
            return reduce(np.add, self.map(work, items))
        return reduce(np.add, self._in_lots(lambda lot: Run().total(work, lot), items, 1, keep=False))

    def _in_lots(
        self, work: Callable[[Sequence[Item]], Result], items: Sequence[Item], per_lane: int, keep: bool
    ) -> Iterator[Result]:
        return ordered_map(self.remote(work, keep), shares(items, per_lane * self.lanes), self.lanes)

    def shard_workers(
        self, make: Callable[[Item], Member], items: Sequence[Item]
    ) -> AbstractContextManager[ShardWorkers[Member]]:
        """A member for each item, on all the machines."""
        if not self.cluster or len(items) < 2:
            return workers_on_threads(make, items, self.threads)
        return self.cluster.shard_workers(make, items, self.threads, self.listener)

    def jobs(self, work: Callable[[Item, "Run"], Result], items: Sequence[Item], most: int) -> Iterator[Result]:
        """Whole sub-jobs, at `most` so many at a time, each with its part of the threads and the machines."""
        if (count := min(most, len(items))) < 2:
            return (work(item, self) for item in items)
        shared = self.among(count)
        return ordered_map(self.remote(lambda item: work(item, shared), leads=bool(shared.cluster)), items, count)

    def each(self, work: Callable[[Item, "Run"], Result], items: Sequence[Item]) -> list[Result]:
        """Run whole sub-jobs side by side, each with its own seed and its part of the threads and the time."""
        lanes = self.machines if spill.is_open() else self.lanes  # Short of memory, each has a machine in its turn.

        def start(index: int, shared: Run) -> Result:
            waves = -(-len(items) // lanes) - index // lanes
            return work(items[index], shared.child(index, 1 / len(items)).within(1 / waves))

        return list(self.jobs(start, range(len(items)), lanes))
