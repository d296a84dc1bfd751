"""The errors that users can act on, each with its exit code, and helpers for the wording of messages."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches


class MltoolError(Exception):
    """The base of mltool's errors. Raised itself, it is a failure of the machine, such as a full disk."""

    exit_code = 1


class UsageError(MltoolError):
    """An unknown option, algorithm or setting, or a value out of range."""

    exit_code = 2


class DataError(MltoolError):
    """Unusable data or an unusable model file."""

    exit_code = 3


class DriftError(DataError):
    """New rows mean something else than those that trained the model, such as another unit."""


class RequirementError(MltoolError):
    """A condition of the `require` option was not met."""

    exit_code = 4


def require(condition: object, problem: str) -> None:
    """Raise a ValueError unless a model's check of its own arrays holds. Its loader reports the file as damaged."""
    if not condition:
        raise ValueError(problem)


def require_match(condition: object, parts: str) -> None:
    """As `require`, for parts of a model whose shapes must agree."""
    require(condition, f"its {parts} do not match")


def shortened(text: str, width: int) -> str:
    """The text, cut to `width` characters with an ellipsis if it is longer."""
    return text if len(text) <= width else f"{text[: width - 3]}..."


def quoted(text: str, width: int = 60) -> str:
    """The text in quotes, shortened if it is long."""
    return f"'{shortened(text, width)}'"


def listed(names: Iterable[str], most: int = 8) -> str:
    """The first few names in quotes, and how many more there are."""
    names = list(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(quoted, names[:most])) + more


def counted(count: int, noun: str) -> str:
    """A count with its noun, as in "1 row" or "2,000 rows"."""
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def nearest(name: str, known: Iterable[str]) -> str | None:
    """A sentence that suggests the known name closest to a misspelled one, or None if none is close."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    matches = get_close_matches(name.lower(), by_lower_case, n=1)
    return f"Did you mean {quoted(by_lower_case[matches[0]])}?" if matches else None


def suggestion(name: str, known: Collection[str]) -> str:
    """The sentence that follows "unknown name": the nearest known one, or else all of them."""
    return nearest(name, known) or (f"Choose from {listed(known, most=12)}." if known else "There are none.")
