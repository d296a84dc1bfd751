"""Matching keys as people mean them: 17850, 17850.0 and "17850" are one key, and 007 is not 7."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mltool.core.arrays import Codes, Ints, are_whole
from mltool.core.errors import DataError, quoted
from mltool.core.text import folded
from mltool.tables import arrow
from mltool.tables.arrow import Values
from mltool.tables.cells.cells import Cells
from mltool.tables.cells.missing import MISSING_NUMBER, MISSING_TEXT

MIN_CASED_SHARE = 0.1  # Of the keys, for letter case to be a part of their design.
_PLAIN = r"^[!-+/-~-]+( [!-+/-~-]+)*$"  # ASCII words with no point or comma, of which only the case can vary.
_MIDNIGHT = r"^(\d{4}-\d\d-\d\d)[ T]00:00(:00(\.0+)?)?$"


class Encoded(NamedTuple):
    """A column of keys or categories in dictionary encoding, with the spellings of one value merged."""

    values: Values  # Normalised.
    spellings: Values  # Each as it was first written.
    codes: Codes  # Each row's index in both, or -1 for a missing value.

    def codes_in(self, other: "Encoded") -> Codes:
        """Each row's code in the other column, or -1 if that lacks its value."""
        return np.append(arrow.index_in(self.values, other.values), np.int32(-1))[self.codes]


def encoded(cells: Cells, *, case_matters: bool = False, missing: Sequence[str] = MISSING_TEXT) -> Encoded:
    """Encode cells of any type by their normalised text. `missing` has the spellings of a missing value."""
    distinct = _with_exact_digits(cells).distinct
    texts = distinct.texts
    if cells.is_number:  # It has one spelling.
        return Encoded(texts, texts, distinct.codes)
    values, merged = arrow.distinct(
        arrow.without(texts if case_matters else _normalised(texts), distinct.among(missing))
    )
    return Encoded(values, arrow.take(texts, first_rows(merged)), distinct.per_row(merged, -1))


def first_rows(codes: Codes) -> Ints:
    """The first row that has each code. Codes are numbered as they appear, so that row has a new maximum."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))


def _with_exact_digits(cells: Cells) -> Cells:
    """Whole floats as integers, whose text has no exponent."""
    if not pa.types.is_floating(cells.values.type):
        return cells
    numbers = arrow.to_floats(cells.values)
    if not are_whole(numbers) or (np.abs(numbers) >= 2.0**63).any():
        return cells
    return cells.with_values(
        arrow.without(arrow.from_numpy(np.nan_to_num(numbers).astype(np.int64)), np.isnan(numbers))
    )


def _normalised(texts: Values) -> Values:
    texts = arrow.replaced(texts, _MIDNIGHT, r"\1")
    is_unusual = ~arrow.matches(texts, _PLAIN)
    unusual = arrow.strings([folded(text) for text in arrow.take(texts, np.flatnonzero(is_unusual)).to_pylist()])
    lowered = arrow.call("ascii_lower", texts)
    return arrow.call("replace_with_mask", lowered, arrow.from_numpy(is_unusual), arrow.cast(unusual, texts.type))


def keys_of(cells: Cells, *, case_matters: bool) -> Encoded:
    """Encode a column of keys. It is an error if they are floats so long that neighbouring keys have become one."""
    if pa.types.is_floating(cells.values.type):
        exact = 2.0 ** (24 if pa.types.is_float32(cells.values.type) else 53)
        if (is_rounded := np.abs(arrow.to_floats(cells.values)) >= exact).any():
            raise DataError(
                f"{cells.place(int(is_rounded.argmax()))}: the key {quoted(cells.name)} is a float, which has lost its "
                "last digits. Save it as an integer or as text."
            )
    # Among two-letter codes, NA is Namibia or North America.
    are_codes = arrow.is_text(cells.values) and not arrow.matches(cells.values[:1000], r"\d|\w{3}").any()
    missing = [spelling for spelling in MISSING_NUMBER if not (are_codes and spelling == "na")]
    return encoded(cells, case_matters=case_matters, missing=missing)


def case_matters_in(cells: Cells) -> bool:
    """Whether keys use both cases by design: many look like `aZ3k`, or tell their rows apart only by case."""
    if not arrow.is_text(cells.values):
        return False
    texts = cells.distinct.texts
    cased = arrow.matches(texts, r"^[\w-]*[a-z]\d*[A-Z][\w-]*$").sum()
    if len(texts) == cells.filled:
        cased = max(cased, len(texts) - len(arrow.distinct(arrow.call("ascii_lower", texts))[0]))
    return bool(cased > MIN_CASED_SHARE * len(texts))
