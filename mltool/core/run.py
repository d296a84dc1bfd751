"""What a job needs besides its data: a seed, a thread budget, and someone to tell."""

import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from mltool.core.listener import Listener
from mltool.core.parallel import Item, Result, ordered_map


class Run(Struct, frozen=True):
    seed: int = 0
    threads: int = 1
    listener: Listener = field(default_factory=Listener)
    share: float = 1.0  # How much of the progress bar this part of the job fills.

    def child(self, key: object, share: float = 1.0) -> "Run":
        """A run whose seed depends only on this seed and the key, so the order of work never matters."""
        seed = zlib.crc32(f"{self.seed}/{key}".encode())
        return replace(self, seed=seed, share=self.share * share)

    def random(self) -> "np.random.Generator":
        return np.random.default_rng(self.seed)

    def advance(self, fraction: float) -> None:
        """Report progress. Long loops call this, which is also where an interrupted job's threads stop."""
        if self.listener.cancelled:
            raise KeyboardInterrupt
        self.listener.advance(fraction * self.share)

    def for_cells(self, cells_per_item: int) -> "Run":
        """This run, on one thread if its items are too small to be worth handing over."""
        return self if cells_per_item >= 50_000 else replace(self, threads=1)

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        return ordered_map(work, items, self.threads)

    def each(self, work: Callable[[Item, "Run"], Result], items: Sequence[Item]) -> list[Result]:
        """Run whole sub-jobs side by side, each with its own seed and its part of the threads."""
        threads = max(1, self.threads // len(items))
        runs = [replace(self.child(index, 1 / len(items)), threads=threads) for index in range(len(items))]
        return list(self.map(lambda index: work(items[index], runs[index]), range(len(items))))
