"""The base class of the problems that `evolve` searches, and a solution to one."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from msgspec import Struct

from mltool.algorithms.search.evaluation_cache import EvaluationCache
from mltool.algorithms.search.loop import GenerationBudget, SearchObjective
from mltool.core.arrays import Floats, Mask
from mltool.core.vector_expressions import Scope
from mltool.interfaces.searcher import Population
from mltool.jobs.evolve.goals import ConstraintCheck, Goals

OutputColumns: TypeAlias = dict[str, Any]  # Of a table to write: lists of plain values, or Arrow arrays.


class Solution(Struct, frozen=True, omit_defaults=True):
    """A point in the user's terms, with its objective values. Each kind of problem fills its own optional fields."""

    value: float | None  # Of the first objective; None if the point was infeasible and so not evaluated.
    values: list[float | None]
    feasible: bool
    constraints: list[ConstraintCheck]
    variables: dict[str, Any] | None = None
    held: dict[str, Any] | None = None  # A model's inputs that were held fixed.
    outputs: dict[str, Any] | None = None  # What the command printed, the model predicted or the features scored.
    tour: list[Any] | None = None
    chosen: list[Any] | None = None
    rows: list[int] | None = None  # The tour or the chosen items as row numbers, from 1.
    held_out: dict[str, dict[str, float | None]] | None = None  # Test scores of the chosen features, and of all.


class LinearVariables(NamedTuple):
    """The variables of a linear problem. A point here is a row of their values, not of genes."""

    goals: Goals  # The problem's, constraint for constraint, in a form that is linear in these variables.
    low: Floats
    high: Floats
    is_integer: Mask
    scope: Callable[[Floats], Scope]  # As the methods of `Problem`, for such points.
    details: Callable[[Floats], dict[str, Any]]


class Problem(SearchObjective):
    """An objective for the search loop, with what the job needs to report on it and to checkpoint it."""

    kind: str
    goals: Goals
    identity: object  # All else that decides its results, as JSON values, by which a checkpoint knows it.
    cache: EvaluationCache | None = None

    def scope(self, points: Floats) -> Scope:
        """Return the values of the goals' names at these points."""
        raise NotImplementedError

    def details(self, point: Floats) -> dict[str, Any]:
        """Return the fields of a `Solution` that say what the point is."""
        raise NotImplementedError

    def linear_variables(self) -> LinearVariables | None:
        """Return the variables if there is one objective, and it and the constraints are linear in them."""
        return None

    def resume_with(self, width: int) -> None:
        """Prepare for a checkpoint whose points have so many genes."""

    def assess_best(self, point: Floats) -> dict[str, Any]:
        """Return further `Solution` fields for the best point alone, and give any warnings about it."""
        return {}

    def table(self, solution: Solution) -> OutputColumns | None:
        """Return the solution as a table of its own, such as a tour's rows, or None if it is not one."""
        return None

    def trial_rows(self) -> list[dict[str, Any]]:
        """Return a row for each evaluation. Only a problem with a cache has them."""
        raise NotImplementedError

    def running(self) -> AbstractContextManager[None]:
        """Return a context that holds what evaluations need, for as long as the search runs."""
        return nullcontext()

    def evaluate(self, points: Floats, generation: GenerationBudget) -> tuple[Population, int]:
        points = points[: generation.allowance]
        return self.goals.score(points, self.scope(points)), len(points)

    def solution(self, scored: Population) -> Solution:
        """Decode the first point of a scored population."""
        values = [
            value + 0.0 if np.isfinite(value) else None for value in (scored.values[0] * self.goals.signs).tolist()
        ]
        checks = self.goals.checks(self.scope(scored.points[:1])) if self.goals.constraints else []
        return Solution(
            value=values[0],
            values=values,
            feasible=not scored.violations[0],
            constraints=checks,
            **self.details(scored.points[0]),
        )
