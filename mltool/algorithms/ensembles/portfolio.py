"""The learners that `auto` tries, with settings that follow from the table's shape alone."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from mltool.algorithms.ensembles.boosting import Boosting, usual_leaves
from mltool.algorithms.ensembles.extra_trees import ExtraTrees
from mltool.algorithms.ensembles.forest import Forest
from mltool.algorithms.linear.logistic import Logistic
from mltool.algorithms.linear.ridge import Ridge
from mltool.algorithms.neural.mlp import MultilayerPerceptron
from mltool.encoders.target_encoding import MOST_CLASSES
from mltool.interfaces.dataset import Categories, Dataset, Numbers
from mltool.interfaces.learner import Learner
from mltool.runtime.run import Run

BOOSTED_NODES = 150_000  # In all the kept fits of one boosting candidate.
FOREST_LEAVES = 200_000
FOREST_TREES = 120
FOREST_ROWS = 60_000  # Past this, a forest small enough to store adds nothing.
FOREST_FEATURES = 25  # Tried at a split.
NETWORK_INPUTS = 2000  # With more, a network is slow and learns its rows by heart.
MANY_CLASSES = 10
SKEWED = 1.5


class Candidate(NamedTuple):
    title: str
    learner: Learner


class Portfolio:
    def __init__(self, dataset: Dataset, kept_fits: int, run: Run) -> None:
        self._dataset, self._kept_fits, self._run = dataset, kept_fits, run
        self._rows, self._outputs = len(dataset), dataset.classes if dataset.classes > 2 else 1

    def usual(self) -> list[Candidate]:
        """They err in different ways, which is what a pool gains from. The slowest come first."""
        metric, is_large = self._run.goal.metric, self._rows > 200_000
        exact = replace(
            self._boosting(0.1 if is_large else 0.06, loss="absolute" if metric in ("mae", "mape") else None),
            categories="means" if self._outputs <= MOST_CLASSES else "sets",
            subsample=0.8 if self._rows < 3000 or is_large else 1.0,
        )
        smooth = self._boosting(
            0.15 if is_large else 0.1,
            thresholds="random",
            bins=64 if len(self._dataset.columns) < 400 else None,
            loss=self._multiplying_loss(),
        )
        candidates = [Candidate("", self._network())] if self._width() <= NETWORK_INPUTS else []
        candidates.append(Candidate("best thresholds", exact))
        if self._outputs <= MANY_CLASSES:
            candidates.append(Candidate("random thresholds", smooth))
        if self._rows <= FOREST_ROWS:
            candidates.append(Candidate("", self._forest(ExtraTrees)))
        return [*candidates, Candidate("", Logistic() if self._dataset.classes else Ridge())]

    def further(self) -> Iterator[Candidate]:
        """For as long as there is time: patient versions of the usual ones, and then random variations."""
        yield Candidate("longer training", self._network(3, units=192, layers=3))
        yield Candidate("small trees", self._boosting(0.05, 0.25, feature_fraction=0.3, min_leaf=2))
        yield Candidate("early stopping", MultilayerPerceptron(members=1, dropout=0.2))
        yield Candidate("large random trees", self._boosting(0.04, 2, thresholds="random", feature_fraction=0.8))
        yield Candidate("slow steps", self._boosting(0.025, feature_fraction=0.3, subsample=0.7, penalty=5.0))
        if self._rows <= FOREST_ROWS:
            yield Candidate("", self._forest(Forest))
        for number in itertools.count(1):
            yield Candidate(f"variation {number}", self._variation(number, self._run.child(number).random()))

    def _width(self) -> int:
        return sum(
            1 if isinstance(one, Numbers) else len(one.categories if isinstance(one, Categories) else one.vocabulary)
            for one in self._dataset.columns
        )

    def _variation(self, number: int, random: "np.random.Generator") -> Learner:
        def drawn(low: float, high: float) -> float:
            return float(f"{low * (high / low) ** random.random():.2g}")

        if number % 2:
            shape = {"units": int(drawn(48, 256)), "layers": int(drawn(2, 5)), "waves": int(drawn(1, 12)) - 1}
            return self._network(drawn(1, 6), dropout=drawn(0.02, 0.3), weight_decay=drawn(0.005, 0.3), **shape)
        sampling = {"feature_fraction": drawn(0.15, 1), "subsample": drawn(0.5, 1), "min_leaf": int(drawn(1, 40))}
        cuts = {"thresholds": "random" if number % 4 else "best", "categories": str(random.choice(["sets", "means"]))}
        return self._boosting(drawn(0.02, 0.08), drawn(0.15, 3), penalty=drawn(0.1, 20), **cuts, **sampling)

    def _boosting(self, rate: float, size: float = 1, **settings: Any) -> Boosting:
        """Each class takes a tree in every round, so with many the trees are smaller and the steps longer."""
        spread = math.sqrt(max(self._outputs / 2, 1))
        leaves = max(3, round(size * usual_leaves(self._rows, spread)))
        rounds = min(1500, BOOSTED_NODES // (2 * leaves * self._outputs * self._kept_fits))
        return Boosting(
            trees=max(rounds, 5), leaves=leaves, learning_rate=min(round(rate * spread, 3), 0.5), **settings
        )

    def _multiplying_loss(self) -> str | None:
        """Prices and counts tend to be products of their causes, which a log link makes sums."""
        y = self._dataset.y
        if self._dataset.classes or y.min() < 0 or y.max() > 1e30 or not y.std() > 0:
            return None
        return "poisson" if np.mean(((y - y.mean()) / y.std()) ** 3) > SKEWED else None

    def _forest(self, kind: type[Forest]) -> Forest:
        leaves = FOREST_LEAVES // FOREST_TREES // math.ceil(self._outputs / MANY_CLASSES)
        fraction = None if self._dataset.classes else min(0.5, FOREST_FEATURES / len(self._dataset.columns))
        least = 1 if self._dataset.classes else 2
        return kind(
            trees=FOREST_TREES // self._kept_fits, leaves=max(leaves, 2), min_leaf=least, feature_fraction=fraction
        )

    def _network(self, effort: float = 1, **settings: Any) -> MultilayerPerceptron:
        """With no early stopping: a pool tempers a network that is too sure, at no cost in rows or time."""
        epochs = np.clip(100_000 / self._rows, min(10, 2_000_000 / self._rows), 30) * (1.5 if self._outputs > 1 else 1)
        usual = MultilayerPerceptron(
            members=1,
            early_stopping=False,
            units=64 if self._rows < 10_000 else 128,
            epochs=max(1, round(effort * epochs)),
            batch_size=int(np.clip(self._rows / 10, 32, 256)),
        )
        return replace(usual, **settings)
