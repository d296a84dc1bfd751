"""Failures that users can mend. Each kind has its exit code."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches


class MltoolError(Exception):
    """The machine let us down, unless a subclass says otherwise."""

    exit_code = 1


class UsageError(MltoolError):
    """An unknown option, algorithm or setting, or a value out of range."""

    exit_code = 2


class DataError(MltoolError):
    """Unusable data or an unusable model file."""

    exit_code = 3


class RequirementError(MltoolError):
    """A `--require` was not met."""

    exit_code = 4


def require(condition: object, fault: str) -> None:
    """For the checks that a model makes of its own arrays. Whoever loads it reports the file as damaged."""
    if not condition:
        raise ValueError(fault)


def require_match(condition: object, parts: str) -> None:
    require(condition, f"its {parts} do not match")


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 3]}..."


def quoted(text: str, width: int = 60) -> str:
    return f"'{shortened(text, width)}'"


def listed(names: Iterable[str], most: int = 8) -> str:
    names = list(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(quoted, names[:most])) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def nearest(name: str, known: Iterable[str]) -> str | None:
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    matches = get_close_matches(name.lower(), by_lower_case, n=1)
    return f"Did you mean {quoted(by_lower_case[matches[0]])}?" if matches else None


def suggestion(name: str, known: Collection[str]) -> str:
    """The sentence that follows "unknown name": the nearest known one, or else all of them."""
    return nearest(name, known) or (f"Choose from {listed(known, most=12)}." if known else "There are none.")
