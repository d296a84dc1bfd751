"""The century of a two-digit year. It never depends on today's date, so that a rerun gives the same result."""

import re

import numpy as np

from mltool.core.arrays import Array, Floats

POSIX_LAST_YEAR = 2068  # As in strptime, where 69 is 1969.
LAST_BIRTH_YEAR = 2026
_CLEAR_GAP = 5  # In years. A narrower one may be there by chance.


def is_birth_name(name: str) -> bool:
    """Whether a column is named like a date of birth."""
    return bool(re.search(r"(?i)birth|(^|[^a-z])(dob|d\.o\.b|born|bday)([^a-z]|$)", name))


def full_years(years: Array, last_year: int) -> Array:
    """The years with the same last two digits, among the hundred that end in `last_year`."""
    return last_year - (last_year - years) % 100


def infer_last_year(name: str, years: Array) -> int:
    """The latest year that two digits can stand for in a column, given those that it has.

    The hundred years are centred on the column's own, so that 65 to 99 stay together, whichever pivot would cut them.
    """
    is_birth = is_birth_name(name)
    distinct = np.flatnonzero(np.bincount(years % 100))
    gaps = np.diff(distinct, append=distinct[:1] + 100)
    if gaps.max(initial=0) < _CLEAR_GAP:
        return LAST_BIRTH_YEAR if is_birth else POSIX_LAST_YEAR
    widest = gaps.argmax()
    middle = int(distinct[widest] + gaps[widest] // 2 + 50)
    if not is_birth:
        return int(full_years(np.array(middle), 2044)) + 50
    births = full_years(distinct, LAST_BIRTH_YEAR)
    is_cut = np.ptp(births) > 100 - _CLEAR_GAP
    return min(int(full_years(np.array(middle), 2024)) + 50, LAST_BIRTH_YEAR) if is_cut else LAST_BIRTH_YEAR


def years_of(days: Floats) -> Array:
    """The year of each date, from days since 1970."""
    return np.floor(days).astype(np.int64).astype("M8[D]").astype("M8[Y]").astype(np.int64) + 1970


def century_shifts(days: Floats, last_year: int) -> Floats:
    """How many days to add to each date, to move it by whole centuries into the one that ends in `last_year`."""
    years = years_of(days)
    months = np.floor(days).astype(np.int64).astype("M8[D]").astype("M8[M]")
    moved = months + (12 * (full_years(years, last_year) - years)).astype("m8[M]")
    return np.asarray((moved.astype("M8[D]") - months.astype("M8[D]")).astype(np.float64))
