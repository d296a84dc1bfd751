"""Problems whose objective is what a command or a function gives for the variables' values."""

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
from mltool.jobs.evolve.costly import CostlyProblem
from mltool.jobs.evolve.formula import VariablesProblem
from mltool.jobs.evolve.goals import Goals
from mltool.jobs.evolve.variables import Variables
from mltool.runtime.run import Run


class BlackBoxProblem(VariablesProblem, CostlyProblem):
    def __init__(self, variables: Variables, goals: Goals, run: Run) -> None:
        super().__init__(variables, goals)
        goals.check_texts(variables.choices, run)
        self.wanted = [name for name in goals.names if not self.is_plain(name)]  # The outputs that the goals use.
        if not self.wanted:
            raise UsageError(f"nothing uses what the {self.kind} gives. Try {option('minimize', 'output')}.")
        self.memo = EvaluationCache(self.measure, run)
        self.distinct_points = self.space.size

    def measure(self, key: str, run: Run) -> Evaluation | None:
        """The outputs at a point, or None if the deadline cut the evaluation short."""
        raise NotImplementedError

    def key(self, point: Floats) -> str:
        return json.dumps(self.variables.words(point))

    def details(self, point: Floats) -> dict[str, Any]:
        return {**super().details(point), "outputs": self.outputs(point)}

    def trial_rows(self) -> list[dict[str, Any]]:
        return [
            {**self.variables.plain(json.loads(key)), **trial.outputs, "failure": trial.failure}
            for key, trial in self.memo.in_order().items()
        ]

    def numbers_among(self, outputs: Mapping[str, object], described: str) -> dict[str, float]:
        """The outputs that are finite numbers. A `ValueError` says why they cannot serve the goals."""
        numbers = {name: float(value) for name, value in outputs.items() if isinstance(value, Real) and isfinite(value)}
        if missing := [name for name in self.wanted if not matching_name(name, numbers)]:
            raise ValueError(f"{described}, which has no number {listed(missing)}")
        if hidden := numbers.keys() & CONSTANTS.keys() & set(self.goals.names):
            raise ValueError(f"gave a number named {listed(hidden)}, which in a formula is the constant. Rename it")
        return numbers
