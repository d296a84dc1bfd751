"""CHAID: chi-squared automatic interaction detection."""

import math
from functools import cache
from itertools import pairwise
from typing import Annotated

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from mltool.algorithms.trees.binned_features import BinnedFeatures
from mltool.algorithms.trees.multiway import Branch, MultiwayGrower
from mltool.algorithms.trees.single import SingleTree
from mltool.core.arrays import Codes, Floats
from mltool.encoders.binning import Binning
from mltool.encoders.tree import TreeEncoder, TreeFeature
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.dataset import Task
from mltool.interfaces.learner import Encoded, Learner
from mltool.kernels.branching import merge_categories
from mltool.runtime.run import Run

ABSENT = -1


class Chaid(Learner, frozen=True):
    """A multiway tree that merges the categories which chi-squared tests cannot tell apart (Kass, 1980)."""

    tasks = {Task.CLASSIFICATION}
    encoder = TreeEncoder

    alpha: Annotated[float, Meta(gt=0, le=1, description="Significance level of a split's test"), Tune(0.001, 1)] = 0.05
    merge_alpha: Annotated[
        float, Meta(gt=0, le=1, description="Categories merge unless they differ at this significance")
    ] = 0.05
    bands: Annotated[int, Meta(ge=2, le=100, description="Maximum bins of a number"), Tune(4, 20)] = 10
    min_leaf: Annotated[int, Meta(ge=1, le=10**9, description="Minimum rows in a leaf"), Tune(1, 50)] = 5
    depth: Annotated[int, Meta(ge=1, le=1000, description="Maximum depth of the tree")] = 100

    def fit(self, data: Encoded[list[TreeFeature]], run: Run) -> SingleTree:
        binned = self._binned(data.x, run)
        grower = MultiwayGrower(binned, data.dataset)
        rules = (self.min_leaf, math.log(self.merge_alpha))

        def choose(rows: Codes) -> list[Branch]:
            groups = np.full((len(data.x), binned.code_counts.max()), ABSENT, np.int32)
            log_p_values = np.zeros(len(data.x))
            merge_categories(grower.arrays, rows, rules, groups, log_p_values)
            present = (groups != ABSENT).sum(axis=1)
            merged = (groups == np.arange(groups.shape[1])).sum(axis=1)
            for index in np.flatnonzero(log_p_values < math.log(self.alpha)):
                kind = bool(binned.is_category[index]), bool(groups[index, 0] != ABSENT)
                log_p_values[index] += math.log(ways_to_merge(int(present[index]), int(merged[index]), *kind))
            feature = int(log_p_values.argmin())
            return (
                _branches(grower, feature, groups[feature], rows)
                if log_p_values[feature] < math.log(self.alpha)
                else []
            )

        return SingleTree(grower.finished(grower.tree(choose, 2 * self.min_leaf, self.depth, run)[0]))

    def _binned(self, features: list[TreeFeature], run: Run) -> BinnedFeatures:
        def thinned(feature: TreeFeature, edges: Floats) -> Floats:
            if feature.categories or len(edges) < self.bands:
                return edges
            below = np.searchsorted(np.sort(feature.values), np.append(edges, np.inf), side="right")
            wanted = np.arange(1, self.bands) / self.bands * below[-1]
            return edges[sorted(set(np.abs(below[:-1] - wanted[:, None]).argmin(axis=1)))]

        binning = Binning.fit(features, run)
        binned = BinnedFeatures.cut(features, replace(binning, edges=list(map(thinned, features, binning.edges))))
        return binned._replace(codes=binned.codes.astype(np.int32))


@cache
def ways_to_merge(codes: int, groups: int, is_category: bool, has_missing: bool) -> int:
    """Kass's Bonferroni multipliers, for free, floating and ordered categories."""
    if is_category:
        terms = ((-1) ** left * math.comb(groups, left) * (groups - left) ** codes for left in range(groups))
        return int(sum(terms)) // math.factorial(groups)
    if has_missing:
        return math.comb(codes - 2, groups - 2) + groups * math.comb(codes - 2, groups - 1)
    return math.comb(codes - 1, groups - 1)


def _branches(grower: MultiwayGrower, feature: int, groups: Codes, rows: Codes) -> list[Branch]:
    """A branch for each group of codes but the last.

    Codes that these rows lack go with the largest group or, if ordered, with a neighbour.
    """
    counts = grower.counts(feature, rows)
    members = [np.flatnonzero(groups == group).tolist() for group in sorted(set(groups.tolist()) - {ABSENT})]
    by_size = sorted(members, key=lambda codes: counts[codes].sum())
    if grower.binned.is_category[feature]:
        return [Branch.of_categories(feature, codes) for codes in by_size[:-1]]
    with_missing = next((codes for codes in members if 0 in codes), by_size[-1])
    return [
        Branch.of(feature, codes[-1], min(filter(None, following)) if codes[-1] else 1, codes is with_missing)
        for codes, following in pairwise(members)
    ]
