import itertools
from collections.abc import Iterator, Sequence
from typing import Annotated, Literal, Self

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from mltool.algorithms import losses
from mltool.algorithms.trees.grower import Grower, Grown, Limits
from mltool.algorithms.trees.shard import Shard
from mltool.algorithms.trees.trees import Trees
from mltool.core.arrays import Floats, blocks
from mltool.core.dataset import Dataset
from mltool.core.errors import DataError, UsageError
from mltool.core.learner import Encoded, Exhibit, Learner, Model
from mltool.core.parallel import team
from mltool.core.run import Run
from mltool.features.binning import Binning
from mltool.features.plain import Feature, Plain
from mltool.kernels.nodes import FEATURE, LEFT

MIN_SHARD_CELLS = 250_000  # Below this, waiting for each other costs threads more than they gain.
TREES_WITHOUT_TRIALS = 100


class BoostedTrees(Model, frozen=True):
    start: Floats
    trees: Trees
    link: losses.Link
    gains: Floats  # How much the splits on each column lowered the loss.

    @property
    def rounds(self) -> int:
        return len(self.trees.roots) // len(self.start)

    def predict(self, x: list[Feature]) -> Floats:
        return losses.predictions(self.link, self.trees.scores(x, self.start))

    def describe(self, view: Plain, dataset: Dataset, labels: list[str]) -> list[Exhibit]:
        shares = self.gains / (self.gains.sum() or 1)
        rows: list[dict[str, str | float | None]] = [
            {"column": dataset.columns[index].name, "share": float(shares[index])}
            for index in np.argsort(-shares, kind="stable")
        ]
        return [Exhibit("importance", f"What the {len(self.trees.roots):,} trees rely on", rows)]


