"""The model of every single tree."""

import numpy as np

from mltool.algorithms.trees.binary_tree import BinaryTree, TreeTargets
from mltool.algorithms.trees.outline import outline
from mltool.algorithms.trees.tree_shap import tree_explainer
from mltool.algorithms.trees.trees import Trees
from mltool.core.arrays import Floats
from mltool.core.errors import require
from mltool.encoders.tree import TreeEncoder, TreeFeature
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.explainer import Background, Explainer
from mltool.interfaces.learner import FittedModel, ReportTable
from mltool.kernels.cells import SPLIT_NODE, SUMS, WEIGHT


class SingleTree(FittedModel, frozen=True):
    """A fitted decision tree."""

    trees: Trees

    def __post_init__(self) -> None:
        require(self.trees.roots.tolist() == [0], "it is not one tree")

    def predict(self, x: list[TreeFeature]) -> Floats:
        return self.trees.scores(x, np.zeros(self.trees.values.shape[1])).T

    def explainer(self, encoder: TreeEncoder, background: Background) -> Explainer:
        return tree_explainer(
            trees=self.trees,
            start=np.zeros(self.trees.values.shape[1]),
            link="identity",
            encoder=encoder,
            background=background,
        )

    def describe(self, encoder: TreeEncoder, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        return outline(self.trees, encoder.encode(dataset), encoder.output_features(dataset), labels)


def predictions_at(tree: BinaryTree, targets: TreeTargets) -> Floats:
    """Each node's prediction.

    Class probabilities are smoothed with two more rows, one like the parent's and one uniform, so that none is zero.
    """
    if targets.outputs == 1:
        return targets.centre + targets.scale * tree.means()
    weights = tree.sums[:, WEIGHT, None] + 2
    probabilities = (tree.sums[:, SUMS:] + 1 / targets.outputs) / weights
    probabilities[0] /= probabilities[0].sum()
    for splits in tree.splits_by_depth():
        for children in (2 * splits + 1, 2 * splits + 2):
            probabilities[children] += probabilities[tree.splits[splits, SPLIT_NODE]] / weights[children]
    return probabilities
