"""The package's type stub, by which editors and type checkers see the signatures that the options structs give."""

import inspect
import textwrap
from typing import Any

import mltool

OPENING = """# Written by `make references`, from the options structs.
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, Protocol, TypeAlias, overload

import pandas as pd

from mltool.api.calls import MltoolWarning as MltoolWarning
from mltool.core.errors import MltoolError as MltoolError

__version__: str

class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = ...) -> Any: ...

Path: TypeAlias = str | os.PathLike[str]
Data: TypeAlias = pd.DataFrame | ArrowStream | Path
Names: TypeAlias = str | Sequence[str]

class Parts(Mapping[str, pd.DataFrame]):
    report: dict[str, Any]
    def __getitem__(self, name: str) -> pd.DataFrame: ...
    def __iter__(self) -> Iterator[str]: ...
    def __len__(self) -> int: ...
"""
_PLAIN_METHODS = {
    "Model": "@property\ndef metrics(self) -> dict[str, Any]: ...",
    "Policy": "@classmethod\ndef load(cls, path: Path) -> Policy: ...",
}


def stub_text() -> str:
    functions = [name for name in mltool.__all__ if name.islower() and name != "load"]
    blocks = [OPENING, *map(_class, _PLAIN_METHODS), "def load(path: Path) -> Model: ..."]
    return "\n".join([*blocks, *(_function(name, getattr(mltool, name)) for name in functions)]) + "\n"


def _class(name: str) -> str:
    members = inspect.getmembers(getattr(mltool, name), lambda member: hasattr(member, "__signature__"))
    lines = ["report: dict[str, Any]", "def save(self, path: Path) -> None: ...", _PLAIN_METHODS[name]]
    lines += [_function(method, function) for method, function in members]
    return f"class {name}:\n" + textwrap.indent("\n".join(lines), "    ") + "\n"


def _function(name: str, function: object) -> str:
    text = _definition(name, function)
    if name != "predict":
        return text
    table = text.replace("pd.DataFrame | dict[str, Any]", "pd.DataFrame")
    record = table.replace("data: Data = ...", "data: Mapping[str, Any] = ...").replace(
        "-> pd.DataFrame", "-> dict[str, Any]"
    )
    return f"@overload\n{table}\n@overload\n{record}"


def _definition(name: str, function: object) -> str:
    signature = inspect.signature(function)
    parts = []
    for one in signature.parameters.values():
        if one.kind == one.KEYWORD_ONLY and "*" not in parts:
            parts.append("*")
        annotation = "" if one.annotation is one.empty else f": {one.annotation}"
        # A config file may give what is otherwise required.
        default = "" if one.name == "self" else " = ..." if one.default is one.empty else f" = {one.default!r}"
        parts.append(one.name + annotation + default)
    returned = signature.return_annotation
    returned = getattr(returned, "__name__", returned) if returned != dict[str, Any] else "dict[str, Any]"
    summary = textwrap.indent(textwrap.fill(f'"""{inspect.getdoc(function).partition(chr(10))[0]}"""', 108), "    ")
    return f"def {name}(\n" + "".join(f"    {part},\n" for part in parts) + f") -> {returned}:\n{summary}"
