"""AdaBoost: SAMME for classification, and AdaBoost.R2 for regression."""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Annotated, NamedTuple, Self

import numpy as np
from msgspec import Meta, field
from msgspec.structs import replace

from mltool.algorithms import losses
from mltool.algorithms.trees.binary_tree import BinaryTree, GrowthLimits, TreeTargets, as_trees
from mltool.algorithms.trees.binned_features import BinnedFeatures
from mltool.algorithms.trees.importance import gains_by_column, importance_table
from mltool.algorithms.trees.tree_shap import tree_explainer
from mltool.algorithms.trees.trees import Trees
from mltool.core.arrays import Codes, Floats
from mltool.core.errors import require
from mltool.encoders.tree import TreeEncoder, TreeFeature
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.explainer import Background, Explainer
from mltool.interfaces.learner import Encoded, FittedModel, Learner, ReportTable
from mltool.kernels.cells import SUMS
from mltool.runtime.run import Run
from mltool.validation.held_out_loss import held_out_loss, summed_losses

SHARPNESSES = np.geomspace(0.1, 3.2, 16)  # The inverse temperatures that are tried, to calibrate the probabilities.


class AdaBoostRound(NamedTuple):
    """One boosting round: a tree, what its nodes predict, and its weight in the vote."""

    tree: BinaryTree  # Without its sums for each class, which with many classes would be most of the memory.
    node_predictions: Floats  # Each node's class, or its mean target.
    weight: float


