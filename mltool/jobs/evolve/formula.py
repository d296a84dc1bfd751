"""Formulas over variables, and what commands and models share with them."""

from typing import Any

import numpy as np

from mltool.algorithms.search.equalities import project_onto_equalities
from mltool.core.arrays import Floats
from mltool.core.errors import quoted
from mltool.core.text import matching_name
from mltool.core.vector_expressions import CONSTANTS, Scope
from mltool.jobs.evolve.goals import Goals, lookup_among
from mltool.jobs.evolve.problem import Problem
from mltool.jobs.evolve.variables import Range, Variables
from mltool.runtime.run import Run

SLACK_OF_WHOLE_NUMBERS = 8e-16  # Three at 0.1 fit in 0.3, and the largest integers still differ.


class VariablesProblem(Problem):
    """A problem whose points are values of `--var`."""

    def __init__(self, variables: Variables, goals: Goals) -> None:
        self.variables, self.goals, self.space = variables, goals, variables.space
        self._equalities = [constraint for constraint in goals.constraints_on(self.is_plain) if constraint.has_equality]
        self._reals = np.flatnonzero(self.space.cardinalities == 0)
        has_reals = any(isinstance(one.domain, Range) and not one.domain.whole for one in variables.by_name.values())
        self._slack = 0.0 if has_reals else SLACK_OF_WHOLE_NUMBERS

    def is_plain(self, name: str) -> bool:
        return name in CONSTANTS or matching_name(name, self.variables.by_name) is not None

    def plain_scope(self, points: Floats) -> Scope:
        known, decoded = self.variables.by_name, self.variables.decode(points)
        lookup = lookup_among(known, lambda name, form: known[name].values(decoded[name], form))
        return Scope(lookup, len(points), slack=self._slack)

    def improve(self, points: Floats, best: Floats | None) -> Floats:
        def residuals(points: Floats) -> Floats:
            scope = self.plain_scope(points)
            return np.hstack([constraint.residuals(scope) for constraint in self._equalities])

        if not self._equalities or not len(self._reals):
            return points
        with np.errstate(all="ignore"):
            return project_onto_equalities(points, self._reals, residuals)

    def details(self, point: Floats) -> dict[str, Any]:
        return {"variables": self.variables.plain(self.variables.words(point))}


class FormulaProblem(VariablesProblem):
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
        return self.plain_scope(points)
