"""Options as the command line spells them."""

import shlex
from typing import Any

# Any other option's flag is its name. Of two flags, messages use the short one.
FLAGS = {
    "target": "-t", "algorithm": "-a", "output": "-o", "settings": "-s", "components": "-k", "types": "--type",
    "name": "--as",
}  # fmt: skip


def as_flag(name: str, value: Any) -> str:
    flag = FLAGS.get(name, "--" + name.replace("_", "-"))
    if value is None or value is True:
        return flag
    if isinstance(value, dict):
        return " ".join(f"{flag} {shlex.quote(f'{key}={_as_typed(part)}')}" for key, part in value.items())
    return f"{flag} {shlex.quote(_as_typed(value))}"


def _as_typed(value: object) -> str:
    if isinstance(value, list):
        return ",".join(map(_as_typed, value))
    return str(value).lower() if isinstance(value, bool) else "auto" if value is None else str(value)
