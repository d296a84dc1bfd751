"""The interface of every reinforcement algorithm: a world goes in, and the value of each choice comes out."""

from collections.abc import Set
from typing import Annotated, ClassVar

from msgspec import Meta, Struct

from mltool.algorithms.reinforcement.mdp import Mdp
from mltool.core.arrays import Floats
from mltool.interfaces.algorithm import Algorithm
from mltool.runtime.run import Run

REINFORCEMENT = "reinforcement"


class Learned(Struct, frozen=True):
    values: Floats  # The reward to expect from each choice on.
    curve: Floats  # The return from the start, in each round of learning.
    settled: bool


class Agent(Algorithm, frozen=True):
    """An algorithm that `policy` runs."""

    tasks: ClassVar[Set[str]] = frozenset({REINFORCEMENT})
    example = "mltool policy maze.txt -o policy.json"
    round: ClassVar[str]  # What a point of its curve is.

    discount: (
        Annotated[
            float, Meta(ge=0, le=1, description="Worth of a reward one step later; auto is 1 in a maze, 0.95 in a log")
        ]
        | None
    ) = None

    def learn(self, world: Mdp, run: Run) -> Learned:
        raise NotImplementedError
