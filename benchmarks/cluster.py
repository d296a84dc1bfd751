"""`--scheduler`: what a cluster on this machine costs beside threads, and what one tree sends over it."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.harness import ROOT, Bench, mltool, print_header, print_row, script

WORKERS = 2
ROWS = 500_000
BOOSTING = ["-t", "y", "-a", "boosting", "-s", "trees=30", "-s", "early_stopping=false"]

# The same fit on one thread, and with its rows on the workers, whose steps are counted on the way.
TRAFFIC = """
import json, statistics, sys, time
from mltool.algorithms.ensembles.boosting import Boosting
from mltool.algorithms.fitting import encode_for_fit
from mltool.cluster.connection import connected
from mltool.options.learning import LearningOptions
from mltool.options.reading import ReadOptions
from mltool.preparation.supervised import prepare
from mltool.runtime.run import Run
from mltool.tables.table import Table

def measure():
    from mltool.cluster.shard_workers import _ActorHandle

    learner = Boosting(trees=24, early_stopping=False)
    _, data = encode_for_fit(learner, prepare(table, LearningOptions(target=["y"]), run).dataset, None)
    reply_sizes = []
    receive = _ActorHandle.receive

    def seconds_per_tree(run):
        stages = learner.stages(data, run)
        progress = [(time.perf_counter(), len(reply_sizes), stage.settings["trees"]) for stage in stages]
        (started, skipped, first), (ended, _, last) = progress[0], progress[-1]
        del reply_sizes[:skipped]
        return (ended - started) / (last - first), (last - first) * run.machines

    def counted(*arguments):
        reply = receive(*arguments)
        reply_sizes.append(len(reply.outcome.pickled) + sum(map(len, reply.outcome.buffers)))
        return reply

    def round_trip_seconds(shards):
        started = time.perf_counter()
        shards.each(abs)
        return time.perf_counter() - started

    alone, _ = seconds_per_tree(run.single_threaded())
    _ActorHandle.receive = counted
    together, worker_trees = seconds_per_tree(run)
    _ActorHandle.receive = receive
    with run.shard_workers(int, range(run.machines)) as shards:
        trip = statistics.median(round_trip_seconds(shards) for _ in range(200))
    return alone, together, len(reply_sizes) / worker_trees, sum(reply_sizes) / worker_trees, trip

with connected(Run(), sys.argv[2], None, None, False) as run:
    table = Table.open(sys.argv[1], ReadOptions(), run)
    print(json.dumps(run.delegate(measure)))
"""


@contextmanager
def cluster(bench: Bench) -> Iterator[str]:
    """A scheduler and its workers of one thread each, on loopback."""
    about, processes = bench.work / "scheduler.json", []
    about.unlink(missing_ok=True)
    shared = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", about]
    try:
        for role in [["scheduler", "--port", "0"], *[["worker", "--nthreads", "1", "--memory-limit", "0"]] * WORKERS]:
            command, environment = [sys.executable, "-m", "dask", *role, *shared], {**os.environ, "PYTHONPATH": ROOT}
            processes.append(subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL, process_group=0))
        while not about.exists() and processes[0].poll() is None:
            time.sleep(0.1)
        wait = "import sys, distributed; distributed.Client(scheduler_file=sys.argv[1]).wait_for_workers(%d)"
        bench.output(script(wait % WORKERS, about))
        yield json.loads(about.read_text())["address"]
    finally:
        for process in processes:
            os.killpg(process.pid, signal.SIGKILL)


def run(bench: Bench) -> None:
    table, small = bench.synthetic(ROWS), ROOT / "sample_data/penguins.csv"
    tiny = ["train", small, "-t", "species", "-a", "logistic"]
    jobs = {
        "`logistic`, 344 rows": tiny,
        "`boosting`, 30 trees": ["train", table, *BOOSTING, "-o", "cluster.json"],
        "`logistic`": ["train", table, "-t", "y", "-a", "logistic"],
        "`logistic --cv 5`": ["train", table, "-t", "y", "-a", "logistic", "--cv", "5"],
        "`pca`": ["pca", table, "-k", "4"],
        "`predict`": ["predict", "cluster.json", table, "-o", os.devnull],
    }
    with cluster(bench) as address:
        bench.output(mltool(*tiny, "--cv", "4", "--scheduler", address))  # The workers' imports.
        print_header(["job", f"{WORKERS} threads", f"{WORKERS} workers", "overhead"])
        for name, job in jobs.items():
            if bench.wants(name):
                _compare(bench, name, job, address)
        if bench.wants("local"):
            _compare(bench, "`--scheduler local`, 344 rows", tiny, "local")
        if bench.wants("tree"):
            alone, together, trips, size, trip = json.loads(bench.output(script(TRAFFIC, table, address)))
            print()
            print_header(["a tree on one thread", "on the workers", "round trips", "from each worker", "an empty trip"])
            cells = [f"{alone * 1e3:.0f} ms", f"{together * 1e3:.0f} ms", f"{trips:.1f}", f"{size / 1e6:.1f} MB"]
            print_row([*cells, f"{trip * 1e3:.1f} ms"])


def _compare(bench: Bench, name: str, job: list[object], address: str) -> None:
    here = mltool(*job, "--threads", WORKERS)
    one, many = bench.medians({"one": here, "many": [*here, "--scheduler", address]}, fewest=1, seconds=10).values()
    print_row([name, f"{one.seconds:.1f} s", f"{many.seconds:.1f} s", f"{many.seconds - one.seconds:+.1f} s"])
