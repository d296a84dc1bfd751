"""The `function` option: the objective is what a Python function returns."""

import inspect
import json
from collections.abc import Callable, Mapping
from typing import Any

from mltool.algorithms.search.evaluation_cache import Evaluation
from mltool.core.errors import quoted
from mltool.jobs.evolve.black_box import BlackBoxProblem
from mltool.jobs.evolve.goals import Goals
from mltool.jobs.evolve.variables import Variables
from mltool.runtime.run import Run
from mltool.tables.output import outside_transaction

EVALUATIONS_PER_VARIABLE, MOST_EVALUATIONS = 1000, 20_000


class FunctionProblem(BlackBoxProblem):
    kind = "function"

    def __init__(self, function: Callable[..., Any], variables: Variables, goals: Goals, run: Run) -> None:
        super().__init__(variables, goals, run)
        self._function = function
        self.identity = [*_fingerprint(function), *variables.by_name.values()]
        self.default_budget = min(EVALUATIONS_PER_VARIABLE * self.space.width, MOST_EVALUATIONS)

    def measure(self, key: str, run: Run) -> Evaluation:
        """An exception is the caller's own, and ends the search. A result that is no finite number only fails."""
        with outside_transaction():  # The function may call mltool, and must then find the files that it wrote.
            returned = self._function(**self.variables.plain(json.loads(key)))
        named = returned if isinstance(returned, Mapping) else {self.wanted[0]: returned}
        # An array or a tensor with no dimensions is a number too.
        outputs = {
            str(name): value.item() if getattr(value, "ndim", None) == 0 else value for name, value in named.items()
        }
        try:
            return Evaluation(self.numbers_among(outputs, f"returned {quoted(str(returned))}"))
        except ValueError as cause:
            return Evaluation(failure=str(cause))


def _fingerprint(function: Callable[..., Any]) -> list[str]:
    """The function's name and code, so that a checkpoint is not resumed with another. All lambdas share a name."""
    function = inspect.unwrap(function)
    name = getattr(function, "__qualname__", type(function).__name__)
    if (code := getattr(function, "__code__", None)) is None:
        return [name]
    constants = [repr(value) for value in code.co_consts if isinstance(value, int | float | str)]
    return [name, code.co_code.hex(), *code.co_names, *constants]
