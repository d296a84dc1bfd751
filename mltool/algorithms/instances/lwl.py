from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, Self, TypeAlias

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from mltool.algorithms.feasibility import refuse_if_hopeless
from mltool.algorithms.instances.cases import SCORED_ROWS, Cases, Choice, best_of, cases_of, choices_of, tried_on
from mltool.algorithms.spatial import PointLearner
from mltool.core.arrays import Floats, Ints, blocks
from mltool.encoders.distances import BLOCK_CELLS
from mltool.encoders.neighbours import Nearest
from mltool.encoders.points import LazyPointMatrix
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.dataset import Dataset, Task
from mltool.interfaces.learner import Encoded, ReportTable
from mltool.runtime.run import Run

COUNTS = (60, 25, 150)  # The first of each is for a table too small to choose on.
PENALTIES = (1.0, 0.01, 0.1, 10.0)
CHOICE_ROWS = 400
REACH = 1.2  # The weights fade to nothing at this multiple of the farthest neighbour's distance.
ROUNDING = 1e-12  # Added to a Gram matrix's diagonal, so that its rounding cannot undo the penalty.

System: TypeAlias = tuple[Floats, Floats, Floats]  # For each query, a plane's height is left @ gram⁻¹ @ right.


class LocalPlanes(Cases, frozen=True):
    penalty: float

    def answer(self, queries: Floats, nearest: Nearest) -> Floats:
        return self.answers(queries, nearest, [{"neighbours": self.neighbours, "penalty": self.penalty}])[0]

    def answers(self, queries: Floats, nearest: Nearest, choices: list[Choice]) -> list[Floats]:
        places, distances = nearest.first(choices[0]["neighbours"])
        reach, penalties = np.maximum(REACH * distances[:, -1:], 1e-300), [choice["penalty"] for choice in choices]
        weights = self.weights_at(places) * (1 - (distances / reach) ** 3) ** 3
        cells = places.shape[1] * (1 + (places.shape[1] if self._is_wide else queries.shape[1]))
        parts = blocks(len(queries), max(1, BLOCK_CELLS // cells))
        if self._is_wide:
            queries = queries @ self.cloud[:].T
        return list(np.hstack([self._fit_at(queries[rows], places[rows], weights[rows], penalties) for rows in parts]))

    @property
    def _is_wide(self) -> bool:
        """The products of every two stored rows then take less room than the rows do, and serve all queries."""
        return len(self.cloud) < self.cloud.shape[1]

    @cached_property
    def _products(self) -> Floats:
        points = self.cloud[:]
        return points @ points.T

    def _fit_at(self, queries: Floats, places: Ints, weights: Floats, penalties: list[float]) -> Floats:
        """A weighted ridge regression for each penalty and query."""
        shares, roots = (weights / weights.sum(axis=1, keepdims=True))[:, None], np.sqrt(weights)[..., None]
        y = self.targets[places][..., None]
        means, system = shares @ y, self._from_products if self._is_wide else self._from_points
        gram, left, right = system(queries, places, shares, roots, (y - means) * roots)
        diagonal = np.einsum("qii->qi", gram)
        floor = diagonal + ROUNDING * diagonal.sum(axis=1, keepdims=True)
        answers = []
        for penalty in penalties:
            diagonal[:] = floor + penalty
            answers.append((means + left @ np.linalg.solve(gram, right))[:, 0])
        return np.array(answers)

    def _from_points(self, queries: Floats, places: Ints, shares: Floats, roots: Floats, y: Floats) -> System:
        """In whichever of its two forms is smaller."""
        x = self.cloud[places.ravel()].reshape(*places.shape, queries.shape[1])
        centres = shares @ x
        x -= centres
        x *= roots
        offsets = queries[:, None] - centres
        return (x @ x.mT, offsets @ x.mT, y) if x.shape[2] > x.shape[1] else (x.mT @ x, offsets, x.mT @ y)

    def _from_products(self, products: Floats, places: Ints, shares: Floats, roots: Floats, y: Floats) -> System:
        """`products` are of the queries with every stored row."""
        gram = self._products.take(places[..., None] * len(self._products) + places[:, None])
        np.einsum("qii->qi", gram)[:] *= 1 + ROUNDING
        middles = shares @ gram
        gram -= middles
        gram -= gram @ shares.mT
        gram *= roots * roots.mT
        left = np.take_along_axis(products, places, 1)[:, None] - middles
        return gram, (left - left @ shares.mT) * roots.mT, y

    def describe(self, encoder: Any, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        title = f"Fits a plane through the nearest of the {len(self.points):,} rows that the model keeps"
        return [ReportTable("neighbours", title, [{"neighbours": self.neighbours, "penalty": self.penalty}])]


class LocallyWeighted(PointLearner, frozen=True):
    """A plane through each row's neighbours, with tricube weights (Cleveland, 1979). The model keeps its rows."""

    tasks = {Task.REGRESSION}
    slow_to_predict = True

    neighbours: (
        Annotated[int, Meta(ge=1, le=10_000, description="Rows in each fit; auto cross-validates"), Tune(10, 500)]
        | None
    ) = None
    penalty: (
        Annotated[
            float, Meta(gt=0, le=1e12, description="L2 penalty on each plane; auto cross-validates"), Tune(1e-3, 100)
        ]
        | None
    ) = None

    @property
    def needs_validation(self) -> bool:
        return self.neighbours is None or self.penalty is None

    def with_choices(self, trials: Sequence[LocalPlanes], growth: float) -> Self:
        return replace(self, **best_of(self._choices(), trials))

    def fit(self, data: Encoded[LazyPointMatrix], run: Run) -> LocalPlanes:
        (rows, width), count = data.x.shape, min(self.neighbours or max(COUNTS), len(data.x))
        seconds = min(rows, SCORED_ROWS) * count * width * min(count, width) * 1e-10
        refuse_if_hopeless(self, seconds, f"{count:,} neighbours in {width:,} dimensions", "knn", run)
        model = LocalPlanes(**cases_of(self, data, run), penalty=1.0)
        return tried_on(model, self._choices(), data.held_out, CHOICE_ROWS, run)

    def _choices(self) -> list[Choice]:
        return choices_of(self, neighbours=COUNTS, penalty=PENALTIES)
