"""`auto --time-limit 60` against the best peer on one split of each public table. It takes a quarter of an hour."""

import statistics
import time

from benchmarks.harness import Bench, print_header, print_row
from benchmarks.quality import best_peer_loss, loss_of
from benchmarks.tables import TABLES, splits_of

SECONDS = 60


def run(bench: Bench) -> None:
    if not bench.data:
        return
    print_header(["table", "no limit", f"{SECONDS} s", "seconds taken", "MB"])
    ratios = []
    for name in filter(bench.wants, TABLES):
        (split,) = splits_of(bench, name, 1)
        best, usual, started = best_peer_loss(bench, split), loss_of(bench, split), time.perf_counter()
        ratios.append((usual / best, loss_of(bench, split, "--time-limit", SECONDS) / best))
        taken, size = time.perf_counter() - started, (bench.work / "model.json").stat().st_size / 1e6
        print_row([name, *(f"{ratio:.3f}" for ratio in ratios[-1]), f"{taken:.1f}", f"{size:.1f}"])
    means = map(statistics.geometric_mean, zip(*ratios, strict=True))
    print_row(["geometric mean", *(f"{mean:.3f}" for mean in means), "", ""])
