"""Anomaly detection by an isolation forest."""

import math
from typing import Annotated, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np
from msgspec import Meta, Struct

from mltool.algorithms.anomalies.detector import AnomalyModel, Detector
from mltool.algorithms.trees.trees import Trees, join_nodes
from mltool.core.arrays import Array, Floats
from mltool.encoders.anomaly import AnomalyFeatures
from mltool.encoders.tree import TreeFeature
from mltool.interfaces.learner import Encoded
from mltool.kernels.isolating import grow_isolating
from mltool.kernels.nodes import MISSING_BOTH
from mltool.runtime.run import Run

MAX_FEATURES = 256  # Drawn for one tree, whose few splits could not use more.
FENCE = 2.5  # Tukey's fence: interquartile ranges above the upper quartile of the training scores.

TreeCount: TypeAlias = Annotated[int, Meta(ge=1, le=10_000, description="Number of trees")]
SampleRows: TypeAlias = Annotated[int, Meta(ge=2, le=65_536, description="Rows for each tree")]


class _IsolationTree(NamedTuple):
    """One tree, with an entry in each array for each node."""

    features: Array
    thresholds: Floats
    lefts: Array  # The left child.
    spans: Array  # The start and the stop of the node's rows in the sample, and its depth.


class IsolationScorer(Struct, frozen=True, forbid_unknown_fields=True):
    """Scores a row near 1 if few random splits isolate it, and 0.5 or less if it is like most."""

    min_spread: ClassVar[float] = 0.05

    trees: Trees  # A leaf's value is its part in minus the base-2 logarithm of the score.

    @classmethod
    def fit(cls, x: AnomalyFeatures, run: Run, *, trees: int, sample: int) -> Self:
        """Grow each tree on its own sample of the rows."""
        sources = np.array([feature.source for feature in x.features])
        size = min(sample, len(x))
        feature_weights = 1 / np.bincount(sources)[sources]  # Every column is as likely, however many features it has.
        grown = []
        for tree in range(trees):
            random = run.child(tree).random()
            drawn = random.choice(len(x), size, replace=False)
            candidates = np.arange(len(x.features), dtype=np.int32)
            if len(candidates) > MAX_FEATURES:
                candidates = random.choice(candidates, MAX_FEATURES, replace=False)
            columns = np.array([x.features[index].values[drawn] for index in candidates.tolist()], np.float64)
            nodes = _grow(columns, feature_weights[candidates], random.random((2 * size, 2)))
            grown.append(nodes._replace(features=candidates[nodes.features]))
            run.advance(1 / trees)
        return cls(_joined(grown, size))

    def scores(self, features: list[TreeFeature]) -> Floats:
        """Each row's score."""
        return np.exp2(-self.trees.scores(features, np.zeros(1))[0])


class IsolationForestModel(AnomalyModel, frozen=True):
    """A fitted isolation forest."""

    trees: Trees

    def base_scores(self, features: list[TreeFeature]) -> Floats:
        return IsolationScorer(self.trees).scores(features)


class IsolationForest(Detector, frozen=True):
    """Scores and flags rows that random splits soon isolate, for fraud and faults (Liu, Ting and Zhou, 2008)."""

    trees: TreeCount = 100
    sample: SampleRows = 256

    def fit(self, data: Encoded[AnomalyFeatures], run: Run) -> IsolationForestModel:
        scorer = IsolationScorer.fit(data.x, run, trees=self.trees, sample=self.sample)
        return self.with_threshold(IsolationForestModel(scorer.trees), data.x, run)

    def fence(self, ordered_scores: Floats) -> float:
        lower = float(ordered_scores[len(ordered_scores) // 4])
        upper = float(ordered_scores[3 * len(ordered_scores) // 4])
        return min(max(upper + FENCE * (upper - lower), 0.55), 0.7)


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
