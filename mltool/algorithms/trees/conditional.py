"""The conditional inference tree (ctree)."""

import math
from typing import Annotated

from msgspec import Meta

from mltool.algorithms.trees.binned_features import BinnedFeatures
from mltool.algorithms.trees.multiway import Branch, MultiwayGrower
from mltool.algorithms.trees.single import SingleTree
from mltool.core.arrays import Codes
from mltool.encoders.tree import TreeEncoder, TreeFeature
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.learner import Encoded, Learner
from mltool.kernels.branching import most_dependent
from mltool.runtime.run import Run


class ConditionalTree(Learner, frozen=True):
    """A tree whose splits are chosen and stopped by permutation tests (Hothorn, Hornik and Zeileis, 2006)."""

    encoder = TreeEncoder

    alpha: Annotated[
        float, Meta(gt=0, le=1, description="Significance level of a node's tests, together"), Tune(0.001, 1)
    ] = 0.05
    min_leaf: Annotated[int, Meta(ge=1, le=10**9, description="Minimum rows in a leaf"), Tune(1, 50)] = 3
    depth: Annotated[int, Meta(ge=1, le=1000, description="Maximum depth of the tree")] = 100

    def fit(self, data: Encoded[list[TreeFeature]], run: Run) -> SingleTree:
        grower = MultiwayGrower(BinnedFeatures.ranked(data.x, run), data.dataset)

        def choose(rows: Codes) -> list[Branch]:
            branch = Branch.of()
            log_p_value, tests = most_dependent(grower.arrays, rows, self.min_leaf, branch.split, branch.side)
            return [branch] if tests and log_p_value < math.log(self.alpha / tests) else []

        return SingleTree(grower.finished(grower.tree(choose, 2 * self.min_leaf, self.depth, run)[0]))
