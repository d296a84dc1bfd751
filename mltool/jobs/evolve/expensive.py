"""Problems whose evaluations are slow enough to cache: commands, functions, and feature selection."""

from typing import Any

import numpy as np

from mltool.algorithms.search.evaluation_cache import Evaluation, EvaluationCache
from mltool.algorithms.search.loop import GenerationBudget
from mltool.core.arrays import Floats
from mltool.core.errors import UsageError, quoted
from mltool.core.expressions import OperandType
from mltool.core.text import matching_name
from mltool.core.vector_expressions import Scope
from mltool.interfaces.searcher import Population
from mltool.jobs.evolve.goals import total_violation
from mltool.jobs.evolve.problem import Problem


class ExpensiveProblem(Problem):
    """A problem that evaluates each distinct point at most once.

    A point that violates a constraint on the inputs alone is never evaluated.
    """

    cache: EvaluationCache

    def is_input(self, name: str) -> bool:
        """Return whether a name in the goals has a value before the point is evaluated."""
        raise NotImplementedError

    def input_scope(self, points: Floats) -> Scope:
        """Return the values of those names at these points."""
        raise NotImplementedError

    def key(self, point: Floats) -> str:
        """Return a point's cache key: the same for equivalent points, and enough to evaluate the point from."""
        raise NotImplementedError

    def outputs(self, point: Floats) -> dict[str, float]:
        """Return a point's cached outputs, which are empty if it failed or has not been evaluated."""
        return self.cache.trials.get(self.key(point), Evaluation()).outputs

    def scope(self, points: Floats) -> Scope:
        inputs = self.input_scope(points)
        outputs = list(map(self.outputs, points))

        def lookup(name: str, operand_type: OperandType) -> Any:
            if self.is_input(name):
                return inputs(name, operand_type)
            if operand_type != "number":
                raise UsageError(f"{quoted(name)} is a number, so compare it with one that has no quotes")
            return np.array(
                [[point_outputs.get(matching_name(name, point_outputs) or name, np.nan)] for point_outputs in outputs]
            )

        return Scope(lookup, len(points), slack=inputs.slack)

    def evaluate(self, points: Floats, generation: GenerationBudget) -> tuple[Population, int]:
        if not generation.spent:
            self.goals.score(points, self.scope(points))  # A mistake in a formula should not cost a generation.
        violations = total_violation(self.goals.constraints_on(self.is_input), self.input_scope(points))
        keys = [
            self.key(point) if violation == 0 else None for point, violation in zip(points, violations, strict=True)
        ]
        spent = self.cache.fill(filter(None, keys), generation)
        trials = [self.cache.trials.get(key) if key else Evaluation() for key in keys]
        unusable = np.array([not (trial and trial.outputs) for trial in trials])
        # A point with no outputs ranks last, but for how nearly it meets the constraints on its inputs.
        worst = Population(
            points,
            np.full((len(points), len(self.goals.objectives)), np.inf),
            np.where(violations > 0, violations, np.inf),
        )
        scored = self.goals.score(points, self.scope(points)).unless(unusable, worst)
        return scored.take(np.flatnonzero([trial is not None for trial in trials])), spent
