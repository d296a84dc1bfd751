from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from mltool.algorithms.calibration import Calibration, calibrate
from mltool.algorithms.feasibility import refuse_if_hopeless
from mltool.algorithms.instances.stored import StoredRows
from mltool.algorithms.spatial import PointLearner
from mltool.core.arrays import Floats, Ints
from mltool.core.errors import require_match
from mltool.encoders.neighbours import Neighbourhood, leaf_order, search_seconds
from mltool.encoders.points import LazyPointMatrix, PointMatrix
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.dataset import Dataset, Task
from mltool.interfaces.learner import Encoded, ReportTable
from mltool.kernels.neighbours import add_along_links
from mltool.runtime.run import Run
from mltool.validation.folds import Fold

MOST_ROUNDS = 500
STEPS_IN_A_ROUND = 4
TOLERANCE = 2e-3  # The change in any row's class shares in a round.
LEAST_SHARE = 1e-3


class SpreadLabels(StoredRows, frozen=True):
    """A new row takes the mean of its neighbours' class shares."""

    shares: Floats  # A row for each point; zeros where no label could reach.
    neighbours: int
    calibration: Calibration

    def __post_init__(self) -> None:
        require_match(self.points.ndim == self.shares.ndim == 2, "points and shares")
        require_match(1 <= self.neighbours <= len(self.points) == len(self.shares), "points and neighbours")

    def predict(self, x: PointMatrix) -> Floats:
        places = self.neighbourhood.nearest(x, self.neighbours).places
        return self.calibration.probabilities(_scores(self.shares, places))

    def describe(self, encoder: Any, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        given = np.bincount(dataset.y.astype(np.int64), minlength=len(labels)).tolist()
        reached = self.shares[self.shares.any(axis=1)]
        spread = np.bincount(reached.argmax(axis=1), minlength=len(labels)).tolist()
        rows = [{"class": label, "labelled": given[own], "after": spread[own]} for own, label in enumerate(labels)]
        title = f"Labels reached {len(reached):,} of the {len(self.points):,} rows that the model keeps"
        return [ReportTable("spread", title, rows)]


class LabelSpreading(PointLearner, frozen=True):
    """Labels flow along links between near rows (Zhou and others, 2004). The model keeps its rows."""

    tasks = {Task.CLASSIFICATION}
    uses_unlabelled = True
    slow_to_predict = True

    neighbours: Annotated[int, Meta(ge=1, le=1000, description="Links from each row"), Tune(3, 50)] = 7
    alpha: Annotated[
        float,
        Meta(gt=0, lt=1, description="How much a row heeds its neighbours, against its own label"),
        Tune(0.2, 0.99),
    ] = 0.8

    def fit(self, data: Encoded[LazyPointMatrix], run: Run) -> SpreadLabels:
        rows, width = data.x.shape
        refuse_if_hopeless(self, search_seconds(rows, rows, width), f"{rows:,} rows", "self-training", run)
        order = leaf_order(points := data.x.compact())
        points.reorder(order)
        places = np.argsort(order)
        count = min(self.neighbours, 1 + rows // 4)  # More would join every class of a tiny table.
        links, weights = _links(points, count, run.child("links", 0.8)), data.dataset.row_weights()

        def spread_from(seeds: Ints, run: Run) -> Floats:
            sources = np.zeros((rows, data.classes))
            sources[places[seeds], data.y[seeds].astype(np.int64)] = weights[seeds]
            return _spread(sources, links, self.alpha, run)

        def score_held_out(fold: Fold, run: Run) -> Floats:
            return _scores(spread_from(fold.train, run), links[places[fold.held_out]])

        shares = spread_from(np.flatnonzero(~np.isnan(data.y)), run.within(0.5))
        calibration = calibrate(score_held_out, data, 1.0, run.child("folds", 0.2))
        return SpreadLabels(shares, max(links.shape[1], 1), calibration, points=points.numbers, marks=points.marks)


def _links(points: PointMatrix, count: int, run: Run) -> Ints:
    """Each point's nearest others."""
    places = Neighbourhood(points).nearest(points, count + 1, run).places
    is_other = places != np.arange(len(points))[:, None]
    is_other[is_other.all(axis=1), -1] = False  # Among many twins, a point may not find itself.
    return places[is_other].reshape(len(points), places.shape[1] - 1)


def _spread(sources: Floats, links: Ints, alpha: float, run: Run) -> Floats:
    """Each row's class shares. A link counts for both its ends, over the root of the links that each has."""
    roots = np.sqrt(links.shape[1] + np.bincount(links.ravel(), minlength=len(links)))
    strengths = alpha / (roots[:, None] * roots[links])
    amounts, shares = sources, np.zeros(sources.shape)
    for _ in range(MOST_ROUNDS):
        run.advance(0)
        for _ in range(STEPS_IN_A_ROUND):
            before, amounts = amounts, sources.copy()
            add_along_links(links, strengths, before, amounts)
        last, shares = shares, amounts / np.maximum(amounts @ np.ones((sources.shape[1], 1)), 1e-300)
        if np.abs(shares - last).max() <= TOLERANCE:
            return shares
        if run.is_late:
            break
    run.listener.caution("the labels were still spreading; more `-s neighbours=` or more time would help")
    return shares


def _scores(shares: Floats, places: Ints) -> Floats:
    return np.log(sum(shares[column] for column in places.T) / places.shape[1] + LEAST_SHARE).T
