"""From what a caller gave, in any interface, to a job's checked options."""

import math
import os
from collections.abc import Hashable, Iterable, Mapping
from numbers import Integral, Real
from typing import Any, Literal, get_args, get_origin

from mltool.core.errors import UsageError, quoted
from mltool.core.option_names import option
from mltool.options.declaration import (
    Data,
    Declared,
    MemoryTable,
    ModelSource,
    SomeOptions,
    assembled,
    declared_options,
)

_SOURCES: dict[object, str] = {Data: "a DataFrame or a path", ModelSource: "a model or a path"}


def parse_options(struct: type[SomeOptions], given: Mapping[str, Any], config: Mapping[str, Any]) -> SomeOptions:
    """The options from values by name. `given` overrides `config`; where both are mappings, key by key."""
    declared = declared_options(struct)
    values = {name: checked(declared[name], value) for name, value in config.items()}
    for name, value in given.items():
        value = checked(declared[name], value)
        values[name] = values.get(name, {}) | value if isinstance(value, dict) else value
    for one in declared.values():
        if one.is_required and one.name not in values:
            raise UsageError(f"missing {one.option.metavar if one.option.is_positional else option(one.name)}")
    return assembled(struct, values | {"given_order": list(values)})


def from_text(declared: Declared, texts: Iterable[str]) -> list[str] | dict[str, str]:
    """A list or a mapping as a command line spells it: a,b for names, and NAME=VALUE for pairs."""
    items = list(texts)
    if declared.option.has_commas:
        items = [part.strip() for item in items for part in item.split(",") if part.strip()]
    return items if declared.container is list else dict(_pair(declared, item) for item in items)


def _pair(declared: Declared, text: str) -> tuple[str, str]:
    """In `<=50K.=<=50K`, an = after < or > belongs to the label."""
    cut = next((index for index in range(1, len(text)) if text[index] == "=" and text[index - 1] not in "<>"), None)
    if cut is None:
        raise UsageError(f"{option(declared.name)} takes {declared.option.metavar}, not {quoted(text)}")
    return text[:cut].strip(), text[cut + 1 :].strip()


def checked(declared: Declared, value: Any) -> Any:
    """The value in its option's own type, or an error that says what the option takes."""
    kind, role = declared.type, declared.role
    if value is None and (declared.default is None or declared.container):
        return declared.default
    if role:
        return _source(declared, value)
    if declared.container is list:
        is_many = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
        is_allowed = is_many and (not declared.option.is_single or isinstance(value, list | tuple))
        return [_text(declared, item) for item in (value if is_allowed else [value])]
    if declared.container is dict:
        return _mapping(declared, value)
    if get_origin(kind) is Literal:
        _expect(declared, value, isinstance(value, str) and value in get_args(kind), " or ".join(get_args(kind)))
        return str(value)
    if kind is bool:
        _expect(declared, value, isinstance(value, Hashable) and value in (True, False), "true or false")
        return bool(value)
    if kind in (int, float):
        return _number(declared, value)
    return _text(declared, value) if kind is str else value


def _expect(declared: Declared, value: object, is_right: bool, wanted: str) -> None:
    if not is_right:
        shown = quoted(value) if isinstance(value, str) else value if isinstance(value, Real) else type(value).__name__
        raise UsageError(f"{option(declared.name)} takes {wanted}, not {shown}")


def _source(declared: Declared, value: Any) -> Any:
    if isinstance(value, str | os.PathLike):
        return str(os.fspath(value))
    is_loaded = isinstance(value, MemoryTable) if declared.role is Data else hasattr(value, "provenance")
    wanted = _SOURCES.get(declared.role, "a path")
    _expect(declared, value, is_loaded and declared.role in (Data, ModelSource), wanted)
    return value


def _text(declared: Declared, value: object) -> str:
    """A DataFrame's columns and a target's labels may be numbers, so any single value stands for its text."""
    wanted = "the name of a column in the data" if declared.option.metavar in ("COL", "A,B") else "text or a number"
    _expect(declared, value, isinstance(value, Hashable) and value is not None and not callable(value), wanted)
    return str(value)


def _mapping(declared: Declared, value: Any) -> dict[str, Any]:
    wanted = f"a dictionary of {declared.option.metavar}"
    _expect(declared, value, isinstance(value, Mapping), wanted)
    if get_args(declared.type)[1] is not str:
        return {str(key): item for key, item in value.items()}
    for item in value.values():
        _expect(declared, item, isinstance(item, str | Real), wanted)
    return {str(key): str(item) for key, item in value.items()}


def _number(declared: Declared, value: Any) -> float:
    least, most, is_whole = declared.option.least, declared.option.most, declared.type is int
    wanted = "a whole number" if is_whole else "a number"
    if least is not None:
        wanted += f" from {least:,} " + ("up" if most is None or most > 1e9 else f"to {most:,}")
    is_number = isinstance(value, Integral if is_whole else Real) and not isinstance(value, bool)
    low, high = -math.inf if least is None else least, math.inf if most is None else most
    _expect(declared, value, is_number and low <= value <= high, wanted)
    return int(value) if is_whole else float(value)
