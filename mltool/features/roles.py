"""Columns that cannot help a model, and are set aside unless the user insists."""

import re

import numpy as np

from mltool.core.arrays import are_whole, extent
from mltool.core.dataset import Categories, Column, Dates, Numbers, Words
from mltool.tables.cells.cells import Cells
from mltool.tables.cells.gaps import TEXT_GAPS

IDENTIFIER, ROW_NUMBER = "identifier", "row number"
MIN_ROWS_TO_TELL = 20  # In fewer rows, any column may happen to be all different.
_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[^a-z])(u?u?id|guid|key)([^a-z]|$)|^(row|rownames?|#|no\.?|index|idx|unnamed.*|__index_level.*)$)"
    r"|[a-z](Id|ID|No|Key)$"
)
_MEASURE_NAME = re.compile(
    r"(?i)(^|[^a-z])(age|year|month|week|day|hour|minute|second|time|period|step|t|x)s?([^a-z]|$)"
)


def _named_like_one(name: str) -> bool:
    return _IDENTIFIER_NAME.search(name) is not None


def is_text_identifier(cells: Cells) -> bool:
    """For cells that are neither numbers, dates nor prose."""
    counts = cells.distinct.counts[~cells.distinct.among(TEXT_GAPS)]
    if _named_like_one(cells.name):
        return bool(len(counts) > 2 and len(counts) >= 0.9 * counts.sum())
    return bool(len(counts) >= MIN_ROWS_TO_TELL and len(counts) >= 0.95 * counts.sum())


def reason_to_set_aside(column: Column) -> str | None:
    if isinstance(column, Numbers):
        low, high = extent(column.values)
        if low > high:
            return "empty"
        if low == high:  # Beside gaps, one value still says something: a box was ticked or not.
            return None if np.isnan(column.values).any() else "constant"
        return None if isinstance(column, Dates) else _counts_rows(column, low, high)
    if isinstance(column, Categories):
        if not column.levels:
            return "empty"
        return "constant" if column.counts().max() == len(column.codes) else None
    return None if column.vocabulary else "no word occurs twice"


def _counts_rows(column: Numbers, low: float, high: float) -> str | None:
    values, span = column.values, high - low + 1
    if span < 0.9 * len(values) or not are_whole(values) or np.isnan(values).any():
        return None
    distinct = 1 + np.count_nonzero(np.diff(np.sort(values)))
    if _named_like_one(column.name):
        return IDENTIFIER if distinct >= 0.9 * len(values) and distinct > 2 else None
    if (
        _MEASURE_NAME.search(column.name)
        or 1800 <= low <= high <= 2200
        or not MIN_ROWS_TO_TELL <= len(values) == distinct
    ):
        return None
    # A split leaves holes in the numbering. Measurements this dense would repeat by chance.
    is_dense = len(values) ** 2 >= 20 * span and span <= 20 * len(values)
    return ROW_NUMBER if is_dense and (low <= 10 * span / len(values) or len(values) > 200) else None


def names_repeating_things(column: Column) -> bool:
    """An identifier such as customer_id with several rows to each value, which a model can learn by heart."""
    if not _named_like_one(column.name) or isinstance(column, Words):
        return False
    return (
        len(set((column.values if isinstance(column, Numbers) else column.codes)[:5000].tolist())) >= MIN_ROWS_TO_TELL
    )
