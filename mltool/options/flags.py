"""An option's flag, which follows from its declaration."""

import shlex
from functools import cache
from typing import Any

from mltool.options.catalogue import JOBS, options_of
from mltool.options.declaration import declared_options


@cache
def _flag(name: str) -> str:
    """Of two flags, messages use the short one. An option has the same flags in every job."""
    for job in JOBS if name != "json" else ():  # The commonest mention is of no job's option.
        declared = declared_options(options_of(job)).get(name)
        if declared and not (about := declared.option).is_positional:
            return f"-{about.short}" if about.short else "--" + (about.flag or name).replace("_", "-")
    return "--" + name.replace("_", "-")


def as_flag(name: str, value: Any) -> str:
    """An option with its value, as it would be typed."""
    flag = _flag(name)
    if value is None or value is True:
        return flag
    if isinstance(value, dict):
        return " ".join(f"{flag} {shlex.quote(f'{key}={_as_typed(part)}')}" for key, part in value.items())
    return f"{flag} {shlex.quote(_as_typed(value))}"


def _as_typed(value: object) -> str:
    if isinstance(value, list):
        return ",".join(map(_as_typed, value))
    return str(value).lower() if isinstance(value, bool) else "auto" if value is None else str(value)


def as_arguments(name: str, value: Any) -> list[str]:
    """An option with its value, as a program would pass it to the command."""
    return shlex.split(as_flag(name, value))
