"""The interface of an itemset miner, and the baskets in the form that it takes."""

from collections.abc import Callable, Set
from math import comb
from typing import ClassVar

import numpy as np
from msgspec import Struct

from mltool.algorithms.rules.itemsets import FrequentItemsets, ItemsetTree
from mltool.core.arrays import Codes, Ints, blocks, starts_of
from mltool.core.errors import DataError
from mltool.core.option_names import option
from mltool.interfaces.algorithm import Algorithm
from mltool.interfaces.baskets import Baskets, ItemSets
from mltool.kernels.itemsets import arrange, count_sizes, transpose
from mltool.runtime.parallel import interruptible
from mltool.runtime.run import Run

MAX_ITEMSETS = 20_000_000
MAX_LENGTH = MAX_ITEMSETS.bit_length()  # An itemset this long has too many subsets, so none is longer.
TASKS = 64


class TooManyResults(DataError):
    """The error for thresholds so low that the itemsets or rules pass a limit."""


def inverted_index(sets: ItemSets, width: int, order: Ints | None = None) -> ItemSets:
    """The inverted index: for each id, the sets that hold it, by their numbers or by their positions in `order`."""
    return ItemSets(*transpose(*sets, np.arange(sets.size) if order is None else order, width))


class VerticalBaskets:
    """The baskets in vertical layout, which lists each item's baskets. Mining at any support starts from it."""

    def __init__(self, baskets: Baskets) -> None:
        self.baskets = baskets.contents.size
        self.contents = baskets.contents
        self.holders = inverted_index(baskets.contents, len(baskets.items))
        self.counts = np.diff(self.holders.starts)

    def search(self, min_count: int, max_length: int | None = None, limit: int | None = None) -> "MiningProblem":
        """The mining problem at this minimum support count."""
        members = np.argsort(-self.counts, kind="stable")[: np.count_nonzero(self.counts >= min_count)]
        contents = inverted_index(self.holders, self.baskets, members)
        return MiningProblem(
            contents=contents,
            holders=inverted_index(contents, len(members)),
            members=members.astype(np.int32),
            counts=self.counts[members].astype(np.int32),
            min_count=min_count,
            max_length=min(max_length or MAX_LENGTH, MAX_LENGTH),
            limit=limit or MAX_ITEMSETS,
        )


class MiningProblem(Struct, frozen=True):
    """The baskets to mine, and the thresholds. Only frequent items are left, numbered from the commonest."""

    contents: ItemSets  # Each basket's items, in rising order.
    holders: ItemSets  # Each item's baskets.
    members: Codes  # Each item's id in the original baskets.
    counts: Codes  # Each item's support count.
    min_count: int
    max_length: int
    limit: int  # The most itemsets that may be found.

    @property
    def arrays(self) -> tuple[tuple[Ints, Codes, Codes, Codes], tuple[Ints, Codes]]:
        """The baskets and holders of kernels/projections.py."""
        starts, ids = self.contents
        return (starts, ids, np.arange(len(self.members), dtype=np.int32), self.counts), (*self.holders,)

    def check(self, itemsets: int) -> None:
        """Stop with advice if this many itemsets are past the limit."""
        if itemsets > self.limit:
            raise TooManyResults(
                f"the itemsets in {self.min_count:,} or more of the {self.contents.size:,} baskets are past the limit "
                f"of {self.limit:,}. Raise {option('min_support')} or {option('min_count')}, "
                f"or set a {option('max_length')} such as 3."
            )


class Miner(Algorithm, frozen=True):
    """An algorithm that `rules` runs."""

    tasks: ClassVar[Set[str]] = frozenset({"rules"})

    def mine(self, problem: MiningProblem, run: Run) -> ItemsetTree:
        """Every frequent itemset. It calls `problem.check` as they accumulate."""
        raise NotImplementedError

    def itemsets(self, problem: MiningProblem, run: Run) -> FrequentItemsets:
        """Run `mine`, so that it can be interrupted, after refusing at once what is sure to pass the limit."""
        if problem.min_count == 1:  # Every subset of the longest basket is frequent.
            longest = int(np.diff(problem.contents.starts).max(initial=0))
            problem.check(sum(comb(longest, size + 1) for size in range(problem.max_length)))
        run = run.for_cells(len(problem.contents.ids))
        return FrequentItemsets(interruptible(lambda: self.mine(problem, run)), problem.members)


def depth_first(kernel: Callable[..., Ints], problem: MiningProblem, run: Run) -> ItemsetTree:
    """Run a kernel that finds the itemsets of a range of rarest items, and put them in level order."""
    width = len(problem.members)
    arrays = problem.arrays
    remaining = np.array([problem.limit])
    parts = blocks(width, width // TASKS + 1)
    sizes = np.zeros(MAX_LENGTH + 1, np.int64)
    found = []

    def mine_items(items: slice) -> Ints:
        return kernel(*arrays, items.start, items.stop, problem.min_count, problem.max_length, remaining)

    for part in run.map(mine_items, parts):
        found.append(part)
        count_sizes(part, sizes)
        problem.check(int(sizes.sum()))
        run.advance(1 / len(parts))
    sizes[0] = 1
    ends = starts_of(sizes)
    parents, items, counts = np.zeros((3, ends[-1]), np.int32)
    ends[0] = 1
    counts[0] = problem.contents.size
    while found:
        arrange(found.pop(0), ends, parents, items, counts)
    return ItemsetTree.of(parents, items, counts)
