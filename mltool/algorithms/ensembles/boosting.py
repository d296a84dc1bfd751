import itertools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Annotated, Literal, Self

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from mltool.algorithms import losses
from mltool.algorithms.early_stopping import best_stage
from mltool.algorithms.shap.trees import tree_explainer
from mltool.algorithms.trees.grower import Grower, GrownTree, TreeLimits
from mltool.algorithms.trees.importance import importance
from mltool.algorithms.trees.shard import Shard
from mltool.algorithms.trees.trees import Trees
from mltool.core.arrays import Floats, blocks
from mltool.core.errors import DataError, UsageError
from mltool.core.loss import RegressionLoss
from mltool.encoders.binning import MAX_BINS, Binning
from mltool.encoders.target_encoding import TargetEncoder
from mltool.encoders.tree import TreeEncoder, TreeFeature
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.explainer import Background, Explainer
from mltool.interfaces.learner import Encoded, Learner, Model, ReportTable, Stage
from mltool.kernels.nodes import FEATURE, LEFT
from mltool.runtime.parallel import team
from mltool.runtime.run import Run
from mltool.runtime.shard_workers import ShardWorkers

MIN_SHARD_CELLS = 250_000  # Below this, waiting for each other costs threads more than they gain.
USUAL_CELLS = 25_000  # In a node's histogram.
ROWS_PER_WIDE_BIN = 200
MANY_CLASSES = 20
USUAL_RATE = 0.05
TREES_WITHOUT_TRIALS = 100


