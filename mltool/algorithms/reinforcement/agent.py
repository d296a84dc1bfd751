"""The interface of every reinforcement learning algorithm: an MDP goes in, and its action values come out."""

from collections.abc import Set
from typing import Annotated, ClassVar

from msgspec import Meta, Struct

from mltool.algorithms.reinforcement.mdp import Mdp
from mltool.core.arrays import Floats
from mltool.interfaces.algorithm import Algorithm
from mltool.runtime.run import Run

REINFORCEMENT = "reinforcement"


class ActionValues(Struct, frozen=True):
    """The action values that an agent learned, with its learning curve."""

    values: Floats  # Q-values: the expected return of each state-action pair.
    curve: Floats  # The return from the start, in each round of learning.
    settled: bool  # Whether the values converged.


class Agent(Algorithm, frozen=True):
    """An algorithm that `policy` runs."""

    tasks: ClassVar[Set[str]] = frozenset({REINFORCEMENT})
    round: ClassVar[str]  # What a point of its learning curve is, such as an episode.

    discount: (
        Annotated[
            float,
            Meta(
                ge=0,
                le=1,
                description="Gamma, the worth of a reward one step later; auto is 1 in a maze, 0.95 in a log",
            ),
        ]
        | None
    ) = None

    def learn(self, mdp: Mdp, run: Run) -> ActionValues:
        """The action values of this MDP."""
        raise NotImplementedError
