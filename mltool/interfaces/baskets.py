"""Transactions, as sets of items."""

from typing import NamedTuple

import numpy as np

from mltool.core.arrays import Codes, Ints, starts_of


class ItemSets(NamedTuple):
    """Sets of item ids in compressed sparse row form: set `i` is `ids[starts[i] : starts[i + 1]]`."""

    starts: Ints
    ids: Codes

    @classmethod
    def joined(cls, parts: "list[ItemSets]") -> "ItemSets":
        """The sets of all the parts, in order."""
        sizes = np.concatenate([np.diff(part.starts) for part in parts])
        return cls(starts_of(sizes), np.concatenate([part.ids for part in parts]))

    @property
    def size(self) -> int:
        """The number of sets."""
        return len(self.starts) - 1

    def first(self) -> Codes:
        """The ids of the first set, without missing values."""
        ids = self.ids[: self.starts[1]]
        return ids[ids >= 0]

    def recoded(self, codes: Codes) -> "ItemSets":
        """The sets with each id replaced by its code. Negative ids, and those with a negative code, are left out."""
        ids = np.append(codes, np.int32(-1))[self.ids]
        dropped = np.flatnonzero(ids < 0)
        return ItemSets(self.starts - np.searchsorted(dropped, self.starts), np.delete(ids, dropped))


class Baskets(NamedTuple):
    """Transactions, with the name of each item id."""

    items: list[str]
    contents: ItemSets  # An item may be listed twice, and -1 is a missing value.
