"""The public tables, tidied and split, so that mltool and its peers learn from the same rows."""

from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import Bench, mltool

NO_HEADER = ["--no-header"]
# File: target, task, columns that leak or only number the rows, reading options.
TABLES = {
    "titanic.csv": ("Survived", "classification", "PassengerId", []),
    "adult.data": ("c15", "classification", "", NO_HEADER),
    "Telco-Customer-Churn.csv": ("Churn", "classification", "customerID", []),
    "bank-additional-full.csv": ("y", "classification", "duration", []),
    "german.csv": ("c21", "classification", "", NO_HEADER),
    "phoneme.csv": ("c6", "classification", "", NO_HEADER),
    "pima-indians-diabetes.csv": ("c9", "classification", "", NO_HEADER),
    "letter-recognition.data": ("c1", "classification", "", NO_HEADER),
    "winequality-white.csv": ("quality", "regression", "", []),
    "california-housing.csv": ("median_house_value", "regression", "", []),
    "house-prices-train.csv": ("SalePrice", "regression", "Id", []),
    "bike-hour.csv": ("cnt", "regression", "instant,casual,registered", []),
    "abalone.csv": ("c9", "regression", "", NO_HEADER),
    "auto-mpg.data": ("c1", "regression", "", NO_HEADER),
    "concrete.csv": ("strength", "regression", "", []),
}


class Split(NamedTuple):
    name: str
    target: str
    task: str
    ignored: str
    train: Path
    test: Path


def splits_of(bench: Bench, name: str, small_table_splits: int) -> list[Split]:
    """75/25 splits as Parquet files: several for a table under 10,000 rows, and one otherwise."""
    target, task, ignored, reading = TABLES[name]
    rows = bench.report("clean", bench.data / "tabular" / name, *reading, "-o", "tidy.parquet")["rows_out"]
    splits = []
    for seed in range(small_table_splits if rows < 10_000 else 1):
        folder = bench.work / f"{name}-{seed}"
        if not folder.exists():
            bench.output(mltool("split", "tidy.parquet", "--ratios", "75,25", "--seed", seed, "-o", folder))
        splits.append(Split(name, target, task, ignored, folder / "train.parquet", folder / "test.parquet"))
    return splits
