"""The decision stump: a tree of one split."""

from mltool.algorithms.trees.cart import Cart, Criterion
from mltool.algorithms.trees.single import SingleTree
from mltool.encoders.tree import TreeEncoder, TreeFeature
from mltool.interfaces.learner import Encoded, Learner
from mltool.runtime.run import Run


class Stump(Learner, frozen=True):
    """The one best split of the table (Iba and Langley, 1992)."""

    encoder = TreeEncoder

    criterion: Criterion = "gini"

    def fit(self, data: Encoded[list[TreeFeature]], run: Run) -> SingleTree:
        return SingleTree(Cart(criterion=self.criterion, depth=1, pruning=0.0).fit(data, run).trees)
