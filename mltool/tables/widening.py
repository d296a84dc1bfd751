"""One type for a column that files, or the blocks of a file, store in different types."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from mltool.core.errors import DataError, quoted
from mltool.tables import arrow
from mltool.tables.arrow import Values
from mltool.tables.cells.cells import Cells
from mltool.tables.cells.declared import decoded, is_numeric, json_texts, simplified
from mltool.tables.cells.durations import read_durations
from mltool.tables.cells.missing import MISSING_NUMBER


def common_type(kinds: Iterable[Any]) -> Any:
    """The narrowest type that holds all these, as floats do integers. Text holds anything."""
    distinct = list(dict.fromkeys(kinds))
    if len(distinct) == 1:
        return distinct[0]
    plain = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in distinct]
    if any(map(pa.types.is_duration, plain)):  # Other files may have it as text, such as 1:30:00.
        plain = [pa.duration("us") if is_numeric(kind) or arrow.is_text_type(kind) else kind for kind in plain]
    if any(map(pa.types.is_decimal, plain)):  # Arrow would leave too few digits for the integers.
        plain = [pa.decimal128(20, 0) if pa.types.is_integer(kind) else kind for kind in plain]
    if any(map(pa.types.is_timestamp, plain)):
        plain = [pa.timestamp("s") if pa.types.is_date(kind) else kind for kind in plain]
    try:
        return pa.unify_schemas([pa.schema([("", kind)]) for kind in plain], promote_options="permissive").types[0]
    except pa.ArrowException:
        return pa.string()


def widened(values: Values, kind: Any, *, name: str, label: str, decimal: str | None) -> Values:
    """A column's values in its common type. Numbers that become text get `decimal` as their separator, if given."""
    if values.type == kind:
        return values
    if values.null_count == len(values):
        return pa.nulls(len(values), kind)
    values = decoded(values)
    try:
        if pa.types.is_decimal(values.type) and pa.types.is_floating(kind):  # Text gives the nearest float.
            values = simplified(values)
        if pa.types.is_duration(kind) and not pa.types.is_duration(values.type):
            values = _as_durations(Cells(name, values, place=lambda row: label, decimal=".", decimal_is_given=True))
        if not arrow.is_text_type(kind):
            return arrow.cast(values, kind)
        if pa.types.is_nested(values.type):
            return arrow.cast(json_texts(values), kind)
        texts = arrow.cast(simplified(values), kind)
    except pa.ArrowException as error:
        raise DataError(
            f"{label}: column {quoted(name)} is {values.type} here and {kind} elsewhere, which would change a value "
            f"({error}). Store it in one type."
        ) from None
    has_point = is_numeric(values.type) or pa.types.is_duration(values.type)
    return arrow.replaced(texts, ".", decimal, regex=False) if decimal and has_point else texts


def _as_durations(cells: Cells) -> Values:
    """Times in text as durations. A bare number is an error, since nothing gives its unit."""
    column, problems = read_durations(cells.name, cells, "h:mm")
    lacks_unit = ~arrow.matches(cells.distinct.texts, ":") & ~cells.distinct.among(MISSING_NUMBER)
    for problem in problems or cells.problems("unreadable", lacks_unit):
        raise DataError(
            f"{problem.place}: {quoted(problem.value)} in column {quoted(cells.name)} is not a duration, as it is "
            "elsewhere. Store it in one type."
        )
    microseconds = arrow.without(arrow.from_numpy(np.rint(column.values * 1e6)), np.isnan(column.values))
    return arrow.cast(microseconds, pa.int64()).view(pa.duration("us"))
