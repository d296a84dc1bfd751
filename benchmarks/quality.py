"""Our defaults against each peer's, on 75/25 splits of the public tables: test loss and whole-process time."""

import json
import statistics
import sys
import time
from pathlib import Path

from benchmarks import default_models
from benchmarks.harness import Bench, mltool, print_header, print_row
from benchmarks.tables import TABLES, Split, splits_of

OURS = ["boosting", "auto"]
PEERS = list(default_models.MODELS)


def run(bench: Bench) -> None:
    """Each cell is a loss over the best peer's, and seconds. `--rounds` is the number of splits of a small table."""
    if not bench.data:
        return
    print_header(["table", "best peer's loss", *PEERS, *(f"`{name}`" for name in OURS), "MB"])
    losses, seconds = [], []
    for name in filter(bench.wants, TABLES):
        first, *others = splits_of(bench, name, bench.rounds)
        timed = {one: _timed(bench, first, one) for one in [*PEERS, *OURS]}
        seconds.append({one: taken for one, (_, taken) in timed.items()})
        losses.append(
            {one: statistics.mean([timed[one][0], *(_loss(bench, split, one) for split in others)]) for one in timed}
        )
        losses[-1]["best"] = best = min(losses[-1][peer] for peer in PEERS)
        cells = [f"{losses[-1][one] / best:.3f}, {seconds[-1][one]:.1f} s" for one in [*PEERS, *OURS]]
        print_row([name, f"{best:.4g}", *cells, f"{(bench.work / 'model.json').stat().st_size / 1e6:.1f}"])
    means = {one: statistics.geometric_mean(row[one] / row["best"] for row in losses) for one in [*PEERS, *OURS]}
    totals = [f"{mean:.3f}, {sum(row[one] for row in seconds):.0f} s" for one, mean in means.items()]
    print_row(["geometric mean, total", "", *totals, ""])
    print(f"\nboosting over LightGBM: {means['boosting'] / means['LightGBM']:.3f}")
    print(f"auto over CatBoost: {means['auto'] / means['CatBoost']:.3f}")


def _timed(bench: Bench, split: Split, name: str) -> tuple[float, float]:
    """Each process reads both files, learns, and scores the test rows."""
    _kept(split, name).unlink(missing_ok=True)
    started = time.perf_counter()
    return _loss(bench, split, name), time.perf_counter() - started


def loss_of(bench: Bench, split: Split, *options: object) -> float:
    columns = ["-t", split.target, "--task", split.task, "--ignore", split.ignored]
    command = mltool("train", split.train, *columns, "--validation", split.test, *options, "-o", "model.json", "--json")
    return json.loads(bench.output(command))["metrics"]["rmse" if split.task == "regression" else "log_loss"]


def _kept(split: Split, peer: str) -> Path:
    return split.train.parent / f"{peer}.loss"


def _loss(bench: Bench, split: Split, name: str) -> float:
    """A peer's is kept in the work folder between runs."""
    if name in OURS:
        return loss_of(bench, split, "-a", name)
    if not _kept(split, name).exists():
        arguments = map(str, [name, split.train, split.test, split.target, split.task, split.ignored])
        _kept(split, name).write_text(bench.output([sys.executable, "-m", default_models.__name__, *arguments]))
    return float(_kept(split, name).read_text())


def best_peer_loss(bench: Bench, split: Split) -> float:
    return min(_loss(bench, split, peer) for peer in PEERS)