class AdaBoostModel(FittedModel, frozen=True, dict=True):
    """A fitted AdaBoost model: a weighted vote of trees, or in regression their weighted median."""

    start: Floats  # Initial scores, to which the trees' votes add up as log odds. Empty in regression.
    trees: Trees
    tree_weights: Floats = field(name="votes")  # For the weighted median, in regression.
    gains: Floats  # Feature importance: the total gain of the splits on each column.
    losses: Floats  # In a trial fit: the validation loss for each number of trees and sharpness.
    # With over two classes: the one that each node's single value is a vote for.
    node_classes: Codes = field(name="verdicts", default_factory=lambda: np.zeros(0, np.int32))

    def __post_init__(self) -> None:
        require(self.tree_weights.shape == self.trees.roots.shape, "the votes do not match the trees")
        if len(self.node_classes):
            require(self.trees.values.shape == (*self.node_classes.shape, 1), "the classes do not match the nodes")
            require(0 <= self.node_classes.min() <= self.node_classes.max() < len(self.start), "a class does not exist")

    @cached_property
    def voting_trees(self) -> Trees:
        """The trees, with a value for each score."""
        if not len(self.node_classes):
            return self.trees
        values = np.zeros((len(self.node_classes), len(self.start)))
        np.put_along_axis(values, self.node_classes[:, None], self.trees.values, axis=1)
        return replace(self.trees, values=values)

    def predict(self, x: list[TreeFeature]) -> Floats:
        if len(self.start):
            return losses.predictions("logit", self.voting_trees.scores(x, self.start))
        predicted = self.trees.scores(x, np.zeros(len(self.tree_weights))).T.copy()
        order = np.argsort(predicted, axis=1)
        is_past_half = np.cumsum(self.tree_weights[order], axis=1) >= self.tree_weights.sum() / 2
        median = is_past_half.argmax(axis=1, keepdims=True)
        return np.take_along_axis(predicted, np.take_along_axis(order, median, axis=1), axis=1)

    def explainer(self, encoder: TreeEncoder, background: Background) -> Explainer | None:
        return tree_explainer(self.voting_trees, self.start, "logit", encoder, background) if len(self.start) else None

    def describe(self, encoder: TreeEncoder, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        return [importance_table(self.gains, len(self.tree_weights), dataset)]


class AdaBoost(Learner, frozen=True):
    """Trees on rows reweighted by their errors: SAMME (Zhu et al., 2009) and AdaBoost.R2 (Drucker, 1997)."""

    encoder = TreeEncoder

    trees: Annotated[int, Meta(ge=1, le=10_000, description="Most trees")] = 100
    depth: Annotated[int, Meta(ge=1, le=20, description="Of each tree; auto suits the target"), Tune(1, 8)] | None = (
        None
    )
    learning_rate: Annotated[float, Meta(gt=0, le=2, description="Scales each tree's vote"), Tune(0.1, 1)] = 0.5
    early_stopping: Annotated[bool, Meta(description="Choose the number of trees on held-out rows")] = True
    sharpness: (
        Annotated[float, Meta(gt=0, le=10, description="Log odds for each unit of vote; auto uses held-out rows")]
        | None
    ) = None

    @property
    def needs_validation(self) -> bool:
        return self.early_stopping or self.sharpness is None

    def with_choices(self, trials: Sequence[AdaBoostModel], growth: float) -> Self:
        validation_losses = summed_losses(trial.losses for trial in trials)
        trees, sharpness = (
            (self.trees, self.sharpness or 1.0) if validation_losses is None else self._best(validation_losses)
        )
        return replace(self, trees=trees, sharpness=sharpness, early_stopping=False)

    def fit(self, data: Encoded[list[TreeFeature]], run: Run) -> AdaBoostModel:
        binned = BinnedFeatures.binned(data.x, run)
        targets = TreeTargets.of(data.dataset)
        rounds = []
        for boosting_round in itertools.islice(self._rounds(data, binned, targets, run), self.trees):
            rounds.append(boosting_round)
            run.advance(1 / self.trees)
            if run.is_past_deadline:
                break
        if not (self.needs_validation and data.held_out):
            return _build_model(rounds, self.sharpness or 1.0, data, binned)
        validation_losses = np.array(
            [self._validation_losses(rounds[:tree_count], data, binned, run) for tree_count in self._tree_counts()]
        )
        tree_count, sharpness = self._best(validation_losses)
        return replace(_build_model(rounds[:tree_count], sharpness, data, binned), losses=validation_losses)

    def _rounds(
        self, data: Encoded[list[TreeFeature]], binned: BinnedFeatures, targets: TreeTargets, run: Run
    ) -> Iterator[AdaBoostRound]:
        """Yield rounds until a tree is perfect, or no better than guessing."""
        rows = np.arange(len(data.y))
        weights = data.dataset.row_weights()
        random = run.random()
        random_sides = run.child("sides").random()
        other_classes = max(1, int(np.count_nonzero(np.bincount(data.y.astype(np.int64)))) - 1) if data.classes else 1
        depth = self.depth or (2 + math.ceil(1.5 * math.log2(other_classes)) if data.classes else 8)
        limits = GrowthLimits(len(rows), len(data.x), depth=depth)
        min_error = 0.5 / len(rows)
        for index in itertools.count():
            weights = weights / weights.mean()
            sample_weights = (
                weights if data.classes else random.multinomial(len(rows), weights / weights.sum()).astype(float)
            )
            tree = BinaryTree.grown(binned, targets, sample_weights, limits).with_drawn_sides(binned, random_sides)
            node_predictions = tree.sums[:, SUMS:].argmax(axis=1) * 1.0 if data.classes else tree.means()[:, 0]
            row_errors = _row_errors(tree, node_predictions, binned, targets)
            error = float((weights * row_errors).mean())
            odds = other_classes * (1 - error) / max(error, min_error)
            if odds > 1 + 1e-9 or index == 0:
                tree_weight = self.learning_rate * math.log(max(odds, 1 + 1e-9))
                yield AdaBoostRound(tree._replace(sums=tree.sums[:, :SUMS].copy()), node_predictions, tree_weight)
            if odds <= 1 + 1e-9 or error == 0:
                return
            weights = np.maximum(weights * np.exp(self.learning_rate * math.log(odds) * (row_errors - 1)), 1e-100)

    def _tree_counts(self) -> list[int]:
        steps = np.geomspace(1, self.trees, 12) if self.early_stopping else [self.trees]
        return sorted({round(step) for step in steps})

    def _sharpnesses(self) -> list[float]:
        return [self.sharpness] if self.sharpness else SHARPNESSES.tolist()

    def _best(self, validation_losses: Floats) -> tuple[int, float]:
        """Return the number of trees and the sharpness with the lowest validation loss."""
        row, column = divmod(int(validation_losses.argmin()), validation_losses.shape[1])
        return self._tree_counts()[row], self._sharpnesses()[column]

    def _validation_losses(
        self, rounds: list[AdaBoostRound], data: Encoded[list[TreeFeature]], binned: BinnedFeatures, run: Run
    ) -> list[float]:
        """Return the validation loss of these rounds at each sharpness."""
        held_out = data.held_out
        assert held_out
        model = _build_model(rounds, 1.0, data, binned)
        if not data.classes:
            return [held_out_loss(held_out.dataset, model.predict(held_out.x), run.goal)]
        votes = model.voting_trees.scores(held_out.x, model.start)
        prior = _prior_scores(data)[:, None]
        scaled = (max(0, 1 - sharpness) * prior + sharpness * votes for sharpness in self._sharpnesses())
        return [held_out_loss(held_out.dataset, losses.predictions("logit", scores), run.goal) for scores in scaled]


def _row_errors(tree: BinaryTree, node_predictions: Floats, binned: BinnedFeatures, targets: TreeTargets) -> Floats:
    """Return each row's error from 0 to 1: whether its class is wrong, or its absolute error over the largest."""
    rows, leaves = tree.leaves_of(binned, np.arange(len(targets.values)))
    predicted = np.empty(len(rows))
    predicted[rows] = node_predictions[leaves]
    errors = np.abs(predicted - targets.values)
    return np.asarray(np.sign(errors) if targets.outputs > 1 else errors / (errors.max() or 1))


def _prior_scores(data: Encoded[list[TreeFeature]]) -> Floats:
    return losses.LogLoss(data.classes).best_constant(data.y, data.weights)


def _build_model(
    rounds: list[AdaBoostRound], sharpness: float, data: Encoded[list[TreeFeature]], binned: BinnedFeatures
) -> AdaBoostModel:
    """Build the model. As `sharpness` falls, its probabilities shrink to the class frequencies, not to even odds."""
    grown = [one.tree for one in rounds]
    votes = np.array([one.weight for one in rounds])
    node_predictions = np.concatenate([one.node_predictions for one in rounds])
    if data.classes:
        node_votes = np.repeat(sharpness * votes, [len(tree.sums) for tree in grown])
        start = max(0, 1 - sharpness) * _prior_scores(data)
        trees = as_trees(
            grown, binned, (node_votes if data.classes > 2 else node_votes * (2 * node_predictions - 1))[:, None]
        )
    else:
        targets = TreeTargets.of(data.dataset)
        start = np.zeros(0)
        trees = as_trees(grown, binned, targets.centre + targets.scale * node_predictions[:, None])
        trees = replace(trees, outputs=np.arange(len(rounds), dtype=np.int32))
    gains = np.sum([one.weight * one.tree.feature_gains(len(data.x)) for one in rounds], axis=0)
    model = AdaBoostModel(
        start=start, trees=trees, tree_weights=votes, gains=gains_by_column(gains, data), losses=np.zeros(0)
    )
    return replace(model, node_classes=node_predictions.astype(np.int32)) if data.classes > 2 else model
