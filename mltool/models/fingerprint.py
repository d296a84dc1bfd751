"""A small sketch of the training rows, by which `evaluate` notices that it is shown them again."""

import numpy as np
from msgspec import Struct

from mltool.core.arrays import Floats, Hashes
from mltool.core.dataset import Categories, Column, Numbers
from mltool.core.errors import require
from mltool.kernels.hashing import fold_in, fold_in_floats, fold_in_runs

KEPT = 2048
MOST_MARKS = 1 << 23


def row_hashes(columns: list[Column], y: Floats) -> Hashes:
    """Of typed values, so the same row matches from CSV or Parquet, in any spelling."""
    hashes = np.zeros(len(y), np.uint64)
    for column in (*columns, Numbers("", y)):
        if isinstance(column, Numbers):
            fold_in_floats(hashes, np.ascontiguousarray(column.values, np.float64).view(np.uint64))
        elif isinstance(column, Categories):
            fold_in(hashes, column.codes.astype(np.uint64))
        else:
            fold_in_runs(hashes, column.ids.view(np.uint8), column.starts * 4)
    return hashes


def _distinct(hashes: Hashes) -> tuple[Hashes, int]:
    """In order, with the number of rows that have no twin."""
    ordered = np.sort(hashes)
    is_first = np.concatenate([[True], ordered[1:] != ordered[:-1], [True]])
    return ordered[is_first[:-1][: len(ordered)]], int((is_first[:-1] & is_first[1:]).sum())


class Marks(Struct, frozen=True):
    """A slot for each training row, set if one of them hashes to it (Bloom, 1970). A fresh row finds a set slot
    about 63% of the time, so a hundred rows give an overlap away however large the training table was."""

    slots: int
    bits: Hashes  # Of the first slots.

    def __post_init__(self) -> None:
        is_sound = self.bits.ndim == 1 and 0 < 64 * len(self.bits) <= self.slots < 2**63
        require(is_sound, "its fingerprint does not match its size")

    @classmethod
    def of(cls, distinct: Hashes) -> "Marks":
        is_set = np.zeros(len(distinct) // 64 * 64, bool)
        is_set[distinct % np.uint64(len(is_set))] = True
        return cls(len(is_set), np.packbits(is_set[:MOST_MARKS]).view(np.uint64))

    def share_seen(self, hashes: Hashes, twin_share: float) -> float:
        is_set, slots = np.unpackbits(self.bits.view(np.uint8)), _distinct(hashes)[0] % np.uint64(self.slots)
        found = is_set[slots[slots < len(is_set)]]
        return _beyond_chance(int(found.sum()), len(found), float(is_set.mean()), twin_share)


class Fingerprint(Struct, frozen=True):
    smallest: Hashes  # Any table's rows that hash this low are a fair sample of that table.
    twin_share: float  # How often a training row has a duplicate, and so how often a fresh row will.
    marks: Marks | None = None  # For a table so small beside the training one that its sample is empty.

    @classmethod
    def of(cls, hashes: Hashes) -> "Fingerprint":
        distinct, alone = _distinct(hashes)
        return cls(distinct[:KEPT], 1 - alone / len(hashes), Marks.of(distinct) if len(distinct) > KEPT else None)

    def share_seen(self, hashes: Hashes) -> float:
        """About what share of these rows trained the model; 0 if duplicates would explain the matches."""
        sample = _distinct(hashes[hashes <= self.smallest[-1]] if len(self.smallest) == KEPT else hashes)[0]
        matches = len(set(sample.tolist()).intersection(self.smallest.tolist()))
        share = _beyond_chance(matches, len(sample), 0, self.twin_share)
        return share or (self.marks.share_seen(hashes, self.twin_share) if self.marks else 0.0)


def _beyond_chance(matches: int, rows: int, luck: float, twin_share: float) -> float:
    """The share of rows that were seen, given how often one that was not matches by `luck`."""
    chance = luck + (1 - luck) * twin_share
    limit = rows * chance + 4 * abs(rows * chance * (1 - chance)) ** 0.5 + (1 - luck) * (2 + 0.01 * rows)
    return (matches / rows - luck) / (1 - luck) if matches > limit else 0.0
