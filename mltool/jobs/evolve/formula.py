"""Problems over declared variables, and the simplest of them, whose objectives are formulas."""

from typing import Any

import numpy as np

from mltool.algorithms.search.equalities import project_onto_equalities
from mltool.core.arrays import Floats
from mltool.core.errors import quoted
from mltool.core.text import matching_name
from mltool.core.vector_expressions import CONSTANTS, Scope
from mltool.jobs.evolve.goals import Goals, name_lookup
from mltool.jobs.evolve.problem import Problem
from mltool.jobs.evolve.variables import NumericRange, Variables
from mltool.runtime.run import Run

# Comparisons forgive this much rounding error, so that 3 * 0.1 <= 0.3, while the largest integers still differ.
DISCRETE_TOLERANCE = 8e-16


class VariablesProblem(Problem):
    """A problem whose points are values of the variables in the `var` option."""

    def __init__(self, variables: Variables, goals: Goals) -> None:
        self.variables = variables
        self.goals = goals
        self.space = variables.space
        self._equalities = [constraint for constraint in goals.constraints_on(self.is_input) if constraint.has_equality]
        self._continuous_genes = np.flatnonzero(self.space.cardinalities == 0)
        has_continuous = any(
            isinstance(variable.domain, NumericRange) and not variable.domain.whole
            for variable in variables.by_name.values()
        )
        self._tolerance = 0.0 if has_continuous else DISCRETE_TOLERANCE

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
            return np.hstack([constraint.residuals(scope) for constraint in self._equalities])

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

    def scope(self, points: Floats) -> Scope:
        return self.input_scope(points)
