"""Problems whose evaluations are slow enough to remember: commands, and models trained on chosen features."""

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
from mltool.jobs.evolve.goals import violations_of
from mltool.jobs.evolve.problem import Problem


class CostlyProblem(Problem):
    """A point that breaks a plain constraint, one that needs no evaluation, is never evaluated."""

    memo: EvaluationCache

    def is_plain(self, name: str) -> bool:
        raise NotImplementedError

    def plain_scope(self, points: Floats) -> Scope:
        raise NotImplementedError

    def key(self, point: Floats) -> str:
        """The same for all points that mean the same, and enough to measure them by."""
        raise NotImplementedError

    def outputs(self, point: Floats) -> dict[str, float]:
        return self.memo.trials.get(self.key(point), Evaluation()).outputs

    def scope(self, points: Floats) -> Scope:
        plain, outputs = self.plain_scope(points), list(map(self.outputs, points))

        def lookup(name: str, form: OperandType) -> Any:
            if self.is_plain(name):
                return plain(name, form)
            if form != "number":
                raise UsageError(f"{quoted(name)} is a number, so compare it with one that has no quotes")
            return np.array([[found.get(matching_name(name, found) or name, np.nan)] for found in outputs])

        return Scope(lookup, len(points), slack=plain.slack)

    def evaluate(self, points: Floats, turn: GenerationBudget) -> tuple[Population, int]:
        if not turn.spent:
            self.goals.score(points, self.scope(points))  # A slip in a formula should not cost a generation.
        excess = violations_of(self.goals.constraints_on(self.is_plain), self.plain_scope(points))
        keys = [self.key(point) if over == 0 else None for point, over in zip(points, excess, strict=True)]
        spent = self.memo.fill(filter(None, keys), turn)
        trials = [self.memo.trials.get(key) if key else Evaluation() for key in keys]
        unusable = np.array([not (trial and trial.outputs) for trial in trials])
        last = Population(
            points, np.full((len(points), len(self.goals.aims)), np.inf), np.where(excess > 0, excess, np.inf)
        )
        scored = self.goals.score(points, self.scope(points)).unless(unusable, last)
        return scored.take(np.flatnonzero([trial is not None for trial in trials])), spent
