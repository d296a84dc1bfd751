"""The functions that return tables, against their commands and independent answers."""

import inspect
import os
import pickle
import pydoc
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

import mltool as library
from mltool.options.catalogue import JOBS
from tests.helpers import ROOT, SAMPLES, read_rows, write


@pytest.fixture
def penguins(mltool):
    """Shuffled, so that its index is no row count. penguins.csv has the same rows."""
    frame = pd.read_csv(SAMPLES / "penguins.csv").dropna().sample(frac=1, random_state=0)
    frame.to_csv("penguins.csv", index=False)
    return frame


def test_every_command_is_a_function():
    names = {"list_algorithms" if job == "algorithms" else job for job in JOBS}
    assert names <= set(dir(library))
    for name in names:
        function = getattr(library, name)
        assert pickle.loads(pickle.dumps(function)) is function
        text = pydoc.render_doc(function, renderer=pydoc.plaintext)
        assert f"\n{name}(" in text
        assert "\ud800" not in text
        assert all(
            f" {keyword}: " in function.__doc__.replace("\n", " ") for keyword in inspect.signature(function).parameters
        )
    with pytest.raises(TypeError, match=r"train\(\).*Did you mean 'group'"):
        library.train("a.csv", grop="city")


def test_split(mltool, penguins):
    mltool("split", "penguins.csv", "--stratify", "species", "--where", "year>2007", "-o", "parts")
    write("split.toml", 'data = "penguins.csv"\nstratify = "species"\nwhere = "year>2007"')
    of_frame, of_file = library.split(penguins, config="split.toml"), library.split(config="split.toml")
    os.remove("penguins.csv")
    assert sorted(os.listdir()) == ["parts", "split.toml"]
    for name in "train", "validation", "test":
        expected = pd.read_csv(f"parts/{name}.csv")
        for parts in of_frame, of_file:
            pd.testing.assert_frame_equal(parts[name].reset_index(drop=True), expected, check_dtype=False)
        pd.testing.assert_frame_equal(of_frame[name], penguins.loc[of_frame[name].index])


def test_pca(mltool, penguins):
    scores = library.pca(penguins, 2, ignore="year")
    expected = PCA(2).fit_transform(scale(penguins.select_dtypes("number").drop(columns="year")))
    np.testing.assert_allclose(abs(scores), abs(expected), atol=0.01)
    mltool("pca", "penguins.csv", "-k", 2, "--ignore", "year", "-o", "scores.csv")
    pd.testing.assert_frame_equal(scores, pd.read_csv("scores.csv").set_axis(penguins.index))


def test_rules(mltool):
    found = library.rules(SAMPLES / "baskets.csv", min_support=0.03, min_confidence=0.6)
    mltool("rules", SAMPLES / "baskets.csv", "--min-support", "3%", "--min-confidence", "60%", "-o", "rules.csv")
    pd.testing.assert_frame_equal(found, pd.read_csv("rules.csv"), check_dtype=False)
    baskets = list(map(set, read_rows(SAMPLES / "baskets.csv")))
    items = [set(text.split(" & ")) for text in found.antecedent + " & " + found.consequent]
    assert items
    assert found["count"].tolist() == [sum(one <= basket for basket in baskets) for one in items]


def test_clean():
    frame = pd.DataFrame({"fee": ["$1.50", "N/A", "$3.50", "$9.00"]}, index=list("abcd"))
    assert library.clean(frame, gaps="fill").fee.to_dict() == {"a": 1.5, "b": 3.5, "c": 3.5, "d": 9.0}
    frame["n"] = [1, 2, 3, 4]
    assert library.clean(frame, gaps="drop").index.tolist() == ["a", "c", "d"]
    assert library.clean(frame, gaps="drop", where="n>1").index.tolist() == ["c", "d"]