class BoostedTrees(Model, frozen=True):
    start: Floats
    trees: Trees
    link: losses.Link
    gains: Floats  # How much the splits on each column lowered the loss.

    @property
    def rounds(self) -> int:
        return len(self.trees.roots) // len(self.start)

    def predict(self, x: list[TreeFeature]) -> Floats:
        return losses.predictions(self.link, self.trees.scores(x, self.start))

    def explainer(self, encoder: TreeEncoder, background: Background) -> Explainer:
        return tree_explainer(self.trees, self.start, self.link, encoder, background)

    def describe(self, encoder: TreeEncoder, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        return [importance(self.gains, len(self.trees.roots), dataset)]


class Boosting(Learner, frozen=True):
    """Gradient-boosted trees on binned columns (Friedman, 2001). Gaps and categories need no preparation."""

    encoder = TargetEncoder

    trees: Annotated[int, Meta(ge=1, le=100_000, description="Most rounds; each adds a tree for each class")] = 2000
    leaves: (
        Annotated[int, Meta(ge=2, le=4096, description="Most leaves in a tree; auto grows with rows"), Tune(4, 256)]
        | None
    ) = None
    learning_rate: (
        Annotated[
            float,
            Meta(gt=0, le=1, description="Share of each tree's step taken; auto is 0.05, or more past four classes"),
            Tune(0.015, 0.2),
        ]
        | None
    ) = None
    min_leaf: Annotated[int, Meta(ge=1, le=10**9, description="Fewest rows in a leaf"), Tune(1, 100)] = 5
    subsample: Annotated[float, Meta(gt=0, le=1, description="Share of the rows that each tree sees"), Tune(0.5, 1)] = (
        0.8
    )
    feature_fraction: Annotated[
        float, Meta(gt=0, le=1, description="Share of features tried per split"), Tune(0.15, 1)
    ] = 0.5
    penalty: Annotated[float, Meta(ge=0, le=1e12, description="L2 penalty on leaf values"), Tune(0.01, 100)] = 1.0
    bins: Annotated[int, Meta(ge=16, le=255, description="Most ranges of a number; auto suits the shape")] | None = None
    thresholds: Annotated[
        Literal["best", "random"], Meta(description="Random ones give a smoother fit, in more rounds"), Tune()
    ] = "best"
    categories: Annotated[
        Literal["sets", "means"],
        Meta(description="Split a column's levels into any sets, or by the target's mean"),
        Tune(),
    ] = "sets"
    early_stopping: Annotated[bool, Meta(description="Choose the number of rounds on held-out rows")] = True
    loss: (
        Annotated[
            Literal["squared", "absolute", "quantile", "poisson", "log"],
            Meta(description="What to minimise; auto is log or squared"),
        ]
        | None
    ) = None
    quantile: Annotated[float, Meta(gt=0, lt=1, description="The level for loss=quantile")] = 0.5

    def fit_encoder(self, dataset: Dataset) -> TargetEncoder:
        return TargetEncoder.fit(dataset, self.categories == "means")

    @property
    def regression_loss(self) -> RegressionLoss | None:
        return {
            "quantile": RegressionLoss("pinball", self.quantile),
            "absolute": RegressionLoss("mae", 0.5),
            "poisson": RegressionLoss("poisson_deviance"),
        }.get(self.loss or "")

    @property
    def needs_validation(self) -> bool:
        return self.early_stopping

    def with_choices(self, trials: Sequence[BoostedTrees], growth: float) -> Self:
        if not self.early_stopping:
            return self
        rounds = np.mean([trial.rounds for trial in trials] or [TREES_WITHOUT_TRIALS]) * min(growth, 1.25)
        return replace(self, trees=min(self.trees, round(float(rounds))), early_stopping=False)

    def fit(self, data: Encoded[list[TreeFeature]], run: Run) -> BoostedTrees:
        if not self.early_stopping or data.held_out is None:
            return deque(self.stages(replace(data, held_out=None), run), 1)[0].model()
        held_out, loss = data.held_out, self._loss(data)

        def own_loss(predictions: Floats) -> float:
            return loss.mean(held_out.y, predictions, held_out.weights)

        by_own_loss = self.loss and not data.classes and run.goal.metric is None
        return best_stage(self.stages(data, run), held_out.dataset, run.goal, own_loss if by_own_loss else None).model()

    def stages(self, data: Encoded[list[TreeFeature]], run: Run) -> Iterator[Stage]:
        loss, limits, binning = self._loss(data), self._limits(data), Binning.fit(data.x, run, self._bins(data))
        rate = self.learning_rate or min(USUAL_RATE * _haste(data.classes), 0.3)
        start = loss.best_constant(data.y, data.weights)
        scale = 1.0 if isinstance(loss, losses.QuantileLoss) else float(np.abs(data.y).max()) or 1.0

        def shards_of(source: Encoded[list[TreeFeature]]) -> Callable[[slice], Shard]:
            x, y, weights = source.x, source.y, source.weights

            def shard_of(rows: slice) -> Shard:
                own = None if weights is None else weights[rows]
                return Shard(rows.start, binning.pieces(x, rows), y[rows], own, start, scale, 2 * limits.leaves - 1)

            return shard_of

        def model(count: int) -> BoostedTrees:
            kept = grown[:count]
            return BoostedTrees(start, grower.unbinned(kept), loss.link, _gains_by_column(kept, data))

        count = max(1, min(run.lanes, len(data.y) * len(data.x) // MIN_SHARD_CELLS))
        held_out = data.held_out and shards_of(data.held_out)(slice(0, len(data.held_out.y)))
        grown: list[GrownTree] = []
        with run.shard_workers(shards_of(data), blocks(len(data.y), -(-len(data.y) // count))) as shards:
            grower = Grower(binning, shards, limits, scale)
            rounds = itertools.islice(self._rounds(grower, loss, rate, len(start), run), self.trees)
            while lap := list(itertools.islice(rounds, _lap_length(len(grown) // len(start), rate))):
                grown += (trees := list(itertools.chain(*lap)))
                if held_out:
                    _add_trees(trees, held_out)
                scores = held_out.scores.copy() if held_out else start[:, None]
                settings = {"trees": len(grown) // len(start), "early_stopping": False}
                yield Stage(losses.predictions(loss.link, scores), partial(model, len(grown)), settings)

    def _rounds(
        self, grower: Grower, loss: losses.Loss, rate: float, outputs: int, run: Run
    ) -> Iterator[list[GrownTree]]:
        shards, first_seed = grower.shards, run.child("trees").seed << 24
        # A table too small to share by rows is shared by classes.
        growers = [grower, *grower.twins(min(run.threads, outputs) - 1)]

        def add_trees(sizes: Floats, seed: int, member: int) -> list[GrownTree]:
            own = range(member, outputs, len(growers))
            return [_next_tree(growers[member], loss, rate, output, sizes[output], seed + output) for output in own]

        with team(range(len(growers))) as on_growers:
            for seed in itertools.count(first_seed, outputs):
                sizes = shards.total(lambda shard: shard.differentiate(loss))
                found = itertools.chain(*on_growers(partial(add_trees, sizes, seed)))
                trees = sorted(found, key=lambda tree: tree.output)
                shards.checkpoint_step(partial(_add_trees, trees))
                yield trees
                run.advance(1 / self.trees)
                if run.is_late:
                    return

    def _bins(self, data: Encoded[list[TreeFeature]]) -> int:
        """In a wide table with few rows, nearly all the time would go to scanning empty bins.

        So it would with many classes, where a tree has only its own class's few rows to place its cuts by.
        """
        wanted = max(USUAL_CELLS // len(data.x), len(data.y) // ROWS_PER_WIDE_BIN, 16)
        if data.classes >= MANY_CLASSES:
            wanted = min(wanted, max(len(data.y) // data.classes, 32))
        return self.bins or min(wanted, MAX_BINS)

    def _limits(self, data: Encoded[list[TreeFeature]]) -> TreeLimits:
        rows = len(data.y)
        leaves = self.leaves or int(usual_leaves(rows, _haste(data.classes)))
        return TreeLimits(
            min(leaves, max(2, rows)),
            self.min_leaf,
            float(self.penalty),
            float(self.subsample),
            float(self.feature_fraction),
            self.thresholds == "random",
        )

    def _loss(self, data: Encoded[list[TreeFeature]]) -> losses.Loss:
        if self.loss and (self.loss == "log") != bool(data.classes):
            raise UsageError(f"loss={self.loss} does not suit {data.dataset.task}")
        if self.loss != "quantile" and self.quantile != 0.5:
            raise UsageError("the setting quantile needs `-s loss=quantile`")
        if self.loss == "poisson":
            if data.y.min() < 0:
                raise DataError("loss=poisson needs a target with no negative values")
            return losses.PoissonLoss()
        if self.loss in ("absolute", "quantile"):
            return losses.QuantileLoss(self.quantile)
        return losses.LogLoss(data.classes) if data.classes else losses.SquaredLoss()


def usual_leaves(rows: int, haste: float) -> float:
    return float(np.clip(rows**0.5 / 2.5 / haste, 8, 96))


def _haste(classes: int) -> float:
    """Each class takes a tree in every round, so with many the usual trees are smaller and the steps longer."""
    return max(classes / 4, 1) ** 0.5


def _lap_length(rounds: int, rate: float) -> int:
    """Short at first, where a few trees may be all that the data can bear."""
    return max(1, rounds // 10, min(rounds + 1, round(0.8 / rate)))


def _next_tree(grower: Grower, loss: losses.Loss, rate: float, output: int, sizes: Floats, seed: int) -> GrownTree:
    tree = grower.grow(output, sizes, seed)
    if isinstance(loss, losses.QuantileLoss):
        _set_leaves_to_quantiles(tree, grower.shards, loss.level)
    tree.values[:] = tree.values.clip(-loss.max_step, loss.max_step) * rate
    grower.shards.each(lambda shard: shard.add_tree(*tree[:3], output, grew_here=True))
    return tree.packed()


def _add_trees(trees: Sequence[GrownTree], shard: Shard) -> None:
    """Packed trees, for a shard that took no part in growing them."""
    for tree in trees:
        goes_left = np.unpackbits(tree.goes_left, axis=1, bitorder="little")
        shard.add_tree(tree.nodes, goes_left, tree.values, tree.output, grew_here=False)


def _set_leaves_to_quantiles(tree: GrownTree, shards: ShardWorkers[Shard], level: float) -> None:
    leaves = np.flatnonzero(tree.nodes[:, LEFT] == 0).tolist()
    for leaf, *parts in zip(leaves, *shards.each(lambda shard: shard.residuals(leaves)), strict=True):
        residuals, weights = np.hstack(parts)
        tree.values[leaf] = losses.weighted_quantile(residuals, weights, level) if weights.any() else 0


def _gains_by_column(grown: Sequence[GrownTree], data: Encoded[list[TreeFeature]]) -> Floats:
    nodes, gains = (np.concatenate([tree.nodes for tree in grown]), np.concatenate([tree.gains for tree in grown]))
    splits = nodes[:, LEFT] > 0
    sources = np.array([feature.source for feature in data.x])[nodes[splits, FEATURE]]
    return np.bincount(sources, gains[splits], len(data.dataset.columns)).astype(np.float64)
