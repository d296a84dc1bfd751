"""Every exportable algorithm predicts in each engine as it does in mltool."""

from functools import cache

import pytest

import mltool
from mltool.algorithms.exportable import EXPORTABLE
from tests.algorithms.test_contract import CASES, QUICK
from tests.exporting.tables import assert_matches, mixed_table

pytestmark = pytest.mark.filterwarnings("ignore::mltool.MltoolWarning")
SMALL = QUICK | {
    "boosting": {"trees": 15},
    "quantile-boosting": {"levels": [0.1, 0.5, 0.52], "learning_rate": 0.8},
    "gam": {"bags": 2},
    "pca": {"whiten": True},
}
EXPORTABLE_CASES = [*(case for case in CASES if case[0] in EXPORTABLE["onnx"]), ("kmeans", None), ("pca", None)]


@cache
def trained(name, classes, to):
    table = mixed_table(classes or 0)
    if classes is None:
        return mltool.train(table.drop(columns="y"), algorithm=name, settings=SMALL.get(name), threads=1)
    settings = (
        {"order": ["2nd", "3rd", "1st"] if classes == 3 else ["1st", "2nd"]} if name == "ordinal" else SMALL.get(name)
    )
    return mltool.train(table, "y", name, settings=settings, exportable=to, threads=1)


@pytest.mark.parametrize(("name", "classes"), EXPORTABLE_CASES)
def test_the_export_matches_predict(name, classes, engine):
    to = "sql" if "dialect" in engine else "onnx"
    if name in EXPORTABLE[to]:
        model = trained(name, classes, "sql" if name == "auto" and to == "sql" else None)
        assert_matches(model, mixed_table(classes or 0, rows=80, seed=1), engine)
    else:
        with pytest.raises(mltool.MltoolError, match=f"{name} cannot be exported to SQL.*exportable='sql'"):
            trained(name, classes, None).export(check=mixed_table(0), **engine)


def test_no_exportable_algorithm_is_left_out():
    assert {name for name, _ in EXPORTABLE_CASES} == set(EXPORTABLE["onnx"]) >= set(EXPORTABLE["sql"])
