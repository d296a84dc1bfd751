"""The types that a file declares, as the few that inference knows: numbers, dates, booleans and text."""

from contextlib import suppress
from decimal import Decimal
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from mltool.tables import arrow
from mltool.tables.arrow import Values

PERIOD = "pandas.period"
_UNITS_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


def decoded(values: Values) -> Values:
    """The values without dictionary encoding."""
    return arrow.call("take", values.dictionary, values.indices) if pa.types.is_dictionary(values.type) else values


def simplified(values: Values) -> Values:
    """The values as numbers, dates, booleans or text, where they can be. Durations are seconds."""
    values = decoded(values)
    kind = values.type
    types = pa.types
    if isinstance(kind, pa.BaseExtensionType):
        if kind.extension_name == PERIOD:  # As the moment at which each begins.
            return pa.array(values.to_pandas().dt.start_time)
        if kind.extension_name == "arrow.uuid":
            return _uuid_texts(values.storage)
    if types.is_decimal(kind):
        return _simplified_decimals(values)
    if types.is_float16(kind):
        return arrow.cast(values, pa.float32())
    if types.is_duration(kind):
        seconds = arrow.to_floats(values.view(pa.int64())) / _UNITS_PER_SECOND[kind.unit]
        return arrow.without(arrow.from_numpy(seconds), np.isnan(seconds))
    if types.is_time(kind):  # As a text file spells them, whatever the unit.
        return _without_trailing_zeros(arrow.cast(values, pa.string()))
    if not (types.is_nested(kind) or types.is_primitive(kind) or arrow.is_text(values)) or types.is_null(kind):
        with suppress(pa.ArrowException):
            return arrow.cast(values, pa.string())
    return values


def as_in_format_1(values: Values) -> Values:
    """The values as a model of format 1 was trained on them: decimals as floats, and durations in milliseconds."""
    kind = values.type.value_type if pa.types.is_dictionary(values.type) else values.type
    if pa.types.is_decimal(kind):
        return arrow.cast(arrow.cast(decoded(values), pa.string()), pa.float64())
    if pa.types.is_duration(kind):
        return arrow.cast(arrow.cast(decoded(values), pa.duration("ms"), safe=False), pa.int64())
    return arrow.cast(decoded(values), pa.string()) if pa.types.is_time(kind) else values


def is_numeric(kind: Any) -> bool:
    """Whether a type is one of integers, floats or decimals."""
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def json_texts(values: Values) -> Values:
    """Each value as JSON, by way of Python. A null stays null."""
    encode = msgspec.json.Encoder(enc_hook=str, decimal_format="number").encode
    texts = arrow.strings([encode(value).decode() for value in values.to_pylist()])
    return arrow.without(texts, arrow.to_mask(arrow.call("is_null", values)))


def _simplified_decimals(values: Values) -> Values:
    """Floats or integers where the type's every value has the same digits as one, and otherwise text."""
    precision = values.type.precision
    scale = values.type.scale
    texts = arrow.cast(values, pa.string())
    if scale == 0 and precision <= 18:
        return arrow.cast(texts, pa.int64())
    if precision <= 15 and precision - scale <= 10:  # A larger float is spelled with an exponent.
        return arrow.cast(texts, pa.float64())
    if b"E" in bytes(arrow.concatenated_bytes(texts)):
        distinct, codes = arrow.distinct(texts)
        spelled = [f"{Decimal(text):f}" if "E" in text else text for text in distinct.to_pylist()]
        texts = arrow.take_or_null(arrow.strings(spelled), codes)
    return _without_trailing_zeros(texts)


def _without_trailing_zeros(texts: Values) -> Values:
    """Texts that all have a fraction, or all have none, without the zeros that end it."""
    has_fractions = b"." in bytes(arrow.concatenated_bytes(texts))
    return arrow.right_trimmed(arrow.right_trimmed(texts, "0"), ".") if has_fractions else texts


def _uuid_texts(values: Values) -> Values:
    data = np.frombuffer(values.buffers()[1] or b"", np.uint8)[16 * values.offset :][: 16 * len(values)]
    digits = np.frombuffer(data.tobytes().hex().encode(), np.uint8).reshape(-1, 32)
    spelled = np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1)
    texts = arrow.from_offsets(spelled.tobytes(), 36 * np.arange(len(values) + 1), pa.string())
    return arrow.without(texts, arrow.to_mask(arrow.call("is_null", values)))
