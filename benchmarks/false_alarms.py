"""What default training infers about the public tables, and how often it calls noise clearly better."""

import json
import statistics
import time
import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd

import mltool as library
from benchmarks.harness import Bench, Failure, mltool, print_header, print_row
from benchmarks.tables import TABLES, Split, splits_of

NOISE_RUNS = 200


def run(bench: Bench) -> None:
    if bench.wants("noise"):
        _noise()
    if bench.data and (splits := list(_splits(bench))):
        print()
        _tables(bench, splits)


def _noise() -> None:
    print_header(["rows", "positives", "algorithm", "clearly better in `train`", "in `evaluate`"])
    warnings.simplefilter("ignore", library.MltoolWarning)
    for rows, positives, algorithm in [(200, 4, "logistic"), (200, 4, "auto"), (60, 30, "logistic")]:
        verdicts = np.array([_noise_verdicts(rows, positives, algorithm, seed) for seed in range(NOISE_RUNS)])
        print_row([rows, positives, f"`{algorithm}`", *(f"{share:.1%}" for share in (verdicts == "better").mean(0))])


def _noise_verdicts(rows: int, positives: int, algorithm: str, seed: int) -> list[str]:
    random = np.random.default_rng(seed)
    train, test = (
        pd.DataFrame(random.normal(size=(rows, 4))).add_prefix("x").assign(y=random.permutation(rows) < positives)
        for _ in range(2)
    )
    model = library.train(train, "y", algorithm, cv=None if algorithm == "auto" else 5)
    return [model.report["verdict"], model.evaluate(test)["verdict"]]


def _splits(bench: Bench) -> Iterator[Split]:
    for name in filter(bench.wants, TABLES):
        yield splits_of(bench, name, 1)[0]
    for name, about in json.loads((bench.data / "arena/index.json").read_bytes()).items():
        if bench.wants(name):
            folder = bench.data / "arena" / name
            yield Split(name, about["target"], about["task"], "", folder / "train.parquet", folder / "test.parquet")


def _tables(bench: Bench, splits: list[Split]) -> None:
    """Loss and time are ratios to those under `--independent-rows`."""
    print_header(["table", "held out by", "leaks", "`predict` stops", "test loss", "time"])
    ratios, seconds = [], []
    for split in splits:
        _, plain_loss, plain_seconds = _trained(bench, split, "--independent-rows")
        report, loss, taken = _trained(bench, split)
        ratios.append(loss / plain_loss)
        seconds.append((taken, plain_seconds))
        found = [report["holdout"]["by"], len(report["leaks"]), _predict_stops(bench, split)]
        print_row([split.name, *found, f"{ratios[-1]:.3f}", f"{taken / plain_seconds:.2f}"])
    total, plain_total = map(sum, zip(*seconds, strict=True))
    print_row(["mean, total", "", "", "", f"{statistics.geometric_mean(ratios):.3f}", f"{total / plain_total:.2f}"])


def _trained(bench: Bench, split: Split, *options: str) -> tuple[dict, float, float]:
    started = time.perf_counter()
    columns = ["-t", split.target, "--task", split.task, "--ignore", split.ignored]
    report = bench.report("train", split.train, *columns, *options, "-o", "model.json")
    seconds = time.perf_counter() - started
    metrics = bench.report("evaluate", "model.json", split.test)["metrics"]
    return report, metrics["rmse" if split.task == "regression" else "log_loss"], seconds


def _predict_stops(bench: Bench, split: Split) -> bool:
    try:
        bench.output(mltool("predict", "model.json", split.test, "-o", "scores.csv"))
    except Failure:
        return True
    return False
