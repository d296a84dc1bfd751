"""What target leakage does to a run: a warning, and gates that stay shut until the user has decided."""

import shlex
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from mltool.columns.leak import Leak
from mltool.core.text import matching_name
from mltool.scoring.requirements import RequirementOutcome


def unallowed(leaks: Sequence[Leak], allowed: Collection[str]) -> list[Leak]:
    """The leaks of which the user has allowed no column."""
    return [leak for leak in leaks if not any(matching_name(name, leak.columns) for name in allowed)]


def leak_message(leaks: Sequence[Leak]) -> str:
    names = shlex.quote(",".join(dict.fromkeys(name for leak in leaks for name in leak.columns)))
    return (
        f"target leakage: {'; '.join(leak.reason for leak in leaks)}. "
        f"Train with --ignore {names}, or give --allow-leak {names} if that is known before the target is"
    )


def blocked(outcomes: list[RequirementOutcome], leaks: Sequence[Leak]) -> list[RequirementOutcome]:
    """With a leak, a score says nothing of new rows, so no requirement is met."""
    return [replace(one, met=False, obstacle=leak_message(leaks)) for one in outcomes] if leaks else outcomes
