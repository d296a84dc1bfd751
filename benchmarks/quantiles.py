"""`--quantiles` against a LightGBM model for each level, on 75/25 splits of the public regression tables."""

import statistics
from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks.harness import Bench, mltool, print_header, print_row, script
from benchmarks.tables import TABLES, Split, splits_of

LATER = "bike-hour.csv, later rows"
LEVELS = np.array([0.1, 0.5, 0.9])
# With its defaults, or else early-stopped on a fifth of the rows and then fitted to them all.
LIGHTGBM = """
import sys; sys.modules["sklearn"] = None
import lightgbm, pandas as pd
train, test, target, ignored, manner, *levels = sys.argv[1:]
parts = [pd.read_parquet(path).drop(columns=list(filter(None, ignored.split(",")))) for path in (train, test)]
x = pd.concat(parts, ignore_index=True)
y = x.pop(target)[: len(parts[0])]
for name in x.select_dtypes(exclude=["number", "bool"]):
    is_date = x[name].dtype == object or x[name].dtype.kind == "M"
    x[name] = pd.to_datetime(x[name]).astype("int64") if is_date else x[name].astype("category")
x, new = x[: len(y)], x[len(y) :]
predictions = {}
for level in levels:
    settings, rounds = {"objective": "quantile", "alpha": level, "verbose": -1}, 100
    if manner == "stopped":
        settings["learning_rate"] = 0.05
        fitting, held_out = (lightgbm.Dataset(x[rows], y[rows]) for rows in (y.index % 5 > 0, y.index % 5 == 0))
        stop = lightgbm.early_stopping(50, verbose=False)
        rounds = lightgbm.train(settings, fitting, 2000, [held_out], callbacks=[stop]).best_iteration
    predictions[level] = lightgbm.train(settings, lightgbm.Dataset(x, y), rounds).predict(new)
pd.DataFrame(predictions).to_csv("predictions.csv", index=False)
"""


def run(bench: Bench) -> None:
    """`--rounds` is the number of splits of a small table. Seconds are of whole processes that train and predict."""
    if not bench.data:
        return
    peers = ["default", "stopped"]
    print_header(["table", *(f"pinball over LightGBM's, {peer}" for peer in peers), "coverage", "s, ours / each peer"])
    ratios = []
    for name, splits in _tables(bench):
        ours, *theirs = (np.mean([_scores(bench, split, one) for split in splits], axis=0) for one in ["ours", *peers])
        ratios.append([ours[0] / peer[0] for peer in theirs])
        coverage = ", ".join(f"{share:.2f}" for share in ours[2:])
        seconds = " / ".join(f"{scores[1]:.1f}" for scores in (ours, *theirs))
        print_row([name, *(f"{ratio:.3f}" for ratio in ratios[-1]), coverage, seconds])
    print_row(["geometric mean", *(f"{statistics.geometric_mean(each):.3f}" for each in np.transpose(ratios)), "", ""])


def _tables(bench: Bench) -> Iterator[tuple[str, list[Split]]]:
    """Each table's random splits, and for the one time series also a split that tests on its last quarter."""
    for name in (name for name, about in TABLES.items() if about[1] == "regression" and bench.wants(name)):
        splits = splits_of(bench, name, bench.rounds)
        yield name, splits
        if name == "bike-hour.csv":
            folder = bench.work / LATER
            bench.output(mltool("split", "tidy.parquet", "--ratios", "75,25", "--time", "dteday", "-o", folder))
            yield LATER, [splits[0]._replace(name=LATER, train=folder / "train.parquet", test=folder / "test.parquet")]


def _scores(bench: Bench, split: Split, name: str) -> list[float]:
    """The mean pinball loss, the seconds, and each level's coverage."""
    if name == "ours":
        options = ["-t", split.target, "--ignore", split.ignored, "--quantiles", ",".join(map(str, LEVELS))]
        options += ["--independent-rows"] * (split.name == "bike-hour.csv")  # Or it would calibrate for later rows.
        commands = [
            mltool("train", split.train, *options, "-o", "model.json"),
            mltool("predict", "model.json", split.test, "--keep", "none", "-o", "predictions.csv"),
        ]
    else:
        commands = [script(LIGHTGBM, split.train, split.test, split.target, split.ignored, name, *LEVELS)]
    seconds = sum(bench.time(command).seconds for command in commands)
    predictions = pd.read_csv(bench.work / "predictions.csv").to_numpy()
    errors = pd.read_parquet(split.test)[[split.target]].to_numpy(float) - predictions
    return [np.maximum(LEVELS * errors, (LEVELS - 1) * errors).mean(), seconds, *(errors <= 0).mean(axis=0)]
