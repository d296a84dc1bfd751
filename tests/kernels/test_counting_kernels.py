from mltool.algorithms.bayes.aode import Aode
from mltool.algorithms.bayes.network import BayesNet
from mltool.algorithms.fitting import fit
from mltool.runtime.run import Run
from tests.helpers import mixed_dataset
from tests.kernels.twins import exports_of, spy_on


def test_counting_kernels(monkeypatch):
    called = spy_on(monkeypatch, "counting")
    dataset = mixed_dataset(3, rows=60)
    dataset.columns[0].values[:3] = dataset.columns[1].values[:3] = dataset.columns[2].values[:3] = float("nan")
    dataset.columns[3].codes[:2] = -1
    for learner in (Aode(trust=1, ranges=3), BayesNet(ranges=3)):
        fit(learner, dataset, Run()).predict(dataset)
    assert called == exports_of("counting")
