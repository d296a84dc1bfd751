"""The `require` option: conditions on metrics, which decide the exit code."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from mltool.core.errors import RequirementError, UsageError, quoted, suggestion
from mltool.core.expressions import Expression, condition
from mltool.core.option_names import option


class RequirementOutcome(Struct, frozen=True):
    """Whether one requirement was met, and the values of the metrics that it names."""

    expression: str
    met: bool
    values: dict[str, float | None]
    obstacle: str | None = None  # Why it is not met, whatever the values.


class SeveralResults(Struct, frozen=True):
    """The results of one job on several targets."""

    targets: list[Any]  # What `train` or `evaluate` found for each.

    @property
    def requirements(self) -> list[RequirementOutcome]:
        """The outcomes for all the targets, since every target must meet each requirement."""
        return [
            replace(outcome, expression=f"{outcome.expression} for {quoted(result.target)}")
            for result in self.targets
            for outcome in result.requirements
        ]


class Requirements:
    """Parsed conditions on metrics, such as `auc >= 0.8`."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._conditions = [condition(text) for text in texts]

    def __bool__(self) -> bool:
        return bool(self._conditions)

    @property
    def names(self) -> set[str]:
        """The metrics that the conditions name, in lower case."""
        return {name.lower() for expression in self._conditions for name in expression.names}

    def check_names(self, known: Collection[str]) -> None:
        """Raise a `UsageError` for an unknown metric, before the work, so that a typo does not cost a training run."""
        for name in (name for expression in self._conditions for name in expression.names):
            if name.lower() not in known:
                raise UsageError(f"{option('require')}: there is no {quoted(name)} here. {suggestion(name, known)}")

    def judge(self, metrics: Mapping[str, float | None]) -> list[RequirementOutcome]:
        """Return the outcome of each condition, given the metrics' values."""
        return [_judge(expression, metrics) for expression in self._conditions]


def _judge(expression: Expression, metrics: Mapping[str, float | None]) -> RequirementOutcome:
    values = {name: metrics[name.lower()] for name in expression.names}

    def lookup(name: str, form: str) -> float:
        if form != "number":
            raise UsageError(f"{option('require')} {quoted(expression.text)}: write the number without quotes")
        return math.nan if (value := values[name]) is None else value

    return RequirementOutcome(expression.text, bool(expression.evaluate(lookup) == 1), values)


def enforce(outcomes: Sequence[RequirementOutcome]) -> None:
    """Raise a `RequirementError` if any requirement was not met."""

    def explain(outcome: RequirementOutcome) -> str:
        values = (
            f"{name} is {'undefined' if value is None else f'{value:.6g}'}" for name, value in outcome.values.items()
        )
        return f"{outcome.expression} ({outcome.obstacle or ', '.join(values)})"

    if failed := [explain(outcome) for outcome in outcomes if not outcome.met]:
        raise RequirementError(f"requirement not met: {'; '.join(failed)}")
