"""`--require`: conditions on named figures, which decide the exit code."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from mltool.core.errors import RequirementError, UsageError, quoted, suggestion
from mltool.core.expressions import Expression, condition


class RequirementOutcome(Struct, frozen=True):
    expression: str
    met: bool
    values: dict[str, float | None]
    obstacle: str | None = None  # Why it is not met, whatever the values.


class SeveralResults(Struct, frozen=True):
    targets: list[Any]  # What `train` or `evaluate` found for each.

    @property
    def requirements(self) -> list[RequirementOutcome]:
        """Every target must meet each one."""
        return [
            replace(outcome, expression=f"{outcome.expression} for {quoted(result.target)}")
            for result in self.targets
            for outcome in result.requirements
        ]


class Requirements:
    def __init__(self, texts: Sequence[str]) -> None:
        self._conditions = [condition(text) for text in texts]

    def __bool__(self) -> bool:
        return bool(self._conditions)

    @property
    def names(self) -> set[str]:
        return {name.lower() for expression in self._conditions for name in expression.names}

    def check_names(self, known: Collection[str]) -> None:
        """Before the work, so that a slip does not cost a training run."""
        for name in (name for expression in self._conditions for name in expression.names):
            if name.lower() not in known:
                raise UsageError(f"--require: there is no {quoted(name)} here. {suggestion(name, known)}")

    def judge(self, figures: Mapping[str, float | None]) -> list[RequirementOutcome]:
        return [_judge(expression, figures) for expression in self._conditions]


def _judge(expression: Expression, figures: Mapping[str, float | None]) -> RequirementOutcome:
    values = {name: figures[name.lower()] for name in expression.names}

    def lookup(name: str, form: str) -> float:
        if form != "number":
            raise UsageError(f"--require {quoted(expression.text)}: write the number without quotes")
        return math.nan if (value := values[name]) is None else value

    return RequirementOutcome(expression.text, bool(expression.evaluate(lookup) == 1), values)


def enforce(outcomes: Sequence[RequirementOutcome]) -> None:
    def explain(outcome: RequirementOutcome) -> str:
        values = (
            f"{name} is {'undefined' if value is None else f'{value:.6g}'}" for name, value in outcome.values.items()
        )
        return f"{outcome.expression} ({outcome.obstacle or ', '.join(values)})"

    if failed := [explain(outcome) for outcome in outcomes if not outcome.met]:
        raise RequirementError(f"requirement not met: {'; '.join(failed)}")