def test_filtered_rows_keep_their_index(penguins):
    model, recent = library.train(penguins, "species", "tree"), penguins[penguins.year > 2008]
    pd.testing.assert_frame_equal(model.predict(penguins, where="year>2008"), model.predict(recent))
    for function in library.pca, library.clean:
        assert function(penguins, where="year>2008").index.equals(recent.index)


def polars_frame(path):
    polars = pytest.importorskip("polars")
    return polars.read_csv(path).with_columns(polars.col("island").cast(polars.Categorical))


STREAMS = {
    "arrow": lambda path: pa.Table.from_pandas(pd.read_csv(path)).to_reader(max_chunksize=50),
    "polars": polars_frame,
    "duckdb": lambda path: pytest.importorskip("duckdb").read_csv(path),
}


@pytest.mark.parametrize("source", STREAMS)
def test_arrow_streams_give_the_files_results(mltool, penguins, source):
    stream = STREAMS[source]
    model = library.train(stream("penguins.csv"), "species", "logistic", output="python.json")
    mltool("train", "penguins.csv", "-t", "species", "-a", "logistic", "-o", "shell.json")
    assert Path("python.json").read_bytes() == Path("shell.json").read_bytes()
    assert model.predict(stream("penguins.csv")).equals(model.predict("penguins.csv"))
    assert library.split(stream("penguins.csv"))["test"].index.equals(library.split("penguins.csv")["test"].index)


def test_nested_text_views(penguins):
    nested = pa.array([{"name": "a"}] * len(penguins), pa.struct({"name": pa.string_view()}))
    table = pa.Table.from_pandas(penguins, preserve_index=False).append_column("nested", nested)
    assert library.train(table, "species", "tree").predict(table).shape == (len(penguins), 1)


def test_arguments_by_position(penguins):
    model = library.train(penguins[:250], "sex", "logistic", positive="male")
    test = penguins[250:]
    assert model.predict(test, True, False, "year", 0.9).equals(
        model.predict(test, probabilities=True, keep="year", threshold=0.9)
    )
    assert model.evaluate(test, None, "male", 0.9, (), None, None, None) == model.evaluate(
        test, positive="male", threshold=0.9
    )
    assert model.explain(test, None, (), 1) == model.explain(test, top=1)
    assert model.drift(test, "year") == model.drift(test, ignore=["year"])
    assert library.inspect(test, None, {"year": "category"}) == library.inspect(test, types={"year": "category"})


def test_a_list_that_names_no_columns_may_be_one_text():
    keywords = {"time": "day", "series": "store", "horizon": 2}
    as_text = library.forecast(SAMPLES / "sales.csv", "units", "naive", fill="zero,sum", **keywords)
    assert as_text.equals(library.forecast(SAMPLES / "sales.csv", "units", "naive", fill=["zero", "sum"], **keywords))


USER_SCRIPT = """
import mltool
parts = mltool.split("a.csv", ratios=(80, 20))
model = mltool.train(parts["train"], "y", ignore=["a"], settings={"trees": 5}, tune_over={"depth": (2, 5)})
model.predict(parts["test"], probabilities=True)
mltool.train(config="train.toml").save("model.json")
mltool.evolve(lambda x: x * x, {"x": (0, 1)})
mltool.train("a.csv", grop="city")  # wrong
mltool.train("a.csv", cv="5")  # wrong
mltool.train("a.csv", task="ranking")  # wrong
model.evalute("a.csv")  # wrong
"""


def test_a_type_checker_sees_the_signatures(mltool):
    api = pytest.importorskip("mypy.api")
    write("mltool.pyi", (ROOT / "mltool/__init__.pyi").read_text())
    flags = ["--strict", "--ignore-missing-imports", "--no-site-packages", "--cache-dir", os.devnull]
    lines = api.run([write("user.py", USER_SCRIPT), *flags])[0].splitlines()
    wrong = {f"user.py:{number}" for number, line in enumerate(USER_SCRIPT.splitlines(), 1) if "# wrong" in line}
    assert {line.partition(": error")[0] for line in lines if ": error" in line} == wrong
