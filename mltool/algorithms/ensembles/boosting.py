"""Histogram-based gradient boosting, in the manner of LightGBM. algorithms/trees/grower.py grows each tree.

Early stopping is in `Boosting.fit`: `stages` yields the validation predictions every few rounds, and `best_stage` in
algorithms/early_stopping.py picks among them. `with_choices` then fixes the number of rounds for the fit on all rows.

An output is one raw score, which gets a tree in each round. A shard is the block of rows that one worker holds.
"""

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
from mltool.algorithms.trees.grower import GrownTree, HistogramTreeGrower, TreeHyperparameters
from mltool.algorithms.trees.importance import importance_table
from mltool.algorithms.trees.shard import BoostingShard
from mltool.algorithms.trees.tree_shap import tree_explainer
from mltool.algorithms.trees.trees import Trees
from mltool.core.arrays import Floats, blocks
from mltool.core.errors import UsageError
from mltool.core.loss import RegressionLoss
from mltool.core.option_names import option
from mltool.encoders.binning import MAX_BINS, Binning
from mltool.encoders.target_encoding import TargetEncoder
from mltool.encoders.tree import TreeEncoder, TreeFeature
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.explainer import Background, Explainer
from mltool.interfaces.learner import Encoded, FittedModel, Learner, ReportTable, Stage
from mltool.kernels.nodes import FEATURE, LEFT
from mltool.runtime.parallel import lockstep_threads
from mltool.runtime.run import Run
from mltool.runtime.shard_workers import ShardWorkers

MIN_SHARD_CELLS = 250_000  # Below this, waiting for each other costs threads more than they gain.
DEFAULT_HISTOGRAM_CELLS = 25_000  # In a node's histogram.
ROWS_PER_BIN = 200  # However wide the table, it may have a bin for each so many rows.
MANY_CLASSES = 20
DEFAULT_LEARNING_RATE = 0.05
MAX_ROUNDS_GROWTH = 1.25  # The fit on all rows gets more rounds than the trial fits, in proportion, up to this.
TREES_WITHOUT_VALIDATION = 100  # For a table too small to hold out validation rows.


