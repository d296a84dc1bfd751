"""What a search found."""

from typing import NamedTuple

from msgspec import Struct

from mltool.algorithms.search.loop import StopReason
from mltool.core.arrays import Floats
from mltool.interfaces.searcher import Searcher
from mltool.jobs.evolve.goals import ObjectiveText
from mltool.jobs.evolve.problem import Solution


class EvolveResult(Struct, frozen=True):
    """The result of a search. Its fields are the keys of the JSON report."""

    problem: str
    algorithm: str
    settings: Searcher
    objectives: list[ObjectiveText]
    best: Solution  # With several objectives, the point of the Pareto front that is nearest the ideal point.
    front: list[Solution]  # The Pareto front; empty with one objective.
    stopped: StopReason
    evaluations: int
    failed: int  # Evaluations without a result.
    generations: int
    restarts: int


class SearchHistory(NamedTuple):
    """A search's state after each generation."""

    evaluations: Floats
    violations: Floats
    front_sizes: Floats
    best: Floats  # A column for each objective; not finite until a point has a value.
