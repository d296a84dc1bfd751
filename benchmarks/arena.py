"""`auto` on the harder tables of the data folder's arena/, on one core, against the peers' losses in its index.json.

`--only defaults` leaves out the runs with a time limit, which take a minute each.
"""

import json
import resource
import statistics
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import Bench, print_header, print_row

MODES = {"defaults": [], "time limit": ["--time-limit", 60]}


class Result(NamedTuple):
    ratio: float  # The test loss over the best peer's.
    seconds: float  # Of processor time, to train and then to score the test rows.
    is_honest: bool  # Whether the test loss is no higher than the top of the interval that `train` reported.
    megabytes: float


def run(bench: Bench) -> None:
    if not bench.data:
        return
    tables = json.loads((bench.data / "arena" / "index.json").read_text())
    for mode, options in MODES.items():
        if not (names := [name for name in tables if bench.wants(f"{name}, {mode}")]):
            continue
        print_header([f"table, {mode}", "loss over the best peer's", "processor seconds", "interval holds", "MB"])
        results = []
        for name in names:
            results.append(result := _measure(bench, bench.data / "arena" / name, tables[name], options))
            holds = "yes" if result.is_honest else "**no**"
            print_row([name, f"{result.ratio:.3f}", f"{result.seconds:.1f}", holds, f"{result.megabytes:.1f}"])
        ratios, seconds, honest, megabytes = zip(*results, strict=True)
        loss = f"{statistics.geometric_mean(ratios):.3f} (geometric mean), {max(ratios):.3f} at worst"
        time = f"{statistics.mean(seconds):.1f} (mean)"
        print_row(["all", loss, time, f"{sum(honest)} of {len(honest)}", f"{max(megabytes):.1f} at most"])
        print()


def _measure(bench: Bench, folder: Path, table: dict, options: list) -> Result:
    metric = "rmse" if table["task"] == "regression" else "log_loss"
    target = ["-t", table["target"], "--task", table["task"]]
    before = _child_seconds()
    trained = bench.report("train", folder / "train.parquet", *target, *options, "--threads", 1, "-o", "model.json")
    loss = bench.report("evaluate", "model.json", folder / "test.parquet", "--threads", 1)["metrics"][metric]
    return Result(
        ratio=loss / min(peer["loss"] for peer in table["peers"].values()),
        seconds=_child_seconds() - before,
        is_honest=loss <= trained["intervals"][metric][1],
        megabytes=(bench.work / "model.json").stat().st_size / 1e6,
    )


def _child_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
