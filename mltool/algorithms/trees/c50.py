"""The C5.0 decision tree, and its rule set."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from mltool.algorithms.trees.binned_features import BinnedFeatures
from mltool.algorithms.trees.multiway import Branch, MultiwayGrower
from mltool.algorithms.trees.pruning import pessimistic_errors, splits_to_keep
from mltool.algorithms.trees.rule_set import rule_set
from mltool.algorithms.trees.single import SingleTree
from mltool.core.arrays import Codes
from mltool.encoders.tree import TreeEncoder, TreeFeature
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.dataset import Dataset, Task
from mltool.interfaces.learner import Encoded, Learner, ReportTable
from mltool.kernels.branching import rate_gains
from mltool.kernels.cells import SPLIT_FEATURE, SPLIT_FIELDS, SPLIT_NODE, SUMS, WEIGHT
from mltool.runtime.run import Run

# A fraction of the rows. The gain of a column with so many categories would distort the mean gain.
HIGH_CARDINALITY = 0.3


class TreeWithRules(SingleTree, frozen=True):
    """A tree that also reports its leaves as rules."""

    confidence: float

    def describe(self, encoder: TreeEncoder, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        return [
            *super().describe(encoder, dataset, labels),
            rule_set(trees=self.trees, encoder=encoder, dataset=dataset, labels=labels, confidence=self.confidence),
        ]


class C50(Learner, frozen=True):
    """A multiway tree by gain ratio with pessimistic pruning, and its rules, as in C4.5 and C5.0 (Quinlan, 1993)."""

    tasks = {Task.CLASSIFICATION}
    encoder = TreeEncoder

    confidence: Annotated[
        float, Meta(ge=1e-6, le=0.5, description="Confidence factor; lower prunes more"), Tune(0.01, 0.5)
    ] = 0.25
    min_leaf: Annotated[int, Meta(ge=1, le=10**9, description="Minimum rows in two of the branches"), Tune(1, 50)] = 2
    depth: Annotated[int, Meta(ge=1, le=1000, description="Maximum depth of the tree")] = 100

    def fit(self, data: Encoded[list[TreeFeature]], run: Run) -> TreeWithRules:
        grower = MultiwayGrower(BinnedFeatures.ranked(data.x, run), data.dataset)
        tree, continues_split = grower.tree(lambda rows: self._choose(grower, rows), 2 * self.min_leaf, self.depth, run)
        weights = tree.sums[:, WEIGHT]
        errors = pessimistic_errors(weights, weights - tree.sums[:, SUMS:].max(axis=1), self.confidence)
        # Near ties are pruned.
        error_reductions = errors[tree.splits[:, SPLIT_NODE]] - errors[1::2] - errors[2::2] - 0.1 * ~continues_split
        kept = splits_to_keep(tree, error_reductions[:, None], continues_split)[:, 0]
        return TreeWithRules(grower.finished(tree.only(kept)), self.confidence)

    def _choose(self, grower: MultiwayGrower, rows: Codes) -> list[Branch]:
        """The highest gain ratio among the features whose gain is at least the mean."""
        binned = grower.binned
        splits = np.zeros((len(binned.code_counts), SPLIT_FIELDS), np.int32)
        ratings = np.zeros((2, len(binned.code_counts)))
        rate_gains(grower.arrays, rows, self.min_leaf, splits, ratings)
        gains, split_information = ratings
        useful = (gains > 1e-9) & (split_information > 0)
        if not useful.any():
            return []
        usual = useful & ~(binned.is_category & (binned.code_counts > HIGH_CARDINALITY * len(grower.weights)))
        candidates = np.flatnonzero(useful & (gains >= gains[usual if usual.any() else useful].mean() * (1 - 1e-9)))
        feature = int(candidates[(gains[candidates] / split_information[candidates]).argmax()])
        if not binned.is_category[feature]:
            splits[feature, SPLIT_FEATURE] = feature
            return [Branch(splits[feature].copy(), np.zeros(32, np.uint8))]
        counts = grower.counts(feature, rows)
        by_size = np.argsort(counts, kind="stable")[-np.count_nonzero(counts) :].tolist()
        return [Branch.of_categories(feature, [code]) for code in by_size[:-1]]  # The largest takes any others too.
