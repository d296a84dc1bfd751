import math
from typing import Annotated

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from mltool.algorithms.trees.trees import Trees, join_nodes
from mltool.core.arrays import Array, Floats, blocks, spread_sample
from mltool.encoders.tree import TreeEncoder, TreeFeature
from mltool.interfaces.dataset import Dataset, Task
from mltool.interfaces.learner import Encoded
from mltool.interfaces.unsupervised import UnsupervisedFit, UnsupervisedLearner
from mltool.kernels.isolating import grow_isolating
from mltool.kernels.nodes import GAPS_BOTH
from mltool.runtime.run import Run

THRESHOLD_ROWS = 100_000
MOST_FEATURES = 256  # Drawn for one tree, whose few cuts could not use more.
FENCE = 2.5  # Interquartile ranges above the upper quartile of the training scores.


class Isolation(UnsupervisedFit, frozen=True):
    """A score is near 1 for a row that few cuts isolate, and 0.5 or less for an ordinary one."""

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
    """Scores and flags rows that random cuts soon set apart, for fraud and faults (Liu, Ting and Zhou, 2008)."""

    tasks = {Task.ANOMALY}
    metrics = ("anomaly_rate", "mean_score")
    encoder = TreeEncoder  # Its codes rank categories by how common they are, so a cut tends to isolate the rare ones.

    trees: Annotated[int, Meta(ge=1, le=10_000, description="How many trees")] = 100
    sample: Annotated[int, Meta(ge=2, le=65_536, description="Rows for each tree")] = 256
    contamination: (
        Annotated[float, Meta(gt=0, le=0.5, description="Share of rows to flag; auto flags scores that stand out")]
        | None
    ) = None

    def fit_encoder(self, dataset: Dataset) -> TreeEncoder:
        """No word says anything of a constant target, so a text counts by its length alone."""
        return TreeEncoder.fit(replace(dataset, y=np.zeros(len(dataset))))

    def fit(self, data: Encoded[list[TreeFeature]], run: Run) -> Isolation:
        rows, sources = len(data.dataset), np.array([feature.source for feature in data.x])
        size, chances = min(self.sample, rows), 1 / np.bincount(sources)[sources]  # Every column has the same chance.
        grown = []
        for tree in range(self.trees):
            random = run.child(tree).random()
            drawn = random.choice(rows, size, replace=False)
            offered = np.arange(len(data.x), dtype=np.int32)
            if len(offered) > MOST_FEATURES:
                offered = random.choice(offered, MOST_FEATURES, replace=False)
            columns = np.array([data.x[index].values[drawn] for index in offered.tolist()], np.float64)
            features, *rest = _grow(columns, chances[offered], random.random((2 * size, 2)))
            grown.append([offered[features], *rest])
            run.advance(1 / self.trees)
        model = Isolation(_joined(grown, size), 1.0)
        return replace(model, threshold=self._threshold(_training_scores(model, data.x, rows, run)))

    def _threshold(self, scores: Floats) -> float:
        ordered = np.sort(scores)
        if self.contamination:
            highest_ordinary = ordered[-1 - min(max(1, round(self.contamination * len(ordered))), len(ordered) - 1)]
        else:
            lower, upper = ordered[len(ordered) // 4], ordered[3 * len(ordered) // 4]
            highest_ordinary = min(max(upper + FENCE * (upper - lower), 0.55), 0.7)
        return float(highest_ordinary) + 1e-9


def _grow(columns: Floats, chances: Floats, draws: Floats) -> list[Array]:
    """The features, thresholds, left children and spans of one tree's nodes."""
    most, deepest = len(draws), math.ceil(math.log2(columns.shape[1]))
    features, lefts = np.zeros((2, most), np.int32)
    thresholds, spans = np.zeros(most), np.zeros((most, 3), np.int64)
    count = grow_isolating(columns, chances, draws, deepest, features, thresholds, lefts, spans)
    return [features[:count], thresholds[:count], lefts[:count], spans[:count]]


def _joined(grown: list[list[Array]], size: int) -> Trees:
    features, thresholds, lefts, spans = zip(*grown, strict=True)
    roots, children = join_nodes(lefts)
    starts, stops, depths = np.concatenate(spans).T
    paths = (depths + _mean_depth(stops - starts)) / (_mean_depth(np.array(size)) or 1) / len(grown)
    return Trees(
        roots=roots,
        outputs=np.zeros(len(roots), np.int32),
        features=np.concatenate(features),
        thresholds=np.concatenate(thresholds),
        lefts=children,
        gap_sides=np.full(len(children), GAPS_BOTH, np.uint8),
        set_indices=np.full(len(children), -1, np.int32),
        category_sets=np.zeros((0, 32), np.uint8),
        values=paths[:, None],
        weights=(stops - starts).astype(np.float64),
    )


def _mean_depth(rows: Array) -> Floats:
    """How many more random cuts it would take to isolate one of so many rows."""
    many = np.maximum(rows, 2)
    return np.where(rows > 2, 2 * (np.log(many - 1) + np.euler_gamma) - 2 * (many - 1) / many, rows - 1.0)


def _training_scores(model: Isolation, features: list[TreeFeature], rows: int, run: Run) -> Floats:
    sample = np.arange(rows)[spread_sample(rows, THRESHOLD_ROWS)]

    def score(block: slice) -> Floats:
        return model.predict([replace(feature, values=feature.values[sample[block]]) for feature in features])[:, 0]

    return np.concatenate(list(run.map(score, blocks(len(sample), 16_384))))
