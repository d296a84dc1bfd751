from mltool.algorithms.fitting import fit
from mltool.algorithms.linear.elastic_net import ElasticNet
from mltool.algorithms.linear.perceptron import Perceptron
from mltool.algorithms.linear.sgd import GradientDescent
from mltool.runtime.run import Run
from tests.helpers import mixed_dataset
from tests.kernels.twins import exports_of, spy_on


def test_compiled_and_interpreted_kernels_agree(monkeypatch):
    called = spy_on(monkeypatch, "linear")
    for widest in (1000, 0):
        monkeypatch.setattr("mltool.algorithms.linear.coordinate_descent.MAX_GRAM_WIDTH", widest)
        fit(ElasticNet(penalty=0.1), mixed_dataset(0, rows=30), Run())
    for classes in (0, 2, 3):
        fit(GradientDescent(batch=7, epochs=2), mixed_dataset(classes, rows=30), Run())
    for classes in (2, 3):
        fit(Perceptron(epochs=2, sharpness=1), mixed_dataset(classes, rows=30), Run())
    assert called == exports_of("linear")
