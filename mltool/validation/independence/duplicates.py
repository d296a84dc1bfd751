"""Detecting duplicates: rows that repeat far more often than their columns' values would by chance."""

from collections.abc import Sequence

import numpy as np

from mltool.core.arrays import Floats, Hashes, Ints
from mltool.interfaces.dataset import Column, Words
from mltool.kernels.hashing import fold_in
from mltool.runtime import spill
from mltool.validation.independence.values import repeats, value_codes

EXPECTED_LIMITS = (3.0, 0.3, 0.03)  # A row with more expected repeats than the chosen one of these is no duplicate.
MIN_ODDS_RATIO = 3.0  # Of repeating, against the odds by chance.
MAX_VARIED_COLUMNS = 64  # Those with the fewest values are tried.


def find_duplicates(hashes: Hashes, sample_rows: Ints, sample: Sequence[Column]) -> Ints | None:
    """For each row, the first row that it duplicates, or itself. None if the table has no duplicates.

    `hashes` has an entry for every row. `sample` has the hashed columns at `sample_rows`, and shows how often rows
    would repeat by chance.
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
            return _first_duplicates(hashes, by_chance=sampled[expected >= limit])
    return None


def _expected_repeats(sample: Sequence[Column], sample_repeats: Ints, rows: int) -> Floats:
    """How many rows like each sampled one the whole table would have by chance."""
    size = len(sample_repeats)
    codes = [value_codes(column) + 1 for column in sample]
    frequencies = [np.bincount(column_codes)[column_codes] / size for column_codes in codes]
    for column, column_codes, frequency in zip(sample, codes, frequencies, strict=True):
        if isinstance(column, Words):  # A text that no other row has is one of countless.
            frequency[np.bincount(column_codes)[column_codes] == sample_repeats] = 1e-12
    expected = rows * np.prod(frequencies, axis=0)

    # That takes columns to be independent. Where they are not, a row has neighbours that differ in just one.
    factors = np.zeros(len(codes), np.uint64)  # Hashes stand in for random numbers, whose import takes 7 ms.
    fold_in(factors, np.arange(1, len(codes) + 1, dtype=np.uint64))
    terms = [column_codes.astype(np.uint64) * factor for column_codes, factor in zip(codes, factors, strict=True)]
    total = np.sum(terms, axis=0)
    varied = [index for index, column_codes in enumerate(codes) if column_codes.min() < column_codes.max()]
    for index in sorted(varied, key=lambda index: codes[index].max())[:MAX_VARIED_COLUMNS]:
        neighbours = (repeats(total - terms[index]) - sample_repeats) * rows / size
        expected = np.maximum(expected, neighbours * frequencies[index] / np.maximum(1 - frequencies[index], 1 / size))
    return expected


def _exceeds_chance(is_repeated: np.ndarray, expected: Floats) -> bool:
    rows = len(expected)
    observed = np.count_nonzero(is_repeated)
    by_chance = float(-np.expm1(-expected).sum())
    if by_chance < 0.5:  # Chance explains no repeat, and a large table may have some that the sample lacks.
        return rows > 0
    has_excess = observed * (rows - by_chance) > MIN_ODDS_RATIO * by_chance * (rows - observed)
    return bool(has_excess and observed > by_chance + 4 * np.sqrt(by_chance * (1 - by_chance / rows)))


def _first_duplicates(hashes: Hashes, by_chance: Hashes) -> Ints | None:
    _, firsts, positions = np.unique(hashes, return_index=True, return_inverse=True)
    first_duplicates = firsts[positions]
    del firsts, positions
    independent = np.flatnonzero(np.isin(hashes, by_chance))
    first_duplicates[independent] = independent
    return spill.keep(first_duplicates) if count_duplicates(first_duplicates) else None


def count_duplicates(first_duplicates: Ints) -> int:
    """How many rows duplicate an earlier one."""
    return int(np.count_nonzero(first_duplicates != np.arange(len(first_duplicates))))