class BoostedTrees(FittedModel, frozen=True):
    """A fitted boosting model: the raw score is an initial score plus the sum of the trees."""

    start: Floats  # The initial score of each output.
    trees: Trees
    link: losses.Link
    gains: Floats  # Feature importance: the total gain of the splits on each column.

    @property
    def rounds(self) -> int:
        """The number of boosting rounds, each of which added a tree for each output."""
        return len(self.trees.roots) // len(self.start)

    def predict(self, x: list[TreeFeature]) -> Floats:
        return losses.predictions(self.link, self.trees.scores(x, self.start))

    def explainer(self, encoder: TreeEncoder, background: Background) -> Explainer:
        return tree_explainer(self.trees, self.start, self.link, encoder, background)

    def describe(self, encoder: TreeEncoder, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        return [importance_table(self.gains, len(self.trees.roots), dataset)]


class Boosting(Learner, frozen=True):
    """Gradient-boosted trees on binned columns (Friedman, 2001). Missing values and categories are built in."""

    encoder = TargetEncoder
    keeps_monotone = True
    takes_exposure = True

    trees: Annotated[int, Meta(ge=1, le=100_000, description="Most rounds; each adds a tree for each class")] = 2000
    leaves: (
        Annotated[int, Meta(ge=2, le=4096, description="Most leaves in a tree; auto grows with rows"), Tune(4, 256)]
        | None
    ) = None
    learning_rate: (
        Annotated[
            float,
            Meta(gt=0, le=1, description="Shrinkage of each tree; auto is 0.05, or more past four classes"),
            Tune(0.015, 0.2),
        ]
        | None
    ) = None
    min_leaf: Annotated[int, Meta(ge=1, le=10**9, description="Fewest rows in a leaf"), Tune(1, 100)] = 5
    subsample: Annotated[float, Meta(gt=0, le=1, description="Fraction of rows that each tree sees"), Tune(0.5, 1)] = (
        0.8
    )
    feature_fraction: Annotated[
        float, Meta(gt=0, le=1, description="Fraction of features tried per split"), Tune(0.15, 1)
    ] = 0.5
    penalty: Annotated[float, Meta(ge=0, le=1e12, description="L2 penalty on leaf values"), Tune(0.01, 100)] = 1.0
    bins: Annotated[int, Meta(ge=16, le=255, description="Most bins for a number; auto suits the shape")] | None = None
    thresholds: Annotated[
        Literal["best", "random"], Meta(description="Random ones give a smoother fit, in more rounds"), Tune()
    ] = "best"
    categories: Annotated[
        Literal["sets", "means"], Meta(description="Split categories into any sets, or by target encoding"), Tune()
    ] = "sets"
    early_stopping: Annotated[bool, Meta(description="Choose the number of rounds on validation rows")] = True
    loss: (
        Annotated[
            Literal["squared", "absolute", "quantile", "poisson", "gamma", "tweedie", "log"],
            Meta(description="What to minimise; auto is log, squared, or for a rate poisson"),
        ]
        | None
    ) = None
    quantile: Annotated[float, Meta(gt=0, lt=1, description="The level for loss=quantile")] = 0.5
    power: Annotated[float, Meta(gt=1, lt=2, description="The variance power for loss=tweedie")] = 1.5

    def fit_encoder(self, dataset: Dataset) -> TargetEncoder:
        return TargetEncoder.fit(dataset, self.categories == "means")

    @property
    def regression_loss(self) -> RegressionLoss | None:
        return {
            "quantile": RegressionLoss("pinball", self.quantile),
            "absolute": RegressionLoss("mae", 0.5),
            "poisson": RegressionLoss.deviance(1),
            "gamma": RegressionLoss.deviance(2),
            "tweedie": RegressionLoss.deviance(self.power),
        }.get(self.loss or "")

    @property
    def needs_validation(self) -> bool:
        return self.early_stopping

    def with_choices(self, trials: Sequence[BoostedTrees], growth: float) -> Self:
        if not self.early_stopping:
            return self
        trial_rounds = np.mean([trial.rounds for trial in trials] or [TREES_WITHOUT_VALIDATION])
        rounds = trial_rounds * min(growth, MAX_ROUNDS_GROWTH)
        return replace(self, trees=min(self.trees, round(float(rounds))), early_stopping=False)

    def fit(self, data: Encoded[list[TreeFeature]], run: Run) -> BoostedTrees:
        """Boost with early stopping on the validation rows if there are any, and otherwise for `trees` rounds."""
        if not self.early_stopping or data.held_out is None:
            last_stage = deque(self.stages(replace(data, held_out=None), run), maxlen=1).pop()
            return last_stage.model()
        held_out = data.held_out
        loss = self._loss(data)

        def training_objective(predictions: Floats) -> float:
            return loss.mean(held_out.y, predictions, held_out.weights)

        stops_on_objective = self.loss and not data.classes and run.goal.metric is None
        loss_of = training_objective if stops_on_objective else None
        return best_stage(self.stages(data, run), held_out.dataset, run.goal, loss_of).model()

    def stages(self, data: Encoded[list[TreeFeature]], run: Run) -> Iterator[Stage]:
        """Grow the trees, and yield a stage every few rounds, at which early stopping may end the fit."""
        loss = self._loss(data)
        hyperparameters = self._tree_hyperparameters(data)
        binning = Binning.fit(data.x, run, self._bins(data))
        learning_rate = self.learning_rate or min(DEFAULT_LEARNING_RATE * _class_factor(data.classes), 0.3)
        initial_scores = loss.best_constant(data.y, data.weights)
        outputs = len(initial_scores)
        gradient_scale = 1.0 if isinstance(loss, losses.QuantileLoss) else float(np.abs(data.y).max()) or 1.0

        def shard_factory(source: Encoded[list[TreeFeature]]) -> Callable[[slice], BoostingShard]:
            x = source.x
            y = source.y
            weights = source.weights

            def shard_of(rows: slice) -> BoostingShard:
                shard_weights = None if weights is None else weights[rows]
                max_nodes = 2 * hyperparameters.leaves - 1
                return BoostingShard(
                    first_row=rows.start,
                    bins=binning.pieces(x, rows),
                    y=y[rows],
                    weights=shard_weights,
                    start=initial_scores,
                    gradient_scale=gradient_scale,
                    nodes=max_nodes,
                )

            return shard_of

        def model(tree_count: int) -> BoostedTrees:
            kept = grown[:tree_count]
            return BoostedTrees(initial_scores, grower.unbinned(kept), loss.link, _gains_by_column(kept, data))

        shard_count = max(1, min(run.total_threads, len(data.y) * len(data.x) // MIN_SHARD_CELLS))
        validation_shard = data.held_out and shard_factory(data.held_out)(slice(0, len(data.held_out.y)))
        grown: list[GrownTree] = []
        with run.shard_workers(shard_factory(data), blocks(len(data.y), -(-len(data.y) // shard_count))) as shards:
            grower = HistogramTreeGrower(binning, shards, hyperparameters, gradient_scale)
            rounds = itertools.islice(
                self._rounds(grower, loss, learning_rate=learning_rate, outputs=outputs, run=run), self.trees
            )
            while new_rounds := list(
                itertools.islice(rounds, _rounds_until_check(len(grown) // outputs, learning_rate))
            ):
                trees = list(itertools.chain(*new_rounds))
                grown += trees
                if validation_shard:
                    _add_trees(trees, validation_shard)
                scores = validation_shard.scores.copy() if validation_shard else initial_scores[:, None]
                settings = {"trees": len(grown) // outputs, "early_stopping": False}
                predictions = losses.predictions(loss.link, scores)
                yield Stage(predictions=predictions, model=partial(model, len(grown)), settings=settings)

    def _rounds(
        self, grower: HistogramTreeGrower, loss: losses.Loss, learning_rate: float, outputs: int, run: Run
    ) -> Iterator[list[GrownTree]]:
        """Yield each boosting round's trees, one for each output, until time runs out."""
        shards = grower.shards
        first_seed = run.child("trees").seed << 24
        # A table too small to divide among threads by rows is divided by classes.
        growers = [grower, *grower.twins(min(run.threads, outputs) - 1)]

        def add_trees(absolute_sums: Floats, seed: int, grower_index: int) -> list[GrownTree]:
            own_outputs = range(grower_index, outputs, len(growers))
            return [
                _next_tree(
                    growers[grower_index],
                    loss,
                    learning_rate=learning_rate,
                    output=output,
                    absolute_sums=absolute_sums[output],
                    seed=seed + output,
                )
                for output in own_outputs
            ]

        with lockstep_threads(range(len(growers))) as on_growers:
            for seed in itertools.count(first_seed, outputs):
                absolute_sums = shards.total(lambda shard: shard.differentiate(loss))
                new_trees = itertools.chain(*on_growers(partial(add_trees, absolute_sums, seed)))
                trees = sorted(new_trees, key=lambda tree: tree.output)
                shards.checkpoint_step(partial(_add_trees, trees))
                yield trees
                run.advance(1 / self.trees)
                if run.is_past_deadline:
                    return

    def _bins(self, data: Encoded[list[TreeFeature]]) -> int:
        """Return the most bins for a feature, which is lower for a wide table with few rows, or with many classes.

        In the first, nearly all the time would go to scanning empty bins. In the second, a tree has only its own
        class's few rows to place its thresholds by.
        """
        wanted = max(DEFAULT_HISTOGRAM_CELLS // len(data.x), len(data.y) // ROWS_PER_BIN, 16)
        if data.classes >= MANY_CLASSES:
            wanted = min(wanted, max(len(data.y) // data.classes, 32))
        return self.bins or min(wanted, MAX_BINS)

    def _tree_hyperparameters(self, data: Encoded[list[TreeFeature]]) -> TreeHyperparameters:
        rows = len(data.y)
        leaves = self.leaves or int(default_leaves(rows, _class_factor(data.classes)))
        return TreeHyperparameters(
            leaves=min(leaves, max(2, rows)),
            min_leaf=self.min_leaf,
            penalty=float(self.penalty),
            subsample=float(self.subsample),
            feature_fraction=float(self.feature_fraction),
            random_thresholds=self.thresholds == "random",
        )

    def _loss(self, data: Encoded[list[TreeFeature]]) -> losses.Loss:
        if self.loss and (self.loss == "log") != bool(data.classes):
            raise UsageError(f"loss={self.loss} does not suit {data.dataset.task}")
        if self.loss != "quantile" and self.quantile != 0.5:
            raise UsageError(f"the setting quantile needs `{option('settings', {'loss': 'quantile'})}`")
        if self.loss != "tweedie" and self.power != 1.5:
            raise UsageError(f"the setting power needs `{option('settings', {'loss': 'tweedie'})}`")
        asked = self.regression_loss
        if power := asked.power if asked else int(data.dataset.is_rate and not self.loss):
            loss = losses.TweedieLoss(power)
            loss.check_target(data.y)
            return loss
        if self.loss in ("absolute", "quantile"):
            return losses.QuantileLoss(self.quantile)
        return losses.LogLoss(data.classes) if data.classes else losses.SquaredLoss()


def default_leaves(rows: int, class_factor: float) -> float:
    """Return the default number of leaves, which grows with the square root of the rows."""
    return float(np.clip(rows**0.5 / 2.5 / class_factor, 8, 96))


def _class_factor(classes: int) -> float:
    """Return the factor by which many classes raise the default learning rate and shrink the default trees.

    Each class takes a tree in every round, so a fit would otherwise be slow.
    """
    return max(classes / 4, 1) ** 0.5


def _rounds_until_check(rounds: int, learning_rate: float) -> int:
    """Return how many rounds to add before the next early-stopping check: few at first, where a few may be best."""
    return max(1, rounds // 10, min(rounds + 1, round(0.8 / learning_rate)))


def _next_tree(
    grower: HistogramTreeGrower,
    loss: losses.Loss,
    *,
    learning_rate: float,
    output: int,
    absolute_sums: Floats,
    seed: int,
) -> GrownTree:
    """Grow one output's tree, shrink its leaf values by the learning rate, and add it to the training scores."""
    tree = grower.grow(output, absolute_sums, seed)
    if isinstance(loss, losses.QuantileLoss):
        _set_leaves_to_quantiles(tree, grower.shards, loss.level)
    tree.values[:] = tree.values.clip(-loss.max_step, loss.max_step) * learning_rate
    grower.shards.each(lambda shard: shard.add_tree(tree.nodes, tree.goes_left, tree.values, output, grew_here=True))
    return tree.packed()


def _add_trees(trees: Sequence[GrownTree], shard: BoostingShard) -> None:
    """Add packed trees to the scores of a shard that took no part in growing them."""
    for tree in trees:
        goes_left = np.unpackbits(tree.goes_left, axis=1, bitorder="little")
        shard.add_tree(tree.nodes, goes_left, tree.values, tree.output, grew_here=False)


def _set_leaves_to_quantiles(tree: GrownTree, shards: ShardWorkers[BoostingShard], level: float) -> None:
    """Set each leaf to a quantile of its rows' residuals, since the pinball loss has no Newton step."""
    leaves = np.flatnonzero(tree.nodes[:, LEFT] == 0).tolist()
    for leaf, *parts in zip(leaves, *shards.each(lambda shard: shard.residuals(leaves)), strict=True):
        residuals, weights = np.hstack(parts)
        tree.values[leaf] = losses.weighted_quantile(residuals, weights, level) if weights.any() else 0


def _gains_by_column(grown: Sequence[GrownTree], data: Encoded[list[TreeFeature]]) -> Floats:
    nodes = np.concatenate([tree.nodes for tree in grown])
    gains = np.concatenate([tree.gains for tree in grown])
    splits = nodes[:, LEFT] > 0
    sources = np.array([feature.source for feature in data.x])[nodes[splits, FEATURE]]
    return np.bincount(sources, gains[splits], len(data.dataset.columns)).astype(np.float64)
