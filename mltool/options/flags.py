"""An option's flag, which follows from its declaration."""

import shlex
import sys
from functools import cache
from typing import Any

from mltool.options.catalogue import JOBS, options_of
from mltool.options.declaration import Option, declared_options


@cache
def _declared(name: str) -> Option:
    """An option has the same flags in every job, so the first job that has it will do."""
    loaded_first = sorted(JOBS, key=lambda job: f"{__package__}.{job}" not in sys.modules)
    for job in loaded_first if name != "json" else ():  # The commonest mention is of no job's option.
        declared = declared_options(options_of(job)).get(name)
        if declared and not declared.option.is_positional:
            return declared.option
    return Option(help="")


def as_flag(name: str, value: Any) -> str:
    """An option with its value, as it would be typed. Of two flags, it uses the short one."""
    about = _declared(name)
    flag = f"-{about.short}" if about.short else "--" + (about.flag or name).replace("_", "-")
    if value is None or value is True:
        return flag
    if isinstance(value, dict):
        texts = [f"{key}={_as_typed(part)}" for key, part in value.items()]
    elif isinstance(value, list) and not (about.has_commas or about.is_single):
        texts = list(map(_as_typed, value))
    else:
        texts = [_as_typed(value)]
    return " ".join(f"{flag} {shlex.quote(text)}" for text in texts)


def _as_typed(value: object) -> str:
    if isinstance(value, list):
        return ",".join(map(_as_typed, value))
    return str(value).lower() if isinstance(value, bool) else "auto" if value is None else str(value)


def as_arguments(name: str, value: Any) -> list[str]:
    """An option with its value, as a program would pass it to the command."""
    return shlex.split(as_flag(name, value))
