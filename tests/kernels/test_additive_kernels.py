from msgspec.structs import replace

from mltool.algorithms.additive.gam import Gam
from mltool.algorithms.fitting import fit
from mltool.runtime.run import Run
from tests.helpers import mixed_dataset
from tests.kernels.twins import exports_of, spy_on


def test_additive_kernels(monkeypatch):
    called = spy_on(monkeypatch, "additive")
    dataset = replace(mixed_dataset(0, rows=60), monotone={"x0": 1})
    dataset.y[7] += 50  # A bin that stands out.
    fit(Gam(pairs=2, rounds=2, pair_rounds=2, bags=2, min_leaf=1), dataset, Run())
    assert called == exports_of("additive")
