"""Problems over declared variables, and the simplest of them, whose objectives are formulas."""

from typing import Any

import numpy as np

from mltool.algorithms.search.equalities import MAX_GENES_FOR_OWN_JACOBIAN, project_onto_equalities
from mltool.core.arrays import Floats
from mltool.core.errors import quoted
from mltool.core.expressions import OperandType
from mltool.core.text import matching_name
from mltool.core.vector_expressions import CONSTANTS, Scope
from mltool.interfaces.searcher import Population
from mltool.jobs.evolve.goals import Goals, name_lookup
from mltool.jobs.evolve.problem import LinearVariables, Problem
from mltool.jobs.evolve.variables import NumericRange, Variables
from mltool.runtime.run import Run

# Comparisons forgive this much rounding error, so that 3 * 0.1 <= 0.3, while the largest integers still differ.
DISCRETE_TOLERANCE = 8e-16
MAX_POLISHED_GENES, MAX_POLISHED_CONSTRAINTS = 300, 1000  # The local solver's matrices are dense.


class VariablesProblem(Problem):
    """A problem whose points are values of the variables in the `var` option."""

    def __init__(self, variables: Variables, goals: Goals) -> None:
        self.variables = variables
        self.goals = goals
        self.space = variables.space
        self._continuous_genes = np.flatnonzero(self.space.cardinalities == 0)
        # Which alternative is the nearest differs from point to point, so each needs its own Jacobian.
        in_alternatives = len(self._continuous_genes) <= MAX_GENES_FOR_OWN_JACOBIAN
        self._equalities = [
            difference
            for constraint in goals.constraints_on(self.is_input)
            for difference in constraint.equalities(in_alternatives=in_alternatives)
        ]
        self._tolerance = 0.0 if any(map(self._is_real, variables.by_name)) else DISCRETE_TOLERANCE
        self.may_have_isolated_points = any(formula.may_jump_in(self._is_real) for formula in goals.formulas)

    def _is_real(self, name: str) -> bool:
        return bool((variable := self.variables.named(name)) and variable.is_real)

    def is_input(self, name: str) -> bool:
        """Return whether a name in the goals is a variable or a constant, and so needs no evaluation."""
        return name in CONSTANTS or matching_name(name, self.variables.by_name) is not None

    def input_scope(self, points: Floats) -> Scope:
        """Return the values of the variables and constants at these points."""
        variables = self.variables.by_name
        decoded = self.variables.decode(points)
        lookup = name_lookup(variables, lambda name, operand_type: variables[name].values(decoded[name], operand_type))
        return Scope(lookup, len(points), slack=self._tolerance)

    def improve(self, points: Floats, best: Floats | None) -> Floats:
        """Repair points by projecting their continuous variables onto the equality constraints."""

        def residuals(points: Floats) -> Floats:
            scope = self.input_scope(points)
            return np.hstack([difference(scope) for difference in self._equalities])

        if not self._equalities or not len(self._continuous_genes):
            return points
        with np.errstate(all="ignore"):
            return project_onto_equalities(points, self._continuous_genes, residuals)

    def details(self, point: Floats) -> dict[str, Any]:
        return {"variables": self.variables.plain(self.variables.as_texts(point))}


class FormulaProblem(VariablesProblem):
    """A problem whose objectives and constraints are formulas in the variables alone."""

    kind = "formula"

    def __init__(self, variables: Variables, goals: Goals, run: Run) -> None:
        goals.check_names(variables.by_name, "variable")
        goals.check_texts(variables.choices, run)
        super().__init__(variables, goals)
        self.identity = list(variables.by_name.values())
        self.default_budget = min(max(100_000, 10_000 * self.space.width), 200_000_000 // self.space.width)
        used = {matching_name(name, variables.by_name) for name in goals.names}
        for name in (name for name in variables.by_name if name not in used):
            run.listener.caution(f"no formula uses {quoted(name)}, so its value means nothing")
        self._real_genes = np.flatnonzero(variables.each_gene(list(map(self._is_real, variables.by_name))))
        self._columns = goals.constraint_columns(self.scope(np.zeros((1, self.space.width))))
        self.is_polished = (
            len(goals.objectives) == 1
            and not self.may_have_isolated_points
            and 0 < len(self._real_genes) <= MAX_POLISHED_GENES
            and 0 < len(self._columns.constraint) <= MAX_POLISHED_CONSTRAINTS
        )

    def scope(self, points: Floats) -> Scope:
        return self.input_scope(points)

    def polish(self, start: Population, deadline: float) -> Population:
        from mltool.algorithms.search.polishing import polished_points

        def measure(points: Floats) -> Floats:
            return self.goals.standard_form(self.scope(points))

        with np.errstate(all="ignore"):
            for point in polished_points(
                start.points[0], self._real_genes, measure, self._columns.is_equality, deadline
            ):
                scored = self.goals.score(point, self.scope(point))
                start = start.joined(scored).best()
                if not scored.violations[0]:
                    break
        return start

    def _varies(self, name: str) -> bool:
        return bool((variable := self.variables.named(name)) and not variable.is_fixed)

    def linear_variables(self) -> LinearVariables | None:
        goals = self.goals
        variables = self.variables
        declared = variables.by_name.values()
        ranges = [NumericRange(0, 0) if one.is_fixed else one.domain.as_range() for one in declared]
        usable = list(filter(None, ranges))
        is_linear = all(formula.is_linear_in(self._varies) for formula in goals.formulas)
        if len(goals.objectives) > 1 or len(usable) < len(ranges) or not is_linear:
            return None
        # A fixed variable has its value at any genes.
        genes = np.zeros(self.space.width)
        fixed = self.input_scope(genes[None])

        def scope(points: Floats) -> Scope:
            def values(name: str, operand_type: OperandType) -> Any:
                return points[:, variables.genes[name]] if self._varies(name) else fixed(name, operand_type)

            return Scope(name_lookup(variables.by_name, values), len(points), slack=self._tolerance)

        def details(point: Floats) -> dict[str, Any]:
            texts = {
                one.name: one.domain.formatted(point[variables.genes[one.name]]) for one in declared if not one.is_fixed
            }
            return {"variables": variables.plain(variables.as_texts(genes) | texts)}

        return LinearVariables(
            goals=goals,
            low=variables.each_gene([float(one.low) for one in usable]),
            high=variables.each_gene([float(one.high) for one in usable]),
            is_integer=variables.each_gene([one.whole for one in usable]),
            scope=scope,
            details=details,
        )
