"""Checks of what Python callers pass, which no option parser has seen."""

import os
import sys
from collections.abc import Hashable, Iterable, Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard

from mltool.core.errors import UsageError

if TYPE_CHECKING:
    import pandas as pd

Data: TypeAlias = "pd.DataFrame | str | os.PathLike[str]"
Names: TypeAlias = str | Sequence[str]


def is_frame(data: object) -> "TypeGuard[pd.DataFrame]":
    """A caller who has a DataFrame has loaded pandas. The others need not wait for it."""
    return "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame)


def expect(keyword: str, value: object, kind: Any, wanted: str) -> None:
    if not isinstance(value, kind):
        raise UsageError(f"{keyword} takes {wanted}, not {type(value).__name__}")


def as_path(keyword: str, path: Any, wanted: str = "a path") -> str:
    expect(keyword, path, str | os.PathLike, wanted)
    return str(os.fspath(path))


def as_column(keyword: str, name: object) -> str | None:
    """Any label that a DataFrame's column can have."""
    expect(keyword, name, Hashable, "the name of a column in the data")
    return as_text(name)


def as_threshold(threshold: float | None) -> float | None:
    if threshold is not None and not (isinstance(threshold, Real) and 0 <= threshold <= 1):
        raise UsageError(f"threshold takes a number from 0 to 1, not {threshold!r:.40}")
    return threshold


def as_texts(keyword: str, texts: Mapping[str, str] | None, example: str) -> dict[str, str]:
    wanted = f"a dictionary of strings, such as {example}"
    expect(keyword, texts, Mapping | None, wanted)
    for text in (texts or {}).values():
        expect(keyword, text, str, wanted)
    return {str(name): text for name, text in (texts or {}).items()}


def as_text(value: object) -> str | None:
    return None if value is None else str(value)


def as_names(names: Names | None) -> list[str]:
    if isinstance(names, Iterable) and not isinstance(names, str):
        return list(map(str, names))
    return [] if names is None else [str(names)]
