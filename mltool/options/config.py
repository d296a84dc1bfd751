"""A job's options from a TOML file."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from mltool.core.errors import UsageError, quoted, suggestion
from mltool.core.option_names import option
from mltool.options.declaration import Declared
from mltool.options.parsing import from_text


def read_config(
    path: str, job: str, jobs: Collection[str], declared: dict[str, Declared], ignored: Collection[str] = ()
) -> dict[str, Any]:
    """The values in the file by option: those at its top, then those in the table that is named after the job."""
    import tomllib

    try:
        content = tomllib.loads(Path(path).read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise UsageError(f"{option('config')} cannot read {path}: {cause}") from None
    tables = {key: content.pop(key) for key in jobs if isinstance(content.get(key), dict)}
    known = {name: one for name, one in declared.items() if not one.option.python_only}
    by_flag = {one.option.flag: one for one in known.values() if one.option.flag}
    values = {}
    for key, value in (content | tables.get(job, {})).items():
        name = key.replace("-", "_")
        if name in ignored:
            continue
        if (one := known.get(name) or by_flag.get(name)) is None:
            raise UsageError(f"{path}: {job} has no option {quoted(key)}. {suggestion(name, known)}")
        values[one.name] = _as_typed(one, value)
    return values


def _as_typed(declared: Declared, value: Any) -> Any:
    """A list or a mapping may be written as on the command line."""
    if declared.container and isinstance(value, str):
        return from_text(declared, [value])
    if declared.container is dict and isinstance(value, list) and all(isinstance(item, str) for item in value):
        return from_text(declared, value)
    return value
