"""Random forests, with out-of-bag predictions and scores."""

import math
from functools import cached_property
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from mltool.algorithms.fitting import Bagged, Fitted, OutOfFold
from mltool.algorithms.trees.binary_tree import BinaryTree, GrowthLimits, TreeTargets
from mltool.algorithms.trees.binned_features import BinnedFeatures
from mltool.algorithms.trees.importance import gains_by_column, importance_table
from mltool.algorithms.trees.packed import PackedLeaves, PackedSplits, PackedTrees, join_packed, pack
from mltool.algorithms.trees.tree_shap import tree_explainer
from mltool.algorithms.trees.trees import Trees
from mltool.core.arrays import Codes, Floats
from mltool.encoders.tree import TreeEncoder, TreeFeature
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.explainer import Background, Explainer
from mltool.interfaces.learner import Encoded, FittedModel, ReportTable
from mltool.runtime.run import Run
from mltool.validation.held_out_loss import held_out_loss

MAX_LEAVES = 16_384
MAX_LEAF_VALUES = 250_000  # In one tree. Each class takes memory in every node.
SMOOTHING = 0.2  # So much of one tree's vote is spread over all classes, so that no probability is zero.


class _ForestTree(NamedTuple):
    """One grown tree, and what the forest needs from it."""

    packed: tuple[PackedSplits, PackedLeaves]
    gains: Floats
    out_of_bag_rows: Codes
    out_of_bag_means: Floats  # The mean target of the leaf that each of those rows reaches.


