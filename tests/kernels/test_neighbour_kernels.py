import numpy as np

from mltool.algorithms.fitting import fit
from mltool.algorithms.semisupervised.label_spreading import LabelSpreading
from mltool.algorithms.svm.svm import SupportVectorMachine
from mltool.encoders.compact import CompactPoints
from mltool.encoders.neighbours import NeighbourIndex, leaf_order
from mltool.runtime.run import Run
from tests.helpers import mixed_dataset
from tests.kernels.twins import exports_of, spy_on


def test_compiled_kernels_agree_with_their_source(monkeypatch):
    called = spy_on(monkeypatch, "neighbours", "smo")
    points = np.random.default_rng(0).normal(size=(1300, 3)).round(1)
    NeighbourIndex(points[leaf_order(CompactPoints(points, []))]).nearest(np.vstack([points[:6], [[1e100, 0, 0]]]), 4)
    fit(LabelSpreading(neighbours=3), mixed_dataset(3, rows=9), Run())
    fit(SupportVectorMachine(), mixed_dataset(2, rows=14), Run())
    fit(SupportVectorMachine(kernel="linear"), mixed_dataset(0, rows=20), Run())
    assert called == exports_of("neighbours", "smo")
