"""Problems whose objective is the output of a command or a function for the variables' values."""

import json
from collections.abc import Mapping
from math import isfinite
from numbers import Real
from typing import Any

from mltool.algorithms.search.evaluation_cache import Evaluation, EvaluationCache
from mltool.core.arrays import Floats
from mltool.core.errors import UsageError, listed
from mltool.core.option_names import option
from mltool.core.text import matching_name
from mltool.core.vector_expressions import CONSTANTS
from mltool.jobs.evolve.expensive import ExpensiveProblem
from mltool.jobs.evolve.formula import VariablesProblem
from mltool.jobs.evolve.goals import Goals
from mltool.jobs.evolve.variables import Variables
from mltool.runtime.run import Run


class BlackBoxProblem(VariablesProblem, ExpensiveProblem):
    """A problem over declared variables, each of whose points is evaluated by the user's own code."""

    def __init__(self, variables: Variables, goals: Goals, run: Run) -> None:
        super().__init__(variables, goals)
        goals.check_texts(variables.choices, run)
        self.wanted = [name for name in goals.names if not self.is_input(name)]  # The outputs that the goals use.
        if not self.wanted:
            raise UsageError(f"nothing uses what the {self.kind} gives. Try {option('minimize', 'output')}.")
        self.cache = EvaluationCache(self.measure, run)
        self.distinct_points = self.space.size

    def measure(self, key: str, run: Run) -> Evaluation | None:
        """Evaluate the point that has this cache key. Return None if the deadline cut the evaluation short."""
        raise NotImplementedError

    def key(self, point: Floats) -> str:
        return json.dumps(self.variables.as_texts(point))

    def details(self, point: Floats) -> dict[str, Any]:
        return {**super().details(point), "outputs": self.outputs(point)}

    def trial_rows(self) -> list[dict[str, Any]]:
        return [
            {**self.variables.plain(json.loads(key)), **trial.outputs, "failure": trial.failure}
            for key, trial in self.cache.in_order().items()
        ]

    def numbers_among(self, outputs: Mapping[str, object], described: str) -> dict[str, float]:
        """Return the outputs that are finite numbers, or raise a `ValueError` if the goals cannot use them.

        `described` begins the error's message, as in "printed 'x' last".
        """
        numbers = {name: float(value) for name, value in outputs.items() if isinstance(value, Real) and isfinite(value)}
        if missing := [name for name in self.wanted if not matching_name(name, numbers)]:
            raise ValueError(f"{described}, which has no number {listed(missing)}")
        if hidden := numbers.keys() & CONSTANTS.keys() & set(self.goals.names):
            raise ValueError(f"gave a number named {listed(hidden)}, which in a formula is the constant. Rename it")
        return numbers
