"""The interface of an itemset miner, and the baskets in the form that it takes."""

from collections.abc import Callable, Set
from math import comb
from typing import ClassVar

import numpy as np
from msgspec import Struct

from mltool.algorithms.rules.itemsets import Itemsets, Tree
from mltool.core.arrays import Codes, Ints, blocks, starts_of
from mltool.core.errors import DataError
from mltool.interfaces.algorithm import Algorithm
from mltool.interfaces.baskets import Baskets, ItemSets
from mltool.kernels.itemsets import arrange, count_sizes, transpose
from mltool.runtime.parallel import interruptible
from mltool.runtime.run import Run

MAX_ITEMSETS = 20_000_000
LONGEST = MAX_ITEMSETS.bit_length()  # An itemset this long has too many subsets, so none is longer.
TASKS = 64


class TooMany(DataError):
    """Thresholds so low that the results pass a limit."""


def inverted(sets: ItemSets, width: int, order: Ints | None = None) -> ItemSets:
    """For each id, the sets that hold it: their numbers, or their places in `order`."""
    return ItemSets(*transpose(*sets, np.arange(sets.size) if order is None else order, width))


class Catalogue:
    """Each item's baskets, from which a search at any support starts."""

    def __init__(self, baskets: Baskets) -> None:
        self.baskets = baskets.contents.size
        self.holders = inverted(baskets.contents, len(baskets.items))
        self.counts = np.diff(self.holders.starts)

    def search(self, min_count: int, max_length: int | None = None, limit: int | None = None) -> "Search":
        members = np.argsort(-self.counts, kind="stable")[: np.count_nonzero(self.counts >= min_count)]
        contents = inverted(self.holders, self.baskets, members)
        return Search(
            contents,
            inverted(contents, len(members)),
            members.astype(np.int32),
            self.counts[members].astype(np.int32),
            min_count,
            min(max_length or LONGEST, LONGEST),
            limit or MAX_ITEMSETS,
        )


class Search(Struct, frozen=True):
    """What to look for, and where. Only frequent items are left, numbered from the commonest."""

    contents: ItemSets  # Each basket's items, in rising order.
    holders: ItemSets  # Each item's baskets.
    members: Codes
    counts: Codes
    min_count: int
    max_length: int
    limit: int

    @property
    def arrays(self) -> tuple[tuple[Ints, Codes, Codes, Codes], tuple[Ints, Codes]]:
        """The baskets and holders of kernels/projections.py."""
        starts, ids = self.contents
        return (starts, ids, np.arange(len(self.members), dtype=np.int32), self.counts), (*self.holders,)

    def check(self, itemsets: int) -> None:
        if itemsets > self.limit:
            raise TooMany(
                f"the itemsets in {self.min_count:,} or more of the {self.contents.size:,} baskets are past the limit "
                f"of {self.limit:,}. Raise --min-support or --min-count, or set a --max-length such as 3."
            )


class Miner(Algorithm, frozen=True):
    """An algorithm that `rules` runs."""

    tasks: ClassVar[Set[str]] = frozenset({"rules"})
    example = "mltool rules baskets.csv --min-support 1% -o rules.csv"

    def mine(self, search: Search, run: Run) -> Tree:
        """Every itemset that the search asks for. It calls `search.check` as they pile up."""
        raise NotImplementedError

    def itemsets(self, search: Search, run: Run) -> Itemsets:
        if search.min_count == 1:  # Every subset of the longest basket is frequent.
            longest = int(np.diff(search.contents.starts).max(initial=0))
            search.check(sum(comb(longest, size + 1) for size in range(search.max_length)))
        run = run.for_cells(len(search.contents.ids))
        return Itemsets(interruptible(lambda: self.mine(search, run)), search.members)


def depth_first(kernel: Callable[..., Ints], search: Search, run: Run) -> Tree:
    """Run a kernel that finds the itemsets of a range of rarest items, and put them in level order."""
    width, arrays, room = len(search.members), search.arrays, np.array([search.limit])
    parts, sizes, found = blocks(width, width // TASKS + 1), np.zeros(LONGEST + 1, np.int64), []
    for part in run.map(
        lambda one: kernel(*arrays, one.start, one.stop, search.min_count, search.max_length, room), parts
    ):
        found.append(part)
        count_sizes(part, sizes)
        search.check(int(sizes.sum()))
        run.advance(1 / len(parts))
    sizes[0] = 1
    ends = starts_of(sizes)
    parents, items, counts = np.zeros((3, ends[-1]), np.int32)
    ends[0], counts[0] = 1, search.contents.size
    while found:
        arrange(found.pop(0), ends, parents, items, counts)
    return Tree.of(parents, items, counts)
