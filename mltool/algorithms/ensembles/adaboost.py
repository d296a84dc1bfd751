import itertools
import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Annotated, NamedTuple, Self

import numpy as np
from msgspec import Meta, field
from msgspec.structs import replace

from mltool.algorithms import losses
from mltool.algorithms.shap.trees import tree_explainer
from mltool.algorithms.trees.binary_tree import BinaryTree, GrowthLimits, Targets, as_trees
from mltool.algorithms.trees.coded import BinnedFeatures
from mltool.algorithms.trees.importance import by_column, importance
from mltool.algorithms.trees.trees import Trees
from mltool.core.arrays import Codes, Floats
from mltool.core.errors import require
from mltool.encoders.tree import TreeEncoder, TreeFeature
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.explainer import Background, Explainer
from mltool.interfaces.learner import Encoded, Learner, Model, ReportTable
from mltool.kernels.cells import SUMS
from mltool.runtime.run import Run
from mltool.validation.held_out_loss import held_out_loss, summed_losses

SHARPNESSES = np.geomspace(0.1, 3.2, 16)


class Round(NamedTuple):
    tree: BinaryTree  # Without its sums for each class, which with many classes would be most of the memory.
    verdicts: Floats  # Each node's class, or its mean target.
    vote: float


class VotingTrees(Model, frozen=True, dict=True):
    start: Floats  # For classes. The trees' values are then their votes, and add up to log odds.
    trees: Trees
    votes: Floats  # For a number, which is the median of the trees' own outputs, weighted by these.
    gains: Floats
    losses: Floats  # In a trial: on its held-out rows, for each length and sharpness.
    # With over two classes: the one that each node's single value is a vote for.
    verdicts: Codes = field(default_factory=lambda: np.zeros(0, np.int32))

    def __post_init__(self) -> None:
        require(self.votes.shape == self.trees.roots.shape, "the votes do not match the trees")
        if len(self.verdicts):
            require(self.trees.values.shape == (*self.verdicts.shape, 1), "the verdicts do not match the nodes")
            require(0 <= self.verdicts.min() <= self.verdicts.max() < len(self.start), "a class does not exist")

    @cached_property
    def voters(self) -> Trees:
        """The trees, with a value for each score."""
        if not len(self.verdicts):
            return self.trees
        values = np.zeros((len(self.verdicts), len(self.start)))
        np.put_along_axis(values, self.verdicts[:, None], self.trees.values, axis=1)
        return replace(self.trees, values=values)

    def predict(self, x: list[TreeFeature]) -> Floats:
        if len(self.start):
            return losses.predictions("logit", self.voters.scores(x, self.start))
        said = self.trees.scores(x, np.zeros(len(self.votes))).T.copy()
        order = np.argsort(said, axis=1)
        middle = (np.cumsum(self.votes[order], axis=1) >= self.votes.sum() / 2).argmax(axis=1, keepdims=True)
        return np.take_along_axis(said, np.take_along_axis(order, middle, axis=1), axis=1)

    def explainer(self, encoder: TreeEncoder, background: Background) -> Explainer | None:
        return tree_explainer(self.voters, self.start, "logit", encoder, background) if len(self.start) else None

    def describe(self, encoder: TreeEncoder, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        return [importance(self.gains, len(self.votes), dataset)]


class AdaBoost(Learner, frozen=True):
    """Trees that each stress the rows missed so far: SAMME (Zhu et al., 2009) and AdaBoost.R2 (Drucker, 1997)."""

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

    def with_choices(self, trials: Sequence[VotingTrees], growth: float) -> Self:
        tried = summed_losses(trial.losses for trial in trials)
        trees, sharpness = (self.trees, self.sharpness or 1.0) if tried is None else self._best(tried)
        return replace(self, trees=trees, sharpness=sharpness, early_stopping=False)

    def fit(self, data: Encoded[list[TreeFeature]], run: Run) -> VotingTrees:
        coded, targets, rounds = BinnedFeatures.binned(data.x, run), Targets.of(data.dataset), []
        for one in itertools.islice(self._rounds(data, coded, targets, run), self.trees):
            rounds.append(one)
            run.advance(1 / self.trees)
            if run.is_late:
                break
        if not (self.needs_validation and data.held_out):
            return _model(rounds, self.sharpness or 1.0, data, coded)
        tried = np.array([self._losses(rounds[:length], data, data.held_out, coded, run) for length in self._lengths()])
        length, sharpness = self._best(tried)
        return replace(_model(rounds[:length], sharpness, data, coded), losses=tried)

    def _rounds(
        self, data: Encoded[list[TreeFeature]], coded: BinnedFeatures, targets: Targets, run: Run
    ) -> Iterator[Round]:
        rows, weights, random = np.arange(len(data.y)), data.dataset.row_weights(), run.random()
        rivals = max(1, int(np.count_nonzero(np.bincount(data.y.astype(np.int64)))) - 1) if data.classes else 1
        depth = self.depth or (2 + math.ceil(1.5 * math.log2(rivals)) if data.classes else 8)
        rules, least_error = GrowthLimits(len(rows), len(data.x), depth=depth), 0.5 / len(rows)
        for index in itertools.count():
            weights = weights / weights.mean()
            drawn = weights if data.classes else random.multinomial(len(rows), weights / weights.sum()).astype(float)
            tree = BinaryTree.grown(coded, targets, drawn, rules)
            verdicts = tree.sums[:, SUMS:].argmax(axis=1) * 1.0 if data.classes else tree.means()[:, 0]
            misses = _misses(tree, verdicts, coded, targets)
            error = float((weights * misses).mean())
            odds = rivals * (1 - error) / max(error, least_error)
            if odds > 1 + 1e-9 or index == 0:
                vote = self.learning_rate * math.log(max(odds, 1 + 1e-9))
                yield Round(tree._replace(sums=tree.sums[:, :SUMS].copy()), verdicts, vote)
            if odds <= 1 + 1e-9 or error == 0:
                return
            weights = np.maximum(weights * np.exp(self.learning_rate * math.log(odds) * (misses - 1)), 1e-100)

    def _lengths(self) -> list[int]:
        steps = np.geomspace(1, self.trees, 12) if self.early_stopping else [self.trees]
        return sorted({round(step) for step in steps})

    def _sharpnesses(self) -> list[float]:
        return [self.sharpness] if self.sharpness else SHARPNESSES.tolist()

    def _best(self, tried: Floats) -> tuple[int, float]:
        length, sharpness = divmod(int(tried.argmin()), tried.shape[1])
        return self._lengths()[length], self._sharpnesses()[sharpness]

    def _losses(
        self,
        rounds: list[Round],
        data: Encoded[list[TreeFeature]],
        held_out: Encoded[list[TreeFeature]],
        coded: BinnedFeatures,
        run: Run,
    ) -> list[float]:
        model = _model(rounds, 1.0, data, coded)
        if not data.classes:
            return [held_out_loss(held_out.dataset, model.predict(held_out.x), run.goal)]
        votes, prior = model.voters.scores(held_out.x, model.start), _prior(data)[:, None]
        scaled = (max(0, 1 - sharpness) * prior + sharpness * votes for sharpness in self._sharpnesses())
        return [held_out_loss(held_out.dataset, losses.predictions("logit", scores), run.goal) for scores in scaled]


def _misses(tree: BinaryTree, verdicts: Floats, coded: BinnedFeatures, targets: Targets) -> Floats:
    """For each row, from 0 to 1: a wrong class, or an error as a share of the largest."""
    rows, leaves = tree.leaves_of(coded, np.arange(len(targets.values)))
    said = np.empty(len(rows))
    said[rows] = verdicts[leaves]
    errors = np.abs(said - targets.values)
    return np.asarray(np.sign(errors) if targets.outputs > 1 else errors / (errors.max() or 1))


def _prior(data: Encoded[list[TreeFeature]]) -> Floats:
    return losses.LogLoss(data.classes).best_constant(data.y, data.weights)


def _model(
    rounds: list[Round], sharpness: float, data: Encoded[list[TreeFeature]], coded: BinnedFeatures
) -> VotingTrees:
    """Blunter votes give way to the classes' shares, not to even odds."""
    saplings, votes = [one.tree for one in rounds], np.array([one.vote for one in rounds])
    verdicts = np.concatenate([one.verdicts for one in rounds])
    if data.classes:
        sizes = np.repeat(sharpness * votes, [len(tree.sums) for tree in saplings])
        start = max(0, 1 - sharpness) * _prior(data)
        trees = as_trees(saplings, coded, (sizes if data.classes > 2 else sizes * (2 * verdicts - 1))[:, None])
    else:
        targets, start = Targets.of(data.dataset), np.zeros(0)
        trees = as_trees(saplings, coded, targets.centre + targets.scale * verdicts[:, None])
        trees = replace(trees, outputs=np.arange(len(rounds), dtype=np.int32))
    gains = np.sum([vote * tree.feature_gains(len(data.x)) for tree, _, vote in rounds], axis=0)
    model = VotingTrees(start, trees, votes, by_column(gains, data), np.zeros(0))
    return replace(model, verdicts=verdicts.astype(np.int32)) if data.classes > 2 else model
