"""Copies: rows that repeat far more often than their columns' values would by chance."""

from collections.abc import Sequence

import numpy as np

from mltool.core.arrays import Floats, Hashes, Ints
from mltool.interfaces.dataset import Column, Words
from mltool.runtime import spill
from mltool.validation.independence.values import repeats, value_codes

EXPECTED_LIMITS = (3.0, 0.3, 0.03)  # A row with more expected repeats than the chosen one of these is no copy.
EXCESS_ODDS = 3.0  # Of repeating, against the odds by chance.
VARIED_COLUMNS = 64  # Those with the fewest values are tried.


def find_copies(hashes: Hashes, sample_rows: Ints, sample: Sequence[Column]) -> Ints | None:
    """For each row, the first row that it is a copy of, or itself. None if the table has no copies.

    `hashes` has an entry for every row. `sample` has the hashed columns at `sample_rows`, and tells what is chance.
    """
    ordered = np.sort(hashes)
    if not (ordered[1:] == ordered[:-1]).any():
        return None
    sampled = hashes[sample_rows]
    is_repeated = ordered.searchsorted(sampled, "right") - ordered.searchsorted(sampled, "left") > 1
    del ordered
    expected = _expected_repeats(sample, repeats(sampled), len(hashes))
    if np.mean(expected >= EXPECTED_LIMITS[0]) > 0.5:  # A few categories allow little else.
        return None
    for limit in EXPECTED_LIMITS:
        if _exceeds_chance(is_repeated[expected < limit], expected[expected < limit]):
            return _first_copies(hashes, by_chance=sampled[expected >= limit])
    return None


def _expected_repeats(sample: Sequence[Column], own_rows: Ints, rows: int) -> Floats:
    """How many rows like each sampled one the whole table would have by chance."""
    size = len(own_rows)
    codes = [value_codes(column) + 1 for column in sample]
    shares = [np.bincount(own)[own] / size for own in codes]
    for column, own, share in zip(sample, codes, shares, strict=True):
        if isinstance(column, Words):  # A text that no other row has is one of countless.
            share[np.bincount(own)[own] == own_rows] = 1e-12
    expected = rows * np.prod(shares, axis=0)

    # That takes columns to be independent. Where they are not, a row has neighbours that differ in just one.
    factors = np.random.default_rng(0).integers(2**64, size=len(codes), dtype=np.uint64)
    terms = [own.astype(np.uint64) * factor for own, factor in zip(codes, factors, strict=True)]
    total = np.sum(terms, axis=0)
    varied = [index for index, own in enumerate(codes) if own.min() < own.max()]
    for index in sorted(varied, key=lambda index: codes[index].max())[:VARIED_COLUMNS]:
        neighbours = (repeats(total - terms[index]) - own_rows) * rows / size
        expected = np.maximum(expected, neighbours * shares[index] / np.maximum(1 - shares[index], 1 / size))
    return expected


def _exceeds_chance(is_repeated: np.ndarray, expected: Floats) -> bool:
    rows, observed, by_chance = len(expected), np.count_nonzero(is_repeated), float(-np.expm1(-expected).sum())
    if by_chance < 0.5:  # Chance explains no repeat, and a large table may have some that the sample lacks.
        return rows > 0
    has_excess = observed * (rows - by_chance) > EXCESS_ODDS * by_chance * (rows - observed)
    return bool(has_excess and observed > by_chance + 4 * np.sqrt(by_chance * (1 - by_chance / rows)))


def _first_copies(hashes: Hashes, by_chance: Hashes) -> Ints | None:
    _, firsts, positions = np.unique(hashes, return_index=True, return_inverse=True)
    copies = firsts[positions]
    del firsts, positions
    independent = np.flatnonzero(np.isin(hashes, by_chance))
    copies[independent] = independent
    return spill.keep(copies) if count_copies(copies) else None


def count_copies(copies: Ints) -> int:
    """How many rows are copies of an earlier one."""
    return int(np.count_nonzero(copies != np.arange(len(copies))))
