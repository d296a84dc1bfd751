"""What a search found."""

from typing import NamedTuple

from msgspec import Struct

from mltool.algorithms.search.loop import StopReason
from mltool.core.arrays import Floats
from mltool.interfaces.searcher import Searcher
from mltool.jobs.evolve.goals import ObjectiveText
from mltool.jobs.evolve.problem import Solution


class EvolveResult(Struct, frozen=True):
    problem: str
    algorithm: str
    settings: Searcher
    objectives: list[ObjectiveText]
    best: Solution  # With several objectives, the front's nearest point to the best of each.
    front: list[Solution]
    stopped: StopReason
    evaluations: int
    failed: int  # Evaluations without a result.
    generations: int
    restarts: int


class History(NamedTuple):
    """After each generation."""

    evaluations: Floats
    violations: Floats
    front_sizes: Floats
    best: Floats  # A column for each objective; not finite until a point has a value.
