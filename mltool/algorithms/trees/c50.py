from typing import Annotated

import numpy as np
from msgspec import Meta

from mltool.algorithms.trees.coded import BinnedFeatures
from mltool.algorithms.trees.multiway import Growth, Link
from mltool.algorithms.trees.pruning import pessimistic_errors, worth_keeping
from mltool.algorithms.trees.rule_set import rule_set
from mltool.algorithms.trees.single import SingleTree
from mltool.core.arrays import Codes
from mltool.encoders.tree import TreeEncoder, TreeFeature
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.dataset import Dataset, Task
from mltool.interfaces.learner import Encoded, Learner, ReportTable
from mltool.kernels.branching import rate_gains
from mltool.kernels.cells import FEATURE, NODE, SPLIT_FIELDS, SUMS, WEIGHT
from mltool.runtime.run import Run

MANY_VALUES = 0.3  # Of the rows. The gain of a column with so many categories would distort the mean gain.


class RuledTree(SingleTree, frozen=True):
    confidence: float

    def describe(self, encoder: TreeEncoder, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        return [
            *super().describe(encoder, dataset, labels),
            rule_set(self.trees, encoder, dataset, labels, self.confidence),
        ]


class C50(Learner, frozen=True):
    """A multiway tree by gain ratio with pessimistic pruning, and its rules, as in C4.5 and C5.0 (Quinlan, 1993)."""

    tasks = {Task.CLASSIFICATION}
    encoder = TreeEncoder

    confidence: Annotated[float, Meta(ge=1e-6, le=0.5, description="Lower prunes more"), Tune(0.01, 0.5)] = 0.25
    min_leaf: Annotated[int, Meta(ge=1, le=10**9, description="Fewest rows in two of the branches"), Tune(1, 50)] = 2
    depth: Annotated[int, Meta(ge=1, le=1000, description="Most splits on the way to a leaf")] = 100

    def fit(self, data: Encoded[list[TreeFeature]], run: Run) -> RuledTree:
        growth = Growth(BinnedFeatures.ranked(data.x, run), data.dataset)
        tree, is_link = growth.tree(lambda rows: self._choose(growth, rows), 2 * self.min_leaf, self.depth, run)
        weights = tree.sums[:, WEIGHT]
        errors = pessimistic_errors(weights, weights - tree.sums[:, SUMS:].max(axis=1), self.confidence)
        profits = errors[tree.splits[:, NODE]] - errors[1::2] - errors[2::2] - 0.1 * ~is_link  # Near ties are pruned.
        kept = worth_keeping(tree, profits[:, None], is_link)[:, 0]
        return RuledTree(growth.finished(tree.only(kept)), self.confidence)

    def _choose(self, growth: Growth, rows: Codes) -> list[Link]:
        """The highest gain ratio among the features whose gain is at least the mean."""
        coded = growth.coded
        splits, ratings = np.zeros((len(coded.levels), SPLIT_FIELDS), np.int32), np.zeros((2, len(coded.levels)))
        rate_gains(growth.arrays, rows, self.min_leaf, splits, ratings)
        gains, information = ratings
        useful = (gains > 1e-9) & (information > 0)
        if not useful.any():
            return []
        usual = useful & ~(coded.is_category & (coded.levels > MANY_VALUES * len(growth.weights)))
        candidates = np.flatnonzero(useful & (gains >= gains[usual if usual.any() else useful].mean() * (1 - 1e-9)))
        feature = int(candidates[(gains[candidates] / information[candidates]).argmax()])
        if not coded.is_category[feature]:
            splits[feature, FEATURE] = feature
            return [Link(splits[feature].copy(), np.zeros(32, np.uint8))]
        counts = growth.counts(feature, rows)
        by_size = np.argsort(counts, kind="stable")[-np.count_nonzero(counts) :].tolist()
        return [Link.of_categories(feature, [code]) for code in by_size[:-1]]  # The largest takes any others too.
