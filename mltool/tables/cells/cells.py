"""The cells of one column, and what can be odd about them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from mltool.core.arrays import Array, Codes, Ints, Mask
from mltool.core.errors import DataError, quoted
from mltool.runtime import spill
from mltool.tables import arrow
from mltool.tables.arrow import Values
from mltool.tables.cells.numbering import numbered_values

PERIOD = "pandas.period"
_SIMPLE = {kind.id for kind in (pa.float64(), pa.string(), pa.large_string())}


class CellProblem(NamedTuple):
    """Cells that were read as gaps although they were not blank, or blank where none were expected."""

    kind: Literal["unreadable", "unseen", "gap"]
    column: str
    rows: int
    value: str
    place: str


class Distinct(NamedTuple):
    """Work on text is done once for each different value."""

    texts: Values  # Trimmed.
    codes: Codes
    counts: Ints

    def spread(self, per_value: Array, gap: object) -> Array:
        """A result for each row, from one for each value."""
        return np.append(per_value, np.array([gap], per_value.dtype))[self.codes]

    def among(self, spellings: Sequence[str]) -> Mask:
        return arrow.is_in(arrow.call("ascii_lower", self.texts), spellings)

    def sample(self, count: int = 40) -> list[str]:
        step = max(1, len(self.texts) // count)
        return list(arrow.take(self.texts, np.arange(0, len(self.texts), step)).to_pylist())


class Cells:
    def __init__(
        self, name: str, values: Values, place: Callable[[int], str], decimal: str | None, decimal_is_given: bool
    ) -> None:
        self.name, self.place, self.decimal, self.decimal_is_given = name, place, decimal, decimal_is_given
        self.values = values if values.type.id in _SIMPLE else _simplified(values)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def filled(self) -> int:
        return int(len(self.values) - self.values.null_count)

    @property
    def is_number(self) -> bool:
        return bool(pa.types.is_integer(self.values.type) or pa.types.is_floating(self.values.type))

    @property
    def is_date(self) -> bool:
        return bool(pa.types.is_timestamp(self.values.type) or pa.types.is_date(self.values.type))

    @property
    def is_usable(self) -> bool:
        return self.is_number or self.is_date or arrow.is_text(self.values) or self.values.type == pa.bool_()

    def with_values(self, values: Values) -> "Cells":
        return Cells(self.name, values, self.place, self.decimal, self.decimal_is_given)

    def kept(self) -> "Cells":
        return self.with_values(arrow.kept(self.values)) if spill.is_open() else self

    def forget(self) -> None:
        """Let go of what typing worked out, which has an entry for each row."""
        if spill.is_open():
            vars(self).pop("distinct", None)
            arrow.give_back()

    def take(self, rows: Ints) -> "Cells":
        values, place = arrow.take(self.values, rows), self.place  # To capture `self` would keep all its values.
        return Cells(self.name, values, lambda row: place(rows[row]), self.decimal, self.decimal_is_given)

    def without(self, spellings: Sequence[str]) -> "Cells":
        """With the user's own spellings of a gap taken out. `-999` also covers `-999.0`."""
        if not spellings or not self.is_usable:
            return self
        numbers = []
        for spelling in spellings:
            with suppress(ValueError):
                numbers.append(float(spelling))
        if self.is_number:
            return self.with_values(arrow.without(self.values, np.isin(arrow.to_floats(self.values), numbers)))
        whole = [
            f"{number:.0f}{zeros}" for number in numbers if number.is_integer() for zeros in ("", ".0", ".00", ",0")
        ]
        gaps = self.distinct.among([spelling.strip().lower() for spelling in spellings] + whole)
        gaps |= arrow.is_in(self.distinct.texts, spellings)
        return self.with_values(arrow.without(self.values, self.distinct.spread(gaps, False)))

    @cached_property
    def distinct(self) -> Distinct:
        if not self.is_usable:
            raise DataError(f"column {quoted(self.name)} holds {self.values.type}, which is not a number, date or text")
        values = self.values
        if pa.types.is_floating(values.type):
            values = arrow.without(values, np.isnan(arrow.to_floats(values)))
        texts, codes = numbered_values(values)
        counts = np.bincount(codes + 1, minlength=len(texts) + 1)[1:]
        return Distinct(_lasting(arrow.trimmed(arrow.as_text(texts))), spill.keep(codes), spill.keep(counts))

    def example(self, values: Mask) -> tuple[str, str]:
        """The first cell that has one of these distinct values, and its place."""
        index = int(values.argmax())
        return self.distinct.texts[index].as_py(), self.place(int((self.distinct.codes == index).argmax()))

    def problems(self, kind: Literal["unreadable", "unseen"], values: Mask) -> list[CellProblem]:
        if not values.any():
            return []
        return [CellProblem(kind, self.name, int(self.distinct.counts[values].sum()), *self.example(values))]

    def error(self, values: Mask, cause: str) -> DataError:
        value, place = self.example(values)
        return DataError(f"{place}: {quoted(value)} in column {quoted(self.name)} {cause}")


def _lasting(texts: Values) -> Values:
    return arrow.kept(texts) if len(texts) >= spill.FEWEST_ROWS else texts


def _simplified(values: Values) -> Values:
    """A file's own types as numbers, dates, booleans or text, where they can be."""
    kind, types = values.type, pa.types
    if types.is_dictionary(kind):
        return _simplified(arrow.call("take", values.dictionary, values.indices))
    if getattr(kind, "extension_name", None) == PERIOD:  # As the moment at which each begins.
        return pa.array(values.to_pandas().dt.start_time)
    if types.is_decimal(kind):  # By way of text, which gives the nearest float.
        return arrow.cast(arrow.cast(values, pa.string()), pa.float64())
    if types.is_float16(kind):
        return arrow.cast(values, pa.float32())
    if types.is_duration(kind):
        return arrow.cast(arrow.cast(values, pa.duration("ms"), safe=False), pa.int64())
    if (
        not (types.is_nested(kind) or types.is_primitive(kind) or arrow.is_text(values))
        or types.is_time(kind)
        or types.is_null(kind)
    ):
        with suppress(pa.ArrowException):
            return arrow.cast(values, pa.string())
    return values
