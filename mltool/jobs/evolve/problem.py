"""What every kind of problem has in common."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias

import numpy as np
from msgspec import Struct

from mltool.algorithms.search.evaluation_cache import EvaluationCache
from mltool.algorithms.search.loop import GenerationBudget, SearchObjective
from mltool.core.arrays import Floats
from mltool.core.vector_expressions import Scope
from mltool.interfaces.searcher import Population
from mltool.jobs.evolve.goals import Check, Goals

Columns: TypeAlias = dict[str, Any]  # Of a table to write: lists of plain values, or Arrow arrays.


class Solution(Struct, frozen=True, omit_defaults=True):
    value: float | None  # Of the first objective; None where it was not worth evaluating.
    values: list[float | None]
    feasible: bool
    constraints: list[Check]
    variables: dict[str, Any] | None = None
    held: dict[str, Any] | None = None  # A model's other inputs.
    outputs: dict[str, Any] | None = None  # What the command printed, the model predicted or the features scored.
    tour: list[Any] | None = None
    chosen: list[Any] | None = None
    rows: list[int] | None = None  # The tour or the chosen items as row numbers, from 1.
    held_out: dict[str, dict[str, float | None]] | None = None  # Scores of the chosen features, and of all.


class Problem(SearchObjective):
    kind: str
    goals: Goals
    identity: object  # All else that decides its results, as JSON values, by which a checkpoint knows it.
    memo: EvaluationCache | None = None

    def scope(self, points: Floats) -> Scope:
        """What the names in the goals mean at these points."""
        raise NotImplementedError

    def details(self, point: Floats) -> dict[str, Any]:
        """The fields of a `Solution` that say what the point is."""
        raise NotImplementedError

    def appraise(self, point: Floats) -> dict[str, Any]:
        """Further fields for the best point alone, and any warnings about it."""
        return {}

    def table(self, solution: Solution) -> Columns | None:
        """For a problem whose solution is a table of its own."""
        return None

    def trial_rows(self) -> list[dict[str, Any]]:
        """Every evaluation, for a problem that remembers them."""
        raise NotImplementedError

    def running(self) -> AbstractContextManager[None]:
        return nullcontext()

    def evaluate(self, points: Floats, turn: GenerationBudget) -> tuple[Population, int]:
        points = points[: turn.allowance]
        return self.goals.score(points, self.scope(points)), len(points)

    def solution(self, found: Population) -> Solution:
        """Of the first point."""
        values = [
            value + 0.0 if np.isfinite(value) else None for value in (found.values[0] * self.goals.signs).tolist()
        ]
        checks = self.goals.checks(self.scope(found.points[:1])) if self.goals.constraints else []
        return Solution(values[0], values, not found.violations[0], checks, **self.details(found.points[0]))
