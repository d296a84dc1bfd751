"""Default settings against each peer's, on 75/25 splits of the public tables: test loss and whole-process time."""

import json
import statistics
import sys
import time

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
        results = [_results(bench, split) for split in splits_of(bench, name, bench.rounds)]
        losses.append({one: statistics.mean(found[one][0] for found in results) for one in results[0]})
        seconds.append({one: statistics.mean(found[one][1] for found in results) for one in results[0]})
        losses[-1]["best"] = best = min(losses[-1][peer] for peer in PEERS)
        cells = [f"{losses[-1][one] / best:.3f}, {seconds[-1][one]:.1f} s" for one in [*PEERS, *OURS]]
        print_row([name, f"{best:.4g}", *cells, f"{(bench.work / 'model.json').stat().st_size / 1e6:.1f}"])
    means = {one: statistics.geometric_mean(row[one] / row["best"] for row in losses) for one in [*PEERS, *OURS]}
    totals = [f"{mean:.3f}, {sum(row[one] for row in seconds):.0f} s" for one, mean in means.items()]
    print_row(["geometric mean, total", "", *totals, ""])
    print(f"\nboosting over LightGBM: {means['boosting'] / means['LightGBM']:.3f}")
    print(f"auto over CatBoost: {means['auto'] / means['CatBoost']:.3f}")


def _results(bench: Bench, split: Split) -> dict[str, tuple[float, float]]:
    """Each process reads both files, learns, and scores the test rows."""
    results = {}
    for name in [*PEERS, *OURS]:
        started = time.perf_counter()
        loss = loss_of(bench, split, "-a", name) if name in OURS else _peer_loss(bench, split, name)
        results[name] = loss, time.perf_counter() - started
    return results


def loss_of(bench: Bench, split: Split, *options: object) -> float:
    columns = ["-t", split.target, "--task", split.task, "--ignore", split.ignored]
    command = mltool("train", split.train, *columns, "--validation", split.test, *options, "-o", "model.json", "--json")
    return json.loads(bench.output(command))["metrics"]["rmse" if split.task == "regression" else "log_loss"]


def _peer_loss(bench: Bench, split: Split, peer: str) -> float:
    """Kept in the work folder too, for the suite `timed`."""
    arguments = [peer, split.train, split.test, split.target, split.task, split.ignored]
    loss = float(bench.output([sys.executable, "-m", default_models.__name__, *map(str, arguments)]))
    (split.train.parent / f"{peer}.loss").write_text(str(loss))
    return loss


def best_peer_loss(bench: Bench, split: Split) -> float:
    kept = {peer: split.train.parent / f"{peer}.loss" for peer in PEERS}
    return min(
        float(path.read_text()) if path.exists() else _peer_loss(bench, split, peer) for peer, path in kept.items()
    )
