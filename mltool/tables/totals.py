"""A totals row at the foot of a file is not an observation."""

import re
import shlex
from collections.abc import Collection
from contextlib import suppress

import numpy as np

from mltool.core.errors import DataError, quoted
from mltool.tables import arrow
from mltool.tables.batch import Batch
from mltool.tables.cells.cells import Cells
from mltool.tables.cells.numbers import NumberSpec, looks_numeric

_TOTAL = re.compile(r"(grand |sub-?)?(totals?|sum|summe|gesamt)\s*:?", re.IGNORECASE)


def refuse_labelled_total(batch: Batch) -> None:
    """The last row starts with "Total", and no other does."""
    if not batch.ends_file or len(batch) < 3 or len(batch.columns) < 2:
        return
    name, values = next(((name, values) for name, values in batch.columns.items() if values[-1].is_valid), ("", None))
    cell = values[-1].as_py().strip() if values is not None and arrow.is_text(values) else ""
    if _TOTAL.fullmatch(cell) and arrow.is_in(arrow.trimmed(values), [cell]).sum() == 1:
        place, others = batch.origin.place(len(batch) - 1), shlex.quote(f'`{name}` != "{cell}"')
        raise DataError(f"{place}: {quoted(cell)} looks like a totals row. Delete it, or use --where {others}")


def refuse_summed_row(columns: Collection[Cells]) -> None:
    """Every number in the last row is the sum of several above it, which hardly happens by chance."""
    sums = []
    for cells in (cells for cells in columns if len(cells) > 4 and _ends_in_number(cells)):
        with suppress(DataError):  # An ambiguous column gets its own error, if it is used.
            values = np.nan_to_num(NumberSpec(cells.name).read(cells)[0].values)
            if not np.isclose(values[:-1].sum(), values[-1], rtol=1e-6, atol=0):
                return
            sums += [cells] * int(np.count_nonzero(values) > 4)
    if len(sums) > 1 or (sums and len(sums[0]) > 20):
        place = sums[0].place(len(sums[0]) - 1)
        raise DataError(f"{place}: this row is the sum of those above it. Delete the totals row.")


def _ends_in_number(cells: Cells) -> bool:
    last = cells.values[-1]
    return last.is_valid and (cells.is_number or arrow.is_text(cells.values)) and looks_numeric(str(last).strip())
