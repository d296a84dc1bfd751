"""Names for the array types. The model file reads an array's dtype from these annotations."""

from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Floats: TypeAlias = np.ndarray[Any, np.dtype[np.float64]]
Singles: TypeAlias = np.ndarray[Any, np.dtype[np.float32]]
Ints: TypeAlias = np.ndarray[Any, np.dtype[np.int64]]
Codes: TypeAlias = np.ndarray[Any, np.dtype[np.int32]]
Bytes: TypeAlias = np.ndarray[Any, np.dtype[np.uint8]]
Hashes: TypeAlias = np.ndarray[Any, np.dtype[np.uint64]]
Mask: TypeAlias = np.ndarray[Any, np.dtype[np.bool_]]
Rows: TypeAlias = Ints | slice

GROUP_CELLS = 1 << 17
STRETCH, WINDOW_STRETCHES = 128, 512


def blocks(count: int, size: int) -> list[slice]:
    """Consecutive slices that cover `count` rows. No rows are one empty block."""
    return [slice(start, min(start + size, count)) for start in range(0, max(count, 1), size)]


def column_groups(columns: int, rows: int) -> list[slice]:
    """Short columns are taken many at a time, since each call has its cost."""
    return blocks(columns, max(1, GROUP_CELLS // max(rows, 1)))


def starts_of(lengths: Array) -> Ints:
    """Where each of some consecutive runs starts, and where the last one ends."""
    return np.concatenate([np.zeros(1, np.int64), np.cumsum(lengths, dtype=np.int64)])


def run_starts(ordered: Array) -> Ints:
    """Where each different value first appears."""
    is_first = np.ones(len(ordered), bool)
    is_first[1:] = ordered[1:] > ordered[:-1]
    return is_first.nonzero()[0]


def sorted_distinct(values: Array) -> Array:
    """As `np.unique` for values without NaN, which would add the import of `numpy.ma` to a short run."""
    ordered = np.sort(values)
    return ordered[run_starts(ordered)]


def sorted_sample(values: Array, most: int) -> Floats:
    """The values of about `most` rows spread over the table, in order and without gaps."""
    sample = values[spread_sample(len(values), most)].astype(np.float64)
    sample.sort()
    return sample[: sample.searchsorted(np.nan)]


def owners_of(starts: Array) -> Ints:
    """The run that each entry is in."""
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def runs_taken(starts: Ints, rows: Rows) -> tuple[Ints, Ints]:
    """Where some of the runs start once they stand alone, and where their entries are now."""
    firsts = starts[:-1][rows]
    lengths = starts[1:][rows] - firsts
    taken = starts_of(lengths)
    return taken, np.arange(taken[-1]) + np.repeat(firsts - taken[:-1], lengths)


def extent(values: Floats) -> tuple[float, float]:
    """The least and the greatest, gaps aside. With no values, the least is above the greatest."""
    return np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)


def are_whole(values: Floats) -> bool:
    """Gaps aside. The first few values usually settle it."""
    return not any((np.floor(part) < part).any() for part in (values[:32], values))


def scattered(positions: Ints) -> Floats:
    """Evenly spread numbers in [0, 1) with no period that data could share: multiples of the golden ratio."""
    multiples = positions * 0.6180339887498949
    return multiples - np.floor(multiples)


def shuffled(count: int, random: "np.random.Generator") -> Ints:
    """Every row once. A long table goes by windows of random stretches, so that few of its pages are in use at once."""
    if count <= 2 * STRETCH * WINDOW_STRETCHES:
        return random.permutation(count)
    order = (STRETCH * random.permutation(-(-count // STRETCH))[:, None] + np.arange(STRETCH)).ravel()
    for window in blocks(len(order), STRETCH * WINDOW_STRETCHES):
        random.shuffle(order[window])
    return order[order < count]


def spread_sample(count: int, most: int) -> Rows:
    """All rows, or about `most` of them spread over the table."""
    if count <= most:
        return slice(None)
    steps = np.arange(most)
    return ((steps + scattered(steps)) * (count / most)).astype(np.int64)
