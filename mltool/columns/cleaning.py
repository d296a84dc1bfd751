"""A typed column turned back into plain cells, with the repairs that `clean` offers."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
from msgspec import Struct
from msgspec.structs import replace

from mltool.columns.roles import IDENTIFIER, ROW_NUMBER, is_text_identifier, reason_to_set_aside
from mltool.columns.target import relabelled
from mltool.core.arrays import EXACT_INTEGERS, Codes, Floats, Mask, are_whole
from mltool.interfaces.dataset import Dates, Numbers
from mltool.runtime.listener import Listener
from mltool.tables import arrow
from mltool.tables.arrow import Values
from mltool.tables.cells.categories import infer_categories
from mltool.tables.cells.cells import CellProblem, Cells
from mltool.tables.cells.dates import format_with_offsets
from mltool.tables.cells.inference import infer_ordered, kind_of
from mltool.tables.cells.missing import MISSING_TEXT
from mltool.tables.cells.words import is_prose

FENCE_IQRS = 3.0  # Tukey's "far out": this many interquartile ranges beyond a quartile.
_PAST_FLOAT_DIGITS = r"[1-9](\.?\d){15}"  # A float keeps any 15 significant digits.


def tukey_fences(values: Floats) -> tuple[float, float]:
    """Tukey's fences, past which a value is an outlier.

    There are none where most values are the same, as in counts of rare things.
    """
    low, high = np.sort(values)[[round(quantile * (len(values) - 1)) for quantile in (0.25, 0.75)]]
    return (low - FENCE_IQRS * (high - low), high + FENCE_IQRS * (high - low)) if high > low else (-np.inf, np.inf)


class CleanedColumn(Struct, frozen=True):
    """A column's cleaned values, with the changes that were made to them and the cells that were unreadable."""

    kind: str
    values: Values  # Floats for numbers and dates. A missing value is null.
    changes: dict[str, int]  # How many cells had each kind of change.
    problems: list[CellProblem]

    @property
    def missing(self) -> Mask:
        """Which rows have a missing value."""
        return arrow.to_mask(arrow.call("is_null", self.values))

    def codes(self) -> Codes:
        """A code for each row, equal where the values are, or -1 for a missing value."""
        comparable = arrow.strings(list(map(repr, self.values.to_pylist()))) if self.kind == "nested" else self.values
        return arrow.distinct(comparable)[1]

    def written(self) -> Values:
        """The values to write, in the narrowest type that holds them all."""
        if not pa.types.is_float64(self.values.type):
            return self.values
        numbers = np.nan_to_num(arrow.to_floats(self.values))
        missing = self.missing
        is_whole = are_whole(numbers) and np.abs(numbers).max(initial=0) < EXACT_INTEGERS
        if self.kind != "date":
            return arrow.cast(self.values, pa.int64()) if is_whole else self.values
        milliseconds = np.rint(numbers * 86_400_000).astype(np.int64)
        times = arrow.cast(arrow.without(arrow.from_numpy(milliseconds), missing), pa.timestamp("ms"))
        return (
            times if (milliseconds % 1000).any() else arrow.cast(times, pa.date32() if is_whole else pa.timestamp("s"))
        )

    def with_all_digits(self, original: Cells, declared: pa.DataType) -> "CleanedColumn":
        """The column in its file's decimal type, if it has one and floats would lose some of its digits."""
        if not (pa.types.is_decimal(declared) and pa.types.is_float64(self.values.type) and self.kind != "date"):
            return self
        if not (arrow.is_text(original.values) and arrow.matches(original.values, _PAST_FLOAT_DIGITS).any()):
            return self
        return replace(self, values=arrow.cast(original.values, declared), changes={})

    def _fences(self, rows: Mask) -> tuple[float, float]:
        if self.kind == "number" and (known := rows & ~self.missing).any():
            return tukey_fences(arrow.to_floats(self.values)[known])
        return -np.inf, np.inf

    def outliers(self, rows: Mask) -> Mask:
        """Which rows are past the fences that these `rows` give."""
        low, high = self._fences(rows)
        numbers = arrow.to_floats(self.values) if self.kind == "number" else np.zeros(len(rows))
        return (numbers < low) | (numbers > high)

    def clipped(self, rows: Mask) -> "CleanedColumn":
        """The column with its outliers moved to the fences that these `rows` give."""
        if not self.outliers(rows).any():
            return self
        return replace(self, values=_with_nulls(arrow.to_floats(self.values).clip(*self._fences(rows))))

    def imputed(self, rows: Mask) -> "CleanedColumn":
        """The column with missing values imputed by the median or the mode of these `rows`.

        Text and identifiers cannot be made up, so they stay missing.
        """
        known = np.flatnonzero(rows & ~self.missing)
        if self.kind not in ("number", "date", "category") or not len(known) or not self.values.null_count:
            return self
        if self.kind == "category":
            codes = self.codes()[known]
            usual = known[(codes == np.bincount(codes).argmax()).argmax()]
        else:
            usual = known[arrow.sort_order([arrow.take(self.values, known)])[(len(known) - 1) // 2]]
        return replace(self, values=arrow.call("coalesce", self.values, self.values[usual]))


def _with_nulls(numbers: Floats) -> Values:
    return arrow.without(arrow.from_numpy(numbers), np.isnan(numbers))


def cleaned_column(original: Cells, given: str | None, relabel: Mapping[str, str], listener: Listener) -> CleanedColumn:
    """Infer a column's type and write its cells in one spelling. `given` is its entry in the `types` option."""
    if not original.is_usable:
        return CleanedColumn("nested", original.values, changes={}, problems=[])
    cells = relabelled(original, relabel, listener)
    if typed := infer_ordered(cells, given):
        assert isinstance(typed.column, Numbers)
        kind = kind_of(typed.spec)
        values = _with_nulls(typed.column.values)
        if isinstance(typed.column, Dates) and typed.column.utc is not None and not cells.is_date:
            values = format_with_offsets(typed.column)  # No timestamp type holds an offset for each row.
        problems = typed.problems
        if not isinstance(typed.column, Dates) and reason_to_set_aside(typed.column) in (IDENTIFIER, ROW_NUMBER):
            kind = "identifier"
        is_integer = pa.types.is_integer(cells.values.type)
        is_float32 = pa.types.is_float32(cells.values.type)
        is_own_type = cells.is_date if kind == "date" else is_integer or is_float32
        if is_own_type and values.null_count == cells.values.null_count:
            # A file's own type is kept where no cell changed. Plain integers are widened as in text files.
            is_widened = is_integer and not given
            return CleanedColumn(kind, values if is_widened else cells.values, changes={}, problems=[])
    else:
        kind, values = _clean_text(cells, given)
        problems = []
    made_missing = original.filled - (len(values) - values.null_count)
    column = CleanedColumn(kind, values, changes={"cells made missing": made_missing}, problems=problems)
    if arrow.is_text(original.values):
        written = arrow.cast(column.written(), original.values.type)
        column.changes["cells respelled"] = int(arrow.to_mask(arrow.call("not_equal", written, original.values)).sum())
    return column


def _clean_text(cells: Cells, given: str | None) -> tuple[str, Values]:
    if cells.values.type == pa.bool_():
        return "category", cells.values
    texts, codes, _ = cells.distinct
    is_text = given == "text" or (not given and is_prose(cells))
    if is_text or (not given and is_text_identifier(cells)):
        kind = "text" if is_text else "identifier"
        return kind, arrow.take_or_null(arrow.without(texts, cells.distinct.among(MISSING_TEXT)), codes)
    spec, column, _ = infer_categories(cells)
    return "category", arrow.take_or_null(arrow.strings(spec.categories), column.codes)
