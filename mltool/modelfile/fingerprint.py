"""A small sketch of the training rows, by which `evaluate` notices that it is shown them again."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from mltool.core.arrays import Floats, Hashes, Ints, run_starts, sorted_distinct
from mltool.core.errors import require
from mltool.interfaces.dataset import Categories, Column, Numbers
from mltool.kernels.hashing import fold_in, fold_in_floats, fold_in_runs
from mltool.tables.cells.categories import PooledCategories
from mltool.validation.independence.values import value_codes

KEPT = 2048
MOST_MARKS = 1 << 23
FEWEST_COPIED = 20


def row_hashes(columns: list[Column], y: Floats) -> Hashes:
    """Of typed values, so the same row matches from CSV or Parquet, in any spelling."""
    hashes = np.zeros(len(y), np.uint64)
    for column in (*columns, Numbers("", y)):
        if isinstance(column, Numbers):
            fold_in_floats(hashes, np.ascontiguousarray(column.values, np.float64).view(np.uint64))
        elif isinstance(column, Categories):
            fold_in(hashes, column.codes.astype(np.uint64))
            if isinstance(column, PooledCategories):
                fold_in(hashes, column.rare_hashes.astype(np.uint64))
        else:
            fold_in_runs(hashes, column.ids.view(np.uint8), column.starts * 4)
    return hashes


def _distinct(hashes: Hashes) -> tuple[Hashes, Ints]:
    """In order, with the number of rows that have each."""
    ordered = np.sort(hashes)
    starts = run_starts(ordered)
    return ordered[starts], np.diff(starts, append=len(ordered))


def _copies(counts: Ints) -> int:
    """How many times the table holds its rows, as when a file was appended twice.

    Repeats by chance follow a mixture of Poisson distributions, in which no count stands far above both neighbours.
    """
    having = np.bincount(counts, minlength=2).astype(np.float64)
    times = np.arange(2, len(having))
    fewer, exactly, more = having[1:-1], having[2:], np.append(having, 0)[3:]
    stands_out = times * exactly**2 > 4 * (times + 1) * (fewer + 3) * (more + 3)
    found = times[stands_out & (exactly >= FEWEST_COPIED) & (times * exactly >= counts.sum() / 10)]
    return int(found[0]) if len(found) else 1


class BloomFilter(Struct, frozen=True):
    """A slot for each training row, set if one of them hashes to it (Bloom, 1970). A fresh row finds a set slot
    about 63% of the time, so a hundred rows give an overlap away however large the training table was."""

    slots: int
    bits: Hashes  # Of the first slots.

    def __post_init__(self) -> None:
        is_sound = self.bits.ndim == 1 and 0 < 64 * len(self.bits) <= self.slots < 2**63
        require(is_sound, "its fingerprint does not match its size")

    @classmethod
    def of(cls, distinct: Hashes, slots_each: int = 1) -> "BloomFilter":
        is_set = np.zeros(max(slots_each * len(distinct) // 64, 1) * 64, bool)
        is_set[distinct % np.uint64(len(is_set))] = True
        return cls(len(is_set), np.packbits(is_set[:MOST_MARKS]).view(np.uint64))

    def share_seen(self, distinct: Hashes, chance: "_Chance | None" = None) -> float:
        """About what share of these were marked. `chance` is for rows that may repeat training's by accident."""
        chance = chance or _Chance(twin_share=0, trained=self.slots, repeats=0)
        is_set, slots = np.unpackbits(self.bits.view(np.uint8)), distinct % np.uint64(self.slots)
        found = is_set[slots[slots < len(is_set)]]
        return chance.exceeded_by(int(found.sum()), len(found), float(is_set.mean()))


class Fingerprint(Struct, frozen=True):
    smallest: Hashes  # Any table's rows that hash this low are a fair sample of that table.
    twin_share: float  # How often a training row has a duplicate by chance, and so how often a fresh row will.
    marks: BloomFilter | None = None  # For a table so small beside the training one that its sample is empty.
    distinct: int | None = None  # Format 1 lacks it.

    @classmethod
    def of(cls, hashes: Hashes) -> "Fingerprint":
        distinct, counts = _distinct(hashes)
        twin_share = float(counts[counts > _copies(counts)].sum() / len(hashes))
        return cls(
            distinct[:KEPT], twin_share, BloomFilter.of(distinct) if len(distinct) > KEPT else None, len(distinct)
        )

    @property
    def distinct_rows(self) -> int:
        """How many different rows trained the model. For format 1 it may be up to 63 too few."""
        return self.distinct or (self.marks.slots if self.marks else len(self.smallest))

    def share_seen(self, hashes: Hashes) -> float:
        """About what share of these rows trained the model; 0 if chance would explain the matches."""
        if not len(hashes):
            return 0.0
        distinct, counts = _distinct(hashes)
        is_match = np.zeros(len(distinct), bool)
        sampled = int(distinct.searchsorted(self.smallest[-1], "right")) if self.marks else len(distinct)
        is_match[:sampled] = np.isin(distinct[:sampled], self.smallest, assume_unique=True)
        repeats = np.maximum(counts / _copies(counts) - 1, 0)
        twin_share = self.twin_share
        if self.distinct is None:  # In format 1 all new categories hash alike, so a repeat may be one more new row.
            twin_share = min(1.0, twin_share * (1 + repeats[~is_match].sum() / len(distinct)))
        chance = _Chance(twin_share, self.distinct_rows, float(repeats.sum()))
        share = chance.exceeded_by(int(is_match.sum()), sampled, 0)
        return share or (self.marks.share_seen(distinct, chance) if self.marks else 0.0)


class _Chance(NamedTuple):
    """How often independent rows would equal a training row."""

    twin_share: float
    trained: int  # The distinct rows from which that was estimated.
    repeats: float  # Among the new rows.

    def exceeded_by(self, matches: int, rows: int, luck: float) -> float:
        """The share of rows that were seen, given how often one that was not matches by `luck`; 0 if it may be none."""
        chance, relative_size = luck + (1 - luck) * self.twin_share, rows / max(self.trained, 1)
        variance = rows * (1 - chance) * (chance + 2 * relative_size * self.twin_share)
        # A small training table may have had no twins by accident, the more so if these rows have many.
        slack = 2 + 0.01 * rows + min(8 * relative_size, 4 + self.repeats)
        limit = rows * chance + 4 * abs(variance) ** 0.5 + (1 - luck) * slack
        return (matches / rows - luck) / (1 - luck) if matches > limit else 0.0


def entity_hashes(columns: Sequence[Column]) -> Hashes:
    """A hash for each different entity in some columns from `probe_column`."""
    return sorted_distinct(row_hashes(list(columns), np.zeros(len(value_codes(columns[0])))))
