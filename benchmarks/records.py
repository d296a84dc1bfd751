"""One row at a time: a record in Python beside LightGBM, and the lines of `predict --stream`."""

import json
import os
import statistics
import subprocess
import time
import warnings

import lightgbm
import pandas as pd

import mltool as library
from benchmarks.harness import ROOT, Bench, mltool, print_header, print_row, ratio_cell
from benchmarks.tables import TABLES

NAMES = ["Telco-Customer-Churn.csv", "adult.data", "house-prices-train.csv", "bike-hour.csv"]
CALLS = 300
WAITING_LINES = 50_000


def run(bench: Bench) -> None:
    """Default `boosting` and default LightGBM, each from the raw values. Times are medians, in milliseconds."""
    print_header(["table", "record", "DataFrame", "LightGBM", "ratio", "stream, round trip", "stream, lines a second"])
    for name in filter(bench.wants, NAMES if bench.data else []):
        with warnings.catch_warnings(action="ignore"):
            print_row([name, *_measured(bench, name)])


def _measured(bench: Bench, name: str) -> list[str]:
    target, task, ignored, reading = TABLES[name]
    bench.report("clean", bench.data / "tabular" / name, *reading, "-o", "tidy.csv")
    table = pd.read_csv(bench.work / "tidy.csv").drop(columns=list(filter(None, ignored.split(","))))
    model = library.train(table, target, "boosting", task=task, threads=1)
    model.save(bench.work / "model.json")
    x = table.drop(columns=target)
    lines = x[:CALLS].to_json(orient="records", lines=True).encode().splitlines(keepends=True)
    record = _milliseconds(model.predict, map(json.loads, lines))
    frame = _milliseconds(model.predict, (x[row : row + 1] for row in range(CALLS)))

    # LightGBM matches categories by their text only in a DataFrame, which is made before the clock starts.
    coded = x.astype(dict.fromkeys(x.select_dtypes(exclude="number"), "category"))
    learner = lightgbm.LGBMClassifier if task == "classification" else lightgbm.LGBMRegressor
    booster = learner(n_jobs=1, verbose=-1).fit(coded, table[target]).booster_
    peer = _milliseconds(
        lambda row: booster.predict(row, num_threads=1), (coded[row : row + 1] for row in range(CALLS))
    )
    return [f"{record:.2f}", f"{frame:.2f}", f"{peer:.2f}", ratio_cell(peer / record), *_streamed(bench, lines)]


def _streamed(bench: Bench, lines: list[bytes]) -> list[str]:
    command = mltool("predict", "model.json", "-", "--stream")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=bench.work, env={**os.environ, "PYTHONPATH": str(ROOT)}, **pipes) as child:

        def ask(line: bytes) -> None:
            child.stdin.write(line)
            child.stdin.flush()
            child.stdout.readline()

        round_trip = _milliseconds(ask, lines)
        waiting = b"".join(lines) * (WAITING_LINES // len(lines))
        started = time.perf_counter()
        answers = child.communicate(waiting)[0].count(b"\n")
    return [f"{round_trip:.2f}", f"{answers / (time.perf_counter() - started):,.0f}"]


def _milliseconds(function, arguments) -> float:
    seconds = []
    for argument in arguments:
        started = time.perf_counter()
        function(argument)
        seconds.append(time.perf_counter() - started)
    return 1000 * statistics.median(seconds)
