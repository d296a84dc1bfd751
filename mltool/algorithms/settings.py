"""Settings from text, and their help, both drawn from the learner's own declaration."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import fields

from mltool.algorithms.registry import Kind, load
from mltool.core.errors import UsageError, quoted, suggestion

Settings = TypeVar("Settings", bound=Struct)

_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False, "auto": None}
_BOUNDS = {"gt": "above", "ge": "at least", "lt": "below", "le": "at most"}


class Setting(Struct, frozen=True):
    name: str
    default: Any
    allowed: str
    description: str


def configured(kind: type[Settings], algorithm: str, given: Mapping[str, object]) -> Settings:
    """An instance with the given settings checked. Values may be text, as `--set` has them."""
    types = {field.name: field.type for field in fields(kind)}
    values = {}
    for typed_name, value in given.items():
        name = typed_name.replace("-", "_")
        if name not in types:
            raise UsageError(f"{algorithm} has no setting {quoted(typed_name)}. {suggestion(name, types)}")
        for reading in _readings(value):
            with suppress(msgspec.ValidationError):
                values[name] = msgspec.convert(reading, types[name])
                break
        else:
            allowed = next(setting.allowed for setting in describe(kind) if setting.name == name)
            raise UsageError(f"{name} must be {allowed}, not {quoted(str(value))}")
    return kind(**values)


def created(name: str, kind: type[Kind], given: Mapping[str, object]) -> Kind:
    """A registry entry with these settings."""
    return configured(load(name, kind), name, given)


def _readings(value: object) -> list[object]:
    """What a piece of text could mean. The setting's type then picks the first that fits."""
    text = str(value).strip()
    readings: list[object] = [value]
    with suppress(ValueError):
        number = float(text)
        if not math.isfinite(number):
            return []
        readings += [int(number)] * number.is_integer() + [number] + [bool(number)] * (number in (0, 1))
    if text.lower() in _WORDS:
        readings.append(_WORDS[text.lower()])
    with suppress(ValueError):
        readings.append([float(piece) for piece in text.split(",")])
    return [*readings, text.lower(), text.split(",")]


def describe(kind: type[Struct]) -> list[Setting]:
    from msgspec import inspect  # Only help and errors need it.

    def allowed(info: inspect.Type) -> str:
        match info:
            case inspect.Metadata(type=inner):
                return allowed(inner)
            case inspect.UnionType(types=options):
                return ", or ".join(map(allowed, options))
            case inspect.LiteralType(values=values):
                return "one of " * (len(values) > 1) + ", ".join(map(str, values))
            case inspect.IntType() | inspect.FloatType():
                bounds = [(word, getattr(info, key)) for key, word in _BOUNDS.items()]
                limits = " and ".join(f"{word} {bound:,.15g}" for word, bound in bounds if bound is not None)
                return f"{'a whole' if isinstance(info, inspect.IntType) else 'a'} number {limits}".strip()
        return {inspect.BoolType: "true or false", inspect.NoneType: "auto"}.get(type(info), "text")

    def description(info: inspect.Type) -> str:
        if isinstance(info, inspect.UnionType):
            return "".join(map(description, info.types))
        return str((getattr(info, "extra_json_schema", None) or {}).get("description", ""))

    declared = [(field, inspect.type_info(field.type)) for field in fields(kind)]
    return [Setting(field.name, field.default, allowed(info), description(info)) for field, info in declared]
