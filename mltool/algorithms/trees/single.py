"""The model of every single tree."""

import numpy as np

from mltool.algorithms.shap.trees import tree_explainer
from mltool.algorithms.trees.binary_tree import BinaryTree, Targets
from mltool.algorithms.trees.outline import outline
from mltool.algorithms.trees.trees import Trees
from mltool.core.arrays import Floats
from mltool.core.errors import require
from mltool.encoders.tree import TreeEncoder, TreeFeature
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.explainer import Background, Explainer
from mltool.interfaces.learner import Model, ReportTable
from mltool.kernels.cells import NODE, SUMS, WEIGHT


class SingleTree(Model, frozen=True):
    trees: Trees

    def __post_init__(self) -> None:
        require(self.trees.roots.tolist() == [0], "it is not one tree")

    def predict(self, x: list[TreeFeature]) -> Floats:
        return self.trees.scores(x, np.zeros(self.trees.values.shape[1])).T

    def explainer(self, encoder: TreeEncoder, background: Background) -> Explainer:
        return tree_explainer(self.trees, np.zeros(self.trees.values.shape[1]), "identity", encoder, background)

    def describe(self, encoder: TreeEncoder, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        return outline(self.trees, encoder.meanings(dataset), labels)


def predictions_at(tree: BinaryTree, targets: Targets) -> Floats:
    """For each node. Class shares count two more rows, one like the parent's and one even, so that none is zero."""
    if targets.outputs == 1:
        return targets.centre + targets.scale * tree.means()
    weights = tree.sums[:, WEIGHT, None] + 2
    shares = (tree.sums[:, SUMS:] + 1 / targets.outputs) / weights
    shares[0] /= shares[0].sum()
    for splits in tree.levels():
        for children in (2 * splits + 1, 2 * splits + 2):
            shares[children] += shares[tree.splits[splits, NODE]] / weights[children]
    return shares
