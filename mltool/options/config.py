"""A job's options from a TOML file."""

import os
from pathlib import Path
from typing import Any

from mltool.core.errors import UsageError, quoted, suggestion
from mltool.core.option_names import option
from mltool.options.catalogue import JOBS
from mltool.options.declaration import Declared
from mltool.options.parsing import checked, from_text, overridden
from mltool.options.shared import TERMINAL_OPTIONS


def read_config(path: str, job: str, declared: dict[str, Declared]) -> dict[str, Any]:
    """The checked values in the file by option: those at its top, overridden by those in the job's own table."""
    import tomllib

    try:
        content = tomllib.loads(Path(path).read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise UsageError(f"{option('config')} cannot read {path}: {cause}") from None
    tables = {key: content.pop(key) for key in JOBS if isinstance(content.get(key), dict)}
    folder = "" if path.startswith(("/dev/", "/proc/")) else os.path.dirname(path)  # A pipe is in no folder.
    try:
        shared, own = (_values(table, job, declared, folder) for table in (content, tables.get(job, {})))
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    return overridden(shared, own)


def option_named(key: str, job: str, declared: dict[str, Declared]) -> Declared:
    """The option that a key names, by its keyword or its long flag. A config file cannot name another."""
    known = {name: one for name, one in declared.items() if not one.option.python_only and name != "config"}
    known |= TERMINAL_OPTIONS | {one.option.flag: one for one in known.values() if one.option.flag}
    name = key.replace("-", "_")
    if name not in known:
        raise UsageError(f"{job} has no option {quoted(key)}. {suggestion(name, [*known, job])}")
    return known[name]


def _values(table: dict[str, Any], job: str, declared: dict[str, Declared], folder: str) -> dict[str, Any]:
    values = {}
    for key, written in table.items():
        one = option_named(key, job, declared)
        if one.name in values:
            raise UsageError(f"{option(one.name)} is given twice")
        value = checked(one, _as_typed(one, written))
        if one.name == "join":
            value = {name: related._replace(data=_within(folder, related.data)) for name, related in value.items()}
        values[one.name] = _within(folder, value) if one.role else value
    return values


def _within(folder: str, path: str) -> str:
    return path if path in ("", "-") else os.path.join(folder, os.path.expanduser(path))


def _as_typed(declared: Declared, value: Any) -> Any:
    """A list or a mapping may be written as on the command line."""
    if declared.container and isinstance(value, str):
        return from_text(declared, [value])
    if declared.container is dict and isinstance(value, list) and all(isinstance(item, str) for item in value):
        return from_text(declared, value)
    return value
