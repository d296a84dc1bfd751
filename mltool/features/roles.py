"""Columns that cannot help a model, and are set aside unless the user insists."""

import re

import numpy as np

from mltool.core.arrays import are_whole
from mltool.core.dataset import Categories, Column, Dates, Numbers
from mltool.tables.cells.cells import Cells
from mltool.tables.cells.gaps import TEXT_GAPS

IDENTIFIER, ROW_NUMBER = "identifier", "row number"
MIN_ROWS_TO_TELL = 20  # In fewer rows, any column may happen to be all different.
_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[^a-z])(u?u?id|guid|key|index|idx|rownames?|unnamed)([^a-z]|$))|[a-z](Id|ID|No|Key)$|(?i:^(row|#|no\.?)$)"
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
        low, high = (extreme.reduce(column.values, initial=np.nan) for extreme in (np.fmin, np.fmax))
        if np.isnan(low):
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
    values = column.values
    if (
        not are_whole(values)
        or np.isnan(values).any()
        or (low >= 1800 and high <= 2200 and not _named_like_one(column.name))
    ):
        return None
    span = high - low + 1
    if span < 0.9 * len(values):
        return None
    distinct = 1 + np.count_nonzero(np.diff(np.sort(values)))
    if _named_like_one(column.name):
        return IDENTIFIER if distinct >= 0.9 * len(values) and distinct > 2 else None
    if distinct < len(values) or len(values) < MIN_ROWS_TO_TELL:
        return None
    # A split leaves holes in the numbering. Measurements this dense would repeat by chance.
    return ROW_NUMBER if (len(values) ** 2 > 20 * span and span <= 20 * len(values)) or span == len(values) else None
