from mltool.algorithms.trees.cart import Cart, Criterion
from mltool.algorithms.trees.single import SingleTree
from mltool.core.learner import Encoded, Learner
from mltool.core.run import Run
from mltool.features.plain import Feature, Plain


class Stump(Learner, frozen=True):
    """The one best split of the table (Iba and Langley, 1992)."""

    view = Plain

    criterion: Criterion = "gini"

    def fit(self, data: Encoded[list[Feature]], run: Run) -> SingleTree:
        return SingleTree(Cart(criterion=self.criterion, depth=1, pruning=0.0).fit(data, run).trees)
