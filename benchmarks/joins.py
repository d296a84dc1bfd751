"""`--join` beside Featuretools with LightGBM: test loss and the time to make the features; then ten million events.

The peer's results are kept in the work folder. If Featuretools needs an environment of its own, name that one's Python
in FEATURETOOLS_PYTHON.
"""

import json
import os
import sys
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from benchmarks.harness import Bench, mltool, print_header, print_row, ratio_cell, script


class Problem(NamedTuple):
    rows: str
    events: str
    target: str
    key: str
    event_key: str
    time: str | None = None


PROBLEMS = {
    "online_retail": Problem("customers", "lines", "buys_again", "CustomerID", "CustomerID", "InvoiceDate"),
    "credit_fraud": Problem("baskets", "products", "fraud_flag", "ID", "basket_ID"),
}
# As for the peer: processor seconds from the files to a DataFrame of features, without the imports.
FEATURE_SECONDS = """
import sys, time, mltool, pandas
rows, join, as_of = sys.argv[1:]
times = []
for _ in range(4):
    started = time.process_time()
    mltool.clean(rows, join={"events": join}, as_of=as_of or None, threads=1)
    times.append(time.process_time() - started)
print(sorted(times[1:])[1])
"""
GENERATED = """
import sys, numpy as np, pyarrow as pa, pyarrow.parquet
name, rows, keys = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
random, events = np.random.default_rng(0), 10 * rows
moments = lambda count: (1_650_000_000 + random.integers(730 * 86_400, size=count)).astype("M8[s]")
main = {"customer": np.arange(rows) % keys, "cutoff": moments(rows), "y": random.integers(2, size=rows)}
pa.parquet.write_table(pa.table(main), f"{name}-rows.parquet")
channels = pa.array(["web", "shop", "app", "phone", "market"]).take(random.integers(5, size=events))
orders = {"customer": random.integers(keys, size=events), "time": moments(events), "channel": channels}
orders |= {"amount": random.lognormal(3, 1, events).round(2), "items": random.integers(1, 9, events)}
pa.parquet.write_table(pa.table(orders), f"{name}-events.parquet")
"""
SIZES = [(100_000, 100_000), (1_000_000, 1_000_000), (1_000_000, 100)]  # Rows and keys. Each row has its own cutoff.


def run(bench: Bench) -> None:
    """`--rounds 0` leaves the generated tables out."""
    if bench.data:
        print_header(["table", "log loss / peer's", "AUC / peer's", "features: s / peer's", "ratio", "target"])
        for name in filter(bench.wants, PROBLEMS):
            _beside_peer(bench, name, PROBLEMS[name])
        print()
    if bench.rounds and bench.wants("generated"):
        print_header(["rows", "keys", "events", "`clean --join`", "peak MB"])
        for rows, keys in SIZES:
            _at_scale(bench, rows, keys)


def _beside_peer(bench: Bench, name: str, problem: Problem) -> None:
    rows, events = (bench.data / f"relational/{name}_{part}.parquet" for part in (problem.rows, problem.events))
    train, test = (bench.work / f"{name}-{part}.parquet" for part in ("train", "test"))
    table = pd.read_parquet(rows)
    held_out = table.sample(frac=0.25, random_state=0)
    held_out.to_parquet(test, index=False)
    table.drop(held_out.index).to_parquet(train, index=False)

    if not (kept := bench.work / f"{name}-peer.json").exists():
        python = os.environ.get("FEATURETOOLS_PYTHON", sys.executable)
        arguments = [Path(__file__).with_name("joins_peer.py"), train, test, events, *filter(None, problem[2:])]
        kept.write_text(bench.output([python, *map(str, arguments)]))
    peer = json.loads(kept.read_text())

    join = f"{events},key={problem.key}:{problem.event_key}" + (f",time={problem.time}" if problem.time else "")
    as_of = ["--as-of", "cutoff"] if problem.time else []
    bench.report("train", train, "-t", problem.target, "--join", f"events={join}", *as_of, "-o", "model.json")
    own = bench.report("evaluate", "model.json", test, "--join", f"events={events}")["metrics"]
    seconds = float(bench.output(script(FEATURE_SECONDS, rows, join, "cutoff" if problem.time else "")))
    scores = [f"{own[metric]:.4f} / {peer[metric]:.4f}" for metric in ("log_loss", "auc")]
    print_row(
        [name, *scores, f"{seconds:.2f} / {peer['seconds']:.1f}", ratio_cell(peer["seconds"] / seconds, 10), "10x"]
    )


def _at_scale(bench: Bench, rows: int, keys: int) -> None:
    name = f"generated-{rows}-{keys}"
    if not (bench.work / f"{name}-events.parquet").exists():
        bench.output(script(GENERATED, name, rows, keys))
    join = ["--join", f"orders={name}-events.parquet,key=customer,time=time", "--as-of", "cutoff"]
    timing = bench.time(mltool("clean", f"{name}-rows.parquet", *join, "-o", "features.parquet"))
    print_row([f"{rows:,}", f"{keys:,}", f"{10 * rows:,}", f"{timing.seconds:.1f} s", f"{timing.megabytes:.0f}"])
