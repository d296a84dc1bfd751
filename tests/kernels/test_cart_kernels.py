"""The kernels of single trees, forests and AdaBoost, compiled against their own source."""

from importlib import import_module

import numpy as np
import pytest
from scipy import stats

from mltool.algorithms.ensembles.extra_trees import ExtraTrees
from mltool.algorithms.ensembles.forest import Forest
from mltool.algorithms.fitting import fit
from mltool.algorithms.trees.c50 import C50
from mltool.algorithms.trees.cart import Cart
from mltool.algorithms.trees.chaid import Chaid
from mltool.algorithms.trees.conditional import ConditionalTree
from mltool.interfaces.dataset import Categories
from mltool.runtime.run import Run
from tests.helpers import mixed_dataset
from tests.kernels.twins import exports_of, spy_on


def test_every_kind_of_tree(monkeypatch):
    called = spy_on(monkeypatch, "cart", "branching", "scoring")
    cases = [
        (Forest(trees=1, leaves=12), 2),
        (ExtraTrees(trees=1, subsample=0.8), 3),
        (Cart(pruning=0.0), 0),
        (Cart(pruning=0.01, criterion="entropy"), 3),
        (C50(), 2),
        (Chaid(alpha=1.0, merge_alpha=0.3, min_leaf=2, depth=2), 3),
        (ConditionalTree(alpha=1.0, depth=3), 0),
        (ConditionalTree(alpha=1.0, depth=3), 3),
    ]
    for learner, classes in cases:
        dataset = mixed_dataset(classes, rows=70)
        codes = (dataset.y.argsort().argsort() // 8 - 1).astype(np.int32)
        dataset.columns.append(Categories("many", np.where(np.arange(70) % 2, codes, 7), list("abcdefgh")))
        fit(learner, dataset, Run()).predict(dataset.take(slice(2)))
    assert called == exports_of("cart", "branching", "scoring")


@pytest.mark.parametrize("degrees_of_freedom", [1, 2, 3, 8, 25, 600])
def test_the_chi_squared_tail(degrees_of_freedom):
    log_tail = import_module("interpreted.significance").log_tail
    for statistic in (1e-3, 1.0, 30.0, 700.0, 1200.0):
        assert log_tail(statistic, degrees_of_freedom) == pytest.approx(
            stats.chi2.logsf(statistic, degrees_of_freedom), 1e-5, 1e-9
        )
