import math
from typing import Annotated

from msgspec import Meta

from mltool.algorithms.trees.coded import BinnedFeatures
from mltool.algorithms.trees.multiway import Growth, Link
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

    alpha: Annotated[float, Meta(gt=0, le=1, description="Level of a node's tests, taken together"), Tune(0.001, 1)] = (
        0.05
    )
    min_leaf: Annotated[int, Meta(ge=1, le=10**9, description="Fewest rows in a leaf"), Tune(1, 50)] = 3
    depth: Annotated[int, Meta(ge=1, le=1000, description="Most splits on the way to a leaf")] = 100

    def fit(self, data: Encoded[list[TreeFeature]], run: Run) -> SingleTree:
        growth = Growth(BinnedFeatures.ranked(data.x, run), data.dataset)

        def choose(rows: Codes) -> list[Link]:
            link = Link.of()
            log_p, tests = most_dependent(growth.arrays, rows, self.min_leaf, link.split, link.side)
            return [link] if tests and log_p < math.log(self.alpha / tests) else []

        return SingleTree(growth.finished(growth.tree(choose, 2 * self.min_leaf, self.depth, run)[0]))
