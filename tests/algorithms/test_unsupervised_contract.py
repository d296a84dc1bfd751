"""What every learner that takes no target must do. A new registry entry is checked without a change here."""

import copy
import json
from pathlib import Path

import numpy as np
import pytest

from mltool.algorithms.fitting import Fitted, fit
from mltool.algorithms.registry import REGISTRY, load
from mltool.interfaces.algorithm import Algorithm
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.unsupervised import UnsupervisedLearner
from mltool.modelfile.codec import from_plain, to_plain
from mltool.modelfile.file import checksum
from mltool.runtime.run import Run
from tests.helpers import customers, mixed_dataset, read_rows, rows_of, write, write_rows

NAMES = [name for name in REGISTRY if issubclass(load(name, Algorithm), UnsupervisedLearner)]
QUICK = {"clusters": 3, "max_rows": 200, "trees": 10, "epochs": 3}
SMALL = {"units": 8, "features": 4, "epochs": 2, "batch_size": 4096}  # For networks, whose defaults take a while.
pytestmark = pytest.mark.parametrize("name", NAMES)


def fitted_on(name, rows=150, run=None, **settings):
    kind = load(name, UnsupervisedLearner)
    small = {key: SMALL[key] for key in kind.__struct_fields__ if key in SMALL and REGISTRY[name].family == "neural"}
    learner = kind(**settings | small)
    columns = mixed_dataset(0, rows).columns
    dataset = Dataset.unlabelled(columns[:3] if learner.numbers_only else columns, rows)
    return fit(learner, dataset, run or Run()), dataset


def test_a_reloaded_model_predicts_exactly_as_before(name):
    fitted, dataset = fitted_on(name)
    reloaded = from_plain(json.loads(json.dumps(to_plain(fitted))), Fitted)
    np.testing.assert_array_equal(reloaded.predict(dataset), fitted.predict(dataset))
    assert fitted.predict(dataset).shape == (150, len(fitted.model.outputs()))


def test_any_number_of_threads_gives_the_same_model(name):
    fields = load(name, UnsupervisedLearner).__struct_fields__
    quick = {key: value for key, value in QUICK.items() if key in fields}
    one, three = (to_plain(fitted_on(name, 70_000, Run(5, threads), **quick)[0]) for threads in (1, 3))
    assert one == three


def test_one_row_alone_is_as_in_a_batch(name):
    fitted, _ = fitted_on(name)
    fresh = Dataset.unlabelled(mixed_dataset(0, 20, seed=1).columns[: 3 if fitted.learner.numbers_only else 4], 20)
    alone = [fitted.predict(fresh.take(slice(row, row + 1))) for row in range(20)]
    np.testing.assert_allclose(np.concatenate(alone), fitted.predict(fresh), atol=1e-9)


def test_inputs_are_untouched(name):
    fitted, dataset = fitted_on(name)
    before = copy.deepcopy(to_plain(dataset))
    fit(fitted.learner, dataset, Run()).predict(dataset)
    assert to_plain(dataset) == before


DEGENERATE = {
    "two rows": "a,b\n1,2\n3,5\n",
    "one column": "a\n" + "1.5\n2\n7\n" * 5,
    "two different rows": "a,b\n" + "1,2\n3,5\n" * 20,
    "more columns than rows": "a,b,c,d,e\n1,2,3,4,5\n2,1,7,3,3\n9,4,4,1,0\n",
    "one value beside missing values": "a,b\n1,1\n,2\n1,4\n,8\n",
    "huge and tiny": "a,b\n1e99,1e-200\n-1e99,3e-200\n0.5,2e-200\n1,7e-200\n",
}


@pytest.mark.parametrize("table", DEGENERATE)
def test_degenerate_tables_give_finite_outputs(name, table, mltool):
    write("t.csv", DEGENERATE[table])
    mltool("train", "t.csv", "-a", name, "-o", "m.json")
    outputs = np.array(rows_of(mltool("predict", "m.json", "t.csv").out)[1:], float)
    assert len(outputs) == DEGENERATE[table].count("\n") - 1 and np.isfinite(outputs).all()
    mltool("evaluate", "m.json", "t.csv")


def test_constant_columns_and_wild_new_rows_never_crash(name, mltool):
    write("t.csv", "a,b\n" + "1,2\n" * 5)
    assert mltool("train", "t.csv", "-a", name, "--features", "a,b", code=None).code in (0, 3)
    write("t.csv", DEGENERATE["huge and tiny"].replace("e-200", "e-100"))
    mltool("train", "t.csv", "-a", name, "-o", "m.json")
    write("new.csv", "a,b\n1e100,-1e100\n,0\n")
    assert np.isfinite(np.array(rows_of(mltool("predict", "m.json", "new.csv").out)[1:], float)).all()


def test_a_raw_table_goes_through_every_command(name, mltool):
    write_rows("t.csv", customers(80))
    report = mltool("train", "t.csv", "-a", name, "-o", "m.json", "--json").json
    assert report["rows"] == 80 and report["metrics"] == {} and report["task"] in load(name, Algorithm).tasks
    assert mltool("evaluate", "m.json", "t.csv", "--json").json["metrics"] == pytest.approx(report["training_metrics"])
    mltool("predict", "m.json", "t.csv", "-o", "out.csv")
    assert [row[0] for row in read_rows("out.csv")] == [row[0] for row in customers(80)]
    write_rows("none.csv", customers(0))
    assert rows_of(mltool("predict", "m.json", "none.csv").out) == read_rows("out.csv")[:1]
    assert "no rows" in mltool("evaluate", "m.json", "none.csv", code=3).err


def test_a_model_with_an_array_cut_short_is_refused_or_harmless(name, mltool):
    write_rows("t.csv", customers(40))
    mltool("train", "t.csv", "-a", name, "-o", "m.json")
    saved, codes = json.loads(Path("m.json").read_text()), []
    for part in ("encoding", "parameters"):
        for key in (key for key, value in saved[part].items() if isinstance(value, list)):
            damaged = copy.deepcopy(saved)
            del damaged["checksum"]
            damaged[part][key] = damaged[part][key][1:]
            write("bad.json", json.dumps({**damaged, "checksum": checksum(damaged)}))
            codes.append(mltool("predict", "bad.json", "t.csv", code=None).code)
    assert 3 in codes and set(codes) <= {0, 3}
