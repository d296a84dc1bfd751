"""One type for a column that files, or the blocks of a file, store in different types."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from mltool.core.errors import DataError, quoted
from mltool.tables import arrow
from mltool.tables.arrow import Values
from mltool.tables.cells.declared import decoded, is_numeric, json_texts, simplified


def common_type(kinds: Iterable[Any]) -> Any:
    """The narrowest type that holds all these, as floats do integers. Text holds anything."""
    distinct = list(dict.fromkeys(kinds))
    if len(distinct) == 1:
        return distinct[0]
    plain = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in distinct]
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
        if not (pa.types.is_string(kind) or pa.types.is_large_string(kind)):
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
