"""What a search found."""

from typing import NamedTuple

from msgspec import Struct

from mltool.algorithms.search.loop import StopReason
from mltool.core.arrays import Floats
from mltool.interfaces.searcher import Searcher
from mltool.jobs.evolve.goals import ObjectiveText
from mltool.jobs.evolve.problem import Solution

MILP = "milp"  # The algorithm of a linear problem.


class EvolveResult(Struct, frozen=True):
    """The result of a search. Its fields are the keys of the JSON report."""

    problem: str
    algorithm: str
    settings: Searcher | dict[str, object]
    objectives: list[ObjectiveText]
    best: Solution  # With several objectives, the point of the Pareto front that is nearest the ideal point.
    front: list[Solution]  # The Pareto front; empty with one objective.
    stopped: StopReason
    evaluations: int
    failed: int  # Evaluations without a result.
    generations: int
    restarts: int
    bound: float | None = None  # Of a linear problem: no feasible point has a better value.
    gap: float | None = None  # Between the best value and the bound, as a fraction of the larger.


class SearchHistory(NamedTuple):
    """A search's state after each generation."""

    evaluations: Floats
    violations: Floats
    front_sizes: Floats
    best: Floats  # A column for each objective; not finite until a point has a value.