class Boosting(Learner, frozen=True):
    """Gradient-boosted trees on binned columns (Friedman, 2001). Gaps and categories need no preparation."""

    view = Plain

    trees: Annotated[int, Meta(ge=1, le=100_000, description="Most rounds; each adds a tree for each class")] = 2000
    leaves: Annotated[int, Meta(ge=2, le=4096, description="Most leaves in a tree; auto grows with rows")] | None = None
    learning_rate: Annotated[float, Meta(gt=0, le=1, description="Share of each tree's step that is taken")] = 0.05
    min_leaf: Annotated[int, Meta(ge=1, le=10**9, description="Fewest rows in a leaf")] = 5
    subsample: Annotated[float, Meta(gt=0, le=1, description="Share of the rows that each tree sees")] = 0.8
    feature_fraction: Annotated[float, Meta(gt=0, le=1, description="Share of features tried per split")] = 0.5
    penalty: Annotated[float, Meta(ge=0, le=1e12, description="L2 penalty on leaf values")] = 1.0
    early_stopping: Annotated[bool, Meta(description="Choose the number of rounds on held-out rows")] = True
    loss: (
        Annotated[
            Literal["squared", "absolute", "quantile", "poisson", "log"],
            Meta(description="What to minimise; auto is log or squared"),
        ]
        | None
    ) = None
    quantile: Annotated[float, Meta(gt=0, lt=1, description="The level for loss=quantile")] = 0.5

    @property
    def undecided(self) -> bool:
        return self.early_stopping

    def settled(self, trials: Sequence[BoostedTrees], growth: float) -> Self:
        if not self.early_stopping:
            return self
        rounds = np.mean([trial.rounds for trial in trials] or [TREES_WITHOUT_TRIALS]) * min(growth, 1.25)
        return replace(self, trees=min(self.trees, round(float(rounds))), early_stopping=False)

    def fit(self, data: Encoded[list[Feature]], run: Run) -> BoostedTrees:
        loss, limits, binning = self._loss(data), self._limits(len(data.y)), Binning.fit(data.x, run)
        start = loss.best_constant(data.y, data.weights)
        scale = 1.0 if isinstance(loss, losses.QuantileLoss) else float(np.abs(data.y).max()) or 1.0

        def shard_of(source: Encoded[list[Feature]], rows: slice) -> Shard:
            weights = None if source.weights is None else source.weights[rows]
            bins = binning.bins(source.x, rows)
            return Shard(rows.start, bins, source.y[rows], weights, start, scale, 2 * limits.leaves - 1)

        count = max(1, min(run.threads, len(data.y) * len(data.x) // MIN_SHARD_CELLS))
        shards = list(run.map(lambda rows: shard_of(data, rows), blocks(len(data.y), -(-len(data.y) // count))))
        with team(range(len(shards))) as on_shards:
            grower = Grower(binning, shards, on_shards, limits)
            rounds = itertools.islice(self._rounds(grower, loss, run), self.trees)
            if self.early_stopping and data.held_out:
                held_out = shard_of(data.held_out, slice(0, len(data.held_out.y)))
                kept = self._until_no_gain(rounds, held_out, loss)
            else:
                kept = list(rounds)
        grown = [tree for trees in kept for tree in trees]
        return BoostedTrees(start, grower.unbinned(grown), loss.link, _gains_by_column(grown, data))

    def _rounds(self, grower: Grower, loss: losses.Loss, run: Run) -> Iterator[list[Grown]]:
        shards, seeds = grower.shards, itertools.count(run.child("trees").seed << 24)

        def add_tree(output: int, sizes: Floats) -> Grown:
            tree = grower.grow(output, sizes, next(seeds))
            if isinstance(loss, losses.QuantileLoss):
                _set_leaves_to_quantiles(tree, shards, loss.level)
            tree.values[:] = tree.values.clip(-loss.max_step, loss.max_step) * self.learning_rate
            grower.on_shards(lambda index: shards[index].add_tree(*tree[:3], output, grew_here=True))
            return tree

        while True:
            sizes = np.add.reduce(grower.on_shards(lambda index: shards[index].differentiate(loss)))
            yield [add_tree(output, size) for output, size in enumerate(sizes)]
            run.advance(1 / self.trees)
            if run.is_late:
                return

    def _until_no_gain(self, rounds: Iterator[list[Grown]], held_out: Shard, loss: losses.Loss) -> list[list[Grown]]:
        patience = max(10, 2.5 / self.learning_rate)
        # Where classes separate, the loss creeps down for ever. A gain must be worth part of one row's first loss.
        creep = 0.3 / len(held_out.y) if isinstance(loss, losses.LogLoss) else 0
        least_gain = held_out.mean_loss(loss) * max(creep, 2e-5)
        kept, best, lowest = [], 1, np.inf
        for trees in rounds:
            kept.append(trees)
            for tree in trees:
                held_out.add_tree(*tree[:3], tree.output, grew_here=False)
            if (value := held_out.mean_loss(loss)) < lowest:
                best, lowest = len(kept), value - least_gain
            elif len(kept) - best >= patience:
                break
        return kept[:best]

    def _limits(self, rows: int) -> Limits:
        leaves = self.leaves or int(np.clip(rows**0.5 / 2.5, 8, 96))
        return Limits(
            min(leaves, max(2, rows)),
            self.min_leaf,
            float(self.penalty),
            float(self.subsample),
            float(self.feature_fraction),
        )

    def _loss(self, data: Encoded[list[Feature]]) -> losses.Loss:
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


def _set_leaves_to_quantiles(tree: Grown, shards: Sequence[Shard], level: float) -> None:
    for leaf in np.flatnonzero(tree.nodes[:, LEFT] == 0).tolist():
        members = [(shard, shard.rows_of(leaf)) for shard in shards]
        residuals = np.concatenate([shard.y[rows] - shard.scores[0, rows] for shard, rows in members])
        weights = np.concatenate(
            [np.ones(len(rows)) if shard.weights is None else shard.weights[rows] for shard, rows in members]
        )
        tree.values[leaf] = losses.weighted_quantile(residuals, weights, level) if weights.any() else 0


def _gains_by_column(grown: Sequence[Grown], data: Encoded[list[Feature]]) -> Floats:
    nodes, gains = (np.concatenate([tree.nodes for tree in grown]), np.concatenate([tree.gains for tree in grown]))
    splits = nodes[:, LEFT] > 0
    sources = np.array([feature.source for feature in data.x])[nodes[splits, FEATURE]]
    return np.bincount(sources, gains[splits], len(data.dataset.columns)).astype(np.float64)
