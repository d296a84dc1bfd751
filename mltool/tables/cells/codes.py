"""Digits that are codes and not quantities, since reading them as numbers would change them or merge them."""

import re

import numpy as np
import pyarrow as pa

from mltool.core.arrays import EXACT_INTEGERS, Bytes, Floats, Mask, are_whole
from mltool.kernels.records import any_leading_zero
from mltool.tables import arrow
from mltool.tables.arrow import Values


def are_codes(texts: Values, numbers: Floats) -> bool:
    """Whether `texts`, which parse as `numbers`, have leading zeros, or more digits than a float can hold."""
    if not arrow.is_text(texts):
        return pa.types.is_integer(texts.type) and bool((np.abs(numbers) >= EXACT_INTEGERS).any())
    data, starts = arrow.text_bytes(texts)
    firsts = starts[:-1][np.diff(starts) > 1]
    if _are_digits(data[firsts[data[firsts] == ord("0")] + 1]).any():
        return are_whole(numbers[numbers < 0])  # Beside -05.2, the zero of 03.1 only fills a fixed width.
    if not are_whole(numbers):
        return False
    if (np.abs(numbers) >= EXACT_INTEGERS).any() and arrow.matches(texts, r"^\d{16,}$").any():
        return True
    return _are_part_numbers(texts)


def _are_part_numbers(texts: Values) -> bool:
    """Whether all are like `3E4`, and some like `12E3`, which is not how scientific notation is written."""
    if b"E" not in bytes(arrow.concatenated_bytes(texts)[:20]):
        return False
    are_all_alike = arrow.matches(texts, r"^\d+E\d+$").sum() == len(texts) - texts.null_count
    return bool(are_all_alike and arrow.matches(texts, r"^\d\d").any())


def has_leading_zeros(records: memoryview, delimiter: str) -> bool:
    """Whether a cell of some delimited records may be a number with a leading zero, which parsing would lose."""
    if re.match(rb"0\d", records):
        return True
    return any_leading_zero(np.frombuffer(records, np.uint8), delimiter.encode()[-1])


def _are_digits(data: Bytes) -> Mask:
    return (data >= ord("0")) & (data <= ord("9"))
