"""The `amount` option: the money at stake in each positive row."""

from collections.abc import Mapping

import numpy as np
from msgspec.structs import replace

from mltool.columns.target import Target
from mltool.core.errors import DataError, quoted
from mltool.core.option_names import option
from mltool.interfaces.dataset import Dates
from mltool.runtime import spill
from mltool.scoring.labelled_rows import LabelledRows
from mltool.tables.cells.cells import Cells
from mltool.tables.cells.inference import ordered_values


def with_amounts(labelled: LabelledRows, cells: Cells, target: Target, types: Mapping[str, str]) -> LabelledRows:
    """Return the rows with the positive ones' amounts. The others have nothing to catch, so theirs may be missing."""
    needs = f"{option('amount')} needs numbers"
    column = ordered_values(cells, types.get(cells.name), needs)
    if isinstance(column, Dates):
        raise DataError(f"column {quoted(cells.name)} has dates, but {needs}")
    amounts = np.where(labelled.y == target.positive_class, column.values, 0.0)
    if np.isnan(amounts).any():
        raise DataError(
            f"{cells.place(int(np.isnan(amounts).argmax()))}: this {quoted(str(target.positive))} row has no usable "
            f"{quoted(cells.name)}. Leave such rows out with {option('where')}."
        )
    return replace(labelled, amounts=spill.keep(amounts))
