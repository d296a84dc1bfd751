"""A problem's goals: the objectives to minimise or maximise, and the constraints."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np
from msgspec import Struct

from mltool.core.arrays import Floats, Ints, Mask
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
    """An objective as the user wrote it. Its field names are part of a checkpoint's checksum."""

    direction: Literal["minimize", "maximize"]
    expression: str


def objectives_of(options: EvolveOptions) -> list[ObjectiveText]:
    """Return the objectives that the `minimize` and `maximize` options give."""
    return [ObjectiveText(direction, text) for direction, text in options.objectives()]


class ConstraintCheck(Struct, frozen=True):
    """Whether a solution meets a constraint, and the value of the constraint's left side there."""

    constraint: str
    met: bool
    left_side: float | None


class ConstraintColumns(NamedTuple):
    """What each column of `Goals.standard_form` after the cost stands for."""

    constraint: Ints  # The index of the constraint that it is from.
    is_equality: Mask
    is_strict: Mask


class Goals:
    """The parsed objectives and constraints. `signs` turns objective values into costs to minimise, and back."""

    def __init__(
        self,
        objectives: Sequence[ObjectiveText],
        subject_to: Sequence[str] = (),
        constraint_class: type[Constraint] = Constraint,
    ) -> None:
        if not objectives:
            raise UsageError(f"say what to optimise with {option('minimize')} or {option('maximize')}")
        self.objective_texts = list(objectives)
        self.signs = np.array([1.0 if objective.direction == "minimize" else -1.0 for objective in objectives])
        self.objectives = [VectorExpression(objective.expression) for objective in objectives]
        self.constraints = [constraint_class(text) for text in subject_to]
        self.formulas = (*self.objectives, *self.constraints)
        self.names = list(dict.fromkeys(name for formula in self.formulas for name in formula.names))

    def check_names(self, known: Collection[str], noun: str) -> None:
        """Refuse a name that is neither known nor a constant. `noun` is the error's word for the known ones."""
        for name in self.names:
            if name not in CONSTANTS and not matching_name(name, known):
                raise UsageError(f"there is no {noun} {quoted(name)}. {suggestion(name, known)}")

    def check_texts(self, choices: Mapping[str, Collection[str]], run: Run) -> None:
        """Warn of a comparison with a text that is not among that name's `choices`.

        A mistyped text equals nothing, which would silently switch a penalty or a constraint off.
        """
        for formula in self.formulas:
            for typed_name, text in formula.compared_texts():
                if (name := matching_name(typed_name, choices)) and folded(text) not in map(folded, choices[name]):
                    run.listener.warn(f"{quoted(name)} is never {quoted(text)}. {suggestion(text, choices[name])}")

    def constraints_on(self, is_known: Callable[[str], bool]) -> list[Constraint]:
        """Return the constraints that use only known names."""
        return [constraint for constraint in self.constraints if all(map(is_known, constraint.names))]

    def costs(self, scope: Scope) -> Floats:
        """Return a row for each point and a column for each objective, in which lower is better."""
        columns = [objective.values(scope) for objective in self.objectives]
        for objective, column in zip(self.objectives, columns, strict=True):
            if column.shape[1] != 1:
                raise UsageError(f"{quoted(objective.text)} is {column.shape[1]:,} numbers, not one. Use sum(...).")
        return np.hstack(columns) * self.signs

    def standard_form(self, scope: Scope) -> Floats:
        """Return each point's cost, and then g(x) for every comparison g(x) <= 0 or g(x) == 0 in the constraints."""
        comparisons = (comparison for constraint in self.constraints for comparison in constraint.comparisons)
        return np.hstack([self.costs(scope), *(comparison.excess(scope) for comparison in comparisons)])

    def constraint_columns(self, scope: Scope) -> ConstraintColumns:
        """Describe the columns of `standard_form`, in which a comparison of vectors has one for each element."""
        columns = [
            (index, comparison.is_equality, comparison.is_strict)
            for index, constraint in enumerate(self.constraints)
            for comparison in constraint.comparisons
            for _ in comparison.excess(scope)[0]
        ]
        indices, is_equality, is_strict = np.array(columns, np.int64).reshape(-1, 3).T
        return ConstraintColumns(indices, is_equality=is_equality > 0, is_strict=is_strict > 0)

    def score(self, points: Floats, scope: Scope) -> Population:
        """Return the points with their costs and constraint violations, both infinite where either is undefined."""
        costs = self.costs(scope)
        violations = total_violation(self.constraints, scope)
        is_defined = np.isfinite(costs).all(axis=1) & ~np.isnan(violations)
        return Population(
            points, np.where(is_defined[:, None], costs, np.inf), np.where(is_defined, violations, np.inf)
        )

    def checks(self, scope: Scope) -> list[ConstraintCheck]:
        """Check each constraint at the scope's first point."""
        return [
            ConstraintCheck(constraint.text, not total_violation([constraint], scope)[0], constraint.left_side(scope))
            for constraint in self.constraints
        ]


def total_violation(constraints: Iterable[Constraint], scope: Scope) -> Floats:
    """Return each point's sum of constraint violations, which is zero if it is feasible."""
    total = np.zeros(scope.count)
    for constraint in constraints:
        total += np.clip(constraint.margins(scope), 0, 1e300).sum(axis=1)
    return total


def name_lookup(known: Collection[str], values: Callable[[str, OperandType], Any]) -> Lookup:
    """Return a cached function from a name in a formula to its values.

    A known name as it is spelled comes first, then a constant, then a known name in another letter case.
    """

    @cache
    def lookup(name: str, operand_type: OperandType) -> Any:
        if name in CONSTANTS and name not in known:
            return CONSTANTS[name]
        return values(matching_name(name, known) or name, operand_type)

    return lookup
