"""What a job needs besides its data: a seed, threads, memory, a deadline, a goal, and someone to tell."""

import math
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from mltool.core import spool
from mltool.core.listener import Listener, Muted
from mltool.core.memory import room_within
from mltool.core.parallel import Item, Result, ordered_map

ROW_BYTES = 72  # Of the temporaries of a step that works on one whole column, such as dealing folds.


class Goal(Struct, frozen=True):
    """What choices made on held-out rows optimise. With no metric, that is the log loss or the squared error."""

    metric: str | None = None
    positive: int | None = None
    transform: Literal["log", "log1p"] | None = None  # How the dataset's target was made from the user's.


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

    def for_cells(self, cells_per_item: int) -> "Run":
        """This run, on one thread if its items are too small to be worth handing over, or on as many as have room."""
        return self.for_bytes(ROW_BYTES * cells_per_item) if cells_per_item >= 50_000 else replace(self, threads=1)

    def for_bytes(self, bytes_per_thread: int) -> "Run":
        """This run, on no more threads than fit in half of its memory."""
        return replace(self, threads=max(1, min(self.threads, room_within(self.memory) // (2 * bytes_per_thread))))

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        return ordered_map(spool.trimming(work), items, self.threads)

    def each(self, work: Callable[[Item, "Run"], Result], items: Sequence[Item]) -> list[Result]:
        """Run whole sub-jobs side by side, each with its own seed and its part of the threads and the time."""
        lanes = 1 if spool.is_open() else self.threads  # Short of memory, each has all the threads in its turn.
        shared = replace(self, threads=max(1, self.threads // min(lanes, len(items))))

        def start(index: int) -> Result:
            waves = -(-len(items) // lanes) - index // lanes
            return work(items[index], shared.child(index, 1 / len(items)).within(1 / waves))

        return list(ordered_map(start, range(len(items)), lanes))
