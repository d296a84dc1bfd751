"""The `function` option: the objective is what a Python function returns."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from mltool.algorithms.search.evaluation_cache import Evaluation
from mltool.core.errors import quoted
from mltool.jobs.evolve.black_box import BlackBoxProblem
from mltool.jobs.evolve.goals import Goals
from mltool.jobs.evolve.variables import Variables
from mltool.runtime.run import Run

EVALUATIONS_PER_VARIABLE, MOST_EVALUATIONS = 1000, 20_000


class FunctionProblem(BlackBoxProblem):
    kind = "function"

    def __init__(self, function: Callable[..., Any], variables: Variables, goals: Goals, run: Run) -> None:
        super().__init__(variables, goals, run)
        self._function = function
        self.identity = [getattr(function, "__qualname__", type(function).__name__), *variables.by_name.values()]
        self.default_budget = min(EVALUATIONS_PER_VARIABLE * self.space.width, MOST_EVALUATIONS)

    def measure(self, key: str, run: Run) -> Evaluation:
        """An exception is the caller's own, and ends the search."""
        returned = self._function(**self.variables.plain(json.loads(key)))
        outputs = returned if isinstance(returned, Mapping) else {self.wanted[0]: returned}
        try:
            return Evaluation(self.numbers_among(outputs, f"returned {quoted(str(returned))}"))
        except ValueError as cause:
            return Evaluation(failure=str(cause))
