"""What to minimise or maximise, and subject to what."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, Literal

import numpy as np
from msgspec import Struct

from mltool.core.arrays import Floats
from mltool.core.constraints import Constraint
from mltool.core.errors import UsageError, quoted, suggestion
from mltool.core.expressions import Lookup, OperandType
from mltool.core.option_names import option
from mltool.core.text import folded, matching_name
from mltool.core.vector_expressions import CONSTANTS, Scope, VectorExpression
from mltool.interfaces.searcher import Population
from mltool.options.evolve import EvolveOptions
from mltool.runtime.run import Run


class ObjectiveText(Struct, frozen=True):
    direction: Literal["minimize", "maximize"]
    expression: str


def objectives_of(options: EvolveOptions) -> list[ObjectiveText]:
    return [ObjectiveText(direction, text) for direction, text in options.objectives()]


class Check(Struct, frozen=True):
    constraint: str
    met: bool
    left_side: float | None


class Goals:
    def __init__(self, aims: Sequence[ObjectiveText], subject_to: Sequence[str] = ()) -> None:
        if not aims:
            raise UsageError(f"say what to optimise with {option('minimize')} or {option('maximize')}")
        self.aims = list(aims)
        self.signs = np.array([1.0 if aim.direction == "minimize" else -1.0 for aim in aims])
        self.objectives = [VectorExpression(aim.expression) for aim in aims]
        self.constraints = [Constraint(text) for text in subject_to]
        self.names = list(dict.fromkeys(name for part in (*self.objectives, *self.constraints) for name in part.names))

    def check_names(self, known: Collection[str], what: str) -> None:
        for name in self.names:
            if name not in CONSTANTS and not matching_name(name, known):
                raise UsageError(f"there is no {what} {quoted(name)}. {suggestion(name, known)}")

    def check_texts(self, choices: Mapping[str, Collection[str]], run: Run) -> None:
        """A mistyped text equals nothing, which would switch a penalty or a limit off unseen."""
        for part in (*self.objectives, *self.constraints):
            for typed, text in part.compared_texts():
                if (name := matching_name(typed, choices)) and folded(text) not in map(folded, choices[name]):
                    run.listener.warn(f"{quoted(name)} is never {quoted(text)}. {suggestion(text, choices[name])}")

    def constraints_on(self, is_known: Callable[[str], bool]) -> list[Constraint]:
        return [constraint for constraint in self.constraints if all(map(is_known, constraint.names))]

    def costs(self, scope: Scope) -> Floats:
        """A column for each objective, in which less is better."""
        columns = [objective.values(scope) for objective in self.objectives]
        for objective, column in zip(self.objectives, columns, strict=True):
            if column.shape[1] != 1:
                raise UsageError(f"{quoted(objective.text)} is {column.shape[1]:,} numbers, not one. Use sum(...).")
        return np.hstack(columns) * self.signs

    def score(self, points: Floats, scope: Scope) -> Population:
        costs, violations = self.costs(scope), violations_of(self.constraints, scope)
        is_defined = np.isfinite(costs).all(axis=1) & ~np.isnan(violations)
        return Population(
            points, np.where(is_defined[:, None], costs, np.inf), np.where(is_defined, violations, np.inf)
        )

    def checks(self, scope: Scope) -> list[Check]:
        """Of the first candidate."""
        return [Check(one.text, not violations_of([one], scope)[0], one.left_side(scope)) for one in self.constraints]


def violations_of(constraints: Iterable[Constraint], scope: Scope) -> Floats:
    total = np.zeros(scope.count)
    for constraint in constraints:
        total += np.clip(constraint.margins(scope), 0, 1e300).sum(axis=1)
    return total


def lookup_among(known: Collection[str], values: Callable[[str, OperandType], Any]) -> Lookup:
    """A name as it is spelled comes first, then a constant, then a name in another letter case."""

    @cache
    def lookup(name: str, form: OperandType) -> Any:
        if name in CONSTANTS and name not in known:
            return CONSTANTS[name]
        return values(matching_name(name, known) or name, form)

    return lookup
