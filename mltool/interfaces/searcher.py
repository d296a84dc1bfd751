"""The ask/tell interface of every search algorithm: it is asked for points, and told their results."""

from collections.abc import Set
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, TypeAlias

import numpy as np
from msgspec import Meta, Struct

from mltool.core.arrays import Floats, Ints, Mask, Rows
from mltool.core.errors import require
from mltool.interfaces.algorithm import Algorithm
from mltool.interfaces.search_space import SearchSpace

if TYPE_CHECKING:
    from numpy.random import Generator

Random: TypeAlias = "Generator"
ONE_OBJECTIVE = "optimisation"
SEVERAL_OBJECTIVES = "multi-objective optimisation"


class Population(Struct, frozen=True, forbid_unknown_fields=True):
    """Points with their results. The smaller violation wins, and then the smaller value (Deb, 2000)."""

    points: Floats
    values: Floats  # A column for each objective; infinite where unknown, and never NaN.
    violations: Floats  # 0 where every constraint holds; infinite where a result is undefined.

    def __post_init__(self) -> None:
        is_sound = (self.points.ndim, self.values.ndim) == (2, 2) and (len(self.values),) == self.violations.shape
        require(is_sound, "points do not match their results")

    def __len__(self) -> int:
        return len(self.points)

    def take(self, rows: Rows) -> "Population":
        """The points at these rows."""
        return Population(self.points[rows], self.values[rows], self.violations[rows])

    def joined(self, other: "Population") -> "Population":
        """These points, followed by the other's."""
        return Population(
            np.concatenate([self.points, other.points]),
            np.concatenate([self.values, other.values]),
            np.concatenate([self.violations, other.violations]),
        )

    def order(self) -> Ints:
        """The rows from best to worst: by constraint violation, then by the first objective."""
        return np.lexsort((self.values[:, 0], self.violations))

    def best(self, count: int = 1) -> "Population":
        """The best `count` points, the best first."""
        return self.take(self.order()[:count])

    def beats(self, other: "Population") -> Mask:
        """Whether each point is strictly better than the other's in the same row."""
        is_tied = self.violations == other.violations
        return np.where(is_tied, self.values[:, 0] < other.values[:, 0], self.violations < other.violations)

    def unless(self, condition: Mask, other: "Population") -> "Population":
        """These rows, or the other's where the condition holds."""
        return Population(
            np.where(condition[:, None], other.points, self.points),
            np.where(condition[:, None], other.values, self.values),
            np.where(condition, other.violations, self.violations),
        )


class Searcher(Algorithm, frozen=True):
    """An algorithm that `evolve` runs. Its state is a frozen struct of arrays, so a checkpoint can hold it."""

    tasks: ClassVar[Set[str]] = frozenset({ONE_OBJECTIVE})
    patience: ClassVar[int] = 50  # Generations without progress after which a restart is better.

    population: (
        Annotated[int, Meta(ge=4, le=10_000, description="Points in a generation; auto suits the problem")] | None
    ) = None

    def objection(self, space: SearchSpace) -> str | None:
        """Why the algorithm cannot search this space, or None if it can."""
        return None

    def default_population(self, space: SearchSpace, budget: int, restarts: int) -> int:
        """The default population size, for this many evaluations and after this many restarts."""
        return int(np.clip(budget**0.5, 8, 100))

    def start(self, space: SearchSpace, first: Population, budget: int) -> Any:
        """The state after a random first generation. The annotated return type says how to read it back."""
        raise NotImplementedError

    def ask(self, space: SearchSpace, state: Any, random: Random) -> tuple[Floats, Any]:
        """The next points to try, and the state that awaits their results."""
        raise NotImplementedError

    def tell(self, space: SearchSpace, state: Any, scored: Population) -> Any:
        """The state after these results.

        `scored` has the points in the order asked, perhaps moved by a repair or a local search.
        """
        raise NotImplementedError
