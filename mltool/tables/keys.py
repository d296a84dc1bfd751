"""Columns that arrange rows instead of describing them: groups, keys, times and weights."""

import numpy as np

from mltool.core.arrays import Floats, Hashes, Ints, Mask
from mltool.core.errors import DataError, quoted
from mltool.core.text import folded
from mltool.kernels.hashing import fold_in_runs
from mltool.tables import arrow
from mltool.tables.cells.cells import Cells
from mltool.tables.cells.inference import ordered_values
from mltool.tables.cells.missing import MISSING_TEXT


def hashes_of(cells: Cells, seed: int) -> Hashes:
    """Equal for cells that differ only in spelling, in this file or any other."""
    texts = cells.distinct.texts
    if not arrow.matches(texts, "^[!-+/-@[-~-]*$").all():  # Otherwise there is nothing to fold.
        texts = arrow.strings([folded(text) for text in texts.to_pylist()])
    hashes = np.full(len(texts), seed % 2**64, np.uint64)
    data, starts = arrow.text_bytes(texts)
    fold_in_runs(hashes, data, starts.astype(np.int64))
    hashes[cells.distinct.among(MISSING_TEXT)] = 0
    return cells.distinct.spread(hashes, 0)


def groups_of(cells: Cells) -> Ints:
    """A number for each row's group. Rows with a gap form one group, which cannot leak."""
    return arrow.distinct(arrow.from_numpy(hashes_of(cells, 0)))[1].astype(np.int64)


def _complete(cells: Cells, given: str | None, option: str) -> Floats:
    values = ordered_values(cells, given, f"{option} needs numbers{' or dates' * (option == '--time')}").values
    if np.isnan(values).any():
        place = cells.place(int(np.isnan(values).argmax()))
        raise DataError(
            f"{place}: the {option} column {quoted(cells.name)} has no usable value. Leave such rows out with --where."
        )
    return values


def times_of(cells: Cells, given: str | None) -> Floats:
    return _complete(cells, given, "--time")


def are_weightless(cells: Cells, given: str | None) -> Mask:
    return ordered_values(cells, given, "--weight needs numbers").values == 0


def weights_of(cells: Cells, given: str | None) -> Floats:
    weights = _complete(cells, given, "--weight")
    if (weights < 0).any():
        raise DataError(f"{cells.place(int((weights < 0).argmax()))}: the weight is negative")
    return weights
