"""Label spreading over a k-nearest-neighbour graph."""

from typing import Annotated, Any

import numpy as np
from msgspec import Meta, field

from mltool.algorithms.calibration import Calibration, calibrate
from mltool.algorithms.feasibility import refuse_if_too_slow
from mltool.algorithms.instances.stored import StoredRows
from mltool.algorithms.spatial import PointLearner
from mltool.core.arrays import Floats, Ints
from mltool.core.errors import require_match
from mltool.core.option_names import option
from mltool.encoders.neighbours import NeighbourIndex, leaf_order, search_seconds
from mltool.encoders.points import LazyPointMatrix, PointMatrix
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.dataset import Dataset, Task
from mltool.interfaces.learner import Encoded, ReportTable
from mltool.kernels.neighbours import add_along_links
from mltool.runtime.run import Run
from mltool.validation.folds import Fold

MAX_ROUNDS = 500
STEPS_IN_A_ROUND = 4
TOLERANCE = 2e-3  # The change in any row's label distribution in a round.
MIN_PROBABILITY = 1e-3  # Keeps the logarithm of a class that no neighbour has finite.


class LabelSpreadingModel(StoredRows, frozen=True):
    """A fitted label-spreading model. A new row takes the mean of its neighbours' label distributions."""

    label_distributions: Floats = field(name="shares")  # A row for each point; zeros where no label could reach.
    neighbours: int
    calibration: Calibration

    def __post_init__(self) -> None:
        require_match(self.points.ndim == self.label_distributions.ndim == 2, "points and label distributions")
        require_match(
            1 <= self.neighbours <= len(self.points) == len(self.label_distributions), "points and neighbours"
        )

    def predict(self, x: PointMatrix) -> Floats:
        indices = self.neighbourhood.nearest(x, self.neighbours).places
        return self.calibration.probabilities(_scores(self.label_distributions, indices))

    def describe(self, encoder: Any, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        given = np.bincount(dataset.y.astype(np.int64), minlength=len(labels)).tolist()
        reached = self.label_distributions[self.label_distributions.any(axis=1)]
        spread = np.bincount(reached.argmax(axis=1), minlength=len(labels)).tolist()
        rows = [
            {"class": label, "labelled": given[index], "after": spread[index]} for index, label in enumerate(labels)
        ]
        title = f"Labels reached {len(reached):,} of the {len(self.points):,} rows that the model keeps"
        return [ReportTable("spread", title, rows)]


class LabelSpreading(PointLearner, frozen=True):
    """Labels spread over a graph of nearest neighbours (Zhou and others, 2004). The model keeps its rows."""

    tasks = {Task.CLASSIFICATION}
    uses_unlabelled = True
    slow_to_predict = True

    neighbours: Annotated[
        int, Meta(ge=1, le=1000, description="Each row's edges in the neighbour graph"), Tune(3, 50)
    ] = 7
    alpha: Annotated[
        float,
        Meta(gt=0, lt=1, description="Clamping factor: the weight of a row's neighbours, against its own label"),
        Tune(0.2, 0.99),
    ] = 0.8

    def fit(self, data: Encoded[LazyPointMatrix], run: Run) -> LabelSpreadingModel:
        rows, width = data.x.shape
        refuse_if_too_slow(self, search_seconds(rows, rows, width), f"{rows:,} rows", "self-training", run)
        points = data.x.compact()
        order = leaf_order(points)
        points.reorder(order)
        indices = np.argsort(order)  # Where each row of the dataset is among the points.
        count = min(self.neighbours, 1 + rows // 4)  # More would join every class of a tiny table.
        graph = _neighbour_graph(points, count, run.child("links", 0.8))
        weights = data.dataset.row_weights()

        def spread_from(labelled: Ints, run: Run) -> Floats:
            labels_given = np.zeros((rows, data.classes))
            labels_given[indices[labelled], data.y[labelled].astype(np.int64)] = weights[labelled]
            return _spread(labels_given, graph, self.alpha, run)

        def score_held_out(fold: Fold, run: Run) -> Floats:
            return _scores(spread_from(fold.train, run), graph[indices[fold.held_out]])

        distributions = spread_from(np.flatnonzero(~np.isnan(data.y)), run.within(0.5))
        calibration = calibrate(score_held_out, data, 1.0, run.child("folds", 0.2))
        return LabelSpreadingModel(
            label_distributions=distributions,
            neighbours=max(graph.shape[1], 1),
            calibration=calibration,
            points=points.numbers,
            sparse_columns=points.sparse_columns,
        )


def _neighbour_graph(points: PointMatrix, count: int, run: Run) -> Ints:
    """The neighbour graph: a row for each point, with the indices of its nearest others."""
    indices = NeighbourIndex(points).nearest(points, count + 1, run).places
    is_other = indices != np.arange(len(points))[:, None]
    is_other[is_other.all(axis=1), -1] = False  # Among many duplicates, a point may not find itself.
    return indices[is_other].reshape(len(points), indices.shape[1] - 1)


def _spread(labels_given: Floats, graph: Ints, alpha: float, run: Run) -> Floats:
    """Each row's label distribution, once it converges.

    The graph is symmetrically normalised: an edge counts for both its ends, over the square root of each one's degree.
    """
    root_degrees = np.sqrt(graph.shape[1] + np.bincount(graph.ravel(), minlength=len(graph)))
    edge_weights = alpha / (root_degrees[:, None] * root_degrees[graph])
    amounts = labels_given
    distributions = np.zeros(labels_given.shape)
    for _ in range(MAX_ROUNDS):
        run.advance(0)
        for _ in range(STEPS_IN_A_ROUND):
            before = amounts
            amounts = labels_given.copy()
            add_along_links(graph, edge_weights, before, amounts)
        last = distributions
        distributions = amounts / np.maximum(amounts @ np.ones((labels_given.shape[1], 1)), 1e-300)
        if np.abs(distributions - last).max() <= TOLERANCE:
            return distributions
        if run.is_past_deadline:
            break
    neighbours = option("settings", {"neighbours": ""})
    run.listener.caution(f"the labels were still spreading; more `{neighbours}` or more time would help")
    return distributions


def _scores(distributions: Floats, indices: Ints) -> Floats:
    """A row for each class: the logarithm of its mean probability among each query's neighbours."""
    return np.log(sum(distributions[column] for column in indices.T) / indices.shape[1] + MIN_PROBABILITY).T
