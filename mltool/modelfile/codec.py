"""Arrays and nested models to plain JSON values, and back."""

import math
from typing import TYPE_CHECKING, Any, Literal, get_args, get_origin, get_type_hints

import msgspec
import numpy as np
from msgspec import Struct

from mltool.algorithms.registry import load, name_of
from mltool.core.arrays import EXACT_INTEGERS, Array

if TYPE_CHECKING:
    from mltool.interfaces.learner import Learner

MOST_PLAIN_NUMBERS = 2000


class PackedArray(Struct, forbid_unknown_fields=True):
    dtype: Literal["<f8", "<f4", "<i8", "<i4", "<u8", "<u2", "|u1", "|b1"]
    shape: list[int]
    base64: bytes


class Member(Struct, forbid_unknown_fields=True):
    algorithm: str
    settings: Any
    encoding: Any
    parameters: Any


def part_types(learner: "type[Learner]") -> dict[str, Any]:
    """What a fitted learner stores under each key."""
    return {"settings": learner, "encoding": learner.encoder, "parameters": get_type_hints(learner.fit)["return"]}


def to_plain(value: object) -> Any:
    return msgspec.to_builtins(value, enc_hook=_encode, str_keys=True)


def from_plain(plain: object, kind: Any) -> Any:
    return msgspec.convert(plain, kind, dec_hook=_decode, str_keys=True)


def _encode(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, np.ndarray):
        return _as_member(value)
    is_empty_matrix = value.ndim > 1 and not value.size  # As a list, it would lose its shape.
    if value.size > MOST_PLAIN_NUMBERS or is_empty_matrix or _has_large_integers(value):
        data = _narrowed(value)
        return {"dtype": data.dtype.str, "shape": data.shape, "base64": data.data}
    return _spelled_out(value).tolist()


def _has_large_integers(values: Array) -> bool:
    """JSON tools would round them, so they are not written as numbers."""
    return values.dtype == np.uint64 or (values.dtype == np.int64 and bool((np.abs(values) >= EXACT_INTEGERS).any()))


def _narrowed(values: Array) -> Array:
    """In the smallest type that holds every value exactly. The first few values usually rule a type out."""
    with np.errstate(all="ignore"):
        for narrow in map(np.dtype, ("|u1", "<u2", "<f4", "<i4")):
            parts = (values.flat[:32], values)
            if np.can_cast(narrow, values.dtype) and all((part.astype(narrow) == part).all() for part in parts):
                return values.astype(narrow, order="C")
    return np.ascontiguousarray(values, values.dtype.newbyteorder("<"))


def _spelled_out(values: Array) -> Array:
    """JSON has no infinity or NaN, so they are the strings that `float` reads."""
    return (
        values
        if np.isfinite(values).all()
        else np.where(np.isfinite(values), values.astype(object), values.astype(str))
    )


def _decode(kind: Any, plain: object) -> object:
    if get_origin(kind) is not np.ndarray:
        return _from_member(kind, plain)
    dtype = np.dtype(get_args(get_args(kind)[1])[0])
    if isinstance(plain, list):
        return np.array(plain, dtype)
    packed = msgspec.convert(plain, PackedArray)
    stored = np.dtype(packed.dtype)
    if not np.can_cast(stored, dtype) or math.prod(packed.shape) * stored.itemsize != len(packed.base64):
        raise ValueError("an array does not match its type or shape")
    return np.frombuffer(packed.base64, packed.dtype).astype(dtype).reshape(packed.shape)


def _as_member(value: object) -> Member:
    from mltool.algorithms.fitting import Fitted  # Rules, policies and forecasts have none, and need not load it.

    if not isinstance(value, Fitted):
        raise NotImplementedError(type(value))
    return Member(name_of(value.learner), value.learner, value.encoder, value.model)


def _from_member(kind: Any, plain: object) -> object:
    from mltool.algorithms.fitting import Fitted
    from mltool.interfaces.learner import Learner

    if kind is not Fitted:
        raise NotImplementedError(kind)
    nested = msgspec.convert(plain, Member)
    parts = part_types(load(nested.algorithm, Learner))
    return Fitted(*(from_plain(getattr(nested, key), part_type) for key, part_type in parts.items()))
