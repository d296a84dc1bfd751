import math
from collections.abc import Sequence
from typing import Annotated, Literal, Self, TypeAlias

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from mltool.algorithms.trees.binary_tree import BinaryTree, GrowthLimits, Targets, as_trees
from mltool.algorithms.trees.coded import BinnedFeatures
from mltool.algorithms.trees.pruning import stopping_points, worth_keeping
from mltool.algorithms.trees.single import SingleTree, predictions_at
from mltool.algorithms.trees.trees import Trees
from mltool.core.arrays import Floats, Ints
from mltool.core.errors import UsageError
from mltool.encoders.tree import TreeEncoder, TreeFeature
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.learner import Encoded, Learner
from mltool.runtime.parallel import interruptible
from mltool.runtime.run import Run
from mltool.validation.held_out_loss import held_out_loss, summed_losses

PRUNINGS = np.geomspace(0.3, 1e-6, 24)
WITHOUT_TRIALS = 0.01
TOLERANCE = 0.004
TIMED_LEVELS = 3

Criterion: TypeAlias = Annotated[
    Literal["gini", "entropy"], Meta(description="The impurity of classes; numbers always use squared error")
]


class PrunedTree(SingleTree, frozen=True):
    pruning: float
    losses: Floats  # In a trial: on its held-out rows, for each of `PRUNINGS`.


class Cart(Learner, frozen=True):
    """A classification or regression tree, pruned by cost-complexity (Breiman, Friedman, Olshen and Stone, 1984)."""

    encoder = TreeEncoder

    criterion: Criterion = "gini"
    depth: Annotated[int, Meta(ge=1, le=1000, description="Most splits on the way to a leaf")] = 100
    min_leaf: Annotated[int, Meta(ge=1, le=10**9, description="Fewest rows in a leaf"), Tune(1, 50)] = 1
    pruning: (
        Annotated[
            float, Meta(ge=0, le=1, description="Share of the impurity that a split must remove; auto tries many")
        ]
        | None
    ) = None

    @property
    def needs_validation(self) -> bool:
        return self.pruning is None

    def with_choices(self, trials: Sequence[PrunedTree], growth: float) -> Self:
        if self.pruning is not None:
            return self
        losses = summed_losses(trial.losses for trial in trials)
        return replace(self, pruning=WITHOUT_TRIALS if losses is None else float(PRUNINGS[_simplest(losses)]))

    def fit(self, data: Encoded[list[TreeFeature]], run: Run) -> PrunedTree:
        entropy = self.criterion == "entropy"
        if entropy and not data.classes:
            raise UsageError("criterion=entropy needs classes. A numeric target is split by squared error.")
        coded, targets, weights = (
            BinnedFeatures.ranked(data.x, run),
            Targets.of(data.dataset),
            data.dataset.row_weights(),
        )
        prunings = PRUNINGS if self.pruning is None else np.array([self.pruning])
        prices = prunings * _impurity(targets, weights, entropy)
        # No subtree can gain more than its root's impurity, so one that could not pay its price is never grown.
        rules = GrowthLimits(len(data.y), len(data.x), self.min_leaf, self.depth, float(prices.min()), entropy)
        tree = interruptible(lambda: _grown_in_time(coded, targets, weights, rules, run))
        kept, losses = worth_keeping(tree, tree.gains[:, None] - prices), np.zeros(0)
        if self.pruning is None and data.held_out:
            values = predictions_at(tree, targets)
            stops = stopping_points(tree, kept)[_leaves_reached(as_trees([tree], coded, values), data.held_out.x)]
            losses = np.array([held_out_loss(data.held_out.dataset, values[nodes], run.goal) for nodes in stops.T])
        best = _simplest(losses) if len(losses) else -1
        tree = tree.only(kept[:, best])
        run.advance(1)
        return PrunedTree(as_trees([tree], coded, predictions_at(tree, targets)), float(prunings[best]), losses)


def _grown_in_time(
    coded: BinnedFeatures, targets: Targets, weights: Floats, rules: GrowthLimits, run: Run
) -> BinaryTree:
    """The kernel cannot stop half-way, so under a time limit the first levels show how many there is time for."""
    if run.deadline == math.inf or rules.depth <= TIMED_LEVELS:
        return BinaryTree.grown(coded, targets, weights, rules)
    before = run.seconds_left
    top = BinaryTree.grown(coded, targets, weights, rules._replace(depth=TIMED_LEVELS))
    depth = int(TIMED_LEVELS * run.seconds_left / max(before - run.seconds_left, 1e-6))
    if depth <= TIMED_LEVELS:
        return top
    return BinaryTree.grown(coded, targets, weights, rules._replace(depth=min(depth, rules.depth)))


def _simplest(losses: Floats) -> int:
    """The first that is about as good as any."""
    return int(np.argmax(losses <= losses.min() + TOLERANCE * abs(losses.min())))


def _impurity(targets: Targets, weights: Floats, entropy: bool) -> float:
    """Of all the rows together, in the units of the gains."""
    if targets.outputs == 1:
        return float((weights * np.square(targets.values - np.average(targets.values, weights=weights))).sum())
    totals = np.bincount(targets.values.astype(np.int64), weights)
    shares = totals[totals > 0] / totals.sum()
    return float(totals.sum() * (shares * (-np.log(shares) if entropy else 1 - shares)).sum())


def _leaves_reached(trees: Trees, x: list[TreeFeature]) -> Ints:
    """A gap that training never met goes right here, since it cannot end in two leaves."""
    numbered = replace(trees, values=np.arange(len(trees.lefts), dtype=float)[:, None], gap_sides=trees.gap_sides & 1)
    return numbered.scores(x, np.zeros(1))[0].astype(np.int64)
