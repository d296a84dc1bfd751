import json
import shlex
from pathlib import Path

import pandas as pd
import pytest

import mltool as library
from tests.helpers import SAMPLES, customers, write_rows

DATA = "private/customers.csv"
# A command line, which ends in the flag that saves the model; the same from Python; and what it records.
KINDS = {
    "supervised": (
        "train -t churn -a tree -s depth=3 --threshold 0.50 --type city=category --type age=number -o",
        {
            "target": "churn",
            "algorithm": "tree",
            "settings": {"depth": 3},
            "threshold": 0.5,
            "types": {"age": "number", "city": "category"},
        },
        {"settings": {"depth": "3"}, "threshold": "0.5"},
    ),
    "tuned": (
        "train -t churn -a tree --tune-over depth=2,3 -o",
        {"target": "churn", "algorithm": "tree", "tune_over": {"depth": [2, 3]}},
        {"tune_over": {"depth": "2,3"}},
    ),
    "several-targets": (
        "train -t spend,age -a linear -o",
        {"target": ["spend", "age"], "algorithm": "linear"},
        {"target": "spend,age"},
    ),
    "unsupervised": (
        "train -a kmeans -s clusters=2 -o",
        {"algorithm": "kmeans", "settings": {"clusters": 2}},
        {"settings": {"clusters": "2"}},
    ),
    "compared": ("compare -t churn -a tree,logistic -o", {"target": "churn", "algorithms": ["tree", "logistic"]}, {}),
    "pca": ("pca -k 0.90 --model", {"components": 0.9}, {"components": "0.9"}),
    "rules": ("rules --min-support .2 --model", {"min_support": 0.2}, {"min_support": "0.2"}),
    "policy": ("policy -s discount=0.90 -o", {"settings": {"discount": 0.9}}, {"settings": {"discount": "0.9"}}),
    "forecast": (
        "forecast -t units --time day --series store --horizon 3 -a naive --model",
        {"target": "units", "time": "day", "series": ["store"], "horizon": 3, "algorithm": "naive"},
        {},
    ),
}


@pytest.fixture(autouse=True)
def _data(mltool):
    Path("private").mkdir()
    write_rows(DATA, customers())


def provenance(path):
    return json.loads(Path(path).read_text())["provenance"]


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_says_how_it_was_made(mltool, kind):
    line, keywords, respelled = KINDS[kind]
    job, *flags = shlex.split(line)
    data = {"policy": SAMPLES / "offers.csv", "forecast": SAMPLES / "sales.csv"}.get(kind, DATA)
    mltool(job, data, *flags, "shell.json", "--threads", 1)
    saved, frame = "output" if flags[-1] == "-o" else "model", pd.read_csv(data)
    getattr(library, job)(frame, **keywords, **{saved: "python.json"}, threads=2, memory="8GB")
    assert Path("shell.json").read_bytes() == Path("python.json").read_bytes()

    made = provenance("shell.json")
    assert (made["version"], made["options"]) == (library.__version__, keywords | respelled | {"seed": 0})
    assert library.inspect("shell.json")["provenance"] == made
    assert made["data_checksum"] in mltool("inspect", "shell.json").out

    frame.loc[0, {"policy": "reward", "forecast": "units"}.get(kind, "income")] += 5000
    getattr(library, job)(frame, **keywords, **{saved: "changed.json"})
    assert provenance("changed.json")["data_checksum"] != made["data_checksum"]


def test_no_path_or_filter_is_kept(mltool):
    write_rows("private/later.csv", customers(seed=1))
    options = ["--where", "customer_id != 'C0-0007'", "--validation", "private/later.csv", "--require", "auc>0.1"]
    mltool("train", DATA, "-t", "churn", "-a", "tree", *options, "-o", "private/model.json")
    text = Path("private/model.json").read_text()
    assert not [secret for secret in ("private", ".csv", "C0-", "C1-", "auc>") if secret in text]
    assert "--validation '(given)' --where '(given)'" in " ".join(mltool("inspect", "private/model.json").out.split())


def test_the_checksum_is_of_the_values_and_not_of_the_file(mltool):
    write_rows("other.tsv", customers(), delimiter="\t", lineterminator="\r\n")
    pd.read_csv(DATA).to_parquet("other.parquet")
    for index, data in enumerate([DATA, "other.tsv", "other.parquet"]):
        mltool("train", data, "-t", "churn", "-a", "tree", "-o", f"{index}.json")
    library.load("0.json").save("3.json")
    assert len({Path(f"{index}.json").read_bytes() for index in range(4)}) == 1
