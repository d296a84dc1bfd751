"""How a message names an option. Each interface then spells it in its own way, as `--group` or as `group=`."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

Value: TypeAlias = str | int | float | Sequence[str] | Mapping[str, object] | None
Speller: TypeAlias = Callable[[str, Any], str]

# Lone surrogates, which no text that was decoded can hold, so that users' own text is never taken for an option.
_OPEN, _CLOSE = "\ud800", "\ud801"
_MENTION = re.compile(f"{_OPEN}(.*?){_CLOSE}")


def option(name: str, value: Value = None) -> str:
    """A mention of an option, to put into an error, a warning or a report. `name` is its field in the job's options.

    A list is several names, as for `ignore`, and a mapping is pairs, as for `settings`. A value in capitals, such as
    COL, stands for what the user will fill in.
    """
    return f"{_OPEN}{json.dumps([name, value])}{_CLOSE}"


def spelled(text: str, speller: Speller) -> str:
    """The text with each mention of an option as the speller writes it."""
    return _MENTION.sub(lambda match: speller(*json.loads(match[1])), text) if _OPEN in text else text


def spelled_within(plain: Any, speller: Speller) -> Any:
    """The same for every text in some lists and dictionaries."""
    if isinstance(plain, str):
        return spelled(plain, speller)
    if isinstance(plain, dict):
        return {key: spelled_within(value, speller) for key, value in plain.items()}
    if isinstance(plain, list | tuple) and plain and not isinstance(plain[0], int | float):
        return [spelled_within(value, speller) for value in plain]
    return plain


def as_keyword(name: str, value: Any) -> str:
    """An option as Python spells it."""
    return f"{name}=" if value is None else f"{name}={value!r}"
