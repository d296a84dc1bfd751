"""A small sketch of the training rows, by which `evaluate` notices that it is shown them again."""

import numpy as np
from msgspec import Struct

from mltool.core.arrays import Floats, Hashes
from mltool.core.dataset import Categories, Column, Numbers
from mltool.kernels.hashing import fold_in, fold_in_runs

KEPT = 2048


def row_hashes(columns: list[Column], y: Floats) -> Hashes:
    """Of typed values, so the same row matches from CSV or Parquet, in any spelling."""
    hashes = np.zeros(len(y), np.uint64)
    for column in (*columns, Numbers("", y)):
        if isinstance(column, Numbers):
            fold_in(hashes, np.where(np.isnan(column.values), np.inf, column.values + 0.0).view(np.uint64))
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


class Fingerprint(Struct, frozen=True):
    smallest: Hashes  # Any table's rows that hash this low are a fair sample of that table.
    twin_share: float  # How often a training row has a duplicate, and so how often a fresh row will.

    @classmethod
    def of(cls, hashes: Hashes) -> "Fingerprint":
        distinct, alone = _distinct(hashes)
        return cls(distinct[:KEPT], 1 - alone / len(hashes))

    def share_seen(self, hashes: Hashes) -> float:
        """About what share of these rows trained the model; 0 if duplicates would explain the matches."""
        sample = _distinct(hashes[hashes <= self.smallest[-1]] if len(self.smallest) == KEPT else hashes)[0]
        matches = len(set(sample.tolist()).intersection(self.smallest.tolist()))
        expected = len(sample) * self.twin_share
        return (
            matches / len(sample)
            if matches > expected + 4 * abs(expected * (1 - self.twin_share)) ** 0.5 + 2 + 0.01 * len(sample)
            else 0.0
        )
