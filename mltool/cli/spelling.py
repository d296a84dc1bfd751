"""Options as the command line spells them."""

import shlex
from functools import cache
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from mltool.cli import examples
from mltool.core.option_names import spelled
from mltool.options.catalogue import JOBS, options_of
from mltool.options.declaration import declared_options

if TYPE_CHECKING:
    from mltool.jobs.outcome import JobOutcome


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


def with_shell_words(job: str, outcome: "JobOutcome[Any]") -> "JobOutcome[Any]":
    """The outcome with the parts that only a shell has: example commands, and the arguments of a tuned model."""
    result = outcome.result
    if job == "algorithms":
        described = [
            replace(one, example=examples.of_algorithm(one.name, one.command, one.tasks)) for one in result.algorithms
        ]
        return outcome._replace(result=replace(result, algorithms=described))
    if tuning := getattr(result, "tuning", None):
        arguments = shlex.split(spelled(" ".join(tuning.options), as_flag))
        return outcome._replace(result=replace(result, tuning=replace(tuning, options=arguments)))
    return outcome
