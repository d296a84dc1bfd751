"""The candidates that `auto` tries, with hyperparameters that follow from the table's shape alone."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
from msgspec.structs import replace

from mltool.algorithms.ensembles.boosting import Boosting
from mltool.algorithms.ensembles.boosting_defaults import default_leaves, defaults_for
from mltool.algorithms.ensembles.extra_trees import ExtraTrees
from mltool.algorithms.ensembles.forest import Forest
from mltool.algorithms.linear.logistic import Logistic
from mltool.algorithms.linear.ridge import Ridge
from mltool.algorithms.neural.mlp import MultilayerPerceptron
from mltool.encoders.target_encoding import MAX_ENCODED_CLASSES
from mltool.interfaces.dataset import Categories, Dataset, Numbers
from mltool.interfaces.learner import Learner
from mltool.runtime.run import Run

BOOSTED_NODES = 150_000  # In all the kept fits of one boosting candidate.
FOREST_LEAVES = 200_000
FOREST_TREES = 120
FOREST_ROWS = 60_000  # Past this, a forest small enough to store adds nothing.
FOREST_FEATURES = 25  # Tried at a split.
NETWORK_INPUTS = 2000  # With more, a network is slow and overfits.
QUICK_NETWORK_INPUTS = 400
PILOT_ROWS = 200_000  # That a network's pilot learns from, over all its epochs.
MANY_CLASSES = 10
SKEWED = 1.5  # The skewness of a target above which a log link is tried.


class BlendCandidate(NamedTuple):
    """A learner that `auto` may blend, and the title that tells it from others of its algorithm."""

    title: str
    learner: Learner


def linear_learner(dataset: Dataset) -> Learner:
    """Return the linear model for this kind of target."""
    if dataset.is_rate:
        from mltool.algorithms.linear.glm import Glm  # Other tables need not wait for its import.

        return Glm(family="poisson", penalty=10)
    return Logistic() if dataset.classes else Ridge()


class Portfolio:
    """Makes the candidates for one dataset. `kept_fits` of each will be stored, which limits their size."""

    def __init__(self, dataset: Dataset, kept_fits: int, run: Run) -> None:
        self._dataset = dataset
        self._kept_fits = kept_fits
        self._run = run
        self._rows = len(dataset)
        self._outputs = dataset.classes if dataset.classes > 2 else 1

    def default_candidates(self) -> list[BlendCandidate]:
        """Return a small table's candidates, slowest first. They are diverse, which a blend gains from."""
        exact = replace(
            self._boosting(0.06, loss=self._goal_loss()),
            categories="means" if self._outputs <= MAX_ENCODED_CLASSES else "sets",
            subsample=0.8 if self._rows < 3000 else 1.0,
        )
        smooth = self._boosting(
            0.1, thresholds="random", bins=64 if len(self._dataset.columns) < 400 else None, loss=self._log_link_loss()
        )
        candidates = [BlendCandidate("", self._network())] if self._input_count() <= NETWORK_INPUTS else []
        candidates.append(BlendCandidate("best thresholds", exact))
        if self._outputs <= MANY_CLASSES:
            candidates.append(BlendCandidate("random thresholds", smooth))
        if self._rows <= FOREST_ROWS:
            candidates.append(BlendCandidate("", self._forest(ExtraTrees)))
        return [*candidates, BlendCandidate("", linear_learner(self._dataset))]

    def default_boosting(self) -> Boosting:
        """Return a large table's first candidate. Its rate is given, so that a time limit is left to the others."""
        rate = defaults_for(self._dataset, len(self._dataset.columns)).learning_rate
        return Boosting(learning_rate=round(rate, 3), loss=self._goal_loss())

    def smooth_pilot(self) -> BlendCandidate:
        """Return a quick fit of a smooth function to a large table, which shows whether a longer one would pay."""
        if not self._suits_quick_network():
            return BlendCandidate("", linear_learner(self._dataset))
        return BlendCandidate("pilot", self._quick_network(PILOT_ROWS))

    def after_pilot(self) -> BlendCandidate | None:
        """Return the longer fit, if there is one."""
        rows_seen = max(4 * self._rows, 3 * PILOT_ROWS)
        return BlendCandidate("", self._quick_network(rows_seen)) if self._suits_quick_network() else None

    def large_random_trees(self) -> BlendCandidate:
        """Return the boosting whose errors differ most from the default's."""
        leaves = 2 * defaults_for(self._dataset, len(self._dataset.columns)).leaves
        learner = replace(self.default_boosting(), leaves=leaves, thresholds="random", loss=self._log_link_loss())
        return BlendCandidate("random thresholds", learner)

    def _suits_quick_network(self) -> bool:
        return self._input_count() <= QUICK_NETWORK_INPUTS and not (self._dataset.monotone or self._dataset.is_rate)

    def _quick_network(self, rows_seen: int) -> MultilayerPerceptron:
        epochs = max(1, round(rows_seen / self._rows))
        return MultilayerPerceptron(members=1, early_stopping=False, units=64, epochs=epochs, batch_size=512, dropout=0)

    def _goal_loss(self) -> Literal["absolute"] | None:
        return "absolute" if self._run.goal.metric in ("mae", "mape") else None

    def extra_candidates(self) -> Iterator[BlendCandidate]:
        """Yield candidates without end: slower versions of the default ones, and then random variations."""
        yield BlendCandidate("longer training", self._network(epoch_factor=3, units=192, layers=3))
        yield BlendCandidate("small trees", self._boosting(0.05, size=0.25, feature_fraction=0.3, min_leaf=2))
        yield BlendCandidate("early stopping", MultilayerPerceptron(members=1, dropout=0.2))
        yield BlendCandidate(
            "large random trees", self._boosting(0.04, size=2, thresholds="random", feature_fraction=0.8)
        )
        yield BlendCandidate("slow steps", self._boosting(0.025, feature_fraction=0.3, subsample=0.7, penalty=5.0))
        if self._rows <= FOREST_ROWS:
            yield BlendCandidate("", self._forest(Forest))
        for number in itertools.count(1):
            yield BlendCandidate(f"variation {number}", self._variation(number, self._run.child(number).random()))

    def _input_count(self) -> int:
        """Return the number of inputs after one-hot encoding."""
        return sum(
            1
            if isinstance(column, Numbers)
            else len(column.categories if isinstance(column, Categories) else column.vocabulary)
            for column in self._dataset.columns
        )

    def _variation(self, number: int, random: "np.random.Generator") -> Learner:
        """Return a network or a boosting learner with random hyperparameters."""

        def log_uniform(low: float, high: float) -> float:
            return float(f"{low * (high / low) ** random.random():.2g}")

        if number % 2:
            shape = {
                "units": int(log_uniform(48, 256)),
                "layers": int(log_uniform(2, 5)),
                "waves": int(log_uniform(1, 12)) - 1,
            }
            return self._network(
                log_uniform(1, 6), dropout=log_uniform(0.02, 0.3), weight_decay=log_uniform(0.005, 0.3), **shape
            )
        sampling = {
            "feature_fraction": log_uniform(0.15, 1),
            "subsample": log_uniform(0.5, 1),
            "min_leaf": int(log_uniform(1, 40)),
        }
        splitting = {
            "thresholds": "random" if number % 4 else "best",
            "categories": str(random.choice(["sets", "means"])),
        }
        return self._boosting(
            log_uniform(0.02, 0.08), log_uniform(0.15, 3), penalty=log_uniform(0.1, 20), **splitting, **sampling
        )

    def _boosting(self, learning_rate: float, size: float = 1, **settings: Any) -> Boosting:
        """Return a boosting candidate with `size` times the default leaves.

        Each class takes a tree in every round, so with many the trees are smaller and the learning rate higher.
        """
        class_factor = math.sqrt(max(self._outputs / 2, 1))
        leaves = max(3, round(size * default_leaves(self._rows, class_factor)))
        rounds = min(1500, BOOSTED_NODES // (2 * leaves * self._outputs * self._kept_fits))
        return Boosting(
            trees=max(rounds, 5),
            leaves=leaves,
            learning_rate=min(round(learning_rate * class_factor, 3), 0.5),
            **settings,
        )

    def _log_link_loss(self) -> Literal["poisson"] | None:
        """Return the Poisson loss for a skewed target that is never negative, and otherwise None.

        Prices and counts tend to be products of their causes, which a log link turns into sums.
        """
        y = self._dataset.y
        if self._dataset.classes or y.min() < 0 or y.max() > 1e30 or not y.std() > 0:
            return None
        return "poisson" if np.mean(((y - y.mean()) / y.std()) ** 3) > SKEWED else None

    def _forest(self, kind: type[Forest]) -> Forest:
        leaves = FOREST_LEAVES // FOREST_TREES // math.ceil(self._outputs / MANY_CLASSES)
        fraction = None if self._dataset.classes else min(0.5, FOREST_FEATURES / len(self._dataset.columns))
        min_leaf = 1 if self._dataset.classes else 2
        return kind(
            trees=FOREST_TREES // self._kept_fits, leaves=max(leaves, 2), min_leaf=min_leaf, feature_fraction=fraction
        )

    def _network(self, epoch_factor: float = 1, **settings: Any) -> MultilayerPerceptron:
        """Return an MLP candidate that trains for `epoch_factor` times the default epochs.

        It has no early stopping: blending corrects an overconfident network, at no cost in rows or time.
        """
        epochs = np.clip(100_000 / self._rows, min(10, 2_000_000 / self._rows), 30) * (1.5 if self._outputs > 1 else 1)
        network = MultilayerPerceptron(
            members=1,
            early_stopping=False,
            units=64 if self._rows < 10_000 else 128,
            epochs=max(1, round(epoch_factor * epochs)),
            batch_size=int(np.clip(self._rows / 10, 32, 256)),
        )
        return replace(network, **settings)
