from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self, TypeAlias

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from mltool.algorithms.instances.cases import Cases, Choice, best_of, cases_of, choices_of, tried_on
from mltool.algorithms.spatial import PointLearner
from mltool.core.arrays import Floats
from mltool.core.errors import require_match
from mltool.encoders.neighbours import Nearest
from mltool.encoders.points import LazyPointMatrix
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Encoded, ReportTable
from mltool.runtime.run import Run

Weighting: TypeAlias = Literal["uniform", "distance"]

COUNTS = (5, 1, 2, 3, 8, 12, 18, 27, 40, 64)  # The first of each is for a table too small to choose on.
WEIGHTINGS: tuple[Weighting, ...] = ("distance", "uniform")
SMOOTHINGS = (0.5, 0.02, 0.1, 2.0)
CHOICE_ROWS = 2000


class Votes(Cases, frozen=True):
    weighting: Weighting
    smoothing: float
    shares: Floats  # Of the classes in training; empty for regression.

    def __post_init__(self) -> None:
        super().__post_init__()
        require_match(self.shares.ndim == 1, "classes")
        if len(self.shares):
            require_match(0 <= self.targets.min() <= self.targets.max() < len(self.shares), "targets and classes")

    def answer(self, queries: Floats, nearest: Nearest) -> Floats:
        places, distances = nearest.first(self.neighbours)
        votes = self.weights_at(places)
        if self.weighting == "distance":  # Twins of the query, if it has any, share all the votes.
            votes *= np.divide(distances[:, :1], distances, out=np.ones(distances.shape), where=distances > 0)
        votes /= votes.sum(axis=1, keepdims=True)
        if not (classes := len(self.shares)):
            return np.vecdot(votes, self.targets[places])[:, None]
        cells = np.arange(len(places))[:, None] * classes + self.targets[places].astype(np.int64)
        tally = np.bincount(cells.ravel(), votes.ravel(), len(places) * classes).reshape(-1, classes)
        return (self.neighbours * tally + self.smoothing * self.shares) / (self.neighbours + self.smoothing)

    def describe(self, encoder: Any, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        row: dict[str, str | float | None] = {"neighbours": self.neighbours, "weighting": self.weighting}
        row |= {"smoothing": self.smoothing} if labels else {}
        return [ReportTable("neighbours", f"Answers from the {len(self.points):,} rows that the model keeps", [row])]


class NearestNeighbours(PointLearner, frozen=True):
    """The vote or the mean of the most similar training rows (Cover and Hart, 1967). The model keeps its rows."""

    slow_to_predict = True

    neighbours: (
        Annotated[int, Meta(ge=1, le=10_000, description="Rows that vote; auto cross-validates"), Tune(1, 200)] | None
    ) = None
    weighting: (
        Annotated[Weighting, Meta(description="Equal votes, or one over the distance; auto cross-validates"), Tune()]
        | None
    ) = None
    smoothing: (
        Annotated[float, Meta(ge=0, le=1e6, description="Extra votes, shared as the classes are; auto is chosen")]
        | None
    ) = None

    @property
    def needs_validation(self) -> bool:
        return self.neighbours is None or self.weighting is None

    def with_choices(self, trials: Sequence[Votes], growth: float) -> Self:
        return replace(self, **best_of(self._choices(), trials))

    def fit(self, data: Encoded[LazyPointMatrix], run: Run) -> Votes:
        shares = np.bincount(data.y.astype(np.int64), data.weights, data.classes) + 0.1 if data.classes else np.empty(0)
        model = Votes(**cases_of(self, data, run), weighting="uniform", smoothing=0.0, shares=shares / shares.sum())
        return tried_on(model, self._choices(), data.held_out, CHOICE_ROWS, run)

    def _choices(self) -> list[Choice]:
        return choices_of(self, neighbours=COUNTS, weighting=WEIGHTINGS, smoothing=SMOOTHINGS)
