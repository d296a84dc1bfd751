import math
from functools import cached_property
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from mltool.algorithms.fitting import Bagged, Fitted, OutOfFold
from mltool.algorithms.shap.trees import tree_explainer
from mltool.algorithms.trees.binary_tree import BinaryTree, GrowthLimits, Targets
from mltool.algorithms.trees.coded import BinnedFeatures
from mltool.algorithms.trees.importance import by_column, importance
from mltool.algorithms.trees.packed import Leaves, PackedTrees, Shapes, joined, pack
from mltool.algorithms.trees.trees import Trees
from mltool.core.arrays import Codes, Floats
from mltool.encoders.tree import TreeEncoder, TreeFeature
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.explainer import Background, Explainer
from mltool.interfaces.learner import Encoded, Model, ReportTable
from mltool.runtime.run import Run
from mltool.validation.held_out_loss import held_out_loss

MOST_LEAVES = 16_384
MOST_LEAF_VALUES = 250_000  # In one tree. Each class takes memory in every node.
EVEN_VOTE = 0.2  # So much of one tree's vote is spread over all classes, so that none has no chance.


class AveragedTrees(Model, frozen=True, dict=True):
    start: Floats
    factor: float  # What each tree's mean is multiplied by.
    packed: PackedTrees
    gains: Floats
    out_of_bag: dict[str, float]

    @cached_property
    def trees(self) -> Trees:
        """A prediction is `start` plus these trees' values."""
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
            importance(self.gains, len(self.packed.shapes.sizes), dataset),
        ]


class Forest(Bagged, frozen=True):
    """A random forest: the mean of deep trees, each on its own draw of rows and features (Breiman, 2001)."""

    encoder = TreeEncoder
    cuts_at_random: ClassVar[bool] = False

    trees: Annotated[int, Meta(ge=1, le=10_000, description="How many trees")] = 100
    feature_fraction: (
        Annotated[
            float, Meta(gt=0, le=1, description="Share of features tried per split; auto suits the task"), Tune(0.1, 1)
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
    subsample: Annotated[float, Meta(gt=0, le=1, description="Rows drawn for each tree, as a share of all")] = 1.0

    def fit(self, data: Encoded[list[TreeFeature]], run: Run) -> AveragedTrees:
        return self._grow(data, run)[0]

    @property
    def has_fair_bags(self) -> bool:
        return self.trees >= 50 and not self.cuts_at_random

    def fit_out_of_bag(self, dataset: Dataset, run: Run) -> tuple[Fitted, OutOfFold]:
        """A fit, and predictions for the rows that some tree did not see. These ignore groups and times."""
        encoder = TreeEncoder.fit(dataset)
        model, unseen = self._grow(Encoded(encoder.encode(dataset), dataset), run)
        return Fitted(self, encoder, model, unseen), unseen

    def draws(self, rows: int, random: "np.random.Generator") -> Floats:
        """How often each row is drawn for a tree."""
        return np.bincount(random.integers(rows, size=math.ceil(self.subsample * rows)), minlength=rows).astype(float)

    def usual_features(self, features: int, classes: int) -> float:
        return math.sqrt(features) if classes else features * 2 / 3

    def _grow(self, data: Encoded[list[TreeFeature]], run: Run) -> tuple[AveragedTrees, OutOfFold]:
        coded, targets, rules = BinnedFeatures.binned(data.x, run), Targets.of(data.dataset), self._rules(data)
        rows = len(data.y)

        def grow_tree(index: int) -> tuple[tuple[Shapes, Leaves], Floats, Codes, Floats]:
            own = run.child(f"tree {index}")
            draws = self.draws(rows, own.random())
            tree = BinaryTree.grown(
                coded, targets, draws if data.weights is None else draws * data.weights, rules, own.seed
            )
            unseen, leaves = tree.leaves_of(coded, np.flatnonzero(draws == 0))
            return pack(tree, coded), tree.feature_gains(len(data.x)), unseen, tree.means().take(leaves, axis=0)

        packed, gains = [], np.zeros(len(data.x))
        sums, votes = np.zeros((rows, targets.outputs)), np.zeros(rows)
        for tree, tree_gains, unseen, means in run.map(grow_tree, range(self.trees)):
            packed.append(tree)
            gains += tree_gains
            sums[unseen] = sums.take(unseen, axis=0) + means
            votes[unseen] += 1
            run.advance(1 / self.trees)
            if run.is_late:
                break
        scored = np.flatnonzero(votes)
        start, factor = _averaging(targets, votes[scored, None])
        out_of_bag = OutOfFold(scored, start + factor * sums[scored], [])
        start, factor = _averaging(targets, np.array([len(packed)]))
        scores = _scores(out_of_bag, data.dataset, run)
        return AveragedTrees(start, float(factor[0]), joined(packed, coded), by_column(gains, data), scores), out_of_bag

    def _rules(self, data: Encoded[list[TreeFeature]]) -> GrowthLimits:
        count, share = len(data.x), self.feature_fraction
        features = share * count if share else self.usual_features(count, data.classes)
        leaves = self.leaves or min(MOST_LEAVES, max(MOST_LEAF_VALUES // max(data.classes, 1), data.classes))
        return GrowthLimits(leaves, max(1, round(features)), self.min_leaf, at_random=self.cuts_at_random)


def _averaging(targets: Targets, trees: Floats) -> tuple[Floats, Floats]:
    """The start and the factor that turn the sum of so many trees' means into a prediction."""
    if targets.outputs == 1:
        return np.full(trees.shape, targets.centre), targets.scale / trees
    return np.full(targets.outputs, EVEN_VOTE / targets.outputs) / (trees + EVEN_VOTE), 1 / (trees + EVEN_VOTE)


def _scores(out_of_bag: OutOfFold, dataset: Dataset, run: Run) -> dict[str, float]:
    """From the rows that are alone in their group, if most are. A tree may have seen the others' groups or future."""
    rows, predictions = out_of_bag.rows, out_of_bag.predictions
    if dataset.groups is not None:
        is_alone = np.bincount(dataset.groups)[dataset.groups[rows]] == 1
        rows, predictions = rows[is_alone], predictions[is_alone]
    if 2 * len(rows) <= len(out_of_bag.rows) or dataset.times is not None:
        return {}
    unseen = replace(dataset, columns=[]).take(rows)
    metrics = ("error_rate", "log_loss") if dataset.classes else ("rmse", "mae")
    scores = {name: held_out_loss(unseen, predictions, replace(run.goal, metric=name)) for name in metrics}
    return {name: score for name, score in scores.items() if math.isfinite(score)}
