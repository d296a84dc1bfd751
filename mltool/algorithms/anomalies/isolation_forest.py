"""Anomaly detection by an isolation forest."""

import math
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from mltool.algorithms.trees.trees import Trees, join_nodes
from mltool.core.arrays import Array, Floats, blocks, systematic_sample
from mltool.encoders.tree import TreeEncoder, TreeFeature
from mltool.interfaces.dataset import Dataset, Task
from mltool.interfaces.learner import Encoded
from mltool.interfaces.unsupervised import UnsupervisedFit, UnsupervisedLearner
from mltool.kernels.isolating import grow_isolating
from mltool.kernels.nodes import MISSING_BOTH
from mltool.runtime.run import Run

THRESHOLD_ROWS = 100_000
MAX_FEATURES = 256  # Drawn for one tree, whose few splits could not use more.
FENCE = 2.5  # Tukey's fence: interquartile ranges above the upper quartile of the training scores.


class _IsolationTree(NamedTuple):
    """One tree, with an entry in each array for each node."""

    features: Array
    thresholds: Floats
    lefts: Array  # The left child.
    spans: Array  # The start and the stop of the node's rows in the sample, and its depth.


class IsolationForestModel(UnsupervisedFit, frozen=True):
    """A fitted isolation forest. The score is near 1 for a row that few splits isolate, and 0.5 or less for most."""

    trees: Trees  # A leaf's value is its part in minus the base-2 logarithm of the score.
    threshold: float

    def outputs(self) -> dict[str, type]:
        return {"prediction": float, "anomaly": int}

    def predict(self, x: list[TreeFeature]) -> Floats:
        scores = np.exp2(-self.trees.scores(x, np.zeros(1))[0])
        return np.column_stack([scores, scores >= self.threshold])

    def row_metrics(self, x: list[TreeFeature], outputs: Floats) -> dict[str, Floats]:
        return {"mean_score": outputs[:, 0], "anomaly_rate": outputs[:, 1]}


class IsolationForest(UnsupervisedLearner, frozen=True):
    """Scores and flags rows that random splits soon isolate, for fraud and faults (Liu, Ting and Zhou, 2008)."""

    tasks = {Task.ANOMALY}
    metrics = ("anomaly_rate", "mean_score")
    encoder = TreeEncoder  # Its codes rank categories by how common they are, so a split tends to isolate rare ones.

    trees: Annotated[int, Meta(ge=1, le=10_000, description="Number of trees")] = 100
    sample: Annotated[int, Meta(ge=2, le=65_536, description="Rows for each tree")] = 256
    contamination: (
        Annotated[float, Meta(gt=0, le=0.5, description="Share of rows to flag; auto flags scores that stand out")]
        | None
    ) = None

    def fit_encoder(self, dataset: Dataset) -> TreeEncoder:
        """The encoder, fitted against a constant target. No word then predicts it, so a text counts by its length."""
        return TreeEncoder.fit(replace(dataset, y=np.zeros(len(dataset))))

    def fit(self, data: Encoded[list[TreeFeature]], run: Run) -> IsolationForestModel:
        rows = len(data.dataset)
        sources = np.array([feature.source for feature in data.x])
        size = min(self.sample, rows)
        feature_weights = 1 / np.bincount(sources)[sources]  # Every column is as likely, however many features it has.
        grown = []
        for tree in range(self.trees):
            random = run.child(tree).random()
            drawn = random.choice(rows, size, replace=False)
            candidates = np.arange(len(data.x), dtype=np.int32)
            if len(candidates) > MAX_FEATURES:
                candidates = random.choice(candidates, MAX_FEATURES, replace=False)
            columns = np.array([data.x[index].values[drawn] for index in candidates.tolist()], np.float64)
            nodes = _grow(columns, feature_weights[candidates], random.random((2 * size, 2)))
            grown.append(nodes._replace(features=candidates[nodes.features]))
            run.advance(1 / self.trees)
        model = IsolationForestModel(_joined(grown, size), threshold=1.0)
        return replace(model, threshold=self._threshold(_training_scores(model, data.x, rows, run)))

    def _threshold(self, scores: Floats) -> float:
        """The score from which a row is flagged as an anomaly, given the training rows' scores."""
        ordered = np.sort(scores)
        if self.contamination:
            highest_ordinary = ordered[-1 - min(max(1, round(self.contamination * len(ordered))), len(ordered) - 1)]
        else:
            lower = ordered[len(ordered) // 4]
            upper = ordered[3 * len(ordered) // 4]
            highest_ordinary = min(max(upper + FENCE * (upper - lower), 0.55), 0.7)
        return float(highest_ordinary) + 1e-9


def _grow(columns: Floats, feature_weights: Floats, draws: Floats) -> _IsolationTree:
    """Grow one tree on a sample. `draws` has the random numbers for each node's feature and threshold."""
    max_nodes = len(draws)
    max_depth = math.ceil(math.log2(columns.shape[1]))
    features, lefts = np.zeros((2, max_nodes), np.int32)
    thresholds = np.zeros(max_nodes)
    spans = np.zeros((max_nodes, 3), np.int64)
    count = grow_isolating(columns, feature_weights, draws, max_depth, features, thresholds, lefts, spans)
    return _IsolationTree(features[:count], thresholds[:count], lefts[:count], spans[:count])


def _joined(grown: list[_IsolationTree], size: int) -> Trees:
    """The trees in the form that predicts. A leaf's value is its normalised path length, over the number of trees."""
    features, thresholds, lefts, spans = zip(*grown, strict=True)
    roots, children = join_nodes(lefts)
    starts, stops, depths = np.concatenate(spans).T
    path_lengths = (
        (depths + _average_path_length(stops - starts)) / (_average_path_length(np.array(size)) or 1) / len(grown)
    )
    return Trees(
        roots=roots,
        outputs=np.zeros(len(roots), np.int32),
        features=np.concatenate(features),
        thresholds=np.concatenate(thresholds),
        lefts=children,
        missing_sides=np.full(len(children), MISSING_BOTH, np.uint8),
        set_indices=np.full(len(children), -1, np.int32),
        category_sets=np.zeros((0, 32), np.uint8),
        values=path_lengths[:, None],
        weights=(stops - starts).astype(np.float64),
    )


def _average_path_length(rows: Array) -> Floats:
    """The average path length c(n): how many more random splits it would take to isolate one of so many rows."""
    many = np.maximum(rows, 2)
    return np.where(rows > 2, 2 * (np.log(many - 1) + np.euler_gamma) - 2 * (many - 1) / many, rows - 1.0)


def _training_scores(model: IsolationForestModel, features: list[TreeFeature], rows: int, run: Run) -> Floats:
    """The anomaly scores of a sample of the training rows."""
    sample = np.arange(rows)[systematic_sample(rows, THRESHOLD_ROWS)]

    def score(block: slice) -> Floats:
        return model.predict([replace(feature, values=feature.values[sample[block]]) for feature in features])[:, 0]

    return np.concatenate(list(run.map(score, blocks(len(sample), 16_384))))
