"""From what a caller gave, in any interface, to a job's checked options."""

import math
import os
from collections.abc import Hashable, Iterable, KeysView, Mapping, Set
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
from mltool.options.joins import RelatedTable

_SOURCES: dict[object, str] = {Data: "a DataFrame or a path", ModelSource: "a model or a path"}


def parse_options(struct: type[SomeOptions], given: Mapping[str, Any], config: Mapping[str, Any]) -> SomeOptions:
    """The options from values by name. `given` overrides `config`, whose values are checked already."""
    declared = declared_options(struct)
    values = overridden(config, {name: checked(declared[name], value) for name, value in given.items()})
    for one in declared.values():
        if one.is_required and one.name not in values:
            raise UsageError(f"missing {option(one.name)}")
    return assembled(struct, values | {"given_order": list(values)})


def overridden(values: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Each override replaces a value whole, except that a mapping with any pairs replaces only those."""
    merged = dict(values)
    for name, value in overrides.items():
        merged[name] = merged.get(name, {}) | value if value and isinstance(value, dict) else value
    return merged


def from_text(declared: Declared, texts: Iterable[str]) -> list[str] | dict[str, str]:
    """A list or a mapping as a command line spells it: a,b for names, and NAME=VALUE for pairs."""
    items = list(texts)
    if declared.option.has_commas:
        items = [part.strip() for item in items for part in item.split(",") if part.strip()]
    if declared.container is list:
        return items
    pairs = dict(_pair(declared, item) for item in items)
    if declared.name == "join" and len(pairs) < len(items):  # To keep the last would drop a table in silence.
        raise UsageError(f"each {option('join')} needs its own name. For one table in several files, give a folder.")
    return pairs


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
        return _list(declared, value)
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
    if kind is str:
        return _text(declared, value)
    _expect(declared, value, callable(value), "a function")
    return value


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


def _names_columns(declared: Declared) -> bool:
    return declared.option.metavar in ("COL", "A,B", "A,B|all|none") and declared.name != "algorithms"


def _list(declared: Declared, value: Any) -> list[str]:
    if isinstance(value, Mapping) and "=" in (declared.option.metavar or ""):
        return [f"{name}={_search_values(declared, values)}" for name, values in value.items()]
    if isinstance(value, str) and not _names_columns(declared):  # A column's name may have a comma in it.
        return list(from_text(declared, [value]))
    is_many = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
    is_allowed = is_many and (not declared.option.is_single or isinstance(value, list | tuple))
    texts = [_text(declared, item) for item in (value if is_allowed else [value])]
    return sorted(texts) if isinstance(value, Set) and not isinstance(value, KeysView) else texts


def _search_values(declared: Declared, values: Any) -> str:
    """Values to search, as the command line spells them: a tuple is LOW:HIGH, and a list or a range is a,b,c."""
    if isinstance(values, tuple):
        return ":".join(map(str, values))
    if isinstance(values, str | Real):
        return str(values)
    _expect(declared, values, isinstance(values, Iterable) and not isinstance(values, Mapping), "ranges or choices")
    choices = list(map(str, values))
    for choice in choices:
        _expect(declared, choice, "," not in choice, "choices without commas")
    return ",".join(choices)


def _text(declared: Declared, value: object) -> str:
    """A DataFrame's columns and a target's labels may be numbers, so any single value stands for its text."""
    wanted = "the name of a column in the data" if _names_columns(declared) else "text or a number"
    _expect(declared, value, isinstance(value, Hashable) and value is not None and not callable(value), wanted)
    return str(value)


def _mapping(declared: Declared, value: Any) -> dict[str, Any]:
    wanted = f"a dictionary of {declared.option.metavar}"
    _expect(declared, value, isinstance(value, Mapping), wanted)
    if declared.name == "settings":
        return {str(key).replace("-", "_"): item for key, item in value.items()}
    if declared.name == "join":
        return {str(key): RelatedTable.parse(str(key), item) for key, item in value.items()}
    if declared.name == "tune_over":
        return {str(key).replace("-", "_"): _search_values(declared, item) for key, item in value.items()}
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