class ForestModel(FittedModel, frozen=True, dict=True):
    """A fitted forest, which predicts the mean of its trees."""

    start: Floats
    factor: float  # What each tree's mean is multiplied by.
    packed: PackedTrees
    gains: Floats  # Feature importance: the total decrease in impurity from each column.
    out_of_bag: dict[str, float]  # Scores, by metric.

    @cached_property
    def trees(self) -> Trees:
        """The unpacked trees. A prediction is `start` plus their values."""
        trees = self.packed.unpacked(len(self.start))
        trees.values[:] *= self.factor
        return trees

    def predict(self, x: list[TreeFeature]) -> Floats:
        return self.trees.scores(x, self.start).T

    def explainer(self, encoder: TreeEncoder, background: Background) -> Explainer:
        return tree_explainer(self.trees, self.start, "identity", encoder, background)

    def describe(self, encoder: TreeEncoder, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        scores = [{"metric": metric, "value": value} for metric, value in self.out_of_bag.items()]
        return [
            ReportTable("out_of_bag", "Out of bag: each row scored by the trees that did not see it", scores),
            importance_table(self.gains, len(self.packed.shapes.sizes), dataset),
        ]


class Forest(Bagged, frozen=True):
    """A random forest: the mean of deep trees, on bootstrap samples and random features (Breiman, 2001)."""

    encoder = TreeEncoder
    random_thresholds: ClassVar[bool] = False

    trees: Annotated[int, Meta(ge=1, le=10_000, description="How many trees")] = 100
    feature_fraction: (
        Annotated[
            float, Meta(gt=0, le=1, description="Fraction of features per split; auto suits the task"), Tune(0.1, 1)
        ]
        | None
    ) = None
    min_leaf: Annotated[int, Meta(ge=1, le=10**9, description="Fewest rows in a leaf"), Tune(1, 20)] = 1
    leaves: (
        Annotated[
            int, Meta(ge=2, le=10**7, description="Most leaves in a tree; auto is 16,384, or fewer with many classes")
        ]
        | None
    ) = None
    subsample: Annotated[float, Meta(gt=0, le=1, description="Rows drawn for each tree, as a fraction")] = 1.0

    def fit(self, data: Encoded[list[TreeFeature]], run: Run) -> ForestModel:
        model, _ = self._grow(data, run)
        return model

    @property
    def has_out_of_bag_estimate(self) -> bool:
        return self.trees >= 50 and not self.random_thresholds

    def fit_out_of_bag(self, dataset: Dataset, run: Run) -> tuple[Fitted, OutOfFold]:
        """Return the fit and its out-of-bag predictions, which take no account of groups and times."""
        encoder = TreeEncoder.fit(dataset)
        model, out_of_bag = self._grow(Encoded(encoder.encode(dataset), dataset), run)
        return Fitted(self, encoder, model, out_of_bag), out_of_bag

    def sample_counts(self, rows: int, random: "np.random.Generator") -> Floats:
        """Return how often each row is drawn into one tree's bootstrap sample."""
        return np.bincount(random.integers(rows, size=math.ceil(self.subsample * rows)), minlength=rows).astype(float)

    def default_max_features(self, features: int, classes: int) -> float:
        """Return how many features a split tries by default (scikit-learn's `max_features`)."""
        return math.sqrt(features) if classes else features * 2 / 3

    def _grow(self, data: Encoded[list[TreeFeature]], run: Run) -> tuple[ForestModel, OutOfFold]:
        binned = BinnedFeatures.binned(data.x, run)
        targets = TreeTargets.of(data.dataset)
        limits = self._limits(data)
        rows = len(data.y)

        def grow_tree(index: int) -> _ForestTree:
            tree_run = run.child(f"tree {index}")
            random = tree_run.random()
            counts = self.sample_counts(rows, random)
            weights = counts if data.weights is None else counts * data.weights
            tree = BinaryTree.grown(binned, targets, weights, limits, tree_run.seed).with_drawn_sides(binned, random)
            unseen, leaves = tree.leaves_of(binned, np.flatnonzero(counts == 0))
            return _ForestTree(
                packed=pack(tree, binned),
                gains=tree.feature_gains(len(data.x)),
                out_of_bag_rows=unseen,
                out_of_bag_means=tree.means().take(leaves, axis=0),
            )

        packed = []
        gains = np.zeros(len(data.x))
        sums = np.zeros((rows, targets.outputs))
        votes = np.zeros(rows)
        for tree in run.map(grow_tree, range(self.trees)):
            packed.append(tree.packed)
            gains += tree.gains
            unseen = tree.out_of_bag_rows
            sums[unseen] = sums.take(unseen, axis=0) + tree.out_of_bag_means
            votes[unseen] += 1
            run.advance(1 / self.trees)
            if run.is_past_deadline:
                break
        scored = np.flatnonzero(votes)
        start, factor = _averaging(targets, votes[scored, None])
        out_of_bag = OutOfFold(scored, start + factor * sums[scored], [])
        start, factor = _averaging(targets, np.array([len(packed)]))
        scores = _out_of_bag_scores(out_of_bag, data.dataset, run)
        model = ForestModel(
            start=start,
            factor=float(factor[0]),
            packed=join_packed(packed, binned),
            gains=gains_by_column(gains, data),
            out_of_bag=scores,
        )
        return model, out_of_bag

    def _limits(self, data: Encoded[list[TreeFeature]]) -> GrowthLimits:
        count = len(data.x)
        fraction = self.feature_fraction
        features = fraction * count if fraction else self.default_max_features(count, data.classes)
        leaves = self.leaves or min(MAX_LEAVES, max(MAX_LEAF_VALUES // max(data.classes, 1), data.classes))
        return GrowthLimits(leaves, max(1, round(features)), self.min_leaf, at_random=self.random_thresholds)


def _averaging(targets: TreeTargets, trees: Floats) -> tuple[Floats, Floats]:
    """Return the offset and the factor that turn the sum of so many trees' leaf means into a prediction."""
    if targets.outputs == 1:
        return np.full(trees.shape, targets.centre), targets.scale / trees
    return np.full(targets.outputs, SMOOTHING / targets.outputs) / (trees + SMOOTHING), 1 / (trees + SMOOTHING)


def _out_of_bag_scores(out_of_bag: OutOfFold, dataset: Dataset, run: Run) -> dict[str, float]:
    """Return out-of-bag scores by metric, or none where leakage would flatter them.

    A tree may have seen a row's future, or others of its group. So there are no scores with times, and with groups they
    come from the rows that are alone in theirs, if most are.
    """
    rows = out_of_bag.rows
    predictions = out_of_bag.predictions
    if dataset.groups is not None:
        is_alone = np.bincount(dataset.groups)[dataset.groups[rows]] == 1
        rows = rows[is_alone]
        predictions = predictions[is_alone]
    if 2 * len(rows) <= len(out_of_bag.rows) or dataset.times is not None:
        return {}
    unseen = replace(dataset, columns=[]).take(rows)
    metrics = ("error_rate", "log_loss") if dataset.classes else ("rmse", "mae")
    scores = {name: held_out_loss(unseen, predictions, replace(run.goal, metric=name)) for name in metrics}
    return {name: score for name, score in scores.items() if math.isfinite(score)}
